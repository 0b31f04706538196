/** The benchmark's results as tables. */

import { section, table } from "../src/cli/report.ts";
import { formatBytes, formatMs } from "../src/formats/quantities.ts";
import { type DeviceName, type Method, peerOf, type Row, type Side } from "./compare.ts";
import { type Finding, growthOf } from "./scaling.ts";
import { MEMORY_WORKLOADS } from "./workloads.ts";

export interface Mean {
  readonly device: DeviceName;
  readonly group: Row["group"];
  readonly workloads: number;
  /** Undefined if any workload of the group has no ratio: a failure must not improve the mean. */
  readonly ratio: number | undefined;
}

/** What `--json` prints. */
export interface Results {
  readonly machine: { readonly processor: string; readonly cores: number; readonly node: string };
  readonly method: Method;
  readonly rows: readonly Row[];
  readonly means: readonly Mean[];
  readonly findings: readonly Finding[];
}

export const distinct = <T>(items: readonly T[]): T[] => [...new Set(items)];

export function geometricMeans(rows: readonly Row[]): Mean[] {
  return distinct(rows.map((row) => row.device)).flatMap((device) => {
    const compared = rows.filter((row) => row.device === device && row.group !== "peak");
    return distinct(compared.map((row) => row.group)).map((group) => {
      const logarithms = compared
        .filter((row) => row.group === group)
        .map(({ ratio }) => Math.log(ratio ?? Number.NaN));
      const ratio = Math.exp(logarithms.reduce((sum, logarithm) => sum + logarithm) / logarithms.length);
      return { device, group, workloads: logarithms.length, ratio: Number.isNaN(ratio) ? undefined : ratio };
    });
  });
}

export const formatRatio = (ratio: number | undefined): string => (ratio === undefined ? "-" : `${ratio.toFixed(2)}×`);

function formatTime(side: Side | undefined): string {
  if (side?.ms !== undefined) return formatMs(side.ms);
  return side === undefined ? "-" : "FAILED";
}

export const formatProgress = ({ workload, device, ours, peer, ratio }: Row): string =>
  `${workload} on ${device}: ${formatTime(ours)}${peer ? ` beside ${formatTime(peer)}, ${formatRatio(ratio)}` : ""}`;

export function formatFinding(finding: Finding): string {
  const { name, before, after, limit } = finding;
  const [time, memory] = [growthOf(finding, "ms"), growthOf(finding, "peakBytes")].map(formatRatio);
  const outcome = `${formatTime(before)} to ${formatTime(after)}: ${time} the time and ${memory} the memory`;
  return `${name}: ${before.failure ?? after.failure ?? `${outcome}, of at most ${limit}×`}`;
}

export function formatResults(rows: readonly Row[], findings: readonly Finding[] = []): string {
  const means = geometricMeans(rows);
  const tables = distinct(rows.map(peerOf)).map((peerName) => {
    const own = rows.filter((row) => peerOf(row) === peerName);
    const [{ device }] = own;
    const lines = distinct(own.map((row) => row.group)).flatMap((group) => [
      ...own
        .filter((row) => row.group === group)
        .map(({ workload, ours, peer, ratio }) => [
          group,
          workload,
          formatTime(ours),
          formatTime(peer),
          formatRatio(ratio),
          ours.relativeError?.toExponential(1) ?? "",
        ]),
      ...means
        .filter((mean) => mean.device === device && mean.group === group)
        .map(({ workloads, ratio }) => [group, `geometric mean of ${workloads}`, "", "", formatRatio(ratio)]),
    ]);
    const heading = ["group", "workload", "tensorkiln", peerName, "ratio", "our error"];
    return section(`${device} beside ${peerName}; above 1× is faster`, table([heading, ...lines], [2, 3, 4, 5]));
  });

  const shares = rows.flatMap(({ workload, arithmetic }) => {
    if (arithmetic === undefined) return [];
    const { gflops, peakGflops, share } = arithmetic;
    return `${workload}: ${gflops.toFixed(1)} of ${peakGflops.toFixed(1)} GFLOP/s, ${(100 * share).toFixed(0)}%`;
  });
  const formatMemory = (side: Side | undefined): string => (side?.peakBytes ? formatBytes(side.peakBytes) : "-");
  const memory = rows
    .filter((row) => row.ours.peakBytes)
    .filter((row) => MEMORY_WORKLOADS.includes(row.workload))
    .map(({ workload, device, ours, peer }) => [workload, device, formatMemory(ours), formatMemory(peer)]);
  const failures = rows.flatMap(({ workload, group, device, ours, peer }) => [
    ...(ours.failure === undefined ? [] : [`${workload} on ${device}: ${ours.failure}`]),
    ...(peer?.failure === undefined ? [] : [`${workload} on ${peerOf({ group, device })}: ${peer.failure}`]),
  ]);

  if (shares.length > 0) tables.push(section("Share of one core's FMA peak", shares.join("\n")));
  if (memory.length > 0) {
    tables.push(
      section("Peak memory of the process", table([["workload", "device", "tensorkiln", "peer"], ...memory], [2, 3])),
    );
  }
  if (findings.length > 0) tables.push(section("Scaling on native", findings.map(formatFinding).join("\n")));
  if (failures.length > 0) tables.push(section("Failures", failures.join("\n")));
  return tables.join("\n\n");
}
