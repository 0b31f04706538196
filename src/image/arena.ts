/** The memory plan. Lifetimes are found once for a plan, and offsets from them for each set of sizes. */

import { bytesOf } from "../graph/dtype.ts";
import type { Bindings, Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { ImageLaunch } from "./image.ts";
import type { AnyLaunch } from "./plan.ts";
import { blocksOf, buffersOf, type Plan, type PlanBuffer, runBuffers, type Step, setupLaunches } from "./plan.ts";

/** The positions of the first and last steps during which a buffer holds something. */
export interface Lifetime<L = ImageLaunch> {
  readonly buffer: PlanBuffer<L>;
  first: number;
  last: number;
}

export interface ArenaLayout {
  readonly bytes: number;
  /** Beside the lifetimes. */
  readonly offsets: readonly number[];
}

export const NO_ARENA: ArenaLayout = { bytes: 0, offsets: [] };

/** A cache line, and the widest vector. */
export const ALIGNMENT = 64;

export const aligned = (bytes: number): number => Math.ceil(bytes / ALIGNMENT) * ALIGNMENT;

const isInArena = ({ storage }: PlanBuffer<unknown>): boolean => storage.kind === "arena";

/** In the order of their first use. */
export function findLifetimes<L extends AnyLaunch>(
  { steps }: Pick<Plan<L>, "steps">,
  isWanted: (buffer: PlanBuffer<L>) => boolean = isInArena,
): Lifetime<L>[] {
  const lifetimes = new Map<PlanBuffer<L>, Lifetime<L>>();
  const loops: { start: number; end: number; used: Lifetime<L>[] }[] = [];
  const swaps: Lifetime<L>[][] = [];
  let position = 0;
  const visit = (block: readonly Step<L>[]): Lifetime<L>[] =>
    block.flatMap((step) => {
      const start = ++position;
      const own = buffersOf(step).flatMap((buffer) => {
        if (!isWanted(buffer)) return [];
        const lifetime = lifetimes.get(buffer) ?? { buffer, first: start, last: start };
        lifetime.last = start;
        lifetimes.set(buffer, lifetime);
        return lifetime;
      });
      const used = blocksOf(step).flatMap(visit);
      if (step.kind === "while") loops.push({ start, end: position, used });
      if (step.kind === "swap" && own.length > 0) swaps.push(own);
      return [...own, ...used];
    });
  visit(steps);

  const cover = (lifetime: Lifetime<L>, first: number, last: number): boolean => {
    const grows = first < lifetime.first || last > lifetime.last;
    lifetime.first = Math.min(lifetime.first, first);
    lifetime.last = Math.max(lifetime.last, last);
    return grows;
  };
  // What crosses a loop's edge lives through every trip. Swapped buffers may each end up in the other's memory.
  for (let grown = true; grown; ) {
    grown = false;
    for (const { start, end, used } of loops) {
      for (const lifetime of used)
        if (lifetime.first < start || lifetime.last > end) grown = cover(lifetime, start, end) || grown;
    }
    for (const [a, b] of swaps) grown = [cover(a, b.first, b.last), cover(b, a.first, a.last), grown].includes(true);
  }
  return [...lifetimes.values()].sort((a, b) => a.first - b.first);
}

/** For each step, the buffers that are dead once it has ended. One that outlives a trip goes with its whole loop. */
export function findReleases({ steps }: Plan, lifetimes: readonly Lifetime[]): Map<Step, PlanBuffer[]> {
  /** By position: a step, and the loops around it from the outermost in, each with its own position. */
  const places: { step: Step; loops: readonly (readonly [Step, number])[] }[] = [];
  const visit = (block: readonly Step[], loops: readonly (readonly [Step, number])[]): void => {
    for (const step of block) {
      const position = places.push({ step, loops });
      for (const inner of blocksOf(step)) visit(inner, step.kind === "while" ? [...loops, [step, position]] : loops);
    }
  };
  visit(steps, []);
  const releases = new Map<Step, PlanBuffer[]>();
  for (const { buffer, first, last } of lifetimes) {
    const { step, loops } = places[last - 1];
    const owner = loops.find(([, start]) => first <= start)?.[0] ?? step;
    releases.set(owner, [...(releases.get(owner) ?? []), buffer]);
  }
  return releases;
}

export const bytesIn = ({ dtype, length }: PlanBuffer<unknown>, bindings: Bindings): number =>
  sz.evaluate(length, bindings) * bytesOf(dtype);

/** What a run allocates, but for the arena and the buffers that grow: the results and derived weights. */
export function fixedBytes(plan: Plan): Size {
  const buffers = runBuffers(plan);
  const derived = new Set(setupLaunches(buffers).map((launch) => launch.buffers[0]));
  const fixed = [...derived, ...buffers.filter(({ storage }) => storage.kind === "output")];
  return sz.sum(fixed.map(({ dtype, length }) => sz.mul(length, bytesOf(dtype))));
}

/** First fit, in order of time. The lowest gap is usually the one freed last, and so still in the cache. */
export function layOutArena(lifetimes: readonly Lifetime<unknown>[], bindings: Bindings): ArenaLayout {
  let live: { start: number; end: number; last: number }[] = [];
  let bytes = 0;
  const offsets = lifetimes.map(({ buffer, first, last }) => {
    const size = aligned(bytesIn(buffer, bindings));
    live = live.filter((block) => block.last >= first);
    let [start, at] = [0, 0];
    while (at < live.length && live[at].start - start < size) start = live[at++].end;
    live.splice(at, 0, { start, end: start + size, last });
    bytes = Math.max(bytes, start + size);
    return start;
  });
  return { bytes, offsets };
}
