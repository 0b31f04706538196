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
