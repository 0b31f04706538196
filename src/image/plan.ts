/**
 * A plan: the kernel launches of a program, and the control flow between them. All control is by integer symbols.
 *
 * The types take the kind of launch as `L`. A launch that the scheduler makes holds its kernel's AST, and one in an image
 * holds only what a run needs.
 */

import type { Condition } from "../graph/condition.ts";
import type { Constant } from "../graph/constant.ts";
import type { DType } from "../graph/dtype.ts";
import type { Append } from "../graph/graph.ts";
import type { Routine } from "../graph/routines.ts";
import type { Size } from "../graph/size.ts";
import type { ImageLaunch } from "./image.ts";

export interface AnyLaunch {
  readonly kind: "launch";
  /** The first is the one that it writes. */
  readonly buffers: readonly PlanBuffer<this>[];
}

export type Storage<L = ImageLaunch> =
  | { readonly kind: "input"; readonly position: number }
  | { readonly kind: "output" }
  | { readonly kind: "constant"; readonly data: Constant }
  /** Computed from constants alone, once: packed weights, for one. No element is written twice, and the rest are 0. */
  | {
      readonly kind: "derived";
      readonly launches: L[];
      /** The launches copy each element of one source once, at constant strides, and so can be undone. */
      isReversible?: boolean;
    }
  | { readonly kind: "arena" }
  /** Its size depends on data, so a `reserve` step finds it memory during the run. */
  | { readonly kind: "growing" };

export interface PlanBuffer<L = ImageLaunch> {
  readonly dtype: DType;
  /** In elements. */
  readonly length: Size;
  readonly storage: Storage<L>;
}

/** A row-major tensor that starts at the start of its buffer. */
export interface Dense<L = ImageLaunch> {
  readonly buffer: PlanBuffer<L>;
  readonly shape: readonly Size[];
}

export type Step<L = ImageLaunch> = L | ControlStep<L>;

export type ControlStep<L = ImageLaunch> =
  | { readonly kind: "check"; readonly condition: Condition; readonly message: string }
  /** All sizes are evaluated before any symbol changes. */
  | { readonly kind: "assign"; readonly symbols: readonly string[]; readonly sizes: readonly Size[] }
  /** Gives a symbol the integer or bool in a buffer's first element, clamped to what a symbol can be. */
  | { readonly kind: "read"; readonly symbol: string; readonly buffer: PlanBuffer<L> }
  /** Makes a growing buffer at least this long. With `keep`, its contents survive. */
  | { readonly kind: "reserve"; readonly buffer: PlanBuffer<L>; readonly length: Size; readonly keep: boolean }
  /** Ends a trip: the two buffers exchange their memory, so `current` holds what `next` did. */
  | { readonly kind: "swap"; readonly current: PlanBuffer<L>; readonly next: PlanBuffer<L> }
  | RoutineStep<L>
  | {
      readonly kind: "branch";
      readonly condition: Condition;
      readonly whenTrue: Step<L>[];
      readonly whenFalse: Step<L>[];
    }
  | { readonly kind: "while"; readonly condition: Condition; readonly body: Step<L>[] };

/** The host runs it, and gives each of `binds` the size of the result's axis that it names. */
export interface RoutineStep<L = ImageLaunch> {
  readonly kind: "routine";
  readonly routine: Routine;
  readonly inputs: readonly Dense<L>[];
  readonly outputs: readonly Dense<L>[];
  readonly binds: readonly string[];
}

export interface Plan<L = ImageLaunch> {
  readonly steps: readonly Step<L>[];
  readonly outputs: readonly Dense<L>[];
  /** Each has one buffer for its input and its output. The shape in `outputs` is that buffer's, spare room included. */
  readonly appends?: readonly Append[];
  /** Weights that it brings to the device although no step reads them. */
  readonly holds?: readonly PlanBuffer<L>[];
}

export function blocksOf<L extends AnyLaunch>(step: Step<L>): readonly (readonly Step<L>[])[] {
  if (step.kind === "while") return [step.body];
  return step.kind === "branch" ? [step.whenTrue, step.whenFalse] : [];
}

/** Steps in the order of their text, each before those inside it. */
export function allSteps<L extends AnyLaunch>(steps: readonly Step<L>[], all: Step<L>[] = []): Step<L>[] {
  for (const step of steps) {
    all.push(step);
    for (const block of blocksOf(step)) allSteps(block, all);
  }
  return all;
}

/** The launches of a run, in the order of their text. `explain` and a profile number them so. */
export const launchesOf = <L extends AnyLaunch>({ steps }: Plan<L>): L[] =>
  allSteps(steps).filter((step): step is L => step.kind === "launch");

/** The buffers that a step names itself. */
export function buffersOf<L extends AnyLaunch>(step: Step<L>): readonly PlanBuffer<L>[] {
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
export function runBuffers<L extends AnyLaunch>({ steps, outputs, holds = [] }: Plan<L>): PlanBuffer<L>[] {
  return [...new Set([...allSteps(steps).flatMap(buffersOf<L>), ...outputs.map(({ buffer }) => buffer), ...holds])];
}

/** The launches that make the derived buffers among these, each after those that it needs. */
export function setupLaunches<L extends AnyLaunch>(buffers: readonly PlanBuffer<L>[]): L[] {
  const launches: L[] = [];
  const seen = new Set<PlanBuffer<L>>();
  const visit = (buffer: PlanBuffer<L>): void => {
    if (buffer.storage.kind !== "derived" || seen.has(buffer)) return;
    seen.add(buffer);
    for (const launch of buffer.storage.launches) launch.buffers.forEach(visit);
    launches.push(...buffer.storage.launches);
  };
  buffers.forEach(visit);
  return launches;
}
