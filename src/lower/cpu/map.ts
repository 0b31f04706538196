/** The tasks of a plain loop nest: elementwise work, reductions, gathers, and scatters of anything but whole rows. */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import {
  type Axis,
  dependsOn,
  type Expr,
  expressionsOf,
  type KernelOf,
  rootsOf,
  serialAxisOf,
} from "../../kernel/kernel.ts";
import { nominal, pointsOf } from "../../kernel/strides.ts";
import type { Target } from "../../ssa/ssa.ts";
import { interleave, isInterleaving } from "./interleave.ts";
import { forEachPoint, isVectorized, lowerNest } from "./loop-nest.ts";
import { type Span, wholeSpan } from "./span.ts";
import { TASK_COST, type Tasks } from "./tasks.ts";
import { operationsIn } from "./vectorize.ts";

/** The allocator keeps each coordinate of a task in a register across the loop's back edge. */
const MAX_GRID_RANK = 6;
/** A scatter's task owns whole cache lines of each row, or threads would fight over them. */
const MIN_SCATTER_COLUMNS = 32;

export function mapTasks(kernel: KernelOf<"map" | "scatter">, target: Target): Tasks {
  const { lanes } = target;
  const interleaves = isInterleaving(kernel);
  const [axes, serial] = [interleaves ? kernel.axes.slice(0, -1) : kernel.axes, serialAxisOf(kernel)];
  const vectorized = interleaves || isVectorized(kernel, target);
  const inner = axes.at(-1);
  const reductions = expressionsOf(kernel).filter((expr): expr is Expr<"reduce"> => expr.kind === "reduce");

  // An axis stays whole in a task if it is serial, or if cutting it would repeat a reduction that is hoisted out of it.
  const isWhole = ({ name }: Axis): boolean =>
    name === serial || reductions.some((reduction) => !dependsOn(reduction, name));
  const perPoint = reductions.filter((reduction) => axes.every(({ name }) => dependsOn(reduction, name)));
  const operations = sz.sum([
    operationsIn(rootsOf(kernel)),
    ...perPoint.map((x) => sz.mul(pointsOf(x.axes), operationsIn(x.operands))),
  ]);
  const costOf = (points: Size): Size =>
    sz.ceilDiv(sz.mul(points, operations), vectorized || perPoint.length > 0 ? lanes : 1);

  // Working outward, axes stay whole until a task is large enough. The next is cut into blocks, and the rest into points.
  const free = axes.filter((axis) => !isWhole(axis));
  const whole = axes.filter(isWhole);
  const fits = (axis: Axis): boolean =>
    typeof axis.extent === "number" && nominal(costOf(pointsOf([...whole, axis]))) < TASK_COST;
  while (free.length > MAX_GRID_RANK || (free.length > 1 && fits(free[free.length - 1])))
    whole.push(free.pop() as Axis);
  const blocked = free.pop();
  const granule = blocked === inner && (vectorized || serial) ? Math.max(lanes, serial ? MIN_SCATTER_COLUMNS : 0) : 1;
  // A serial axis of unknown length may be very long, and then only the other axes can be shared.
  const isOpenEnded = whole.some(({ name, extent }) => name === serial && typeof extent !== "number");
  const wanted = isOpenEnded
    ? granule
    : Math.ceil(TASK_COST / nominal(costOf(sz.mul(pointsOf(whole), granule)))) * granule;
  const block = Math.min(wanted, Math.ceil(sz.interval(blocked?.extent ?? 1)[1] / granule) * granule) || 1;

  return {
    // With no point at all there must be no task, or what is hoisted would be computed from nothing.
    grid: [sz.min(pointsOf(whole), 1), ...free.map(({ extent }) => extent), sz.ceilDiv(blocked?.extent ?? 1, block)],
    cost: costOf(sz.mul(pointsOf(whole), sz.min(blocked?.extent ?? 1, block))),
    lower(c, [, ...coordinates]): void {
      const { b } = c;
      const spanOf = (axis: Axis): Span => {
        if (axis !== blocked) return wholeSpan(c, axis);
        const extent = c.size(axis.extent);
        const start = b.mul(coordinates[free.length], block);
        return {
          axis,
          start,
          length: sz.mod(axis.extent, block) === 0 ? b.word(block) : b.min(b.sub(extent, start), block),
          greatest: block,
        };
      };
      const spans = axes.filter((axis) => !free.includes(axis)).map(spanOf);
      c.atAll(
        free.map(({ name }, i) => [name, coordinates[i]]),
        () =>
          interleaves
            ? forEachPoint(c, kernel, spans, true, () => interleave(c, kernel))
            : lowerNest(c, kernel, spans, vectorized),
      );
    },
  };
}
