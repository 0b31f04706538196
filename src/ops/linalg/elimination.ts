/** Gaussian elimination with partial pivoting, and what follows from it: solutions, inverses and determinants. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../index.ts";
import {
  asColumn,
  asRow,
  batchOf,
  chosen,
  derived,
  diagonalOf,
  epsilonOf,
  identity,
  inBlocks,
  isOnDiagonal,
  normalized,
  part,
  rowsOf,
  transposed,
  unlessAny,
  upper,
  withRows,
} from "./matrices.ts";
import { backSubstitution, forwardSubstitution, substituteIn } from "./triangular.ts";

/** `l · u` is the matrix with its rows in `order`. Only the triangle that each is named for means anything. */
export type Factors = readonly [l: Value, u: Value, order: Value];

/**
 * Eliminates a block of columns, which are the rows of `panel`. `free` is 1 for a row of the matrix that is no pivot yet, and
 * otherwise 0. Gives what is then free, and for each column its multipliers, its pivot's row within the block, and the pivot's position.
 */
function eliminate(g: Builder, panel: Value, free: Value): Value[] {
  const { final, collected } = g.loop({ limit: rowsOf(panel), state: [panel, free] }, (i, [columns, isFree]) => {
    const column = ops.take(g, columns, -2, i);
    const position = ops.argmax(g, ops.where(g, ops.greater(g, isFree, 0), g.unary("abs", column), -1), -1, {
      keepdims: true,
    });
    const [pivot, row] = [ops.gather(g, column, -1, position), chosen(g, columns, -1, position)];
    const setAtPivot = (x: Value, value: number): Value =>
      ops.scatter(g, x, -1, position, g.full(x.dtype, position.shape, value));
    // Below a pivot of zero there are only zeros.
    const ratios = ops.div(g, column, ops.where(g, ops.equal(g, pivot, 0), 1, pivot));
    const multipliers = setAtPivot(ops.where(g, ops.greater(g, isFree, 0), ratios, 0), 1);
    return {
      state: [ops.sub(g, columns, ops.mul(g, row, asRow(g, multipliers))), setAtPivot(isFree, 0)],
      emitted: [multipliers, ops.squeeze(g, row, -1), position],
    };
  });
  return [final[1], ...collected.map((rows) => ops.moveAxis(g, rows, 0, -2))];
}

/** Crout's order, a block at a time. No row moves: the columns of `l` are kept as rows, with the matrix's own numbering. */
export function factorize(g: Builder, given: Value): Factors {
  const [a, n, batch] = [ops.stopGradient(g, given), rowsOf(given), batchOf(given)];
  const zeros = g.full(a.dtype, a.shape, 0);
  if (n === 0) return [zeros, zeros, g.full("int32", [...batch, 0], 0)];
  const initial = [zeros, zeros, g.full("int32", [...batch, n, 1], 0), g.full(a.dtype, [...batch, n], 1)];
  const [lt, u, order] = inBlocks(g, n, initial, (start, width, [lt, u, order, free]) => {
    const end = sz.add(start, width);
    const [earlier, rest] = [ops.narrow(g, lt, -2, 0, start), [end, sz.sub(n, end)]];
    const known = ops.matmul(g, transposed(g, part(g, u, [0, start], [start, width])), earlier);
    const panel = ops.sub(g, transposed(g, ops.narrow(g, a, -1, start, width)), known);
    const [stillFree, multipliers, corner, positions] = eliminate(g, panel, free);

    const pivots = ops.squeeze(g, positions, -1);
    const [before, within] = [earlier, multipliers].map((columns) => transposed(g, chosen(g, columns, -1, pivots)));
    const beside = ops.sub(
      g,
      chosen(g, ops.narrow(g, a, -1, rest[0], rest[1]), -2, pivots),
      ops.matmul(g, before, part(g, u, [0, start], rest)),
    );
    const rows = ops.concat(
      g,
      [g.full(a.dtype, [...batch, width, start], 0), corner, substituteIn(g, within, beside)],
      -1,
    );
    const top = g.size(start, "int32");
    return [
      withRows(g, lt, top, multipliers),
      withRows(g, u, top, rows),
      withRows(g, order, top, positions),
      stillFree,
    ];
  });
  const pivots = ops.squeeze(g, order, -1);
  return [transposed(g, chosen(g, lt, -1, pivots)), u, pivots];
}

/** All have one batch. It solves for the transpose of `a` if `isTransposed`. */
export function solveWith(g: Builder, a: Value, [l, u, order]: Factors, b: Value, isTransposed = false): Value {
  const given = ops.stopGradient(g, b);
  if (!isTransposed)
    return derived(
      g,
      "solve",
      backSubstitution(g, u, forwardSubstitution(g, l, chosen(g, given, -2, order))),
      a,
      b,
      l,
      u,
      order,
    );
  const shuffled = backSubstitution(g, transposed(g, l), forwardSubstitution(g, transposed(g, u), given));
  const x = ops.scatter(g, shuffled, -2, g.broadcast(asColumn(g, order), b.shape), shuffled);
  return derived(g, "solve transposed", x, a, b, l, u, order);
}

/** The batch of `a` broadcasts to that of `b`. */
export function solve(g: Builder, operation: string, a: Value, b: Value): Value {
  const [l, u, order] = factorize(g, a);
  const spread = (x: Value, rank = 2): Value => ops.broadcastTo(g, x, [...batchOf(b), ...x.shape.slice(-rank)]);
  const x = solveWith(g, spread(a), [spread(l), spread(u), spread(order, 1)], b);
  return unlessAny(g, operation, ops.equal(g, diagonalOf(g, u), 0), "singular", x);
}

/** 1 or -1, by the number of pairs that are out of order. */
function parityOf(g: Builder, [, u, order]: Factors): Value {
  const inversions = upper(g, g.cast(ops.greater(g, asColumn(g, order), asRow(g, order)), "int32"));
  return g.cast(ops.sub(g, 1, ops.mul(g, ops.and(g, ops.sum(g, inversions, [-2, -1]), 1), 2)), u.dtype);
}

export const determinantWith = (g: Builder, a: Value, factors: Factors): Value =>
  derived(g, "det", ops.mul(g, parityOf(g, factors), ops.prod(g, diagonalOf(g, factors[1]), -1)), a, ...factors);

export function slogdet(g: Builder, a: Value): [sign: Value, logabsdet: Value] {
  const factors = factorize(g, a);
  const pivots = diagonalOf(g, factors[1]);
  const sign = ops.add(g, ops.mul(g, parityOf(g, factors), ops.prod(g, ops.sign(g, pivots), -1)), 0);
  return [sign, derived(g, "logabsdet", ops.sum(g, g.unary("log", g.unary("abs", pivots)), -1), a, ...factors)];
}

/**
 * The transpose of the adjugate, which is the determinant's gradient. A singular matrix has one too. It is the limit as a pivot of
 * zero is approached, so such a pivot is made tiny.
 */
export function cofactors(g: Builder, a: Value, [l, u, order]: Factors): Value {
  const n = rowsOf(a);
  const tiny = ops.mul(g, normalized(g, a)[1], epsilonOf(a));
  const factors: Factors = [l, ops.where(g, ops.and(g, isOnDiagonal(g, n, n), ops.equal(g, u, 0)), tiny, u), order];
  return ops.mul(
    g,
    ops.unsqueeze(g, determinantWith(g, a, factors), [-2, -1]),
    solveWith(g, a, factors, identity(g, a, n), true),
  );
}
