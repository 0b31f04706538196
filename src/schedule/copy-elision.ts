/**
 * Removes a copy of a whole buffer whose contents are then dead, by giving both buffers the same memory. This is how
 * scatters, loop state and donated inputs come to be updated in place.
 */

import * as sz from "../graph/size.ts";
import { allSteps, blocksOf, buffersOf } from "../image/plan.ts";
import { pointsOf } from "../kernel/strides.ts";
import type { Dense, Plan, PlanBuffer, Step } from "./plan.ts";

export function elideCopies(plan: Plan, donated: readonly number[]): Plan {
  const order = new Map(allSteps(plan.steps).map((step, position) => [step, position]));
  const positionOf = (step: Step): number => order.get(step) as number;
  const references = new Map<PlanBuffer, Step[]>();
  for (const step of order.keys()) {
    for (const buffer of buffersOf(step)) references.set(buffer, references.get(buffer)?.concat(step) ?? [step]);
  }
  const results = new Set(plan.outputs.map(({ buffer }) => buffer));
  const merged = new Map<PlanBuffer, PlanBuffer>();
  const resolve = (buffer: PlanBuffer): PlanBuffer => {
    const other = merged.get(buffer);
    return other ? resolve(other) : buffer;
  };
  const elided = new Set<Step>();

  /** Which of the two buffers' storage can serve for both. */
  const survivor = (from: PlanBuffer, to: PlanBuffer): PlanBuffer | undefined => {
    // Swapping moves memory between two buffers, so both must be the arena's.
    const swapped = [from, to].some((buffer) => references.get(buffer)?.some(({ kind }) => kind === "swap"));
    const [source, target] = [from.storage, to.storage];
    if (source.kind === "growing" && target.kind === "growing") return from;
    if (results.has(from) || (target.kind !== "arena" && target.kind !== "output")) return undefined;
    if (source.kind === "input") return donated.includes(source.position) && !swapped ? from : undefined;
    return source.kind === "arena" && (target.kind === "arena" || !swapped) ? to : undefined;
  };

  const visit = (block: readonly Step[], isTop: boolean): void => {
    if (block.length === 0) return;
    const [start, end] = [positionOf(block[0]), positionOf(allSteps(block.slice(-1)).at(-1) as Step)];
    const own = new Set(block);
    for (const step of block) {
      for (const inner of blocksOf(step)) visit(inner, false);
      const [to, from] = wholeCopy(step)?.map(resolve) ?? [];
      const kept = to && from !== to ? survivor(from, to) : undefined;
      if (!kept) continue;
      const [reads, writes] = [references.get(from) as Step[], references.get(to) as Step[]];
      const next = reads.find((other) => positionOf(other) > positionOf(step));
      // Loop state is dead once the trip's swap is all that is left for it, unless it is to become another state.
      const crosses = writes.some((other) => other.kind === "swap" && own.has(other) && other !== next);
      // Once it has been updated in place, it is the next state too, and so is not replaced at all.
      const isSpent = next?.kind === "swap" && resolve(next.current) === from && resolve(next.next) !== from;
      const replaced = isSpent && own.has(next) && !crosses;
      // In a loop, what was made outside is needed again by the next trip.
      const local =
        positionOf(reads[0]) >= start && positionOf(step) <= end && (isTop || from.storage.kind === "arena");
      // A buffer whose size only the run will tell is reserved just before it is written. Only loop state gives up its own.
      const reservations = to.storage.kind === "growing" ? writes.filter(({ kind }) => kind === "reserve") : [];
      const isFree = reservations.length > 0 ? replaced && resolve(next.next) === to : replaced || (!next && local);
      if (!isFree || reservations.length > 1 || writes[reservations.length] !== step) continue;
      merged.set(kept === to ? from : to, kept);
      references.set(
        kept,
        [...reads, ...writes].sort((a, b) => positionOf(a) - positionOf(b)),
      );
      if (results.has(to)) results.add(kept);
      for (const each of [step, ...reservations]) elided.add(each);
    }
  };
  visit(plan.steps, true);
  if (elided.size === 0) return plan;

  const dense = ({ buffer, shape }: Dense): Dense => ({ buffer: resolve(buffer), shape });
  const rewrite = (block: readonly Step[]): Step[] =>
    block.flatMap((step): Step | [] => {
      switch (step.kind) {
        case "launch":
          return elided.has(step) ? [] : { ...step, buffers: step.buffers.map(resolve) };
        case "reserve":
          return elided.has(step) ? [] : step;
        case "read":
          return { ...step, buffer: resolve(step.buffer) };
        case "swap": {
          const [current, next] = [resolve(step.current), resolve(step.next)];
          return current === next ? [] : { ...step, current, next };
        }
        case "routine":
          return { ...step, inputs: step.inputs.map(dense), outputs: step.outputs.map(dense) };
        case "branch":
          return { ...step, whenTrue: rewrite(step.whenTrue), whenFalse: rewrite(step.whenFalse) };
        case "while":
          return { ...step, body: rewrite(step.body) };
        default:
          return step;
      }
    });
  return { steps: rewrite(plan.steps), outputs: plan.outputs.map(dense) };
}

/** The target and the source, if the step copies all of one buffer to all of another, element for element. */
function wholeCopy(step: Step): readonly PlanBuffer[] | undefined {
  if (step.kind !== "launch" || step.kernel.kind !== "map" || step.buffers.length !== 2) return undefined;
  const { axes, store } = step.kernel;
  const points = pointsOf(axes);
  const straight = store.value.kind === "load" && sz.same(store.value.offset, store.offset);
  return straight && step.buffers.every(({ length }) => sz.same(length, points)) ? step.buffers : undefined;
}
