/** `npm run bench:page -- FILE…`: rewrites the performance page's tables and chart from the medians of several runs. */

import { readFile, writeFile } from "node:fs/promises";
import { Command } from "commander";
import { drawChart } from "./chart.ts";
import { type DeviceName, PEERS, type Row, type Side } from "./compare.ts";
import { medianRun } from "./medians.ts";
import { distinct, formatRatio, geometricMeans, type Results } from "./results.ts";
import { growthOf } from "./scaling.ts";
import { descriptionOf, MEMORY_WORKLOADS } from "./workloads.ts";

const [PAGE, CHART] = ["docs/performance.md", "docs/performance.svg"];
const DEVICES = Object.keys(PEERS) as DeviceName[];

const command = new Command("npm run bench:page --")
  .argument("<files...>", "what `npm run --silent bench -- --json` printed in each of three runs")
  .parse();
const runs: Results[] = await Promise.all(command.args.map(async (file) => JSON.parse(await readFile(file, "utf8"))));
if (runs.length < 3 || runs.some(({ method }) => method.quick || !method.peers))
  command.error("error: the page needs three runs with peers, and without --quick");
const { rows, findings } = medianRun(runs);
const means = geometricMeans(rows);

const marked = (cell: string, isLoss: boolean): string => (isLoss ? `**${cell}**` : cell);
const ratioCell = (ratio: number | undefined): string => marked(formatRatio(ratio), ratio !== undefined && ratio < 1);
const megabytes = (side: Side | undefined): string => (side?.peakBytes ? (side.peakBytes / 1e6).toFixed(0) : "-");

function milliseconds(side: Side | undefined): string {
  if (side?.ms === undefined) return side ? "**failed**" : "-";
  return side.ms < 100 ? side.ms.toPrecision(3) : Math.round(side.ms).toLocaleString("en");
}

/** The first `words` columns hold words, and the rest figures. */
function table(words: number, heading: readonly string[], lines: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string => `|${cells.map((cell) => (cell ? ` ${cell} ` : " ")).join("|")}|`;
  const rule = `|${heading.map((_, column) => (column < words ? "---" : "--:")).join("|")}|`;
  return [line(heading), rule, ...lines.map(line)].join("\n");
}

/** A workload's row on each device. */
const across = (name: string): (Row | undefined)[] =>
  DEVICES.map((device) => rows.find((row) => row.workload === name && row.device === device));

const compared = rows.filter(({ group }) => group !== "peak" && group !== "llama.cpp");

const llama = rows
  .filter(({ group }) => group === "llama.cpp")
  .map(({ workload, ours, peer, ratio }) => [
    descriptionOf(workload),
    milliseconds(ours),
    milliseconds(peer),
    ratioCell(ratio),
  ]);

const speed = distinct(compared.map(({ group }) => group)).flatMap((group) => {
  const names = distinct(compared.flatMap((row) => (row.group === group ? row.workload : [])));
  const lines = names.map((name, i) => [
    i === 0 ? group : "",
    descriptionOf(name),
    ...across(name).flatMap((row) => [milliseconds(row?.ours), milliseconds(row?.peer), ratioCell(row?.ratio)]),
  ]);
  const meanOn = (device: DeviceName): string =>
    ratioCell(means.find((mean) => mean.group === group && mean.device === device)?.ratio);
  const mean = ["", "*Geometric mean*", ...DEVICES.flatMap((device) => ["", "", meanOn(device)])];
  return names.length > 2 ? [...lines, mean] : lines;
});

const memory = MEMORY_WORKLOADS.map((name) => [
  descriptionOf(name),
  ...across(name).flatMap((row) => [
    marked(megabytes(row?.ours), (row?.ours.peakBytes ?? 0) > (row?.peer?.peakBytes ?? Infinity)),
    megabytes(row?.peer),
  ]),
]);

const scaling = findings.map((finding) => [
  finding.description,
  ...[finding.before, finding.after].map(milliseconds),
  ...[growthOf(finding, "ms"), growthOf(finding, "peakBytes")].map((growth) =>
    marked(formatRatio(growth), (growth ?? 0) > finding.limit),
  ),
  `${finding.limit}×`,
]);

const peak = rows.flatMap(({ arithmetic }) => {
  if (!arithmetic) return [];
  const { gflops, peakGflops, share } = arithmetic;
  return `${gflops.toFixed(1)} GFLOP/s, which is ${(100 * share).toFixed(0)}% of the core's FMA peak of ${peakGflops.toFixed(1)}`;
});

const sidesOf = (device: DeviceName): string[] => [`\`${device}\``, PEERS[device]];
const block = (text: string): string => `\n\n${text}\n\n`;
/** Each goes between `<!-- name -->` and `<!-- end -->`. */
const PARTS = {
  speed: block(table(2, ["Group", "Workload", ...DEVICES.flatMap((device) => [...sidesOf(device), "Ratio"])], speed)),
  llama: block(table(1, ["Workload", "`native`", "node-llama-cpp, Q4_0", "Ratio"], llama)),
  memory: block(table(1, ["Workload", ...DEVICES.flatMap(sidesOf)], memory)),
  scaling: block(table(1, ["Change", "Before, ms", "After, ms", "Time", "Peak memory", "Aim"], scaling)),
  peak: peak[0] ?? "a speed that was not measured",
};

let page = await readFile(PAGE, "utf8");
for (const [name, part] of Object.entries(PARTS)) {
  const place = new RegExp(`(?<=<!-- ${name} -->).*?(?=<!-- end -->)`, "s");
  if (!place.test(page)) command.error(`error: ${PAGE} has no place marked "${name}"`);
  page = page.replace(place, () => part);
}
await writeFile(PAGE, page);
await writeFile(CHART, drawChart(compared));
