/**
 * Joins scatters that put the same updates at the same places of different buffers, as the sum and the maximum over a
 * graph's edges do. Their time goes in fetching rows that data chooses, and one kernel fetches each update once.
 */

import type { Kernel } from "../kernel/kernel.ts";
import type { Launch, Step } from "./plan.ts";
import { callOf } from "./scheduler.ts";

export function joinScatters(block: readonly Step[]): Step[] {
  const steps: Step[] = [];
  for (const step of block) {
    if (step.kind === "branch") {
      steps.push({ ...step, whenTrue: joinScatters(step.whenTrue), whenFalse: joinScatters(step.whenFalse) });
    } else if (step.kind === "while") {
      steps.push({ ...step, body: joinScatters(step.body) });
    } else {
      const at = isScatter(step) ? findPartner(steps, step) : -1;
      steps.push(at < 0 ? step : join(steps.splice(at, 1)[0] as Launch, step as Launch));
    }
  }
  return steps;
}

const isScatter = (step: Step): step is Launch => step.kind === "launch" && step.kernel.store.position !== undefined;

/** Between two scatters of one layer there is little but the copy of the second one's base. */
const MAX_DISTANCE = 8;

/** The position of an earlier scatter of the same updates that can wait until now, or -1. */
function findPartner(steps: readonly Step[], later: Launch): number {
  const passed: Launch[] = [];
  for (let at = steps.length - 1; at >= 0 && passed.length < MAX_DISTANCE; at--) {
    const step = steps[at];
    if (step.kind !== "launch") break;
    if (isScatter(step) && areAlike(step, later) && passed.every((other) => areIndependent(step, other))) return at;
    passed.push(step);
  }
  return -1;
}

/** A scatter's own buffer comes first, and those of its companions last. */
export function partsOf({ kernel, buffers }: Launch): Record<"written" | "read", Launch["buffers"]> {
  const end = buffers.length - (kernel.store.companions?.length ?? 0);
  return { written: [buffers[0], ...buffers.slice(end)], read: buffers.slice(1, end) };
}

function areIndependent(a: Launch, b: Launch): boolean {
  const spares = (writer: Launch, other: Launch): boolean =>
    !partsOf(writer).written.some((buffer) => other.buffers.includes(buffer));
  return spares(a, b) && spares(b, a);
}

function areAlike(a: Launch, b: Launch): boolean {
  const bare = ({ kernel }: Launch): string =>
    callOf({ ...kernel, store: { ...kernel.store, combine: undefined, companions: undefined } }).key;
  const [first, second] = [partsOf(a).read, partsOf(b).read];
  return first.every((buffer, i) => buffer === second[i]) && areIndependent(a, b) && bare(a) === bare(b);
}

function join(earlier: Launch, later: Launch): Launch {
  const { store } = earlier.kernel;
  const { buffer, combine } = later.kernel.store;
  // The kernel's buffers only stand for those of the launch, and the two may have had the same stand-in.
  const companions = [...(store.companions ?? []), { buffer: { ...buffer }, combine }];
  const kernel: Kernel = { ...earlier.kernel, store: { ...store, companions } };
  const origins = [...earlier.origins, ...later.origins];
  return { ...earlier, kernel, key: callOf(kernel).key, buffers: [...earlier.buffers, later.buffers[0]], origins };
}
