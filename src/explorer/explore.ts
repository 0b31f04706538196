/** Gathers all that the explorer shows of one program on one device, as plain data. */

import { counted } from "../formats/quantities.ts";
import { formatDeclared } from "../formats/source-text.ts";
import type { TensorData } from "../graph/data.ts";
import { RUN_KEYS } from "../onnx/run-keys.ts";
import type { Runner } from "../program/runner.ts";
import type { KernelTime } from "../runtime/device.ts";
import { type KernelPart, type PlanGraph, planGraphOf } from "./plan-graph.ts";
import { type Floor, floorOf, type Limits } from "./roofline.ts";

export interface Exploration {
  readonly title: string;
  /** In words. */
  readonly device: string;
  readonly inputs: readonly { readonly name: string; readonly type: string }[];
  readonly planGraph: PlanGraph;
  readonly limits: Limits;
  /** By launch. */
  readonly timings: readonly Timing[];
}

/** A launch's time and its floor (see `roofline.ts`), each summed over all the times that it happens in one run. */
export interface Timing extends KernelTime {
  readonly floor: Floor;
}

/** Profiling goes on until this much time or this many runs are spent. */
const [PROFILING_MS, MOST_RUNS] = [500, 200];
/** A little over the coarsest step of the clock in Chromium. */
const TICK_MS = 0.11;
/** Undisturbed runs differ by less than this factor. */
const INTERRUPTED = 1.25;

/** `measure` is asked for the device's limits only once the program is known to compile and run. */
export async function explore(
  title: string,
  runner: Runner,
  args: readonly TensorData[],
  measure: () => Promise<Limits>,
): Promise<Exploration> {
  const { model, compiled, threads } = runner;
  const inspection = runner.inspect(args);
  const inputs = model.inputs.map(({ name }, i) => ({ name, type: formatDeclared(args[i]) }));
  const planGraph = planGraphOf(inspection.blueprint(), inspection.bindings, {
    inputs: runner.keys ? [...inputs, { name: "random keys", type: formatDeclared(RUN_KEYS) }] : inputs,
    outputs: model.outputs.map(({ name }) => name),
  });

  const times = await timeKernels(runner, args);
  const limits = await measure();
  const kernels = planGraph.parts.filter((part): part is KernelPart => part.kind === "kernel");
  const timings = times.map(({ ms, count }, launch) => {
    const floor = floorOf(kernels[launch], limits);
    return { ms, count, floor: { ...floor, ms: floor.ms * count } };
  });
  const { name, description, upload } = compiled.device;
  // The thread count means nothing to a GPU.
  const device = `${name}: ${description}${upload ? "" : `, ${counted(threads, "thread")}`}`;
  return { title, device, inputs, planGraph, limits, timings };
}

async function timeKernels(runner: Runner, args: readonly TensorData[]): Promise<KernelTime[]> {
  // The first run loads the weights and finds its memory.
  const first = await runner.profile(args);
  const runs: KernelTime[][] = [];
  const end = performance.now() + PROFILING_MS;
  do runs.push(await runner.profile(args));
  while (runs.length < MOST_RUNS && performance.now() < end);
  return first.map(({ count }, launch) => ({ count, ms: typical(runs.map((run) => run[launch].ms)) }));
}

/** The mean, less the times that were interrupted. A median would be 0 for a kernel that is shorter than a tick. */
export function typical(times: readonly number[]): number {
  const median = times.toSorted((a, b) => a - b)[(times.length - 1) >> 1];
  const kept = times.filter((ms) => ms <= INTERRUPTED * median + TICK_MS);
  return kept.reduce((sum, ms) => sum + ms) / kept.length;
}
