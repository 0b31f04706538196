/** What every device offers: it loads an image, and runs it for any sizes. */

import type { RemoteTensor, TensorData, TensorHandle } from "../graph/data.ts";
import type { Bindings } from "../graph/size.ts";
import type { Image } from "../image/image.ts";
import type { CompileTarget } from "../image/target.ts";
import type { HostWeight } from "./weight.ts";

export interface Device {
  /** `native`, `wasm`, `reference`, `vulkan` or `webgpu`. */
  readonly name: string;
  /** For people: the instruction set and its width. */
  readonly description: string;
  /** Whether a thread can wait for it. If not, `runSync` only starts a run, and its errors come with `Remote.fetch`. */
  readonly blocks: boolean;
  /** Whether a failure has ended it for good, so that the next request opens another. */
  readonly closed?: boolean;
  /** What its images must have been compiled for. */
  readonly target: CompileTarget;
  /** `weights` are by the image's numbers. They are brought to the device by the first run. */
  load(image: Image, weights: readonly HostWeight[]): Executable;
  /** Only a GPU has it. Gives the tensor in the GPU's memory, already `fetched`: it shares the bytes, and never changes them. */
  upload?(data: TensorData): RemoteTensor;
}

/** An input that a run appends to, and gives back as an output: see `cpu/appends.ts`. */
export interface GrowingInput {
  readonly bytes: Uint8Array;
  /** How many positions it has, before the run and after it. */
  readonly before: number;
  readonly after: number;
  /** Copies the new positions, where the run has worked on a copy of the bytes. */
  update(copy: Uint8Array): void;
}

export interface Call {
  readonly inputs: readonly TensorHandle[];
  readonly bindings: Bindings;
  /** By position. The caller will not change these, so they need no copy when a run pauses. */
  readonly growing?: ReadonlyMap<number, GrowingInput>;
  /** For each result, whether the caller will read it. A GPU then sends those as the run ends, in the same wait. */
  readonly wanted?: readonly boolean[];
  /** The call has waited for its code, and its inputs are copies that nobody else has. */
  readonly hasWaited?: boolean;
  /** A device that can finish a run before `run` returns says here that it has its results. */
  onResults?(): void;
  /** The most threads that the run may use. */
  readonly threads: number;
  /** The most bytes of intermediate values, results and weights made at load. More is a `limit` error. */
  readonly memoryLimit?: number;
}

export interface Executable {
  /** Whether `runSync` works. On a device that does not block, it does not if the host must read values in mid-run. */
  readonly runsSync: boolean;
  /** Results own their bytes: they share none with a constant, with each other, or with an input not donated. */
  runSync(call: Call): TensorHandle[];
  /**
   * Never blocks the event loop for long. The inputs are read before it returns or else copied, so the caller may
   * change them at once. Rejects with the signal's reason when aborted.
   */
  run(call: Call, signal: AbortSignal | undefined): Promise<TensorHandle[]>;
  /** Runs once, and gives the time spent in each launch. */
  profile(call: Call): Promise<KernelTime[]>;
  /** Only a GPU has it. Runs an image that is `clocked` once, and gives the mean ticks of a workgroup in each launch. */
  clocks?(call: Call): Promise<number[]>;
  /** Frees code and memory once the runs in flight have ended. */
  dispose(): void;
}

export interface KernelTime {
  /** Over all of its launches. */
  readonly ms: number;
  /** How often it was launched: once for each trip of a loop, and never in a branch that was not taken. */
  readonly count: number;
}
