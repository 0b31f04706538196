/** `tensorkiln bench`. */

import type { KernelReport } from "../compile/explanation.ts";
import { TensorkilnError } from "../error.ts";
import { counted, formatBytes, formatMs } from "../formats/quantities.ts";
import { requireOneProgram } from "../program/async-runner.ts";
import type { KernelTime } from "../runtime/device.ts";
import { peakMemoryBytes, quantile } from "./measuring.ts";
import { abridged, listed, type Report, section, table } from "./report.ts";
import { argumentsToJson, describeArguments, openRunner, type Setup, sampleArguments, trying } from "./setup.ts";

/** V8 optimises JavaScript and Wasm in the background, so the first runs are slow. */
const WARM_UP_MS = 1000;
const MEASURING_MS = 2000;
const LEAST_RUNS = 3;
/** A kernel's time is the median of this many runs. */
const PROFILED_RUNS = 5;
/** Below these, the kernels of a large model are a long tail. `--json` gives them all. */
const MAX_SHOWN_KERNELS = 20;

interface TimedKernel extends KernelReport, KernelTime {
  /** What a workgroup takes on the GPU's own clock, on average. */
  readonly ticks?: number;
}

interface BenchOptions extends Setup {
  readonly runs?: number;
  readonly clocks?: boolean;
}

export async function bench(model: string, options: BenchOptions): Promise<Report> {
  const start = performance.now();
  const runner = await openRunner(model, options);
  const loadMs = performance.now() - start;
  requireOneProgram(runner.model);
  const { inputs } = runner.model;
  const { device } = runner.compiled;
  const isGpu = device.upload !== undefined;
  if (options.clocks && !isGpu)
    throw new TensorkilnError("argument", `--clocks needs a GPU, and ${device.name} is none`);
  const args = await sampleArguments(inputs, options);

  /** Times runs until there are `least` of them and `ms` have passed. */
  const timeRuns = async (least: number, ms: number): Promise<number[]> => {
    const times: number[] = [];
    for (const end = performance.now() + ms; times.length < least || performance.now() < end; ) {
      const before = performance.now();
      await runner.runToHost(args);
      times.push(performance.now() - before);
    }
    return times;
  };
  const [firstRunMs] = await trying(inputs, args, () => timeRuns(1, 0));
  await timeRuns(0, options.runs === undefined ? WARM_UP_MS : Math.min(WARM_UP_MS, options.runs * firstRunMs));
  const times = await timeRuns(options.runs ?? LEAST_RUNS, options.runs === undefined ? MEASURING_MS : 0);
  const latencyMs = { min: quantile(times, 0), median: quantile(times, 0.5), p90: quantile(times, 0.9) };

  const { kernels: launches, arenaBytes } = runner.inspect(args).explain();
  const profiles = await repeated(() => runner.profile(args));
  // In runs of their own, since a clock slows the kernel that reads it.
  const clocks = options.clocks ? await repeated(() => runner.clocks(args)) : undefined;
  const kernels = launches.map((kernel, i) => ({
    ...kernel,
    count: profiles[0][i].count,
    ms: quantile(
      profiles.map((profile) => profile[i].ms),
      0.5,
    ),
    ticks:
      clocks &&
      quantile(
        clocks.map((ticks) => ticks[i]),
        0.5,
      ),
  }));
  const peakBytes = peakMemoryBytes();
  runner.dispose();

  const threads = isGpu ? undefined : runner.threads;
  const summary = [
    ["Device", `${device.name} (${device.description})${threads ? `, ${counted(threads, "thread")}` : ""}`],
    ["Load", formatMs(loadMs)],
    ["First run", `${formatMs(firstRunMs)}, with compilation`],
    [
      "Latency",
      `median ${formatMs(latencyMs.median)}, least ${formatMs(latencyMs.min)}, 90% under ${formatMs(latencyMs.p90)}, in ${counted(times.length, "run")}`,
    ],
    ["Memory", `${formatBytes(peakBytes)} at the process's peak, ${formatBytes(arenaBytes)} of intermediate values`],
  ];
  return {
    json: () => ({
      device: device.name,
      threads,
      inputs: argumentsToJson(inputs, args),
      loadMs,
      firstRunMs,
      runs: times.length,
      latencyMs,
      peakBytes,
      arenaBytes,
      kernels,
    }),
    text: () =>
      [
        section("Inputs", describeArguments(inputs, args)),
        table(summary),
        section("Kernels", kernelTable(kernels)),
      ].join("\n\n"),
  };
}

async function repeated<Sample>(measure: () => Promise<Sample>): Promise<Sample[]> {
  const samples: Sample[] = [];
  while (samples.length < PROFILED_RUNS) samples.push(await measure());
  return samples;
}

/** The launches of one kernel at one shape make one row, and the slowest rows come first. */
function kernelTable(kernels: readonly TimedKernel[]): string {
  const groups = new Map<string, TimedKernel[]>();
  for (const kernel of kernels) {
    const key = `${kernel.name} ${kernel.shape}`;
    groups.set(key, [...(groups.get(key) ?? []), kernel]);
  }
  const sum = (group: readonly TimedKernel[], amount: (kernel: TimedKernel) => number): number =>
    group.reduce((total, kernel) => total + amount(kernel), 0);
  const timeOf = (group: readonly TimedKernel[]): number => sum(group, ({ ms }) => ms);
  const totalMs = timeOf(kernels);
  const clocked = kernels.some(({ ticks }) => ticks !== undefined);
  const row = (name: string, shape: string, group: readonly TimedKernel[]): string[] => {
    const [ms, launches] = [timeOf(group), sum(group, ({ count }) => count)];
    const overLaunches = (field: "flops" | "bytes" | "ticks"): number =>
      sum(group, (kernel) => (kernel[field] ?? 0) * kernel.count);
    const rate = (amount: number): string => (amount > 0 && ms > 0 ? (amount / ms / 1e6).toFixed(1) : "");
    const share = `${totalMs > 0 ? Math.round((100 * ms) / totalMs) : 0}%`;
    const ticks = clocked ? [launches > 0 ? (overLaunches("ticks") / launches).toFixed(0) : ""] : [];
    return [
      name,
      shape,
      String(launches),
      formatMs(ms),
      share,
      rate(overLaunches("flops")),
      rate(overLaunches("bytes")),
      ...ticks,
      listed([...new Set(group.flatMap(({ operators }) => operators))]),
      abridged([...new Set(group.flatMap(({ nodes }) => nodes.slice(-1)))]),
      abridged([...new Set(group.flatMap(({ weights }) => weights))]),
    ];
  };
  const sorted = [...groups.values()].sort((a, b) => timeOf(b) - timeOf(a));
  const rest = sorted.slice(MAX_SHOWN_KERNELS);
  const rows = [
    [
      "kernel",
      "shape",
      "launches",
      "time",
      "share",
      "GFLOP/s",
      "GB/s",
      ...(clocked ? ["ticks/workgroup"] : []),
      "operators",
      "last node",
      "weights",
    ],
    ...sorted.slice(0, MAX_SHOWN_KERNELS).map((group) => row(group[0].name, group[0].shape.join("x"), group)),
    ...(rest.length > 0 ? [row(`(${rest.length} more)`, "", rest.flat())] : []),
  ];
  return table(rows, [2, 3, 4, 5, 6, ...(clocked ? [7] : [])]);
}
