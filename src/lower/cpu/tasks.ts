/** A kernel's work, cut into tasks that threads can claim. No cut affects the order of a sum. */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import type { Value } from "../../ssa/ssa.ts";
import type { CpuContext } from "./context.ts";

/** A task is about this many instructions: enough to hide the cost of starting one. */
export const TASK_COST = 2048;

export interface Tasks {
  /** The tasks are the points of this grid, in row-major order. */
  readonly grid: readonly Size[];
  /** Roughly the cycles that one takes. */
  readonly cost: Size;
  lower(c: CpuContext, coordinates: readonly Value[]): void;
}

/** A loop keeps what it carries in registers, so a grid with more moving axes than this divides for every task. */
const MAX_CARRIED_COORDINATES = 8;

/** Loops over the tasks from `begin` to `end`, of which there is at least one. Only the first needs divisions. */
export function lowerTasks(c: CpuContext, tasks: Tasks, begin: Value, end: Value): void {
  const { b } = c;
  const moving = [...tasks.grid.keys()].filter((level) => !sz.same(tasks.grid[level], 1)).reverse();
  const extents = moving.map((level) => c.size(tasks.grid[level]));
  const coordinatesOf = (task: Value): Value[] => {
    let rest = task;
    return extents.map((extent, i) => {
      if (i === extents.length - 1) return rest;
      const whole = rest;
      // Dividing 32 bits is several times faster than 64, and a launch has fewer than 2³¹ tasks.
      rest = b.word(b.arithmetic("udiv", b.convert(whole, "i32"), b.convert(extent, "i32")));
      return b.sub(whole, b.mul(rest, extent));
    });
  };
  const lowerAt = (coordinates: readonly Value[]): void =>
    tasks.lower(
      c,
      tasks.grid.map((_, level) => coordinates[moving.indexOf(level)] ?? b.word(0)),
    );
  if (moving.length > MAX_CARRIED_COORDINATES) {
    b.for(begin, end, 1, [], (task) => lowerAt(coordinatesOf(task)));
    return;
  }

  b.loop([b.sub(end, begin), ...coordinatesOf(begin)], ([remaining, ...coordinates]) => {
    lowerAt(coordinates);
    let carry = b.word(1);
    const next = coordinates.map((coordinate, i) => {
      const advanced = b.add(coordinate, carry);
      if (i === coordinates.length - 1) return advanced;
      const wraps = b.eq(advanced, extents[i]);
      carry = b.select(wraps, b.word(1), 0);
      return b.select(wraps, 0, advanced);
    });
    const left = b.sub(remaining, 1);
    return { next: [left, ...next], repeat: b.lt(0, left) };
  });
}
