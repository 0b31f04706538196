/** Reductions, running reductions and sorting. */

import type { Builder } from "../../graph/builder.ts";
import { bytesOf, isFloat, kindOf } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { lift, liftMany } from "../lift.ts";
import { asFloat, type DTypeRule, promote, type TensorLike, toTensor } from "../operands.ts";
import { type SizeLike, toSize } from "../size.ts";
import type { Tensor } from "../tensor.ts";

/** One axis or several, where negative ones count from the end. With none, all of them. */
export type Axes = number | readonly number[] | null;

export interface ReduceOptions {
  /** Keeps each reduced axis, with size 1. */
  readonly keepdims?: boolean;
}

export interface VarianceOptions extends ReduceOptions {
  /** Taken from the count: 0 by default, and 1 for the unbiased estimate. */
  readonly correction?: number;
}

export type Reduction<Options = ReduceOptions, Along = Axes> = (
  x: TensorLike,
  axis?: Along,
  options?: Options,
) => Tensor;

function reduction<Options extends object>(
  name: string,
  build: (g: Builder, x: Value, axes: number[], options: Options) => Value,
  rule?: DTypeRule,
): Reduction<Options> {
  const step = lift(name, (g: Builder, x: Value, axes: ops.Axes, options: object) =>
    build(g, x, ops.axesOf(name, x, axes), options as Options),
  );
  return (x, axis, options) => step(promote(name, [x], rule)[0], axis ?? undefined, options ?? {});
}

/** Masks and narrow integers add up in 32 bits. */
const widened: DTypeRule = (dtype) => {
  if (isFloat(dtype) || bytesOf(dtype) >= 4) return dtype;
  return kindOf(dtype) === "unsigned" ? "uint32" : "int32";
};

export const sum: Reduction = reduction<ReduceOptions>("sum", ops.sum, widened);
export const prod: Reduction = reduction<ReduceOptions>("prod", ops.prod, widened);
/** NaN propagates. */
export const max: Reduction = reduction<ReduceOptions>("max", ops.max);
export const min: Reduction = reduction<ReduceOptions>("min", ops.min);
export const mean: Reduction = reduction<ReduceOptions>("mean", ops.mean, asFloat);
export const logsumexp: Reduction = reduction<ReduceOptions>("logsumexp", ops.logSumExp, asFloat);
export const any: Reduction = reduction<ReduceOptions>("any", (g, x, ...rest) =>
  ops.max(g, g.cast(x, "bool"), ...rest),
);
export const all: Reduction = reduction<ReduceOptions>("all", (g, x, ...rest) =>
  ops.min(g, g.cast(x, "bool"), ...rest),
);
export const countNonzero: Reduction = reduction<ReduceOptions>("countNonzero", (g, x, ...rest) =>
  ops.sum(g, g.cast(g.cast(x, "bool"), "int32"), ...rest),
);

const variance: Reduction<VarianceOptions> = reduction<VarianceOptions>("var", ops.variance, asFloat);

export { variance as var };

export const std: Reduction<VarianceOptions> = reduction<VarianceOptions>(
  "std",
  (g, input, ...rest) => ops.floatFormula(g, "std", input, (x) => g.unary("sqrt", ops.variance(g, x, ...rest))),
  asFloat,
);

/** The Euclidean length. */
export const norm: Reduction = reduction<ReduceOptions>(
  "norm",
  (g, input, ...rest) =>
    ops.floatFormula(g, "norm", input, (x) => g.unary("sqrt", ops.sum(g, ops.square(g, x), ...rest))),
  asFloat,
);

function position(name: string, build: ops.PositionReduction): Reduction<ReduceOptions, number | null> {
  const step = lift(name, (g: Builder, x: Value, axis: number | undefined, keepdims: boolean | undefined) => {
    if (axis !== undefined) return build(g, x, axis, { keepdims });
    return g.reshape(build(g, ops.flatten(g, x), 0), ops.ones(keepdims ? x.shape.length : 0));
  });
  return (x, axis, options) => step(toTensor(name, x), axis ?? undefined, options?.keepdims);
}

/** The int32 position of the first greatest element, or of the first NaN. With no axis, in the flattened tensor. */
export const argmax: Reduction<ReduceOptions, number | null> = position("argmax", ops.argmax);
export const argmin: Reduction<ReduceOptions, number | null> = position("argmin", ops.argmin);

export interface CumulativeOptions {
  /** Leaves each element out of its own total. */
  readonly exclusive?: boolean;
  /** Runs from the end of the axis. */
  readonly reverse?: boolean;
}

function cumulative(name: string, fn: "add" | "mul"): Reduction<CumulativeOptions, number | null> {
  const step = lift(name, (g: Builder, x: Value, axis: number | undefined, options: CumulativeOptions) =>
    ops.cumulate(
      g,
      fn,
      axis === undefined ? ops.flatten(g, x) : x,
      ops.axisOf(name, x, axis ?? 0, x.shape.length || 1),
      options,
    ),
  );
  return (x, axis, options) => step(promote(name, [x], widened)[0], axis ?? undefined, options ?? {});
}

/** With no axis, along the flattened tensor. */
export const cumulativeSum: Reduction<CumulativeOptions, number | null> = cumulative("cumulativeSum", "add");
export const cumulativeProd: Reduction<CumulativeOptions, number | null> = cumulative("cumulativeProd", "mul");
export { cumulativeProd as cumprod, cumulativeSum as cumsum };

export interface SortOptions {
  readonly descending?: boolean;
}

const sortStep = lift("sort", ops.sort);
const argsortStep = lift("argsort", ops.argsort);

/** Stable. NaN counts as the greatest value. */
export const sort = (x: TensorLike, axis = -1, options?: SortOptions): Tensor =>
  sortStep(toTensor("sort", x), axis, Boolean(options?.descending));

export const argsort = (x: TensorLike, axis = -1, options?: SortOptions): Tensor =>
  argsortStep(toTensor("argsort", x), axis, Boolean(options?.descending));

const topkStep = liftMany("topk", (g: Builder, x: Value, k: Size, axis: number, largest: boolean) =>
  ops.topk(g, x, k, axis, largest),
);

/** The `k` largest elements, or with `largest: false` the smallest, best first. */
export function topk(
  x: TensorLike,
  k: SizeLike,
  axis = -1,
  { largest = true }: { readonly largest?: boolean } = {},
): { values: Tensor; indices: Tensor } {
  const [values, indices] = topkStep(toTensor("topk", x), toSize("topk", k), axis, Boolean(largest));
  return { values, indices };
}
