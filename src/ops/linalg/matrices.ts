/** What the algorithms of linear algebra share. Their operands are floats, with a matrix in the last two axes. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../index.ts";

export const rowsOf = ({ shape }: Value): Size => shape[shape.length - 2];
export const columnsOf = ({ shape }: Value): Size => shape[shape.length - 1];
export const batchOf = ({ shape }: Value): Size[] => shape.slice(0, -2);

export const transposed = (g: Builder, x: Value): Value => ops.swapAxes(g, x, -2, -1);
export const asRow = (g: Builder, vector: Value): Value => ops.unsqueeze(g, vector, -2);
export const asColumn = (g: Builder, vector: Value): Value => ops.unsqueeze(g, vector, -1);
export const lower = (g: Builder, x: Value, offset = 0): Value => ops.triangle(g, x, "lower", g.size(offset, "int32"));
export const upper = (g: Builder, x: Value, offset = 0): Value => ops.triangle(g, x, "upper", g.size(offset, "int32"));
export const times = (g: Builder, ...factors: Value[]): Value => factors.reduce((a, b) => ops.matmul(g, a, b));

export const isOnDiagonal = (g: Builder, rows: Size, columns: Size): Value =>
  ops.equal(g, asColumn(g, g.iota("int32", rows)), g.iota("int32", columns));

/** With the dtype and the batch of `like`. */
export const identity = (g: Builder, like: Value, rows: Size, columns: Size = rows): Value =>
  ops.broadcastTo(g, g.cast(isOnDiagonal(g, rows, columns), like.dtype), [...batchOf(like), rows, columns]);

/** Of a matrix of any shape. */
export function diagonalOf(g: Builder, x: Value): Value {
  const positions = asColumn(g, g.iota("int32", ops.lesserSize(g, rowsOf(x), columnsOf(x))));
  return ops.squeeze(g, ops.gather(g, x, -1, ops.broadcastTo(g, positions, [...batchOf(x), ...positions.shape])), -1);
}

export const part = (g: Builder, x: Value, [top, height]: readonly Size[], [left, width]: readonly Size[]): Value =>
  ops.narrow(g, ops.narrow(g, x, -2, top, height), -1, left, width);

/** The slices at positions `[..., count]`, which each matrix of the batch has for itself. */
export function chosen(g: Builder, x: Value, axis: -1 | -2, positions: Value): Value {
  const spread = (axis === -1 ? asRow : asColumn)(g, positions);
  return ops.gather(g, x, axis, g.broadcast(spread, x.shape.with(axis, columnsOf(positions))));
}

/** `x` with these rows in the place of those from `top` on. */
export const withRows = (g: Builder, x: Value, top: Value, rows: Value): Value =>
  ops.indexPut(g, x, -2, ops.add(g, g.iota("int32", rowsOf(rows)), top), rows);

/** Most of the work in a block of this many rows is one matrix product, and the rest stays in the cache. */
const BLOCK = 32;

/** Runs `body` for each block of `length` rows in turn, and gives the last state. */
export function inBlocks(
  g: Builder,
  length: Size,
  state: readonly Value[],
  body: (start: Size, width: Size, state: readonly Value[]) => Value[],
): readonly Value[] {
  return g.loop({ limit: sz.ceilDiv(length, BLOCK), state }, (trip, current) => {
    const start = sz.min(sz.mul(g.extent(trip), BLOCK), length);
    return { state: body(start, sz.min(sz.sub(length, start), BLOCK), current) };
  }).final;
}

/**
 * Forward substitution in a panel: row i of the result is what `finish` makes of row i of the panel, less the earlier rows of the
 * result times their `weights`. The later rows are still zero then.
 */
export function substitute(
  g: Builder,
  panel: Value,
  weights: (i: Value, soFar: Value) => Value,
  finish: (i: Value, rest: Value) => Value,
): Value {
  const state = [g.full(panel.dtype, panel.shape, 0)];
  return g.loop({ limit: rowsOf(panel), state }, (i, [soFar]) => {
    const rest = ops.sub(g, asRow(g, ops.take(g, panel, -2, i)), ops.matmul(g, asRow(g, weights(i, soFar)), soFar));
    return { state: [withRows(g, soFar, i, finish(i, rest))] };
  }).final[0];
}

/** `result`, or an error that says which matrix `is` something: the first or any whose row of `faults` has one. */
export function unlessAny(g: Builder, operation: string, faults: Value, is: string, result: Value): Value {
  const batch = faults.shape.slice(0, -1);
  const numbers = g.reshape(ops.add(g, g.iota("int32", sz.product(batch)), 1), batch);
  const index = g.reshape(ops.where(g, ops.max(g, faults, -1), numbers, 0), [1, ...batch]);
  const assertion = {
    code: "singular",
    problem: `${batch.length > 0 ? "matrix # of the batch" : "the matrix"} is ${is}`,
  } as const;
  const [one] = g.emit({ kind: "gather", axis: 0, operation, assertion }, [
    g.full(result.dtype, index.shape, 1),
    index,
  ]);
  return ops.mul(g, result, g.reshape(one, [...batch, 1, 1]));
}

/** See the routine `derived`. */
export const derived = (g: Builder, rule: string, result: Value, ...others: Value[]): Value =>
  g.emit({ kind: "routine", routine: { name: "derived", rule } }, [result, ...others])[0];

/** The matrix with no gradient, divided by its greatest magnitude so that no square overflows or vanishes; and that magnitude. */
export function normalized(g: Builder, given: Value): [Value, Value] {
  const a = ops.stopGradient(g, given);
  const greatest = ops.max(g, g.unary("abs", a), [-2, -1], { keepdims: true });
  const scale = ops.where(g, ops.lessEqual(g, greatest, 0), 1, greatest);
  return [ops.div(g, a, scale), scale];
}

export const epsilonOf = ({ dtype }: Value): number => (dtype === "float64" ? 2 ** -52 : 2 ** -23);

/** Whether no element's magnitude is beyond `bound`, or NaN. */
export const isWithin = (g: Builder, x: Value, bound: Value | number): Value =>
  ops.min(g, ops.lessEqual(g, g.unary("abs", x), bound), undefined);

/** The results of a decomposition of `a`. Each has the rule of its name, which may use them all. */
export const decomposition = (g: Builder, names: readonly string[], a: Value, results: readonly Value[]): Value[] =>
  names.map((name, i) => derived(g, name, results[i], a, ...results));
