/** What every device offers: it compiles a typed graph, and runs it for any sizes. */

import type { TensorData } from "../graph/data.ts";
import type { Graph } from "../graph/graph.ts";
import type { Bindings } from "../graph/size.ts";
import type { Launch, Plan } from "../schedule/plan.ts";

export interface Device {
  /** `native`, `wasm`, `reference`, `vulkan` or `webgpu`. */
  readonly name: string;
  /** For people: the instruction set and its width. */
  readonly description: string;
  /** Whether a thread can wait for it. If not, `runSync` only starts a run, and its errors come with `Remote.fetch`. */
  readonly blocks: boolean;
  /** Whether a failure has ended it for good, so that the next request opens another. */
  readonly closed?: boolean;
  /** `donated` lists the inputs whose memory the results may take. */
  compile(graph: Graph, donated: readonly number[]): Executable;
  /** Only a GPU has it. Gives the tensor in the GPU's memory, already `fetched`: it shares the bytes, and never changes them. */
  upload?(data: TensorData): TensorData;
}

export interface Call {
  readonly inputs: readonly TensorData[];
  readonly bindings: Bindings;
  /** The most threads that the run may use. */
  readonly threads: number;
  /** The most bytes of intermediate values, results and weights made at load. More is a `limit` error. */
  readonly memoryLimit?: number;
}

export interface Executable {
  /** Whether `runSync` works. On a device that does not block, it does not if the host must read values in mid-run. */
  readonly runsSync: boolean;
  /** Results own their bytes: they share none with a constant, with each other, or with an input not donated. */
  runSync(call: Call): TensorData[];
  /**
   * Never blocks the event loop for long. The inputs are read before it returns or else copied, so the caller may
   * change them at once. Rejects with the signal's reason when aborted.
   */
  run(call: Call, signal: AbortSignal | undefined): Promise<TensorData[]>;
  /** Runs once, and gives the time spent in each of `explain`'s kernels. */
  profile(call: Call): Promise<KernelTime[]>;
  /** Only a GPU has it. Runs once with a clock in each kernel, and gives the mean ticks of a workgroup in each. */
  clocks?(call: Call): Promise<number[]>;
  explain(bindings: Bindings): Explanation;
  /** The text of one stage of compilation. */
  listing(stage: Stage): string;
  /** An `unsupported` error on a device that compiles nothing. */
  blueprint(): Blueprint;
  /** Frees code and memory once the runs in flight have ended. */
  dispose(): void;
}

export interface KernelTime {
  /** Over all of its launches. */
  readonly ms: number;
  /** How often it was launched: once for each trip of a loop, and never in a branch that was not taken. */
  readonly count: number;
}

/** What the explorer lays open. The rest of that work is its own, so that a program that only runs never loads it. */
export interface Blueprint {
  readonly plan: Plan;
  /** The later stages of one launch, as text. */
  list(launch: Launch, name: string): { readonly ssa: string; readonly code: string };
}

export const STAGES = ["graph", "optimized", "plan", "kernels", "ssa", "code"] as const;
export type Stage = (typeof STAGES)[number];

export interface Explanation {
  /** The kernel launches of one run, in order. A loop's body is listed once. */
  readonly kernels: readonly KernelReport[];
  /** The operations that run in TypeScript. */
  readonly routines: readonly string[];
  /** The memory that intermediate values share, without those whose size depends on data. */
  readonly arenaBytes: number;
}

export interface KernelReport {
  readonly name: string;
  /** The sizes of the axes that it loops over. One that depends on data is given as its formula. */
  readonly shape: readonly (number | string)[];
  /** The multiplications and additions of its contraction, or 0. */
  readonly flops: number;
  /** The size of the buffers that it reads and writes. */
  readonly bytes: number;
  /** The names of the model's nodes whose work it does, operands first. A traced function's nodes have none. */
  readonly nodes: readonly string[];
  /** The names of the weights that it reads. */
  readonly weights: readonly string[];
}
