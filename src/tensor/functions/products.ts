/** Matrix products and einsum. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import { lift } from "../lift.ts";
import { promote, promoteOptional, type TensorLike } from "../operands.ts";
import type { Tensor } from "../tensor.ts";

function product(
  name: string,
  build: (g: Builder, a: Value, b: Value) => Value,
): (a: TensorLike, b: TensorLike) => Tensor {
  const step = lift(name, build);
  return (a, b) => step(...(promote(name, [a, b]) as [Tensor, Tensor]));
}

/** Leading axes broadcast. A vector is a row on the left and a column on the right. */
export const matmul: (a: TensorLike, b: TensorLike) => Tensor = product("matmul", (g, a, b) => ops.matmul(g, a, b));

/** The inner product of two vectors. */
export const dot: (a: TensorLike, b: TensorLike) => Tensor = product("dot", (g, a, b) => {
  for (const vector of [a, b]) ops.requireRank("dot", "an operand", vector, 1);
  return ops.matmul(g, a, b, { operation: "dot" });
});

export const outer: (a: TensorLike, b: TensorLike) => Tensor = product("outer", (g, a, b) => {
  for (const vector of [a, b]) ops.requireRank("outer", "an operand", vector, 1);
  return ops.mul(g, ops.unsqueeze(g, a, 1), b);
});

const linearStep = lift("linear", (g: Builder, x: Value, weight: Value, bias: Value | undefined) => {
  ops.requireRank("linear", "the weight", weight, 2);
  const result = ops.matmul(g, x, weight, { transposeB: true, operation: "linear" });
  return bias ? ops.add(g, result, ops.broadcastTo(g, bias, result.shape, "linear")) : result;
});

/** `x · weightᵀ + bias`, for a weight of `[outputs, inputs]`, as PyTorch stores it. */
export function linear(x: TensorLike, weight: TensorLike, bias?: TensorLike): Tensor {
  const [[input, matrix], [shift]] = promoteOptional("linear", [x, weight], [bias]);
  return linearStep(input, matrix, shift);
}

const einsumStep = lift("einsum", ops.einsum);

/** NumPy's `einsum`, with `...` and repeated letters. The operands are contracted from left to right. */
export const einsum = (equation: string, ...operands: TensorLike[]): Tensor =>
  einsumStep(String(equation), promote("einsum", operands));
