/** Recognises a softmax by its structure, for the rule that moves its division and for finding attention. */

import { producer, type Value } from "../graph/graph.ts";
import type { Kind } from "../graph/primitives.ts";
import * as sz from "../graph/size.ts";
import { LEAST_TOTAL, LOWEST_FLOAT32 } from "../ops/normalization.ts";
import { unbroadcast } from "./layouts.ts";
import { behind, binary, matchEach, named, type Pattern, reduce, repeating, unary } from "./pattern.ts";

export interface Softmax {
  readonly scores: Value;
  /** `exp(scores - max scores)` */
  readonly exponentials: Value;
  /** Those of both the maximum and the sum. */
  readonly axes: readonly number[];
  /** Whether its maximum and its sum have floors, so that a row of nothing but -∞ gives zeros. */
  readonly isGuarded: boolean;
  /** Every value that is made from the scores, up to the exponentials and the scale. */
  readonly parts: readonly Value[];
}

/** The layouts that bring a statistic of each row back to a shape. */
const SPREADING: readonly Kind[] = ["broadcast", "reshape"];

const MAXIMA = behind(SPREADING, named("maxima", reduce("max", named("scores"))));
const SUMS = behind(SPREADING, named("sums", reduce("add", named("exponentials"))));

const floored = <Parts>(statistic: Pattern<Value, Parts>, floor: number): Pattern<Value, Parts> =>
  behind(SPREADING, binary("max", statistic, repeating(floor)));

const [PLAIN, GUARDED] = (
  [
    [MAXIMA, SUMS],
    [floored(MAXIMA, LOWEST_FLOAT32), floored(SUMS, LEAST_TOTAL)],
  ] as const
).map(
  ([peak, total]) =>
    [
      named("exponentials", unary("exp", named("shifted", binary("sub", named("scores"), named("peak", peak))))),
      behind(SPREADING, binary("div", repeating(1), named("total", total))),
    ] as const,
);

/** Matches `exponentials = exp(s - max s)` and `scale = 1 / Σ exponentials`, where the scale may be broadcast to any shape. */
export function matchSoftmax(exponentials: Value, scale: Value): Softmax | undefined {
  const plain = matchEach(PLAIN, [exponentials, scale]);
  const found = plain ?? matchEach(GUARDED, [exponentials, scale]);
  if (!found) return undefined;
  const { scores, shifted, peak, total, maxima, sums } = found;
  const { axes } = maxima.node.op;
  // Each statistic must go back to the row that it came from.
  const rows = scores.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  const isPerRow = (value: Value): boolean => sz.sameShape(unbroadcast(value).shape, rows);
  if (!sz.sameShape(axes, sums.node.op.axes) || !isPerRow(peak) || !isPerRow(scale)) return undefined;
  const parts = [exponentials, shifted, ...[scale, peak, total].flatMap(formsOf)];
  return { scores, exponentials, axes, isGuarded: plain === undefined, parts };
}

/** A statistic that has been spread or floored, and each earlier form of it. */
function formsOf(value: Value): Value[] {
  const { node } = value;
  const hasEarlier = node && (SPREADING.includes(node.op.kind) || producer(value, "binary")?.op.fn === "max");
  return hasEarlier ? [value, ...formsOf(node.inputs[0])] : [value];
}
