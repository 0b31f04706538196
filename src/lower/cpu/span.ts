/** The part of an axis that one task loops over. */

import * as sz from "../../graph/size.ts";
import type { Axis } from "../../kernel/kernel.ts";
import type { Value } from "../../ssa/ssa.ts";
import type { Context } from "../context.ts";

/** `length` positions of an axis, from `start`. */
export interface Span {
  readonly axis: Axis;
  readonly start: Value;
  readonly length: Value;
  /** A bound on `length`, which may be infinite. */
  readonly greatest: number;
}

export function wholeSpan(c: Context, axis: Axis): Span {
  const length = c.size(axis.extent);
  return { axis, start: c.b.word(0), length, greatest: sz.interval(axis.extent)[1] };
}

/** Up to `greatest` positions of an axis, from a multiple of that. */
export function spanFrom(c: Context, axis: Axis, start: Value, greatest: number): Span {
  const { b } = c;
  if (sz.interval(axis.extent)[1] <= greatest) return wholeSpan(c, axis);
  const isWhole = sz.mod(axis.extent, greatest) === 0;
  const length = isWhole ? b.word(greatest) : b.min(b.sub(c.size(axis.extent), start), greatest);
  return { axis, start, length, greatest };
}

/** Runs `build` at each position of a span, with its distance from the start. */
export function forEachOf(c: Context, { axis, start, length }: Span, build: (row: Value) => void): void {
  c.b.for(0, length, 1, [], (row) => c.at(axis.name, c.b.add(start, row), undefined, () => build(row)));
}
