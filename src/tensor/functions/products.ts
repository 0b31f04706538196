/** Matrix products and einsum. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import { requireNoMore } from "../arguments.ts";
import { lift } from "../lift.ts";
import { promote, promoteOptional, type TensorLike } from "../operands.ts";
import type { Tensor } from "../tensor.ts";

function product(
  name: string,
  build: (g: Builder, a: Value, b: Value) => Value,
): (a: TensorLike, b: TensorLike) => Tensor {
  const step = lift(name, (g: Builder, operands: Value[]) =>
    ops.narrowProduct(g, name, operands, ([a, b]) => build(g, a, b)),
  );
  return (a, b, ...extra) => {
    requireNoMore(name, extra);
    return step(promote(name, [a, b]));
  };
}

/** Leading axes broadcast. A vector is a row on the left and a column on the right. */
export const matmul: (a: TensorLike, b: TensorLike) => Tensor = product("matmul", (g, a, b) => ops.matmul(g, a, b));

/** The inner product of two vectors. */
export const dot: (a: TensorLike, b: TensorLike) => Tensor = product("dot", (g, a, b) => {
  for (const vector of [a, b]) ops.requireRank("dot", "an operand", vector, 1);
  return ops.matmul(g, a, b, { operation: "dot" });
});

/** The product of each element of one vector with each of another, as a matrix. */
export const outer: (a: TensorLike, b: TensorLike) => Tensor = product("outer", (g, a, b) => {
  for (const vector of [a, b]) ops.requireRank("outer", "an operand", vector, 1);
  return ops.mul(g, ops.unsqueeze(g, a, 1), b);
});

const linearStep = lift("linear", (g: Builder, x: Value, weight: Value, bias: Value | undefined) => {
  ops.requireRank("linear", "the weight", weight, 2);
  return ops.narrowProduct(g, "linear", bias ? [x, weight, bias] : [x, weight], ([input, matrix, shift]) => {
    const result = ops.matmul(g, input, matrix, { transposeB: true, operation: "linear" });
    return shift ? ops.add(g, result, ops.broadcastTo(g, shift, result.shape, "linear")) : result;
  });
});

/** `x · weightᵀ + bias`, for a weight of `[outputs, inputs]`, as PyTorch stores it. */
export function linear(x: TensorLike, weight: TensorLike, bias?: TensorLike, ...extra: []): Tensor {
  requireNoMore("linear", extra);
  const [[input, matrix], [shift]] = promoteOptional("linear", [x, weight], [bias]);
  return linearStep(input, matrix, shift);
}

const einsumStep = lift("einsum", (g: Builder, equation: string, operands: Value[]) =>
  ops.narrowProduct(g, "einsum", operands, (values) => ops.einsum(g, equation, values)),
);

/** NumPy's `einsum`, with `...` and repeated letters. The operands are contracted from left to right. */
export const einsum = (equation: string, ...operands: TensorLike[]): Tensor =>
  einsumStep(String(equation), promote("einsum", operands));
