/**
 * The derivatives of Fourier transforms and of linear algebra. Most are in Giles, "An extended collection of matrix derivative
 * results for forward and reverse mode algorithmic differentiation" (2008). Each is written with operations that have derivatives of
 * their own, so any order is right.
 */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { equal } from "../graph/condition.ts";
import type { Value } from "../graph/graph.ts";
import * as ops from "../ops/index.ts";
import { cofactors, type Factors, factorize, solveWith } from "../ops/linalg/elimination.ts";
import {
  asColumn,
  asRow,
  columnsOf,
  decomposition,
  derived,
  identity,
  isOnDiagonal,
  lower,
  rowsOf,
  times,
  transposed,
  upper,
} from "../ops/linalg/matrices.ts";
import { tallPseudoinverse } from "../ops/linalg/spectra.ts";
import { solveTriangular } from "../ops/linalg/triangular.ts";
import type { Perturbation, Site } from "./derivatives.ts";

interface Derivative {
  forward(tangents: readonly Perturbation[]): Perturbation;
  reverse(cotangent: Value, i: number): Perturbation;
}

/** Given the result, and then the other operands of a `derived` routine. */
type Rule = (g: Builder, result: Value, ...others: Value[]) => Derivative;

/** For a function of one matrix, which is the routine's second operand. */
const ofMatrix = (forward: (da: Value) => Value, reverse: (cotangent: Value) => Value): Derivative => ({
  forward: ([, da]) => da && forward(da),
  reverse: (cotangent, i) => (i === 1 ? reverse(cotangent) : undefined),
});

const symmetric = (g: Builder, x: Value): Value => ops.mul(g, ops.add(g, x, transposed(g, x)), 0.5);
const lessTranspose = (g: Builder, x: Value): Value => ops.sub(g, x, transposed(g, x));

/** x = A⁻¹b, where A is `form(a)`, and `form` is its own adjoint. */
function solution(
  g: Builder,
  x: Value,
  form: (a: Value) => Value,
  solve: (b: Value, isTransposed: boolean) => Value,
): Derivative {
  return {
    forward: ([, da, db]) => (da ? solve(ops.sub(g, db ?? 0, times(g, form(da), x)), false) : db && solve(db, false)),
    // One solution serves both operands.
    reverse(cotangent, i): Perturbation {
      if (!adjoints.has(cotangent) || adjoints.get(cotangent)?.[0] !== x)
        adjoints.set(cotangent, [x, solve(cotangent, true)]);
      const [, db] = adjoints.get(cotangent) as Value[];
      return i === 2 ? db : i === 1 ? form(g.unary("neg", times(g, db, transposed(g, x)))) : undefined;
    },
  };
}

/** By a cotangent: the solution that it is of, and the adjoint solution. */
const adjoints = new WeakMap<Value, Value[]>();

const triangular =
  (side: "lower" | "upper"): Rule =>
  (g, x, a) => {
    const keep = (matrix: Value): Value => (side === "lower" ? lower : upper)(g, matrix);
    return solution(g, x, keep, (b, isTransposed) =>
      isTransposed
        ? solveTriangular(g, transposed(g, a), b, side === "lower" ? "upper" : "lower")
        : solveTriangular(g, a, b, side),
    );
  };

const general =
  (isOfTranspose: boolean): Rule =>
  (g, x, a, _, l, u, order) => {
    const form = (matrix: Value): Value => (isOfTranspose ? transposed(g, matrix) : matrix);
    return solution(g, x, form, (b, isTransposed) => solveWith(g, a, [l, u, order], b, isTransposed !== isOfTranspose));
  };

const withGradient = (g: Builder, gradient: Value): Derivative =>
  ofMatrix(
    (da) => ops.sum(g, ops.mul(g, gradient, da), [-2, -1]),
    (cotangent) => ops.mul(g, gradient, ops.unsqueeze(g, cotangent, [-2, -1])),
  );

/** 1 / (xⱼ - xᵢ), and 0 on the diagonal. Equal values give infinities, since their vectors have no derivative. */
function inverseGaps(g: Builder, x: Value): Value {
  const isOwn = isOnDiagonal(g, columnsOf(x), columnsOf(x));
  return ops.where(g, isOwn, 0, ops.div(g, 1, ops.where(g, isOwn, 1, ops.sub(g, asRow(g, x), asColumn(g, x)))));
}

const qr =
  (isQ: boolean): Rule =>
  (g, _, a, ...results) => {
    const [q, r] = decomposition(g, ["Q", "R"], a, results);
    const qt = transposed(g, q);
    const byInverse = (x: Value): Value =>
      transposed(g, solveTriangular(g, transposed(g, r), transposed(g, x), "lower"));
    const byInverseTranspose = (x: Value): Value => transposed(g, solveTriangular(g, r, transposed(g, x), "upper"));
    /** What of Qᵀ·dA·R⁻¹ goes to R: an upper triangle. The rest is skew, and turns Q. */
    const toR = (x: Value): Value => ops.add(g, upper(g, x), transposed(g, lower(g, x, -1)));
    const fromR = (x: Value): Value => ops.add(g, upper(g, x), transposed(g, upper(g, x, 1)));
    if (!isQ) {
      return ofMatrix(
        (da) => times(g, toR(times(g, qt, byInverse(da))), r),
        (dr) => byInverseTranspose(times(g, q, fromR(times(g, dr, transposed(g, r))))),
      );
    }
    return ofMatrix(
      (da) => {
        const x = byInverse(da);
        return ops.sub(g, x, times(g, q, toR(times(g, qt, x))));
      },
      (dq) => byInverseTranspose(ops.sub(g, dq, times(g, q, fromR(times(g, qt, dq))))),
    );
  };

const singularVectors =
  (isLeft: boolean): Rule =>
  (g, _, a, ...results) => {
    const [u, s, v] = decomposition(g, ["U", "S", "V"], a, results);
    const [ut, vt, gaps] = [transposed(g, u), transposed(g, v), inverseGaps(g, ops.square(g, s))];
    const weights = (isLeft ? asRow : asColumn)(g, s);
    const own = isLeft ? u : v;
    // A square U has nothing outside its span, and a singular value of zero must not be divided by.
    const isTall = isLeft && !g.facts.decide(equal(rowsOf(a), columnsOf(a)));
    const outside = (x: Value): Value => ops.div(g, ops.sub(g, x, times(g, u, times(g, ut, x))), asRow(g, s));
    return ofMatrix(
      (da) => {
        const turn = ops.mul(g, gaps, ops.mul(g, symmetric(g, ops.mul(g, times(g, ut, da, v), weights)), 2));
        return isTall ? ops.add(g, times(g, own, turn), outside(times(g, da, v))) : times(g, own, turn);
      },
      (cotangent) => {
        const turn = ops.mul(g, gaps, lessTranspose(g, times(g, transposed(g, own), cotangent)));
        const left = times(g, u, ops.mul(g, turn, weights));
        return times(g, isTall ? ops.add(g, left, outside(cotangent)) : left, vt);
      },
    );
  };

const RULES: Readonly<Record<string, Rule>> = {
  lower: triangular("lower"),
  upper: triangular("upper"),
  solve: general(false),
  "solve transposed": general(true),
  det: (g, _, a, l, u, order) => withGradient(g, cofactors(g, a, [l, u, order])),
  logabsdet: (g, _, a, ...factors) =>
    withGradient(g, solveWith(g, a, factors as unknown as Factors, identity(g, a, rowsOf(a)), true)),

  cholesky(g, l): Derivative {
    const [lt, n] = [transposed(g, l), rowsOf(l)];
    const halved = (x: Value): Value => ops.where(g, isOnDiagonal(g, n, n), ops.mul(g, x, 0.5), lower(g, x));
    /** t⁻¹ · x · t⁻ᵀ, for a symmetric x. */
    const between = (t: Value, side: "lower" | "upper", x: Value): Value =>
      solveTriangular(g, t, transposed(g, solveTriangular(g, t, x, side)), side);
    return ofMatrix(
      (da) => times(g, l, halved(between(l, "lower", symmetric(g, da)))),
      (dl) => between(lt, "upper", symmetric(g, halved(times(g, lt, dl)))),
    );
  },

  Q: qr(true),
  R: qr(false),

  eigenvalues(g, _, a, ...results): Derivative {
    const [, v] = decomposition(g, ["eigenvalues", "eigenvectors"], a, results);
    return ofMatrix(
      (da) => ops.sum(g, ops.mul(g, v, times(g, da, v)), -2),
      (dw) => times(g, ops.mul(g, v, asRow(g, dw)), transposed(g, v)),
    );
  },
  eigenvectors(g, v, a, ...results): Derivative {
    const [vt, gaps] = [transposed(g, v), inverseGaps(g, derived(g, "eigenvalues", results[0], a, ...results))];
    return ofMatrix(
      (da) => times(g, v, ops.mul(g, gaps, times(g, vt, symmetric(g, da), v))),
      (dv) => times(g, v, ops.mul(g, gaps, ops.mul(g, lessTranspose(g, times(g, vt, dv)), 0.5)), vt),
    );
  },

  U: singularVectors(true),
  V: singularVectors(false),
  S(g, _, a, ...results): Derivative {
    const [u, , v] = decomposition(g, ["U", "S", "V"], a, results);
    return ofMatrix(
      (da) => ops.sum(g, ops.mul(g, u, times(g, da, v)), -2),
      (ds) => times(g, ops.mul(g, u, asRow(g, ds)), transposed(g, v)),
    );
  },

  // Golub and Pereyra's formula, which holds while the rank stays.
  pinv(g, p, a): Derivative {
    const pt = transposed(g, p);
    const offColumns = (x: Value): Value => ops.sub(g, x, times(g, x, a, p));
    const offRows = (x: Value): Value => ops.sub(g, x, times(g, p, a, x));
    const total = (minus: Value, first: Value, second: Value): Value => ops.sub(g, ops.add(g, first, second), minus);
    return ofMatrix(
      (da) =>
        total(
          times(g, p, da, p),
          offColumns(times(g, p, pt, transposed(g, da))),
          offRows(times(g, transposed(g, da), pt, p)),
        ),
      (dp) =>
        total(
          times(g, pt, times(g, dp, pt)),
          times(g, transposed(g, offColumns(dp)), times(g, p, pt)),
          times(g, pt, times(g, p, transposed(g, offRows(dp)))),
        ),
    );
  },

  // The columns that complete a basis are not unique. They are taken to turn as little as they can.
  complement(g, rest, a): Derivative {
    const p = tallPseudoinverse(g, a, undefined);
    return ofMatrix(
      (da) => g.unary("neg", times(g, transposed(g, p), times(g, transposed(g, da), rest))),
      (cotangent) => g.unary("neg", times(g, rest, transposed(g, times(g, p, cotangent)))),
    );
  },
};

export function routineDerivative({ g, op, inputs, output }: Site<"routine">): Derivative {
  const { routine } = op;
  if (routine.name === "derived" && Object.hasOwn(RULES, routine.rule))
    return RULES[routine.rule](g, output, ...inputs.slice(1));
  if (routine.name === "determinant") {
    const a = ops.widen(g, inputs[0]);
    const { forward, reverse } = withGradient(g, g.cast(cofactors(g, a, factorize(g, a)), output.dtype));
    return { forward: ([da]) => forward([undefined, da]), reverse: (cotangent) => reverse(cotangent, 1) };
  }
  if (routine.name !== "fourier") throw new TensorkilnError("unsupported", `${routine.name} has no derivative`);
  // It is linear, and its adjoint is the transform the other way, but for the scale.
  const length = g.size(rowsOf(output), output.dtype);
  return {
    forward: ([t]) => t && g.emit(op, [t])[0],
    reverse(cotangent): Value {
      const [back] = g.emit({ ...op, routine: { ...routine, inverse: !routine.inverse } }, [cotangent]);
      return (routine.inverse ? ops.div : ops.mul)(g, back, length);
    },
  };
}
