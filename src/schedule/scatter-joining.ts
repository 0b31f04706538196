/**
 * Joins scatters that put the same updates at the same places of different buffers, as the sum and the maximum over a
 * graph's edges do. Their time goes in fetching rows that data chooses, and one kernel fetches each update once.
 */

import { type Kernel, recipientsOf, type ScatterKernel } from "../kernel/kernel.ts";
import type { Launch, Step } from "./plan.ts";
import { callOf } from "./scheduler.ts";

type Scatter = Launch & { readonly kernel: ScatterKernel };

export function joinScatters(block: readonly Step[]): Step[] {
  const steps: Step[] = [];
  for (const step of block) {
    if (step.kind === "branch") {
      steps.push({ ...step, whenTrue: joinScatters(step.whenTrue), whenFalse: joinScatters(step.whenFalse) });
    } else if (step.kind === "while") {
      steps.push({ ...step, body: joinScatters(step.body) });
    } else {
      const at = isScatter(step) ? findPartner(steps, step) : -1;
      const [earlier, ...rounds] = at < 0 ? [] : steps.splice(at, roundsFrom(steps, at));
      steps.push(earlier ? join(earlier as Scatter, step as Scatter) : step, ...rounds);
    }
  }
  return steps;
}

const isScatter = (step: Step): step is Scatter => step.kind === "launch" && step.kernel.kind === "scatter";

/** A scatter that offloads is followed at once by the one that adds back what it offloaded. This counts them all. */
const roundsFrom = (steps: readonly Step[], at: number): number =>
  (steps[at] as Scatter).kernel.offload ? 1 + roundsFrom(steps, at + 1) : 1;

/** Between two scatters of one layer there is little but the copy of the second one's base. */
const MAX_DISTANCE = 8;

/** The position of an earlier scatter of the same updates that can wait until now, with its later rounds, or -1. */
function findPartner(steps: readonly Step[], later: Scatter): number {
  for (let at = steps.length - 1; at >= 0 && at >= steps.length - MAX_DISTANCE; at--) {
    const step = steps[at];
    if (step.kind !== "launch") break;
    if (!isScatter(step) || !areAlike(step, later)) continue;
    const passed = steps.slice(at) as Launch[];
    const rounds = passed.splice(0, roundsFrom(steps, at));
    if (rounds.every((round) => passed.every((other) => areIndependent(round, other)))) return at;
  }
  return -1;
}

/** A scatter's own buffer comes first, and those of its offload and its companions last. */
export function partsOf({ kernel, buffers }: Launch): Record<"written" | "read", Launch["buffers"]> {
  const end =
    buffers.length - (kernel.kind === "scatter" ? (kernel.offload ? 1 : 0) + (kernel.companions?.length ?? 0) : 0);
  return { written: [buffers[0], ...buffers.slice(end)], read: buffers.slice(1, end) };
}

function areIndependent(a: Launch, b: Launch): boolean {
  const spares = (writer: Launch, other: Launch): boolean =>
    !partsOf(writer).written.some((buffer) => other.buffers.includes(buffer));
  return spares(a, b) && spares(b, a);
}

/** A kernel offloads only its own buffer, so two that offload stay apart. */
function areAlike(a: Scatter, b: Scatter): boolean {
  if (a.kernel.offload && b.kernel.offload) return false;
  const bare = ({ kernel }: Scatter): string =>
    callOf({ ...kernel, combine: undefined, companions: undefined, offload: undefined }).key;
  const [first, second] = [partsOf(a).read, partsOf(b).read];
  return first.every((buffer, i) => buffer === second[i]) && areIndependent(a, b) && bare(a) === bare(b);
}

function join(earlier: Scatter, later: Scatter): Launch {
  const [host, guest] = later.kernel.offload ? [later, earlier] : [earlier, later];
  // The kernel's buffers only stand for those of the launch, and the two may have had the same stand-in.
  const added = recipientsOf(guest.kernel).map(({ buffer, combine }) => ({ buffer: { ...buffer }, combine }));
  const kernel: Kernel = { ...host.kernel, companions: [...(host.kernel.companions ?? []), ...added] };
  const buffers = [...host.buffers, ...partsOf(guest).written];
  return { ...host, kernel, key: callOf(kernel).key, buffers, origins: [...host.origins, ...guest.origins] };
}
