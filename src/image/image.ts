/**
 * A compiled image: all that a device needs to run a program, but for the weights, which it names by number.
 *
 * It is plain data that survives `structuredClone`, so it can be cached, or made on another thread or machine. Its parts
 * refer to each other directly, and a clone keeps those references.
 */

import type { CheckPurpose } from "../error.ts";
import type { Graph } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import type { Lifetime } from "./arena.ts";
import type { AnyLaunch, Plan, PlanBuffer, Step } from "./plan.ts";

export type Image = CpuImage | GpuImage | ReferenceImage;

/** Nothing is compiled for the interpreter. */
export interface ReferenceImage {
  readonly kind: "reference";
  readonly graph: Graph;
  readonly donated: readonly number[];
}

export interface PlannedImage {
  readonly plan: Plan;
  /** Every buffer that a run touches. */
  readonly buffers: readonly PlanBuffer[];
  /** Of the buffers in the arena. */
  readonly lifetimes: readonly Lifetime[];
  /** What a run allocates, but for the arena and the buffers that grow: the results and derived weights. */
  readonly fixedBytes: Size;
  /** The positions of the inputs that a run may write over. */
  readonly donated: readonly number[];
}

export interface ImageLaunch extends AnyLaunch {
  /** In the order in which the kernel numbers them when one fails. */
  readonly indexChecks: readonly IndexCheck[];
  /** Only a launch that makes a derived buffer has it. */
  readonly setup?: Setup;
}

export interface IndexCheck extends CheckPurpose {
  readonly isSigned: boolean;
}

export interface Setup {
  /** Equal, in any two images for one target, for kernels that make the same from the same. So variants share the result. */
  readonly recipe: string;
  /** How many elements it writes. */
  readonly elements: number;
  /** What the kernel does, if it only copies at constant strides. */
  readonly copy?: StridedCopy;
}

/** A nest of loops, outermost first, that moves one element on each trip. Offsets and steps count elements. */
export interface StridedCopy {
  readonly sourceOffset: number;
  readonly targetOffset: number;
  readonly loops: readonly { readonly trips: number; readonly sourceStep: number; readonly targetStep: number }[];
}

export interface CpuImage extends PlannedImage {
  readonly kind: "cpu";
  /** Position-independent machine code, or a WebAssembly module. */
  readonly code: Uint8Array<ArrayBuffer>;
  /** Where machine code is entered. The entry takes a frame and returns a `Status`. A module exports it as `run`. */
  readonly entry: number;
  /** By the numbers that the frame holds. A run starts at 0. */
  readonly steps: readonly NumberedStep[];
  /** The step at which each launch for a derived buffer starts, and after which the code stops. */
  readonly setupSteps: ReadonlyMap<ImageLaunch, number>;
  /** The steps as the code reads them. The host keeps these bytes in the device's memory, and their address in the frame. */
  readonly table: Uint8Array;
  readonly frame: FrameLayout;
  /** The lengths of the kernels' loops, each of which must fit a signed 32-bit integer. */
  readonly counts: readonly Size[];
  /** Roughly the cycles that each kernel takes. */
  readonly costs: readonly Size[];
}

export interface NumberedStep<L = ImageLaunch> {
  readonly step: Step<L> | { readonly kind: "stop" };
  readonly next: number;
}

/** Which word of a run's frame holds what. */
export interface FrameLayout<L = ImageLaunch> {
  /** Without the arguments, which come last. */
  readonly words: number;
  /** The most arguments that a kernel takes. */
  readonly argumentWords: number;
  readonly symbols: ReadonlyMap<string, number>;
  /** A buffer has two words: its address, and how many elements fit there. */
  readonly buffers: ReadonlyMap<PlanBuffer<L>, number>;
}

export interface GpuImage extends PlannedImage {
  readonly kind: "gpu";
  /** Those of a run, and then those that make the weights. The status buffer names a launch by its position here. */
  readonly launches: readonly ImageLaunch[];
  /** Beside the launches. */
  readonly kernels: readonly GpuKernel[];
  readonly hostTables: HostTables | undefined;
}

export interface GpuKernel {
  /** It is launched only where this is positive. */
  readonly provided: Size;
  /** Roughly, in multiply-adds. */
  readonly work: Size;
  /** The ways to run it. The first whose margin allows is the best. */
  readonly grids: readonly GpuGrid[];
}

export interface GpuGrid {
  /** It is faster than the later grids where this is not negative. It is right for any sizes. */
  readonly margin: Size | undefined;
  readonly groups: Size;
  /** What its threads count up to, which must fit 31 bits with room to spare. */
  readonly counts: readonly Size[];
  /** The sizes that the host evaluates for each dispatch. */
  readonly parameters: readonly Size[];
  /** Whether the run's status buffer is bound, after the launch's own. */
  readonly usesStatus: boolean;
  /** Equal for equal shaders, which share a pipeline. */
  readonly key: string;
  readonly shader: ShaderCode;
}

export interface ShaderCode {
  readonly name: string;
  /** A SPIR-V module, or WGSL text. */
  readonly code: Uint8Array | string;
  /** The size of the uniform buffer that holds a dispatch's parameters. */
  readonly parameterBytes: number;
  /** The threads that each subgroup must have, if it matters. */
  readonly subgroup?: number;
  /** For each buffer, whether the shader may change it. A dispatch binds no such buffer twice. */
  readonly writable: readonly boolean[];
}

/** For a GPU with no float64: small tensors and sizes that the host works out before each run. */
export interface HostTables {
  /** The positions of the program's inputs that `graph` takes. */
  readonly inputs: readonly number[];
  /** Its first results are further inputs of the plan. Each of the rest gives one of `lengths` its own length. */
  readonly graph: Graph;
  readonly lengths: readonly string[];
}
