/** A plan as the scheduler makes it, whose launches hold their kernels. `image/plan.ts` defines its steps and buffers. */

import type { Value } from "../graph/graph.ts";
import type { Renaming } from "../graph/layer.ts";
import type * as image from "../image/plan.ts";
import type { Kernel, Signature } from "../kernel/kernel.ts";

export type Plan = image.Plan<Launch>;
export type Step = image.Step<Launch>;
export type RoutineStep = image.RoutineStep<Launch>;
export type PlanBuffer = image.PlanBuffer<Launch>;
export type Storage = image.Storage<Launch>;
export type Dense = image.Dense<Launch>;

export interface Launch extends Signature {
  readonly kind: "launch";
  readonly kernel: Kernel;
  readonly buffers: readonly PlanBuffer[];
  /** Equal for launches that can share code. */
  readonly key: string;
  /** One for each buffer that it writes, or none if it only prepares memory for another launch. For the explorer. */
  readonly origins: readonly Origin[];
}

/** The part of the graph that a launch computes: all that lies between a value and those that are loaded for it. */
export interface Origin {
  readonly value: Value;
  readonly loaded: ReadonlyMap<Value, PlanBuffer>;
  /** For a launch of a repeated layer, whose nodes have the source names of another repeat. */
  readonly renaming?: Renaming;
}
