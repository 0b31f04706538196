/** Recognises a softmax by its structure, for the rule that moves its division and for finding attention. */

import { isKind, producer, uniformValue, type Value } from "../graph/graph.ts";
import type { BinaryFunction, Combiner } from "../graph/primitives.ts";
import * as sz from "../graph/size.ts";
import { unbroadcast } from "./layouts.ts";

export interface Softmax {
  readonly scores: Value;
  /** `exp(scores - max scores)` */
  readonly exponentials: Value;
  /** Those of both the maximum and the sum. */
  readonly axes: readonly number[];
  /** Every value that is made from the scores, up to the exponentials and the scale. */
  readonly parts: readonly Value[];
}

/** Matches `exponentials = exp(s - max s)` and `scale = 1 / Σ exponentials`, where the scale may be broadcast to any shape. */
export function matchSoftmax(exponentials: Value, scale: Value): Softmax | undefined {
  const parts: Value[] = [exponentials];
  /** Looks through the broadcasts and reshapes that bring a statistic back to a shape. */
  const statistic = (value: Value): Value => {
    parts.push(value);
    const { node } = value;
    return node && (isKind(node, "broadcast") || isKind(node, "reshape")) ? statistic(node.inputs[0]) : value;
  };
  const axesOf = (value: Value, fn: Combiner, operand: Value): readonly number[] | undefined => {
    const node = producer(statistic(value), "reduce");
    return node?.op.fn === fn && node.inputs[0] === operand ? node.op.axes : undefined;
  };

  const exp = producer(exponentials, "unary");
  if (exp?.op.fn !== "exp") return undefined;
  parts.push(exp.inputs[0]);
  const [scores, peak] = operandsOf(exp.inputs[0], "sub");
  const [one, total] = operandsOf(statistic(scale), "div");
  if (!peak || !total || uniformValue(one) !== 1) return undefined;
  const [axes, summed] = [axesOf(peak, "max", scores), axesOf(total, "add", exponentials)];
  if (!axes || !summed || !sz.sameShape(axes, summed)) return undefined;
  // Each statistic must go back to the row that it came from.
  const rows = scores.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  const isPerRow = (value: Value): boolean => sz.sameShape(unbroadcast(value).shape, rows);
  return [peak, scale].every(isPerRow) ? { scores, exponentials, axes, parts } : undefined;
}

export function operandsOf(x: Value, fn: BinaryFunction): readonly Value[] {
  const node = producer(x, "binary");
  return node?.op.fn === fn ? node.inputs : [];
}
