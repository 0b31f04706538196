/**
 * Arenas for sizes that depend on data. A speech model learns how long its sound is, and then runs a hundred layers of
 * that length. In such a stretch no symbol changes, so the buffers that live within it can be laid out at its start.
 */

import type { Condition } from "../graph/condition.ts";
import * as sz from "../graph/size.ts";
import { findLifetimes, type Lifetime } from "./arena.ts";
import { allSteps, blocksOf, buffersOf, type Plan, type PlanBuffer, type Step } from "./plan.ts";

/** A run passes through each at most once, and has left one before it enters the next. */
export interface LateArena {
  readonly lifetimes: readonly Lifetime[];
  /** The checks in the stretch. The lengths of the buffers make sense only if they hold. */
  readonly conditions: readonly Condition[];
}

/** For each growing buffer that can be in one. */
export function findLateArenas({ steps, outputs }: Plan): Map<PlanBuffer, LateArena> {
  const stretches = stretchesOf(steps);
  const stretchOf = new Map(stretches.flatMap((stretch) => stretch.map((step) => [step, stretch] as const)));
  const homes = new Map<PlanBuffer, readonly Step[] | undefined>(outputs.map(({ buffer }) => [buffer, undefined]));
  for (const step of allSteps(steps)) {
    const resizes = step.kind === "reserve" && !sz.same(step.length, step.buffer.length);
    const here = resizes ? undefined : stretchOf.get(step);
    for (const buffer of buffersOf(step))
      homes.set(buffer, !homes.has(buffer) || homes.get(buffer) === here ? here : undefined);
  }
  return new Map(
    stretches.flatMap((stretch) => {
      const lifetimes = findLifetimes(
        { steps: stretch },
        (buffer) => buffer.storage.kind === "growing" && homes.get(buffer) === stretch,
      );
      const arena = { lifetimes, conditions: stretch.flatMap((step) => (step.kind === "check" ? step.condition : [])) };
      return lifetimes.map(({ buffer }) => [buffer, arena] as const);
    }),
  );
}

/** The runs of steps, outside every loop, that set no symbol and reserve something. */
function stretchesOf(block: readonly Step[]): Step[][] {
  const own: Step[][] = [[]];
  for (const step of block) {
    if (step.kind === "launch" || step.kind === "reserve" || step.kind === "check") own[own.length - 1].push(step);
    else own.push([]);
  }
  const inArms = block.flatMap((step) => (step.kind === "branch" ? blocksOf(step).flatMap(stretchesOf) : []));
  return [...own.filter((stretch) => stretch.some(({ kind }) => kind === "reserve")), ...inArms];
}
