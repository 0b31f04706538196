/** Diagonals, grids, differences, closeness and resampling. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { atLeast } from "../../graph/condition.ts";
import { isFloat } from "../../graph/dtype.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { diagonalOf, isOnDiagonal } from "../../ops/linalg/matrices.ts";
import { resizeAxis } from "../../ops/resize.ts";
import { optionsOf, requireKind, requireNoMore } from "../arguments.ts";
import { lift, liftMany } from "../lift.ts";
import { asFloat, deviceAmong, promote, type TensorLike, toTensor } from "../operands.ts";
import { type SizeLike, toSize } from "../size.ts";
import type { Tensor } from "../tensor.ts";

const diagStep = lift("diag", (g: Builder, x: Value, offset: number) => {
  ops.requireRank("diag", "the tensor", x, 1, 2);
  const [down, right] = [Math.max(-offset, 0), Math.max(offset, 0)];
  if (x.shape.length === 2) return diagonalOf(g, ops.slice(g, x, [{ start: down }, { start: right }]));
  const square = ops.where(g, isOnDiagonal(g, x.shape[0], x.shape[0]), x, 0);
  return ops.pad(g, square, [
    [down, right],
    [right, down],
  ]);
});

/** A matrix with a vector on the diagonal that is `offset` right of the main one, or that diagonal of a matrix. */
export function diag(x: TensorLike, offset = 0, ...extra: []): Tensor {
  requireNoMore("diag", extra);
  requireKind("diag", "the offset", offset, "integer");
  return diagStep(toTensor("diag", x), offset);
}

const meshStep = liftMany("meshgrid", (g: Builder, vectors: Value[], isCartesian: boolean) => {
  for (const vector of vectors) ops.requireRank("meshgrid", "each tensor", vector, 1);
  const axisOf = (i: number): number => (isCartesian && i < 2 && vectors.length > 1 ? 1 - i : i);
  const shape = vectors.map((_, axis) => vectors[axisOf(axis)].shape[0]);
  return vectors.map((vector, i) => ops.alongAxis(g, vector, shape, axisOf(i), "meshgrid"));
});

/** Each vector, repeated over a grid with an axis for each. With the `indexing` "xy", the default, the first two axes change places. */
export function meshgrid(vectors: readonly TensorLike[], options?: { readonly indexing?: "xy" | "ij" }): Tensor[] {
  if (!Array.isArray(vectors))
    throw new TensorkilnError("argument", "meshgrid: the first argument must be an array of vectors");
  const { indexing = "xy" } = optionsOf("meshgrid", options, { indexing: ["xy", "ij"] });
  return meshStep(
    vectors.map((vector) => toTensor("meshgrid", vector, undefined, deviceAmong("meshgrid", vectors))),
    indexing === "xy",
  );
}

const diffStep = lift("diff", (g: Builder, given: Value, axis: number, n: number) => {
  ops.requireWhole("diff", "n", n, 0);
  const along = ops.axisOf("diff", given, axis);
  let x = given;
  for (let i = 0; i < n; i++) {
    const skipped = ops.lesserSize(g, x.shape[along], 1);
    const [earlier, later] = [0, skipped].map((start) =>
      ops.narrow(g, x, along, start, sz.sub(x.shape[along], skipped)),
    );
    x = g.binary(x.dtype === "bool" ? "xor" : "sub", later, earlier);
  }
  return x;
});

/** Each element less the one before it along an axis, the last by default, `n` times over. */
export function diff(x: TensorLike, options?: { readonly axis?: number; readonly n?: number }): Tensor {
  const { axis = -1, n = 1 } = optionsOf("diff", options, { axis: "integer", n: "integer" });
  return diffStep(toTensor("diff", x), axis, n);
}

export interface CloseOptions {
  /** 1e-5 by default. */
  readonly rtol?: number;
  /** 1e-8 by default. */
  readonly atol?: number;
  readonly equalNan?: boolean;
}

const closeStep = lift(
  "isclose",
  (g: Builder, operands: Value[], { rtol = 1e-5, atol = 1e-8, equalNan }: CloseOptions) => {
    const [a, b] = ops.broadcastAll(g, "isclose", operands).map((x) => ops.widen(g, x));
    const [gap, size] = [ops.sub(g, ops.maximum(g, a, b), ops.minimum(g, a, b)), b].map((x) =>
      g.unary("abs", g.cast(x, asFloat(x.dtype))),
    );
    const isNear = ops.and(g, ops.isBounded(g, gap), ops.lessEqual(g, gap, ops.add(g, ops.mul(g, size, rtol), atol)));
    const isSame = equalNan
      ? ops.or(g, ops.equal(g, a, b), ops.and(g, ops.isNan(g, a), ops.isNan(g, b)))
      : ops.equal(g, a, b);
    return ops.or(g, isSame, isNear);
  },
);

/** Where `|a - b| ≤ atol + rtol·|b|`. */
export const isclose = (a: TensorLike, b: TensorLike, options?: CloseOptions): Tensor =>
  closeStep(
    promote("isclose", [a, b], (dtype) => (isFloat(dtype) ? dtype : "int64")),
    optionsOf("isclose", options, { rtol: "number", atol: "number", equalNan: "boolean" }),
  );

/** Whether `isclose` holds everywhere. It reads the tensors, since any tensor would be true in an `if`. */
export const allclose = (a: TensorLike, b: TensorLike, options?: CloseOptions): boolean =>
  isclose(a, b, options).all().item<boolean>();

const MODES = ["nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic"] as const;

export interface InterpolateOptions {
  /** The new lengths: one for all the axes after the channels, or one for each. */
  readonly size?: SizeLike | readonly SizeLike[];
  /** In the place of `size`. The lengths are rounded down. */
  readonly scaleFactor?: number | readonly number[];
  /** "nearest" by default. */
  readonly mode?: "nearest" | "nearest-exact" | "linear" | "bilinear" | "trilinear" | "bicubic";
  /** Puts the first and last samples of the result on those of the input. */
  readonly alignCorners?: boolean;
  /** Widens the filter when shrinking. */
  readonly antialias?: boolean;
}

/** A scale is taken as a fraction of this, which holds those that people write exactly. */
const DENOMINATOR = 30_000;

const interpolateStep = lift(
  "interpolate",
  (g: Builder, given: Value, sizes: Size[], scales: number[], options: Omit<InterpolateOptions, "size">) => {
    const { mode = "nearest", alignCorners, antialias = false } = options;
    ops.requireRank("interpolate", "the tensor", given, 3, Infinity);
    const count = given.shape.length - 2;
    if (![1, count].includes(sizes.length + scales.length))
      throw new TensorkilnError(
        "shape",
        `interpolate: ${formatType(given)} needs a size or a scale for each of ${count} axes`,
      );
    const isNearest = mode.startsWith("nearest");
    if (!isNearest) ops.requireDomain("interpolate", given, "float");
    const resampling = {
      mode: isNearest ? "nearest" : mode === "bicubic" ? "cubic" : "linear",
      coordinates: mode === "nearest" ? "asymmetric" : alignCorners && !isNearest ? "align_corners" : "half_pixel",
      rounding: mode === "nearest" ? "floor" : "round_prefer_ceil",
      cubicCoefficient: antialias ? -0.5 : -0.75,
      excludeOutside: antialias,
      antialias,
      fill: 0,
    } as const;
    return given.shape.slice(2).reduce<Value>((x, size, i) => {
      const scale = scales[i] ?? scales[0];
      const scaled = (): Size =>
        typeof size === "number"
          ? Math.floor(size * scale)
          : sz.floorDiv(sz.mul(size, Math.round(scale * DENOMINATOR)), DENOMINATOR);
      const length = sizes[i] ?? sizes[0] ?? scaled();
      g.require(atLeast(length, 1), () => `interpolate: an axis cannot get the length ${sz.keyOf(length)}`);
      return resizeAxis(
        g,
        x,
        i + 2,
        { length, scale: alignCorners ? undefined : scale, isExact: given.dtype === "float64" },
        resampling,
      );
    }, given);
  },
);

/** Resamples `[batch, channels, ...]`, as PyTorch's function of this name does. */
export function interpolate(x: TensorLike, options: InterpolateOptions): Tensor {
  const kinds = {
    size: "any",
    scaleFactor: "any",
    mode: MODES,
    alignCorners: "boolean",
    antialias: "boolean",
  } as const;
  const { size, scaleFactor, ...settings } = optionsOf("interpolate", options, kinds);
  const scales = [scaleFactor ?? []].flat();
  if ((size === undefined) === (scaleFactor === undefined) || !scales.every((scale) => scale > 0))
    throw new TensorkilnError("argument", "interpolate: give either a size or a positive scaleFactor");
  return interpolateStep(
    toTensor("interpolate", x),
    [size ?? []].flat().map((length) => toSize("interpolate", length)),
    scales,
    settings,
  );
}
