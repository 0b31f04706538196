/**
 * The eigenvalues and eigenvectors of a large symmetric matrix, by way of a tridiagonal one. Bisection and inverse iteration treat
 * each eigenvalue by itself, so a vector instruction works on several. They can fail, and so their results come with a verdict.
 */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../index.ts";
import { reflectionFor } from "./householder.ts";
import {
  asRow,
  batchOf,
  epsilonOf,
  identity,
  inBlocks,
  isWithin,
  part,
  rowsOf,
  times,
  transposed,
  upper,
  withRows,
} from "./matrices.ts";
import { backSubstitution, forwardSubstitution, upperFactor } from "./triangular.ts";

/** The diagonal, and the element to the right of each of its own, as [position, ...batch, 1]. */
type Bands = readonly [diagonal: Value, beside: Value];

/** Each halves the interval of an eigenvalue, down to the last bit. */
const BISECTIONS = 53;
/** A shift that is off by this share of the gap to the next eigenvalue leaves as much of that one's vector, in each solve. */
const ROUGH_SHARE = 1e-5;
const MAX_ROUNDS = 5;

/**
 * Householder's reduction. Each row of `reflections` is a u, and its reflection I − u·uᵀ on both sides takes u·wᵀ + w·uᵀ from the matrix. As in LAPACK's `dlatrd`,
 * a block's u and w are only noted, and taken from the rest of the matrix in one product.
 */
function reduce(g: Builder, a: Value): [bands: Bands, reflections: Value] {
  const [n, batch] = [rowsOf(a), batchOf(a)];
  const state = [a, g.full(a.dtype, a.shape, 0), g.full(a.dtype, [...batch, n, 2], 0)];
  const [, reflections, found] = inBlocks(g, n, state, (start, width, [whole, reflections, found]) => {
    const [span, top] = [[start, sz.sub(n, start)], g.size(start, "int32")];
    const rest = part(g, whole, span, span);
    const positions = g.iota("int32", span[1]);
    const none = g.full(a.dtype, [...batch, width, span[1]], 0);
    const { final, collected } = g.loop({ limit: width, state: [none, none] }, (i, [us, ws]) => {
      const pending = (weights: (rows: Value) => Value): Value =>
        ops.add(g, times(g, weights(us), ws), times(g, weights(ws), us));
      const row = ops.sub(
        g,
        asRow(g, ops.take(g, rest, -2, i)),
        pending((rows) => asRow(g, ops.take(g, rows, -1, i))),
      );
      const at = (position: Value): Value =>
        ops.sum(g, ops.where(g, ops.equal(g, positions, position), row, 0), -1, { keepdims: true });
      const next = ops.add(g, i, 1);
      const { v, factor, target } = reflectionFor(g, row, at(next), next);
      const u = ops.mul(g, v, g.unary("sqrt", factor));
      const applied = (rows: Value): Value => asRow(g, ops.sum(g, ops.mul(g, rows, u), -1));
      const y = ops.sub(g, applied(rest), pending(applied));
      const w = ops.sub(g, y, ops.mul(g, ops.mul(g, applied(y), 0.5), u));
      const bands = ops.squeeze(g, ops.concat(g, [at(i), target], -1), -2);
      return { state: [withRows(g, us, i, u), withRows(g, ws, i, w)], emitted: [bands] };
    });
    const [us, ws] = final;
    const change = times(g, transposed(g, ops.concat(g, [us, ws], -2)), ops.concat(g, [ws, us], -2));
    const margins = whole.shape.map((_, axis): ops.Margin => [axis < batch.length ? 0 : start, 0]);
    return [
      g.conform(ops.pad(g, ops.sub(g, rest, change), margins), whole.shape, () => ""),
      withRows(g, reflections, top, ops.pad(g, us, margins.with(-2, [0, 0]))),
      withRows(g, found, top, ops.moveAxis(g, collected[0], 0, -2)),
    ];
  });
  const [diagonal, beside] = ops.split(g, ops.moveAxis(g, found, -2, 0), [1, 1], -1);
  return [[diagonal, beside], reflections];
}

/** Applies the reflections to the columns of `x`, the last first. Those of a block together are I − usᵀ·joint⁻¹·us. */
function reflected(g: Builder, reflections: Value, x: Value): Value {
  const n = rowsOf(x);
  return inBlocks(g, n, [x], (done, width, [columns]) => {
    const count = sz.add(done, width);
    const start = sz.sub(n, count);
    const [us, moved] = [
      part(g, reflections, [start, width], [start, count]),
      ops.narrow(g, columns, -2, start, count),
    ];
    const joint = ops.add(g, upper(g, times(g, us, transposed(g, us)), 1), identity(g, x, width));
    const change = times(g, transposed(g, us), backSubstitution(g, joint, times(g, us, moved)));
    return [withRows(g, columns, g.size(start, "int32"), ops.sub(g, moved, change))];
  })[0];
}

/** `x` moved along its first axis by one place, with a zero where nothing comes. */
const shifted = (g: Builder, x: Value, by: 1 | -1): Value =>
  ops.pad(g, x, x.shape.map((): ops.Margin => [0, 0]).with(0, [by, -by]));

/**
 * The eigenvalues, ascending. As many lie below x as t − x·I has negative pivots, by Sylvester's law of inertia. If all are far apart,
 * it stops early, and says that they are `rough`.
 */
function bisect(g: Builder, [diagonal, beside]: Bands, bound: Value): [values: Value, areRough: Value] {
  const shape = diagonal.shape.slice(1).with(-1, diagonal.shape[0]);
  const ranks = g.iota(bound.dtype, diagonal.shape[0]);
  const filled = (value: number): Value => g.full(bound.dtype, shape, value);
  // With no square that is zero, a pivot of zero makes the next infinite, and never NaN.
  const scanned = [diagonal, ops.maximum(g, ops.square(g, shifted(g, beside, 1)), epsilonOf(bound) ** 4)];
  const state = [filled(0), g.full("bool", [], 0), bound];
  const [values, areRough] = g.loop({ limit: BISECTIONS, state }, (_, [middle, , radius]) => {
    const [, below] = g.loop({ state: [filled(1), filled(0)], scanned }, (_, [before, count], [own, square]) => {
      const pivot = ops.sub(g, ops.sub(g, own, middle), ops.div(g, square, before));
      return { state: [pivot, ops.where(g, ops.less(g, pivot, 0), ops.add(g, count, 1), count)] };
    }).final;
    const half = ops.mul(g, radius, 0.5);
    const next = ops.where(g, ops.greater(g, below, ranks), ops.sub(g, middle, half), ops.add(g, middle, half));
    const [lesser, greater] = [0, 1].map((first) => ops.narrow(g, next, -1, first, sz.sub(diagonal.shape[0], 1)));
    const areApart = isWithin(g, ops.div(g, half, ops.sub(g, greater, lesser)), ROUGH_SHARE);
    return { proceed: g.unary("not", areApart), state: [next, areApart, half] };
  }).final;
  return [values, areRough];
}

/**
 * Solves (t − shift·I)·x = b for each shift, by Givens's rotations. b and x are [position, ...batch, shift]. A pivot is at least
 * `least`, so x is large along the eigenvectors whose values are near the shift.
 */
function solveShifted(g: Builder, [diagonal, beside]: Bands, shifts: Value, least: Value, b: Value): Value {
  const first = (x: Value): Value => g.broadcast(ops.squeeze(g, ops.narrow(g, x, 0, 0, 1), 0), shifts.shape);
  const state = [ops.sub(g, first(diagonal), shifts), first(beside), first(b)];
  const scanned = [beside, ...[diagonal, beside, b].map((x) => shifted(g, x, -1))];
  const { collected } = g.loop({ state, scanned }, (_, [given, right, side], [under, own, beyond, nextSide]) => {
    const pivot = ops.where(g, ops.less(g, g.unary("abs", given), least), least, given);
    const inverse = ops.div(g, 1, g.unary("sqrt", ops.add(g, ops.square(g, pivot), ops.square(g, under))));
    const [cos, sin] = [pivot, under].map((x) => ops.mul(g, x, inverse));
    const columns = [
      [right, ops.sub(g, own, shifts)],
      [0, beyond],
      [side, nextSide],
    ] as const;
    return {
      state: columns.map(([x, y]) => ops.sub(g, ops.mul(g, cos, y), ops.mul(g, sin, x))),
      emitted: columns.map(([x, y]) => ops.mul(g, ops.add(g, ops.mul(g, cos, x), ops.mul(g, sin, y)), inverse)),
    };
  });
  const zero = g.full(b.dtype, shifts.shape, 0);
  const backward = { state: [zero, zero], scanned: collected.map((rows) => ops.flip(g, rows, 0)) };
  const [x] = g.loop(backward, (_, [next, afterNext], [right, beyond, side]) => {
    const own = ops.sub(g, ops.sub(g, side, ops.mul(g, right, next)), ops.mul(g, beyond, afterNext));
    return { state: [own, next], emitted: [own] };
  }).collected;
  const solution = ops.flip(g, x, 0);
  return ops.div(g, solution, g.unary("sqrt", ops.sum(g, ops.square(g, solution), 0)));
}

/** Makes columns of length 1 orthogonal, through the Cholesky factor of their products, and says whether that worked. */
function orthogonalize(g: Builder, given: Value): [Value, Value] {
  const [n, epsilon] = [rowsOf(given), epsilonOf(given)];
  const unit = identity(g, given, n);
  const excessOf = (x: Value): Value => ops.sub(g, times(g, transposed(g, x), x), unit);
  const isFar = (excess: Value): Value =>
    g.unary("not", isWithin(g, ops.sum(g, g.unary("abs", excess), -1), Math.sqrt(epsilon)));
  // Columns that are all but parallel need a little more on the diagonal.
  const lifted = ops.mul(g, unit, ops.add(g, ops.mul(g, g.size(n, given.dtype), 4 * epsilon), 1));
  const state = [given, excessOf(given)];
  const [columns, excess] = g.loop({ limit: MAX_ROUNDS, condition: isFar(state[1]), state }, (_, [x, before]) => {
    const factor = transposed(g, upperFactor(g, ops.add(g, before, lifted)));
    const next = transposed(g, forwardSubstitution(g, factor, transposed(g, x)));
    const after = excessOf(next);
    return { proceed: isFar(after), state: [next, after] };
  }).final;
  // A step of Newton's method squares the error.
  return [ops.sub(g, columns, ops.mul(g, times(g, columns, excess), 0.5)), g.unary("not", isFar(excess))];
}

/** Numbers between ±1 with no pattern, the same on every call. */
function scrambled(g: Builder, like: Value): Value {
  const mix = (x: Value, factor: number): Value =>
    ops.mul(g, ops.binary(g, "xor", x, ops.binary(g, "shiftRight", x, 13)), factor);
  const bits = [0x2c1b3c6d, 0x297a2d39, 0x2c1b3c6d].reduce(
    mix,
    ops.add(g, g.iota("int32", sz.product(like.shape.slice(-2))), 1),
  );
  return ops.broadcastTo(
    g,
    g.reshape(ops.mul(g, g.cast(bits, like.dtype), 2 ** -31), like.shape.slice(-2)),
    like.shape,
  );
}

/** `a` is symmetric and `normalized`. The vectors are columns. `isSound` says whether every matrix's results passed their check. */
export function eighByTridiagonal(g: Builder, a: Value): [values: Value, vectors: Value, isSound: Value] {
  const [bands, reflections] = reduce(g, a);
  const [diagonal, beside] = bands;
  const greatest = (band: Value): Value => ops.max(g, g.unary("abs", band), 0);
  // By Gershgorin's theorem no eigenvalue is larger.
  const bound = ops.maximum(g, ops.add(g, greatest(diagonal), ops.mul(g, greatest(beside), 2)), 1);
  const [estimates, areRough] = bisect(g, bands, bound);
  const noise = ops.mul(g, bound, epsilonOf(a));
  // From a little way off, the vectors of equal eigenvalues all grow alike, and so stay apart.
  const shifts = ops.add(g, estimates, ops.mul(g, noise, 3));
  const solve = (b: Value): Value => solveShifted(g, bands, shifts, noise, b);

  const state = [estimates, solve(solve(ops.moveAxis(g, scrambled(g, a), -2, 0))), g.full("bool", [], 0)];
  const [values, vectors, isSound] = g.loop({ limit: MAX_ROUNDS, state }, (_, [, guess]) => {
    const [columns, isOrthogonal] = orthogonalize(g, ops.moveAxis(g, solve(guess), 0, -2));
    const z = ops.moveAxis(g, columns, -2, 0);
    const neighbours = ops.add(g, ops.mul(g, beside, shifted(g, z, -1)), shifted(g, ops.mul(g, beside, z), 1));
    const image = ops.add(g, ops.mul(g, diagonal, z), neighbours);
    // Rayleigh's quotients are exact, but would shuffle eigenvalues that differ only by rounding.
    const values = ops.where(g, areRough, ops.sum(g, ops.mul(g, z, image), 0), estimates);
    const residual = ops.sub(g, image, ops.mul(g, values, z));
    const error = ops.div(g, g.unary("sqrt", ops.sum(g, ops.square(g, residual), 0)), noise);
    const isSound = ops.and(g, isOrthogonal, isWithin(g, error, g.size(rowsOf(a), a.dtype)));
    return { proceed: g.unary("not", isSound), state: [values, z, isSound] };
  }).final;
  return [values, reflected(g, reflections, ops.moveAxis(g, vectors, 0, -2)), isSound];
}
