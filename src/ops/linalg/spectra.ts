/**
 * Eigenvalues and singular values. Jacobi's method always works, and suits small matrices. A large one first tries a method that is
 * some twenty times as fast, in float64, and keeps the results if they pass a check.
 */

import type { Builder } from "../../graph/builder.ts";
import { atLeast, equal } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../index.ts";
import { householder } from "./householder.ts";
import { eighByJacobi, svdByJacobi } from "./jacobi.ts";
import {
  asColumn,
  asRow,
  chosen,
  columnsOf,
  decomposition,
  derived,
  diagonalOf,
  epsilonOf,
  isOnDiagonal,
  isWithin,
  lower,
  normalized,
  rowsOf,
  times,
  transposed,
} from "./matrices.ts";
import { eighByTridiagonal } from "./tridiagonal.ts";

const MIN_LARGE_COLUMNS = 48;
/** Up to this, two terms of its series make a rotation. A larger angle is between equal singular values, or is beyond mending. */
const MAX_ANGLE = 1e-5;
const MAX_CORRECTIONS = 3;

type Method = (g: Builder, a: Value) => readonly Value[];

/** `fast` gives the results of `sure`, and then whether they can be trusted. */
function byBestMethod(g: Builder, a: Value, fast: Method, sure: Method): readonly Value[] {
  if (!g.facts.decide(atLeast(columnsOf(a), MIN_LARGE_COLUMNS))) return sure(g, a);
  const found = fast(g, g.cast(a, "float64"));
  const results = found.slice(0, -1).map((x) => g.cast(x, a.dtype));
  return g.branch(
    found[results.length],
    () => results,
    () => sure(g, a),
  );
}

/** From the lower triangle, with the eigenvalues ascending. */
export function eigh(g: Builder, a: Value): [eigenvalues: Value, eigenvectors: Value] {
  const [unit, scale] = normalized(g, ops.add(g, lower(g, a), transposed(g, lower(g, a, -1))));
  const [values, vectors] = byBestMethod(g, unit, eighByTridiagonal, eighByJacobi);
  // Bisection ends beside the eigenvalues of a matrix of zeros, and not on them.
  const greatest = ops.mul(g, scale, ops.max(g, g.unary("abs", unit), [-2, -1], { keepdims: true }));
  const results = [ops.mul(g, values, ops.squeeze(g, greatest, -1)), vectors];
  return decomposition(g, ["eigenvalues", "eigenvectors"], a, results) as [Value, Value];
}

/**
 * The eigenvectors v of aᵀ·a make the columns of a·v orthogonal, but for an error that grows as the square of the condition number.
 * While that is small, all of Jacobi's rotations can be made at once, as a product. The columns are then u·s.
 */
function svdByEigenvectors(g: Builder, a: Value): Value[] {
  const [n, epsilon] = [columnsOf(a), epsilonOf(a)];
  const gramOf = (x: Value): Value => times(g, transposed(g, x), x);
  const offDiagonal = (x: Value): Value => ops.where(g, isOnDiagonal(g, n, n), 0, x);
  const cosinesOf = (gram: Value): Value => {
    const lengths = g.unary("sqrt", diagonalOf(g, gram));
    return offDiagonal(ops.div(g, gram, ops.mul(g, asRow(g, lengths), asColumn(g, lengths))));
  };
  const tolerance = ops.mul(g, g.unary("sqrt", g.size(rowsOf(a), a.dtype)), 4 * epsilon);

  const [, rough, isSound] = eighByTridiagonal(g, normalized(g, gramOf(a))[0]);
  const skewed = times(g, a, rough);
  const state = [skewed, rough, gramOf(skewed), g.full("bool", [], 0)];
  const [columns, v, gram, areOrthogonal] = g.loop({ limit: MAX_CORRECTIONS, state }, (_, [left, right, before]) => {
    const squares = diagonalOf(g, before);
    const exact = ops.div(g, before, ops.sub(g, asRow(g, squares), asColumn(g, squares)));
    const angles = ops.where(g, ops.less(g, g.unary("abs", exact), MAX_ANGLE), exact, 0);
    const change = ops.add(g, angles, ops.mul(g, times(g, angles, angles), 0.5));
    const turned = [left, right].map((x) => ops.add(g, x, times(g, x, change)));
    const after = gramOf(turned[0]);
    const isDone = isWithin(g, cosinesOf(after), tolerance);
    return { proceed: g.unary("not", isDone), state: [...turned, after, isDone] };
  }).final;

  const lengths = g.unary("sqrt", diagonalOf(g, gram));
  const order = ops.argsort(g, lengths, -1, true);
  const isRegular = ops.and(g, isWithin(g, ops.div(g, epsilon, lengths), 1), areOrthogonal);
  return [
    chosen(g, ops.div(g, columns, asRow(g, lengths)), -1, order),
    ops.gather(g, lengths, -1, order),
    chosen(g, v, -1, order),
    ops.and(g, isSound, isRegular),
  ];
}

/** For a matrix that is no wider than it is tall, with the singular values descending. With `isFull`, U is square. */
export function tallSvd(g: Builder, a: Value, isFull: boolean): [u: Value, s: Value, v: Value] {
  const [[m, n], [unit, scale]] = [a.shape.slice(-2), normalized(g, a)];
  const found = byBestMethod(g, unit, svdByEigenvectors, svdByJacobi);
  const results = found.with(1, ops.mul(g, found[1], ops.squeeze(g, scale, -1)));
  const [u, s, v] = decomposition(g, ["U", "S", "V"], a, results);
  if (!isFull) return [u, s, v];
  if (g.facts.decide(equal(m, n))) return [g.conform(u, u.shape.with(-1, m), () => ""), s, v];
  const others = ops.narrow(g, householder(g, found[0], m)[0], -1, n, sz.sub(m, n));
  return [ops.concat(g, [u, derived(g, "complement", others, a)], -1), s, v];
}

/** For such a matrix too. Singular values up to `rtol` times the greatest count as zero. */
export function tallPseudoinverse(g: Builder, a: Value, rtol: number | undefined): Value {
  const [u, s, v] = tallSvd(g, ops.stopGradient(g, a), false);
  const share = rtol ?? ops.mul(g, g.size(rowsOf(a), a.dtype), epsilonOf(a));
  const inverses = ops.where(
    g,
    ops.lessEqual(g, s, ops.mul(g, ops.max(g, s, -1, { keepdims: true }), share)),
    0,
    ops.div(g, 1, s),
  );
  return derived(g, "pinv", ops.matmul(g, ops.mul(g, v, asRow(g, inverses)), transposed(g, u)), a);
}
