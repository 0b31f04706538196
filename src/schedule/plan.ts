/** A plan: the kernel launches of a graph, and the control flow between them. All control is by integer symbols. */

import type { Condition } from "../graph/condition.ts";
import type { Constant } from "../graph/constant.ts";
import type { Value } from "../graph/graph.ts";
import type { Renaming } from "../graph/layer.ts";
import type { Routine } from "../graph/routines.ts";
import type { Size } from "../graph/size.ts";
import type { Buffer, Kernel, Signature } from "../kernel/kernel.ts";

export type Storage =
  | { readonly kind: "input"; readonly position: number }
  | { readonly kind: "output" }
  | { readonly kind: "constant"; readonly data: Constant }
  /** Computed from constants alone, once: packed weights, for one. No element is written twice, and the rest are 0. */
  | {
      readonly kind: "derived";
      readonly launches: Launch[];
      /** The launches copy each element of one source once, at constant strides, and so can be undone. */
      isReversible?: boolean;
    }
  | { readonly kind: "arena" }
  /** Its size depends on data, so a `reserve` step finds it memory during the run. */
  | { readonly kind: "growing" };

export interface PlanBuffer extends Buffer {
  readonly storage: Storage;
}

/** A row-major tensor that starts at the start of its buffer. */
export interface Dense {
  readonly buffer: PlanBuffer;
  readonly shape: readonly Size[];
}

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

export type Step =
  | Launch
  | { readonly kind: "check"; readonly condition: Condition; readonly message: string }
  /** All sizes are evaluated before any symbol changes. */
  | { readonly kind: "assign"; readonly symbols: readonly string[]; readonly sizes: readonly Size[] }
  /** Gives a symbol the integer or bool in a buffer's first element, clamped to what a symbol can be. */
  | { readonly kind: "read"; readonly symbol: string; readonly buffer: PlanBuffer }
  /** Makes a growing buffer at least this long. With `keep`, its contents survive. */
  | { readonly kind: "reserve"; readonly buffer: PlanBuffer; readonly length: Size; readonly keep: boolean }
  /** Ends a trip: the two buffers exchange their memory, so `current` holds what `next` did. */
  | { readonly kind: "swap"; readonly current: PlanBuffer; readonly next: PlanBuffer }
  | RoutineStep
  | { readonly kind: "branch"; readonly condition: Condition; readonly whenTrue: Step[]; readonly whenFalse: Step[] }
  | { readonly kind: "while"; readonly condition: Condition; readonly body: Step[] };

/** The host runs it, and gives each of `binds` the size of the result's axis that it names. */
export interface RoutineStep {
  readonly kind: "routine";
  readonly routine: Routine;
  readonly inputs: readonly Dense[];
  readonly outputs: readonly Dense[];
  readonly binds: readonly string[];
}

export interface Plan {
  readonly steps: readonly Step[];
  readonly outputs: readonly Dense[];
}

export function blocksOf(step: Step): readonly (readonly Step[])[] {
  if (step.kind === "while") return [step.body];
  return step.kind === "branch" ? [step.whenTrue, step.whenFalse] : [];
}

/** Steps in the order of their text, each before those inside it. */
export const allSteps = (steps: readonly Step[]): Step[] =>
  steps.flatMap((step) => [step, ...blocksOf(step).flatMap(allSteps)]);

/** The buffers that a step names itself. */
export function buffersOf(step: Step): readonly PlanBuffer[] {
  switch (step.kind) {
    case "launch":
      return step.buffers;
    case "read":
    case "reserve":
      return [step.buffer];
    case "swap":
      return [step.current, step.next];
    case "routine":
      return [...step.inputs, ...step.outputs].map(({ buffer }) => buffer);
    default:
      return [];
  }
}

/** Every buffer that a run touches. */
export function runBuffers({ steps, outputs }: Plan): PlanBuffer[] {
  return [...new Set([...allSteps(steps).flatMap(buffersOf), ...outputs.map(({ buffer }) => buffer)])];
}

/** The launches that make the derived buffers among these, each after those that it needs. */
export function setupLaunches(buffers: readonly PlanBuffer[]): Launch[] {
  const launches: Launch[] = [];
  const seen = new Set<PlanBuffer>();
  const visit = (buffer: PlanBuffer): void => {
    if (buffer.storage.kind !== "derived" || seen.has(buffer)) return;
    seen.add(buffer);
    for (const launch of buffer.storage.launches) launch.buffers.forEach(visit);
    launches.push(...buffer.storage.launches);
  };
  buffers.forEach(visit);
  return launches;
}
