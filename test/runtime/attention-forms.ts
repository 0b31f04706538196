/** The ways in which attention is written. Each takes queries, keys, values and a bias, and has two heads for each of keys. */

import { countOf, fromElements, type TensorData } from "../../src/graph/data.ts";
import * as sz from "../../src/graph/size.ts";
import * as ops from "../../src/ops/index.ts";
import { Random } from "../random.ts";
import type { Expand } from "../schedule/plans.ts";

export type Sizes = Record<"queries" | "keys" | "head" | "columns", number>;

/** `bias` gives the term of a query and a key. Everything else is from -1 to 1. */
export function inputsOf(sizes: Sizes, bias = (_query: number, _key: number): number => 0): TensorData[] {
  const { queries, keys, head, columns } = sizes;
  const random = new Random(queries + keys);
  const tabulate = (shape: number[], at = (_: number): number => random.bits() / 2 ** 31 - 1): TensorData =>
    fromElements(
      "float32",
      shape,
      Array.from({ length: countOf(shape) }, (_, i) => at(i)),
    );
  return [
    tabulate([4, queries, head]),
    tabulate([2, keys, head]),
    tabulate([2, keys, columns]),
    tabulate([queries, keys], (i) => bias(Math.floor(i / keys), i % keys)),
  ];
}

const repeated = (g, x) =>
  g.reshape(g.broadcast(ops.unsqueeze(g, x, 1), x.shape.toSpliced(1, 0, 2)), x.shape.with(0, sz.mul(x.shape[0], 2)));
const products = (g, q, k) => ops.matmul(g, q, repeated(g, k), { transposeB: true });

export const FORMS: Record<string, Expand> = {
  plain: (g, [q, k, v]) => [ops.matmul(g, ops.softmax(g, products(g, q, k), -1), repeated(g, v))],
  causal: (g, [q, k, v]) => [ops.matmul(g, ops.softmax(g, causally(g, products(g, q, k)), -1), repeated(g, v))],
  "with a mask of bools": (g, [q, k, v, bias]) => {
    const scores = ops.where(g, ops.lessEqual(g, 0, ops.unsqueeze(g, bias, 0)), products(g, q, k), -Infinity);
    return [ops.matmul(g, ops.guardedSoftmax(g, scores, -1), repeated(g, v))];
  },
  "with a bias": (g, [q, k, v, bias]) => {
    const scores = ops.add(g, ops.mul(g, products(g, q, k), 0.5), bias);
    return [ops.matmul(g, ops.guardedSoftmax(g, scores, -1), repeated(g, v))];
  },
  "with a bias, under a negative scale": (g, [q, k, v, bias]) => {
    const scores = ops.add(g, ops.mul(g, products(g, q, k), -0.5), bias);
    return [ops.matmul(g, ops.softmax(g, scores, -1), repeated(g, v))];
  },
  "in a window, with capped scores": (g, [q, k, v]) => {
    const scores = ops.mul(g, g.unary("tanh", products(g, q, k)), 5);
    const [row, key] = [0, 1].map((axis) => ops.positions(g, scores.shape.slice(1), axis));
    const isNear = ops.lessEqual(g, g.unary("abs", ops.sub(g, row, key)), 9);
    return [ops.matmul(g, ops.guardedSoftmax(g, ops.where(g, isNear, scores, -Infinity), -1), repeated(g, v))];
  },
  "with heads merged into the batch after the mask": (g, [q, k, v, bias]) => {
    const scores = ops.add(g, ops.splitChannels(g, "test", products(g, q, k), 0, 2), bias);
    return [ops.matmul(g, ops.softmax(g, ops.flatten(g, scores, 0, 1), -1), repeated(g, v))];
  },
  "as PyTorch exports it": (g, [q, k, v, bias]) => {
    const keys = ops.mul(g, g.transpose(repeated(g, k), [0, 2, 1]), 0.6);
    const weights = ops.softmax(g, ops.add(g, ops.matmul(g, ops.mul(g, q, 0.6), keys), bias), -1);
    return [ops.matmul(g, ops.where(g, ops.notEqual(g, weights, weights), 0, weights), repeated(g, v))];
  },
};

function causally(g, scores) {
  const [row, key] = [0, 1].map((axis) => ops.positions(g, scores.shape.slice(1), axis));
  return ops.where(g, ops.lessEqual(g, key, row), scores, -Infinity);
}
