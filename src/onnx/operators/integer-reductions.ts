/**
 * Reductions of integers whose totals may overflow. A result has the dtype of its input, so where that has 32 bits or
 * fewer, a total beyond its range saturates, as in ONNX Runtime. Floats take the plain reduction.
 */

import type { Builder } from "../../graph/builder.ts";
import { type DType, integerRange, isBigInt, isInteger } from "../../graph/dtype.ts";
import { isKind, type Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";

/** Arithmetic on sizes stays as it is, so that it remains a formula. */
const saturates = ({ dtype, node }: Value): boolean => isInteger(dtype) && !isBigInt(dtype) && !isKind(node, "sizes");

const saturated = (g: Builder, x: Value, dtype: DType): Value => g.cast(ops.clip(g, x, ...integerRange(dtype)), dtype);

/** Sums in 64 bits. An element beyond `bound` saturates the total by itself, and is clipped so that 64 bits suffice. */
export const exactly =
  (reduction: ops.Reduction, bound?: number): ops.Reduction =>
  (g, x, ...rest) => {
    if (!saturates(x)) return reduction(g, x, ...rest);
    const wide = g.cast(x, "int64");
    return saturated(g, reduction(g, bound ? ops.clip(g, wide, -bound, bound) : wide, ...rest), x.dtype);
  };

/** No integer holds every product, so an estimate in floating point finds those that are far out of range. */
export const product: ops.Reduction = (g, x, ...rest) => {
  const exact = exactly(ops.prod)(g, x, ...rest);
  if (!saturates(x)) return exact;
  const estimate = ops.prod(g, g.cast(x, "float32"), ...rest);
  return ops.where(g, ops.greater(g, g.unary("abs", estimate), 2 ** 40), g.cast(estimate, x.dtype), exact);
};

/** The sum of 64-bit integers may overflow where their mean does not, so quotients and remainders are summed apart. */
export const mean: ops.Reduction = (g, x, axes, options) => {
  if (!isBigInt(x.dtype)) return ops.mean(g, x, axes, options);
  const count = g.size(sz.product(ops.axesOf("mean", x, axes).map((axis) => x.shape[axis])), x.dtype);
  const [quotients, remainders] = (["div", "rem"] as const).map((fn) =>
    ops.sum(g, ops.binary(g, fn, x, count), axes, options),
  );
  const whole = ops.add(g, quotients, ops.div(g, remainders, count));
  // A fraction of the other sign takes the truncated mean one step toward 0.
  const [step, fraction] = [whole, ops.binary(g, "rem", remainders, count)].map((value) => ops.sign(g, value));
  return ops.where(g, ops.less(g, ops.mul(g, step, fraction), 0), ops.sub(g, whole, step), whole);
};
