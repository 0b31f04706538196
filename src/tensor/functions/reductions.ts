/** Reductions, running reductions and sorting. */

import type { Builder } from "../../graph/builder.ts";
import { atMost } from "../../graph/condition.ts";
import { bytesOf, type DType, isBigInt, isFloat, kindOf } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import { MAX_SYMBOL } from "../../graph/limits.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { type OptionKinds, optionsOf } from "../arguments.ts";
import { lift, liftMany } from "../lift.ts";
import { asFloat, type DTypeRule, promote, type TensorLike, toTensor } from "../operands.ts";
import { type SizeLike, toSize } from "../size.ts";
import type { Tensor } from "../tensor.ts";
import type { AxisList } from "./layout.ts";

export interface ReduceOptions {
  /** Keeps each reduced axis, with size 1. */
  readonly keepdims?: boolean;
}

export interface VarianceOptions extends ReduceOptions {
  /** Taken from the count: 0 by default, and 1 for the unbiased estimate. */
  readonly correction?: number;
}

/** With no axis, it reduces all of them. */
export type Reduction<Options = ReduceOptions, Along = AxisList | null> = (
  x: TensorLike,
  axis?: Along,
  options?: Options,
) => Tensor;

const REDUCE_OPTIONS = { keepdims: "boolean" } as const;
const VARIANCE_OPTIONS = { ...REDUCE_OPTIONS, correction: "number" } as const;

function reduction(
  name: string,
  build: (g: Builder, x: Value, axes: number[], options: VarianceOptions) => Value,
  rule?: DTypeRule,
  kinds: OptionKinds<ReduceOptions> = REDUCE_OPTIONS,
): Reduction {
  const step = lift(name, (g: Builder, x: Value, axes: ops.Axes, options: ReduceOptions) =>
    build(g, x, ops.axesOf(name, x, axes), options),
  );
  return (x, axis, options) => step(promote(name, [x], rule)[0], axis ?? undefined, optionsOf(name, options, kinds));
}

/** Masks and narrow integers add up in 32 bits. */
function widened(dtype: DType): DType {
  if (isFloat(dtype) || bytesOf(dtype) >= 4) return dtype;
  return kindOf(dtype) === "unsigned" ? "uint32" : "int32";
}

/** The most elements of an integer dtype, or of a mask, whose sum or product is sure to fit in the widened dtype. */
function safeCount(fn: "add" | "mul", dtype: DType): number {
  if (dtype === "bool") return MAX_SYMBOL;
  if (fn === "mul") return Math.max(1, 2 / bytesOf(dtype));
  return 2 ** (32 - 8 * bytesOf(dtype));
}

/**
 * Applies `total`, which combines `count` elements at a time. Integers are right or an error, and never wrap. `check` is
 * for totals that show by themselves whether they have wrapped.
 */
function totalOf(
  g: Builder,
  name: string,
  fn: "add" | "mul",
  x: Value,
  count: Size,
  total: (x: Value) => Value,
  check?: (totals: Value) => Value,
): Value {
  if (isFloat(x.dtype) || isBigInt(x.dtype)) return total(x);
  const wideTotal = ([terms]: readonly Value[]): Value => total(g.cast(terms, widened(terms.dtype)));
  const isSafe = g.facts.decide(atMost(count, safeCount(fn, x.dtype))) ?? x.dtype === "bool";
  if (isSafe) return wideTotal([x]);
  return check ? check(wideTotal([x])) : ops.withoutWrapping(g, name, [x], wideTotal);
}

const totalling = (name: string, fn: "add" | "mul", reduce: ops.Reduction): Reduction =>
  reduction(name, (g, x, axes, options) => {
    const count = sz.product(axes.map((axis) => x.shape[axis]));
    return totalOf(g, name, fn, x, count, (terms) => reduce(g, terms, axes, options));
  });

/** The total along some axes, or of everything. */
export const sum: Reduction = totalling("sum", "add", ops.sum);
/** The product along some axes, or of everything. */
export const prod: Reduction = totalling("prod", "mul", ops.prod);
/** NaN propagates. */
export const max: Reduction = reduction("max", ops.max);
/** The least element along some axes, or of all. NaN propagates. */
export const min: Reduction = reduction("min", ops.min);
/** The mean along some axes, or of everything. */
export const mean: Reduction = reduction("mean", ops.mean, asFloat);
/** `log(Σ eˣ)`, with no overflow. */
export const logsumexp: Reduction = reduction("logsumexp", ops.logSumExp, asFloat);
/** Whether some element is not zero. */
export const any: Reduction = reduction("any", (g, x, ...rest) => ops.max(g, g.cast(x, "bool"), ...rest));
/** Whether no element is zero. */
export const all: Reduction = reduction("all", (g, x, ...rest) => ops.min(g, g.cast(x, "bool"), ...rest));
/** How many elements are not zero. */
export const countNonzero: Reduction = reduction("countNonzero", (g, x, ...rest) =>
  ops.sum(g, g.cast(g.cast(x, "bool"), "int32"), ...rest),
);

const variance: Reduction<VarianceOptions> = reduction("var", ops.variance, asFloat, VARIANCE_OPTIONS);

export { variance as var };

/** The square root of `var`. */
export const std: Reduction<VarianceOptions> = reduction(
  "std",
  (g, input, ...rest) => ops.floatFormula(g, "std", input, (x) => ops.rootOfSquares(g, ops.variance(g, x, ...rest))),
  asFloat,
  VARIANCE_OPTIONS,
);

export interface NormOrderOptions extends ReduceOptions {
  /** 2 by default. 0 counts what is not zero, and ±Infinity give the greatest and the least magnitude. */
  readonly ord?: number;
}

function normOf(g: Builder, x: Value, axes: number[], options: NormOrderOptions): Value {
  const { ord = 2 } = options;
  const [magnitudes, total] = [g.unary("abs", x), (terms: Value): Value => ops.sum(g, terms, axes, options)];
  if (ord === 2) return ops.rootOfSquares(g, total(ops.square(g, x)));
  if (!Number.isFinite(ord)) return (ord > 0 ? ops.max : ops.min)(g, magnitudes, axes, options);
  if (ord === 0 || ord === 1) return total(ord === 1 ? magnitudes : ops.sign(g, magnitudes));
  // A power of zero has the gradient 0 here.
  const power = (base: Value, exponent: number): Value =>
    ops.binary(g, "pow", ops.where(g, ops.equal(g, base, 0), 0, base), exponent);
  return power(total(power(magnitudes, ord)), 1 / ord);
}

/** The Euclidean length, or that of another order. The axes are taken together, as one vector. */
export const norm: Reduction<NormOrderOptions> = reduction(
  "norm",
  (g, input, ...rest) => ops.floatFormula(g, "norm", input, (x) => normOf(g, x, ...rest)),
  asFloat,
  { ...REDUCE_OPTIONS, ord: "number" } as const as typeof REDUCE_OPTIONS,
);

function position(name: string, build: ops.PositionReduction): Reduction<ReduceOptions, number | null> {
  const step = lift(name, (g: Builder, x: Value, axis: number | undefined, keepdims: boolean | undefined) => {
    if (axis !== undefined) return build(g, x, axis, { keepdims });
    return g.reshape(build(g, ops.flatten(g, x), 0), ops.ones(keepdims ? x.shape.length : 0));
  });
  return (x, axis, options) =>
    step(toTensor(name, x), axis ?? undefined, optionsOf(name, options, REDUCE_OPTIONS).keepdims);
}

/** The int32 position of the first greatest element, or of the first NaN. With no axis, in the flattened tensor. */
export const argmax: Reduction<ReduceOptions, number | null> = position("argmax", ops.argmax);
/** The position of the first least element, as int32. A NaN wins. */
export const argmin: Reduction<ReduceOptions, number | null> = position("argmin", ops.argmin);

export interface CumulativeOptions {
  /** Leaves each element out of its own total. */
  readonly exclusive?: boolean;
  /** Runs from the end of the axis. */
  readonly reverse?: boolean;
}

function cumulative(name: string, fn: "add" | "mul"): Reduction<CumulativeOptions, number | null> {
  const step = lift(name, (g: Builder, input: Value, axis: number | undefined, options: CumulativeOptions) => {
    const x = axis === undefined ? ops.flatten(g, input) : input;
    const along = ops.axisOf(name, x, axis ?? 0);
    const total = (terms: Value): Value => ops.cumulate(g, fn, terms, along, options);
    const check = (sums: Value): Value =>
      ops.runningSumsWithoutWrapping(g, name, sums, along, options.reverse ?? false);
    return totalOf(g, name, fn, x, x.shape[along], total, fn === "add" ? check : undefined);
  });
  return (x, axis, options) =>
    step(toTensor(name, x), axis ?? undefined, optionsOf(name, options, { exclusive: "boolean", reverse: "boolean" }));
}

/** With no axis, along the flattened tensor. */
export const cumulativeSum: Reduction<CumulativeOptions, number | null> = cumulative("cumulativeSum", "add");
/** The running product along an axis. */
export const cumulativeProd: Reduction<CumulativeOptions, number | null> = cumulative("cumulativeProd", "mul");
export { cumulativeProd as cumprod, cumulativeSum as cumsum };

export interface SortOptions {
  readonly descending?: boolean;
}

function sorting(name: string, build: typeof ops.sort): Reduction<SortOptions, number> {
  const step = lift(name, build);
  return (x, axis = -1, options = {}) =>
    step(toTensor(name, x), axis, optionsOf(name, options, { descending: "boolean" }).descending ?? false);
}

/** Along the last axis by default. It is stable, and NaN counts as the greatest value. */
export const sort: (x: TensorLike, axis?: number, options?: SortOptions) => Tensor = sorting("sort", ops.sort);
/** The int32 positions that would sort an axis. Equal elements keep their order. */
export const argsort: (x: TensorLike, axis?: number, options?: SortOptions) => Tensor = sorting("argsort", ops.argsort);

const topkStep = liftMany("topk", (g: Builder, x: Value, k: Size, axis: number, largest: boolean) =>
  ops.topk(g, x, k, axis, largest),
);

/** The `k` largest elements, or with `largest: false` the smallest, best first. */
export function topk(
  x: TensorLike,
  k: SizeLike,
  axis = -1,
  options?: { readonly largest?: boolean },
): { values: Tensor; indices: Tensor } {
  const { largest = true } = optionsOf("topk", options, { largest: "boolean" });
  const [values, indices] = topkStep(toTensor("topk", x), toSize("topk", k), axis, largest);
  return { values, indices };
}
