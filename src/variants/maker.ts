/** Where a program's variants come from. */

import type { TensorHandle } from "../graph/data.ts";
import type { Graph } from "../graph/graph.ts";
import type { Guards } from "../image/guards.ts";
import type { Image } from "../image/image.ts";
import type { CompileTarget } from "../image/target.ts";
import type { Device } from "../runtime/device.ts";
import type { HostWeight } from "../runtime/weight.ts";

/** A call that needs a variant. */
export interface Request {
  readonly inputs: readonly TensorHandle[];
  readonly donated: readonly number[];
  readonly target: CompileTarget;
}

/** An image, and the calls that it serves. */
export interface GuardedImage {
  readonly guards: Guards;
  readonly image: Image;
  /** Only a tuned image has it. */
  readonly tuning?: TuningReport;
}

/** How many tilings were tried, how many of them were wrong, and how many kernels have another than the default. */
export type TuningReport = Readonly<Record<"tried" | "wrong" | "improved", number>>;

/** Where the tuner runs its trials. */
export interface TestBed {
  readonly device: Device;
  readonly threads: number;
}

export interface Made extends GuardedImage {
  /** By the numbers that the image has for them. */
  readonly weights: readonly HostWeight[];
  /** What was compiled, where making that again would call the user's function again. */
  readonly graph?: Graph;
}

export type Pack = (image: Image, weights: readonly HostWeight[]) => void;

export interface VariantMaker {
  /** For messages. Only a model has them. */
  readonly inputNames?: readonly string[];
  readonly hasOwnThread?: boolean;
  /** The graph that would be compiled for a call. */
  specialize(inputs: readonly TensorHandle[]): { readonly graph: Graph; readonly guards: Guards };
  make(request: Request): Made;
  /**
   * Leaves the event loop free. The inputs must not change until it has ended. If it `hasOwnThread`, it may
   * first give `pack` a packing image: see `CompileOptions`. One that tunes does so on `bed`.
   */
  makeAsync(request: Request, pack?: Pack, bed?: TestBed): Promise<Made>;
  /** Advice that a variant has come into use, so that its like may be wanted next. */
  anticipate?(request: Request): void;
  /** Drops what `anticipate` has started. */
  dispose?(): void;
}
