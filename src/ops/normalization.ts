/** Softmax and the normalisation layers. */

import type { Builder } from "../graph/builder.ts";
import { equal } from "../graph/condition.ts";
import { formatType, type Value } from "../graph/graph.ts";
import * as sz from "../graph/size.ts";
import { alongAxis, broadcastTo } from "./broadcast.ts";
import { type Axes, axesOf, requireRank, requireWhole } from "./checks.ts";
import { add, div, floatFormula, maximum, mul, sub } from "./elementwise.ts";
import { rsqrt, square } from "./math.ts";
import { max, mean, sum } from "./reductions.ts";

const KEEP = { keepdims: true } as const;

export const softmax = (g: Builder, input: Value, axes: Axes): Value =>
  floatFormula(g, "softmax", input, (x) => {
    const weights = g.unary("exp", sub(g, x, max(g, x, axesOf("softmax", x, axes), KEEP)));
    return mul(g, weights, div(g, 1, sum(g, weights, axes, KEEP)));
  });

/** Put under a row's maximum, it keeps `-∞ - max` at -∞ where the whole row is -∞. */
export const LOWEST_FLOAT32: number = -(2 - 2 ** -23) * 2 ** 127;
/** Put under a row's sum of exponentials, which is 0 or at least 1. At 1, the tie would take half of the gradient. */
export const LEAST_TOTAL = 0.5;

/** A softmax in which a row of nothing but -∞ gives zeros and no gradient, where the plain one gives NaN. */
export const guardedSoftmax = (g: Builder, input: Value, axes: Axes): Value =>
  floatFormula(g, "softmax", input, (x) => {
    const lowest = x.dtype === "float64" ? -Number.MAX_VALUE : LOWEST_FLOAT32;
    const weights = g.unary("exp", sub(g, x, maximum(g, max(g, x, axesOf("softmax", x, axes), KEEP), lowest)));
    return mul(g, weights, div(g, 1, maximum(g, sum(g, weights, axes, KEEP), LEAST_TOTAL)));
  });

export const logSoftmax = (g: Builder, input: Value, axes: Axes): Value =>
  floatFormula(g, "logSoftmax", input, (x) => {
    const shifted = sub(g, x, max(g, x, axesOf("logSoftmax", x, axes), KEEP));
    return sub(g, shifted, g.unary("log", sum(g, g.unary("exp", shifted), axes, KEEP)));
  });

export interface NormOptions {
  readonly weight?: Value;
  readonly bias?: Value;
  readonly epsilon: number;
}

export interface Standardized {
  readonly result: Value;
  /** The statistics keep the reduced axes, with size 1. */
  readonly mean: Value;
  readonly inverseDeviation: Value;
}

/** Gives `x` mean 0 and variance 1 over `axes`, in two passes and in its own dtype. */
export function standardize(g: Builder, x: Value, axes: Axes, epsilon: number): Standardized {
  const center = mean(g, x, axes, KEEP);
  const deviation = sub(g, x, center);
  const inverseDeviation = inverseRootMeanSquare(g, deviation, axes, epsilon);
  return { result: mul(g, deviation, inverseDeviation), mean: center, inverseDeviation };
}

const inverseRootMeanSquare = (g: Builder, x: Value, axes: Axes, epsilon: number): Value =>
  rsqrt(g, add(g, mean(g, square(g, x), axes, KEEP), epsilon));

/** Scales and shifts by those parameters that there are, once `spread` has given them the shape of `x`. */
function affine(g: Builder, x: Value, { weight, bias }: NormOptions, spread: (parameter: Value) => Value): Value {
  const scaled = weight ? mul(g, x, spread(g.cast(weight, x.dtype))) : x;
  return bias ? add(g, scaled, spread(g.cast(bias, x.dtype))) : scaled;
}

/** The weight and bias broadcast to `x`. */
export const layerNorm = (g: Builder, input: Value, axes: Axes, options: NormOptions): Value =>
  floatFormula(g, "layerNorm", input, (x) => {
    const { result } = standardize(g, x, axesOf("layerNorm", x, axes), options.epsilon);
    return affine(g, result, options, (parameter) => broadcastTo(g, parameter, x.shape, "layerNorm"));
  });

export const rmsNorm = (g: Builder, input: Value, axes: Axes, options: NormOptions): Value =>
  floatFormula(g, "rmsNorm", input, (x) => {
    const result = mul(g, x, inverseRootMeanSquare(g, x, axesOf("rmsNorm", x, axes), options.epsilon));
    return affine(g, result, options, (parameter) => broadcastTo(g, parameter, x.shape, "rmsNorm"));
  });

/** For [batch, channels, ...], with a weight and bias for each channel. With no `groups`, this is instance norm. */
export const groupNorm = (g: Builder, input: Value, groups: number | undefined, options: NormOptions): Value =>
  floatFormula(g, "groupNorm", input, (x) => {
    requireRank("groupNorm", "the input", x, 2, Infinity);
    const grouped = groups === undefined ? x : splitChannels(g, "groupNorm", x, 1, groups);
    const { result } = standardize(g, grouped, [...grouped.shape.keys()].slice(2), options.epsilon);
    return affine(g, g.reshape(result, x.shape), options, (vector) => alongAxis(g, vector, x.shape, 1, "groupNorm"));
  });

/** For [batch, channels, ...], with the given mean and variance of each channel. */
export const batchNorm = (g: Builder, input: Value, center: Value, variance: Value, options: NormOptions): Value =>
  floatFormula(g, "batchNorm", input, (x) => {
    requireRank("batchNorm", "the input", x, 2, Infinity);
    const spread = (vector: Value): Value => alongAxis(g, g.cast(vector, x.dtype), x.shape, 1, "batchNorm");
    // One factor for each channel, which folds to a constant when the parameters are constants.
    const inverse = rsqrt(g, add(g, g.cast(variance, x.dtype), options.epsilon));
    const weight = options.weight ? mul(g, inverse, g.cast(options.weight, x.dtype)) : inverse;
    return affine(g, sub(g, x, spread(center)), { ...options, weight }, spread);
  });

/** Makes an axis two: the groups, and the channels of each. */
export function splitChannels(g: Builder, operation: string, x: Value, axis: number, groups: number): Value {
  requireWhole(operation, "groups", groups, 1);
  const each = sz.floorDiv(x.shape[axis], groups);
  g.require(
    equal(sz.mul(each, groups), x.shape[axis]),
    () => `${operation}: axis ${axis} of ${formatType(x)} does not divide into ${groups} groups`,
  );
  return g.reshape(x, x.shape.toSpliced(axis, 1, groups, each));
}
