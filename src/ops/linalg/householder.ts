/** The QR decomposition, by Householder's reflections, with LAPACK's signs. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../index.ts";
import {
  asColumn,
  asRow,
  batchOf,
  columnsOf,
  decomposition,
  derived,
  epsilonOf,
  identity,
  normalized,
  rowsOf,
  transposed,
  upper,
} from "./matrices.ts";

/** `x` with each column reflected: less `factor · v · (vᵀx)`. */
const reflected = (g: Builder, x: Value, v: Value, factor: Value): Value =>
  ops.sub(g, x, ops.mul(g, asColumn(g, ops.mul(g, v, factor)), ops.matmul(g, asRow(g, v), x)));

/** The reflection I − factor·v·vᵀ that clears a vector beyond position `k`. Its element there, `head`, becomes `target`. */
export function reflectionFor(
  g: Builder,
  vector: Value,
  head: Value,
  k: Value,
): Record<"v" | "factor" | "target", Value> {
  const positions = g.iota("int32", columnsOf(vector));
  const tail = ops.where(g, ops.greater(g, positions, k), vector, 0);
  const below = ops.sum(g, ops.square(g, tail), -1, { keepdims: true });
  const length = g.unary("sqrt", ops.add(g, ops.square(g, head), below));
  // The head goes to the side where nothing cancels.
  const target = ops.where(g, ops.less(g, head, 0), length, g.unary("neg", length));
  // Squares that are near to vanishing have lost their digits, and their elements count for nothing.
  const isDone = ops.less(g, below, epsilonOf(vector) ** 4);
  const gap = ops.where(g, isDone, 1, ops.sub(g, head, target));
  return {
    v: ops.where(g, ops.equal(g, positions, k), 1, ops.div(g, tail, gap)),
    factor: ops.where(g, isDone, 0, g.unary("neg", ops.div(g, gap, target))),
    target: ops.where(g, isDone, head, target),
  };
}

/** The first `count` columns of Q, and R with all the rows of `a`. It has no gradient, and `a` must be `normalized`. */
export function householder(g: Builder, a: Value, count: Size): [q: Value, r: Value] {
  const [m, steps] = [rowsOf(a), sz.min(rowsOf(a), columnsOf(a))];
  const { final, collected } = g.loop({ limit: steps, state: [a] }, (k, [r]) => {
    const column = ops.take(g, r, -1, k);
    const head = ops.take(g, column, -1, g.reshape(k, [1]));
    const { v, factor } = reflectionFor(g, column, head, k);
    return { state: [reflected(g, r, v, factor)], emitted: [v, factor] };
  });
  const scanned = collected.map((rows) => ops.flip(g, rows, 0));
  const [q] = g.loop({ state: [identity(g, a, m, count)], scanned }, (_, [x], [v, factor]) => ({
    state: [reflected(g, x, v, factor)],
  })).final;
  return [q, upper(g, final[0])];
}

/** For a matrix that is no wider than it is tall. With `isComplete`, Q is square. */
export function tallQr(g: Builder, a: Value, isComplete: boolean): [q: Value, r: Value] {
  const [[m, n], [unit, scale]] = [a.shape.slice(-2), normalized(g, a)];
  const [whole, triangle] = householder(g, unit, isComplete ? m : n);
  const factors = [ops.narrow(g, whole, -1, 0, n), ops.mul(g, ops.narrow(g, triangle, -2, 0, n), scale)];
  const [q, r] = decomposition(g, ["Q", "R"], a, factors);
  if (!isComplete || sz.same(m, n)) return [q, r];
  const extra = sz.sub(m, n);
  return [
    ops.concat(g, [q, derived(g, "complement", ops.narrow(g, whole, -1, n, extra), a)], -1),
    ops.concat(g, [r, g.full(a.dtype, [...batchOf(a), extra, n], 0)], -2),
  ];
}

/** The columns beyond the first square take no part in Q. */
export function wideQr(g: Builder, a: Value): [q: Value, r: Value] {
  const [m, n] = a.shape.slice(-2);
  const [square, rest] = ops.split(g, a, [m, sz.sub(n, m)], -1);
  const [q, r] = tallQr(g, square, false);
  return [q, ops.concat(g, [r, ops.matmul(g, transposed(g, q), rest)], -1)];
}
