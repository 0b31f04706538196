/**
 * Eigenvalues and singular values by the one-sided Jacobi method of Hestenes: pairs of rows are rotated until all are orthogonal. The
 * pairs meet as the players of a tournament do, so each round rotates every row at once.
 */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../index.ts";
import { householder } from "./householder.ts";
import { asColumn, asRow, chosen, columnsOf, diagonalOf, epsilonOf, identity, rowsOf, transposed } from "./matrices.ts";

/** About ten are usual. */
const MAX_SWEEPS = 60;

/** Where each row comes from in the next round: the first stays, and the others move one place round the two halves. */
function nextRound(g: Builder, half: Size): Value {
  const count = sz.mul(half, 2);
  const [i, middle, last] = [g.iota("int32", count), g.size(half, "int32"), g.size(sz.sub(count, 1), "int32")];
  const inFirst = ops.where(g, ops.equal(g, i, 1), middle, ops.maximum(g, ops.sub(g, i, 1), 0));
  const inSecond = ops.where(g, ops.equal(g, i, last), ops.sub(g, middle, 1), ops.add(g, i, 1));
  return ops.where(g, ops.equal(g, middle, 1), i, ops.where(g, ops.less(g, i, middle), inFirst, inSecond));
}

/** Rotates whole rows, until their first `length` elements are orthogonal. The elements must be of the order of 1 at most. */
function orthogonalize(g: Builder, given: Value, length: Size): Value {
  const half = sz.ceilDiv(rowsOf(given), 2);
  const none = given.shape.map((): ops.Margin => [0, 0]);
  const even = ops.pad(g, given, none.with(-2, [0, sz.sub(sz.mul(half, 2), rowsOf(given))]));
  const epsilon = epsilonOf(given);
  const tolerance = ops.mul(g, g.unary("sqrt", g.size(length, given.dtype)), epsilon);
  const sources = nextRound(g, half);

  const round = (x: Value): [Value, Value] => {
    const [p, q] = ops.split(g, x, [half, half], -2);
    const dot = (a: Value, b: Value): Value =>
      ops.sum(g, ops.narrow(g, ops.mul(g, a, b), -1, 0, length), -1, { keepdims: true });
    const [pp, qq, pq] = [dot(p, p), dot(q, q), dot(p, q)];
    // A row that is only rounding noise is left alone, before its square vanishes.
    const isSkewed = ops.greater(
      g,
      g.unary("abs", pq),
      ops.mul(g, tolerance, ops.mul(g, g.unary("sqrt", pp), g.unary("sqrt", qq))),
    );
    const turns = ops.and(g, isSkewed, ops.greater(g, ops.minimum(g, pp, qq), epsilon ** 4));
    const ratio = ops.div(g, ops.sub(g, qq, pp), ops.mul(g, pq, 2));
    const steepness = ops.add(g, g.unary("abs", ratio), g.unary("sqrt", ops.add(g, ops.square(g, ratio), 1)));
    const tangent = ops.where(
      g,
      turns,
      ops.div(g, 1, ops.where(g, ops.less(g, ratio, 0), g.unary("neg", steepness), steepness)),
      0,
    );
    const secant = g.unary("sqrt", ops.add(g, ops.square(g, tangent), 1));
    // Rutishauser's form adds a small change to each row. A cosine that rounds to 1 would make the rows grow.
    const [sine, halved] = [ops.div(g, tangent, secant), ops.div(g, tangent, ops.add(g, secant, 1))];
    const rotated = [
      ops.sub(g, p, ops.mul(g, sine, ops.add(g, q, ops.mul(g, halved, p)))),
      ops.add(g, q, ops.mul(g, sine, ops.sub(g, p, ops.mul(g, halved, q)))),
    ];
    return [
      ops.indexSelect(g, ops.concat(g, rotated, -2), -2, sources),
      ops.max(g, ops.notEqual(g, tangent, 0), undefined),
    ];
  };

  // After a whole sweep the rows are back in their places.
  const [swept] = g.loop({ limit: MAX_SWEEPS, state: [even] }, (_sweep, [start]) => {
    const [x, hasTurned] = g.loop(
      { limit: sz.sub(rowsOf(even), 1), state: [start, g.full("bool", [], 0)] },
      (_round, [rows, before]) => {
        const [next, turned] = round(rows);
        return { state: [next, ops.or(g, before, turned)] };
      },
    ).final;
    return { proceed: hasTurned, state: [x] };
  }).final;
  return ops.narrow(g, swept, -2, 0, rowsOf(given));
}

const lengthsOf = (g: Builder, rows: Value): Value => g.unary("sqrt", ops.sum(g, ops.square(g, rows), -1));

/**
 * For a symmetric matrix that is `normalized`, with the eigenvalues ascending. A shift makes it positive definite and well conditioned,
 * and then its orthogonal rows are along its eigenvectors.
 */
export function eighByJacobi(g: Builder, a: Value): [values: Value, vectors: Value] {
  const n = rowsOf(a);
  // Both norms bound the eigenvalues.
  const bounds = [ops.max(g, ops.sum(g, g.unary("abs", a), -1), -1), lengthsOf(g, ops.flatten(g, a, -2))];
  const shift = ops.unsqueeze(g, ops.mul(g, ops.maximum(g, ops.minimum(g, bounds[0], bounds[1]), 1), 1.25), [-2, -1]);
  const rows = orthogonalize(g, ops.add(g, a, ops.mul(g, identity(g, a, n), shift)), n);
  const vectors = ops.div(g, rows, asColumn(g, lengthsOf(g, rows)));
  const values = ops.sum(g, ops.mul(g, ops.matmul(g, vectors, a), vectors), -1);
  const order = ops.argsort(g, values, -1, false);
  return [ops.gather(g, values, -1, order), transposed(g, chosen(g, vectors, -2, order))];
}

/** For a matrix that is `normalized`, and no wider than it is tall. The singular values descend. */
export function svdByJacobi(g: Builder, a: Value): [u: Value, s: Value, v: Value] {
  const n = columnsOf(a);
  const [q, r] = householder(g, a, n);
  // The identity beside the triangle collects the rotations.
  const both = orthogonalize(g, ops.concat(g, [ops.narrow(g, r, -2, 0, n), identity(g, a, n)], -1), n);
  const lengths = lengthsOf(g, ops.narrow(g, both, -1, 0, n));
  const order = ops.argsort(g, lengths, -1, true);
  const [rows, rotations] = ops.split(g, chosen(g, both, -2, order), [n, n], -1);
  // Dividing by the lengths would fail where they are zero. This completes the basis there.
  const [basis, signs] = householder(g, transposed(g, rows), n);
  return [
    ops.matmul(g, q, transposed(g, rotations)),
    ops.gather(g, lengths, -1, order),
    ops.where(g, ops.less(g, asRow(g, diagonalOf(g, signs)), 0), g.unary("neg", basis), basis),
  ];
}
