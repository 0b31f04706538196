/** Recognises a softmax by its structure, for the rule that moves its division and for finding attention. */

import type { Value } from "../graph/graph.ts";
import type { Kind } from "../graph/primitives.ts";
import * as sz from "../graph/size.ts";
import { unbroadcast } from "./layouts.ts";
import { behind, binary, matchEach, named, reduce, repeating, unary } from "./pattern.ts";

export interface Softmax {
  readonly scores: Value;
  /** `exp(scores - max scores)` */
  readonly exponentials: Value;
  /** Those of both the maximum and the sum. */
  readonly axes: readonly number[];
  /** Every value that is made from the scores, up to the exponentials and the scale. */
  readonly parts: readonly Value[];
}

/** The layouts that bring a statistic of each row back to a shape. */
const SPREADING: readonly Kind[] = ["broadcast", "reshape"];

const PEAK = named("peak", behind(SPREADING, named("maxima", reduce("max", named("scores")))));
const TOTAL = named("total", behind(SPREADING, named("sums", reduce("add", named("exponentials")))));
const SOFTMAX = [
  named("exponentials", unary("exp", named("shifted", binary("sub", named("scores"), PEAK)))),
  behind(SPREADING, binary("div", repeating(1), TOTAL)),
] as const;

/** Matches `exponentials = exp(s - max s)` and `scale = 1 / Σ exponentials`, where the scale may be broadcast to any shape. */
export function matchSoftmax(exponentials: Value, scale: Value): Softmax | undefined {
  const found = matchEach(SOFTMAX, [exponentials, scale]);
  if (!found) return undefined;
  const { scores, shifted, peak, total, maxima, sums } = found;
  const { axes } = maxima.node.op;
  // Each statistic must go back to the row that it came from.
  const rows = scores.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  const isPerRow = (value: Value): boolean => sz.sameShape(unbroadcast(value).shape, rows);
  if (!sz.sameShape(axes, sums.node.op.axes) || !isPerRow(peak) || !isPerRow(scale)) return undefined;
  return { scores, exponentials, axes, parts: [exponentials, shifted, ...[scale, peak, total].flatMap(spreadingOf)] };
}

/** A spread statistic, and each earlier form of it. */
const spreadingOf = (value: Value): Value[] =>
  value.node && SPREADING.includes(value.node.op.kind) ? [value, ...spreadingOf(value.node.inputs[0])] : [value];
