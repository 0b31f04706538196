/** `tk.linalg`. The last two axes hold a matrix, and those before them are a batch. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { atLeast } from "../../graph/condition.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import * as elimination from "../../ops/linalg/elimination.ts";
import { tallQr, wideQr } from "../../ops/linalg/householder.ts";
import {
  asColumn,
  batchOf,
  columnsOf,
  diagonalOf,
  identity,
  isOnDiagonal,
  rowsOf,
  transposed,
  unlessAny,
} from "../../ops/linalg/matrices.ts";
import * as spectra from "../../ops/linalg/spectra.ts";
import * as triangular from "../../ops/linalg/triangular.ts";
import { optionsOf, requireNoMore } from "../arguments.ts";
import { liftMany } from "../lift.ts";
import { asFloat, promote, type TensorLike } from "../operands.ts";
import type { Tensor } from "../tensor.ts";

/** Defines a function of float tensors, the first of which holds matrices. 16-bit floats are computed in float32. */
function define<Settings = undefined>(
  name: string,
  form: "square" | "any",
  build: (g: Builder, operands: Value[], settings: Settings) => Value | readonly Value[],
): (operands: TensorLike[], settings: Settings, extra?: readonly unknown[]) => Tensor[] {
  const step = liftMany(
    name,
    (g: Builder, [a, ...others]: Value[], settings: unknown) => {
      ops.requireRank(name, "the matrix", a, 2, Infinity);
      const matrix =
        form === "any" ? a : g.conform(a, a.shape.with(-1, rowsOf(a)), () => `${name}: ${formatType(a)} is not square`);
      const results = build(
        g,
        [matrix, ...others].map((x) => ops.widen(g, x)),
        settings as Settings,
      );
      return [results].flat().map((result) => g.cast(result, a.dtype));
    },
    true,
  );
  return (operands, settings, extra = []) => {
    requireNoMore(name, extra);
    return step(promote(name, operands, asFloat), settings);
  };
}

/** Where only a run will tell, it must be so. */
const isTall = (g: Builder, name: string, a: Value): boolean =>
  g.decide(
    atLeast(rowsOf(a), columnsOf(a)),
    true,
    () => `${name}: a matrix whose sizes are open must be no wider than it is tall`,
  );

/** Applies `solve` to the right-hand side as matrices, with the whole batch. One vector stays a vector. */
function forSides(g: Builder, name: string, a: Value, given: Value, solve: (b: Value) => Value): Value {
  ops.requireRank(name, "the right-hand side", given, 1, Infinity);
  const b = given.shape.length === 1 ? asColumn(g, given) : given;
  const message = (): string => `${name}: ${formatType(given)} is no right-hand side for ${formatType(a)}`;
  const batch = ops.broadcastShapes(g, name, [batchOf(a), batchOf(b)]);
  const x = solve(
    ops.broadcastTo(g, g.conform(b, b.shape.with(-2, rowsOf(a)), message), [...batch, rowsOf(a), columnsOf(b)]),
  );
  return given.shape.length === 1 ? ops.squeeze(g, x, -1) : x;
}

const solveStep = define("solve", "square", (g, [a, b]) =>
  forSides(g, "solve", a, b, (sides) => elimination.solve(g, "solve", a, sides)),
);

/** The `x` for which `a·x = b`, where `b` is a vector or has matrices. A singular matrix is an error. */
export const solve = (a: TensorLike, b: TensorLike, ...extra: []): Tensor => solveStep([a, b], undefined, extra)[0];

export interface TriangularOptions {
  /** Which triangle is read. There is no default, since libraries disagree on it. */
  readonly upper: boolean;
  /** Takes the diagonal to be ones. */
  readonly unitriangular?: boolean;
}

const triangularStep = define<TriangularOptions>(
  "solveTriangular",
  "square",
  (g, [given, b], { upper, unitriangular }) => {
    const n = rowsOf(given);
    const a = unitriangular ? ops.where(g, isOnDiagonal(g, n, n), 1, given) : given;
    return forSides(g, "solveTriangular", a, b, (sides) => {
      const x = triangular.solveTriangular(
        g,
        ops.broadcastTo(g, a, [...batchOf(sides), n, n]),
        sides,
        upper ? "upper" : "lower",
      );
      return unlessAny(g, "solveTriangular", ops.equal(g, diagonalOf(g, a), 0), "singular", x);
    });
  },
);

/** `solve` for a triangle of `a`. */
export function solveTriangular(a: TensorLike, b: TensorLike, options: TriangularOptions): Tensor {
  const { upper, unitriangular } = optionsOf("solveTriangular", options, {
    upper: "boolean",
    unitriangular: "boolean",
  });
  if (upper !== undefined) return triangularStep([a, b], { upper, unitriangular })[0];
  throw new TensorkilnError(
    "argument",
    "solveTriangular: say which triangle it is, with { upper: true } or { upper: false }",
  );
}

const choleskyStep = define<boolean>("cholesky", "square", (g, [a], upper) =>
  upper ? transposed(g, triangular.cholesky(g, transposed(g, a))) : triangular.cholesky(g, a),
);

/** The lower triangle `L` for which `L·Lᵀ = a`, or with `upper` its transpose. Only that triangle is read. It must be positive definite. */
export const cholesky = (a: TensorLike, options?: { readonly upper?: boolean }): Tensor =>
  choleskyStep([a], optionsOf("cholesky", options, { upper: "boolean" }).upper ?? false)[0];

const invStep = define("inv", "square", (g, [a]) => elimination.solve(g, "inv", a, identity(g, a, rowsOf(a))));

/** The inverse. A singular matrix is an error. */
export const inv = (a: TensorLike, ...extra: []): Tensor => invStep([a], undefined, extra)[0];

const detStep = define("det", "square", (g, [a]) => elimination.determinantWith(g, a, elimination.factorize(g, a)));

/** The determinant. */
export const det = (a: TensorLike, ...extra: []): Tensor => detStep([a], undefined, extra)[0];

const slogdetStep = define("slogdet", "square", (g, [a]) => elimination.slogdet(g, a));

/** The determinant's sign, and the logarithm of its magnitude: 0 and -∞ for a singular matrix. */
export function slogdet(a: TensorLike, ...extra: []): { sign: Tensor; logabsdet: Tensor } {
  const [sign, logabsdet] = slogdetStep([a], undefined, extra);
  return { sign, logabsdet };
}

const qrStep = define<boolean>("qr", "any", (g, [a], isComplete) =>
  isTall(g, "qr", a) ? tallQr(g, a, isComplete) : wideQr(g, a),
);

/** `a = Q·R`, where the columns of `Q` are orthonormal and `R` is an upper triangle. In the mode "complete", `Q` is square. */
export function qr(a: TensorLike, options?: { readonly mode?: "reduced" | "complete" }): { Q: Tensor; R: Tensor } {
  const [Q, R] = qrStep([a], optionsOf("qr", options, { mode: ["reduced", "complete"] }).mode === "complete");
  return { Q, R };
}

const eighStep = define("eigh", "square", (g, [a]) => spectra.eigh(g, a));

/** Of a symmetric matrix, from its lower triangle. The eigenvalues ascend, and the eigenvectors are columns, of either sign. */
export function eigh(a: TensorLike, ...extra: []): { eigenvalues: Tensor; eigenvectors: Tensor } {
  const [eigenvalues, eigenvectors] = eighStep([a], undefined, extra);
  return { eigenvalues, eigenvectors };
}

const svdStep = define<boolean>("svd", "any", (g, [a], isFull) => {
  const [u, s, v] = isTall(g, "svd", a)
    ? spectra.tallSvd(g, a, isFull)
    : spectra.tallSvd(g, transposed(g, a), isFull).reverse();
  return [u, s, transposed(g, v)];
});

/** `a = U·diag(S)·Vh`, with `S` descending. `U` and `Vh` are square, unless `fullMatrices` is false. */
export function svd(
  a: TensorLike,
  options?: { readonly fullMatrices?: boolean },
): { U: Tensor; S: Tensor; Vh: Tensor } {
  const [U, S, Vh] = svdStep([a], optionsOf("svd", options, { fullMatrices: "boolean" }).fullMatrices ?? true);
  return { U, S, Vh };
}

export interface RankOptions {
  /** Singular values up to this share of the greatest count as zero. By default, the dtype's epsilon times the longer side. */
  readonly rtol?: number;
}

const pseudoinverse = (g: Builder, name: string, a: Value, rtol: number | undefined): Value =>
  isTall(g, name, a)
    ? spectra.tallPseudoinverse(g, a, rtol)
    : transposed(g, spectra.tallPseudoinverse(g, transposed(g, a), rtol));

const pinvStep = define<number | undefined>("pinv", "any", (g, [a], rtol) => pseudoinverse(g, "pinv", a, rtol));

/** The pseudoinverse of Moore and Penrose. */
export const pinv = (a: TensorLike, options?: RankOptions): Tensor =>
  pinvStep([a], optionsOf("pinv", options, { rtol: "number" }).rtol)[0];

const lstsqStep = define<number | undefined>("lstsq", "any", (g, [a, b], rtol) =>
  forSides(g, "lstsq", a, b, (sides) => ops.matmul(g, pseudoinverse(g, "lstsq", a, rtol), sides)),
);

/** The shortest `x` among those that bring `a·x` nearest to `b`. `a` may have any shape and rank. */
export const lstsq = (a: TensorLike, b: TensorLike, options?: RankOptions): Tensor =>
  lstsqStep([a, b], optionsOf("lstsq", options, { rtol: "number" }).rtol)[0];
