/** Reductions and running reductions. */

import type { Builder } from "../graph/builder.ts";
import { atLeast } from "../graph/condition.ts";
import { isBigInt, isFloat } from "../graph/dtype.ts";
import { formatType, identityOf, type Value } from "../graph/graph.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import type { Combiner } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { positions } from "./broadcast.ts";
import { type Axes, axesOf, axisOf, requireDomain } from "./checks.ts";
import { add, div, equal, floatFormula, maximum, or, sub, where, widen } from "./elementwise.ts";
import { flip, lesserSize, narrow } from "./layout.ts";
import { isBounded, isNan, square, stopGradient } from "./math.ts";
import { pad } from "./padding.ts";

export interface ReduceOptions {
  /** Keeps each reduced axis, with size 1. */
  readonly keepdims?: boolean;
}

export type Reduction = (g: Builder, x: Value, axes: Axes, options?: ReduceOptions) => Value;

const KEEP: ReduceOptions = { keepdims: true };

const reduction =
  (operation: string, fn: Combiner): Reduction =>
  (g, x, axes, { keepdims } = {}) => {
    const reduced = axesOf(operation, x, axes).sort((a, b) => a - b);
    const result = g.reduce(fn, x, reduced);
    const kept = x.shape.map((size, axis) => (reduced.includes(axis) ? 1 : size));
    return keepdims ? g.reshape(result, kept) : result;
  };

export const sum: Reduction = reduction("sum", "add");
export const prod: Reduction = reduction("prod", "mul");
/** On bool, this is "any". */
export const max: Reduction = reduction("max", "max");
/** On bool, this is "all". */
export const min: Reduction = reduction("min", "min");

const countAlong = (operation: string, x: Value, axes: Axes): Size =>
  sz.product(axesOf(operation, x, axes).map((axis) => x.shape[axis]));

/** The mean of integers truncates. Their sum has 64 bits, since it may overflow where the mean does not. */
export const mean: Reduction = (g, x, axes, options) => {
  requireDomain("mean", x, "number");
  const wide = isFloat(x.dtype) || isBigInt(x.dtype) ? widen(g, x) : g.cast(x, "int64");
  const count = g.size(countAlong("mean", x, axes), wide.dtype);
  return g.cast(div(g, sum(g, wide, axes, options), count), x.dtype);
};

export interface VarianceOptions extends ReduceOptions {
  /** Taken from the count: 0 by default, and 1 for the unbiased estimate. */
  readonly correction?: number;
}

/** In two passes, since E[x²] - E[x]² cancels when the mean is large. */
export function variance(g: Builder, input: Value, axes: Axes, options: VarianceOptions = {}): Value {
  const count = countAlong("variance", input, axes);
  return floatFormula(g, "variance", input, (x) => {
    // One of the row's own elements is subtracted first. A constant row then has a variance of exactly 0, which
    // subtracting a rounded mean would not give.
    const corner = axesOf("variance", x, axes).reduce(
      (part, axis) => narrow(g, part, axis, 0, lesserSize(g, x.shape[axis], 1)),
      x,
    );
    const shifted = sub(g, x, stopGradient(g, max(g, corner, axes, KEEP)));
    const deviation = sub(g, shifted, mean(g, shifted, axes, KEEP));
    const total = g.size(count, x.dtype);
    const freedom = options.correction ? maximum(g, sub(g, total, options.correction), 0) : total;
    return div(g, sum(g, square(g, deviation), axes, options), freedom);
  });
}

export const logSumExp: Reduction = (g, input, axes, options) =>
  floatFormula(g, "logSumExp", input, (x) => {
    const peak = max(g, x, axesOf("logSumExp", x, axes), KEEP);
    // An infinite peak is the answer, and subtracting it would give NaN.
    const shift = where(g, isBounded(g, peak), peak, 0);
    const total = sum(g, g.unary("exp", sub(g, x, shift)), axes, options);
    return add(g, g.unary("log", total), g.reshape(shift, total.shape));
  });

export interface PositionOptions extends ReduceOptions {
  /** Among ties, gives the last position and not the first. */
  readonly last?: boolean;
}

/** Gives int32 positions. NaN beats every number. */
export type PositionReduction = (g: Builder, x: Value, axis: number, options?: PositionOptions) => Value;

const positionOf =
  (operation: string, extreme: Reduction): PositionReduction =>
  (g, x, axis, options = {}) => {
    const along = axisOf(operation, x, axis);
    g.require(atLeast(x.shape[along], 1), () => `${operation}: axis ${axis} of ${formatType(x)} is empty`);
    // NaN propagates, so in a row that has one, nothing equals the extreme.
    const ties = equal(g, x, extreme(g, x, along, KEEP));
    const winners = isFloat(x.dtype) ? or(g, ties, isNan(g, x)) : ties;
    const candidates = where(g, winners, positions(g, x.shape, along), options.last ? 0 : MAX_SYMBOL);
    return (options.last ? max : min)(g, candidates, along, options);
  };

export const argmax: PositionReduction = positionOf("argmax", max);
export const argmin: PositionReduction = positionOf("argmin", min);

export interface CumulateOptions {
  /** Leaves each element out of its own total. */
  readonly exclusive?: boolean;
  /** Runs from the end of the axis. */
  readonly reverse?: boolean;
}

export function cumulate(g: Builder, fn: Combiner, x: Value, axis: number, options: CumulateOptions = {}): Value {
  const along = axisOf("cumulate", x, axis);
  const orient = (value: Value): Value => (options.reverse ? flip(g, value, along) : value);
  const [totals] = g.emit({ kind: "cumulate", fn, axis: along }, [orient(x)]);
  if (!options.exclusive) return orient(totals);
  const margins = x.shape.map((_, i) => [Number(i === along), 0] as const);
  return orient(narrow(g, pad(g, totals, margins, { value: identityOf(fn, x.dtype) }), along, 0, x.shape[along]));
}
