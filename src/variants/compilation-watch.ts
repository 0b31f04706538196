/** Tells the user, once, of a model that keeps compiling for calls that look alike, and why it does. */

import { holds } from "../graph/condition.ts";
import type { TensorHandle } from "../graph/data.ts";
import { LEAST_SYMBOLIC_SIZE } from "../graph/facts.ts";
import * as sz from "../graph/size.ts";
import { admit, type Guards } from "../image/guards.ts";

/** Equal for calls with the same dtypes and ranks, and the same axes of sizes 0 and 1. */
export const sketchOf = (inputs: readonly TensorHandle[]): string =>
  inputs.map(({ dtype, shape }) => `${dtype} ${shape.map((size) => Math.min(size, LEAST_SYMBOLIC_SIZE))}`).join(";");

/** A few branches and clamps make for a few variants of one sketch, and no more. */
const MAX_QUIET_REPEATS = 12;

export class CompilationWatch {
  /** By sketch, the guards of the latest variant. */
  private readonly latest: Map<string, Guards> = new Map();
  private repeats = 0;

  /** A variant has been made for these inputs. */
  note(guards: Guards, inputs: readonly TensorHandle[], names: readonly string[]): void {
    if (this.repeats > MAX_QUIET_REPEATS) return;
    const earlier = this.latest.get(sketchOf(inputs));
    this.latest.set(sketchOf(inputs), guards);
    const cause = earlier && causeOf(earlier, inputs, names);
    if (!cause || ++this.repeats <= MAX_QUIET_REPEATS) return;
    console.warn(
      `tensorkiln: the model keeps compiling, because its code depends on ${cause}. Runs are faster where that stays the same`,
    );
  }
}

/** What keeps a call from a variant, unless that is no matter of one input. */
function causeOf(guards: Guards, inputs: readonly TensorHandle[], names: readonly string[]): string | undefined {
  const loose = { ...guards, conditions: [], pinned: new Map(), masks: new Map() };
  const bindings = admit(loose, inputs);
  const failed = bindings && guards.conditions.find((condition) => !holds(condition, bindings));
  const origin = failed && guards.symbols.find(({ name }) => sz.namesOf(failed.size).includes(name))?.origin;
  if (origin && "axis" in origin) return `the size of axis ${origin.axis} of "${names[origin.input]}"`;
  const input =
    origin?.input ?? [...guards.pinned].find((entry) => !admit({ ...loose, pinned: new Map([entry]) }, inputs))?.[0];
  return input === undefined ? undefined : `the values of "${names[input]}"`;
}
