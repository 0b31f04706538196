/** Activations, normalisations, attention and losses. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { isFloat, isInteger } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf, requireKind, requireNoMore } from "../arguments.ts";
import { lift } from "../lift.ts";
import {
  asFloat,
  cast,
  deviceAmong,
  promote,
  promoteOptional,
  type TensorLike,
  toIndices,
  toTensor,
} from "../operands.ts";
import { type SizeLike, toSize } from "../size.ts";
import type { Tensor } from "../tensor.ts";
import type { Unary } from "./elementwise.ts";
import type { AxisList } from "./layout.ts";

/** Defines a function of floats whose `count` other arguments are compiled in. */
function ofFloats<Rest extends unknown[]>(
  name: string,
  build: (g: Builder, x: Value, ...rest: Rest) => Value,
  count = 0,
): (x: TensorLike, ...rest: Rest) => Tensor {
  const step = lift(name, (g: Builder, x: Value, rest: unknown[]) => build(g, x, ...(rest as Rest)));
  return (x, ...rest) => {
    requireNoMore(name, rest.slice(count));
    return step(promote(name, [x], asFloat)[0], rest.slice(0, count));
  };
}

// A maximum would give 0 half the gradient, as a tie. Everyone expects it to get none.
const reluStep = lift("relu", (g: Builder, x: Value) => ops.where(g, ops.lessEqual(g, x, 0), 0, x));

/** `max(x, 0)`. */
export const relu: Unary = (x, ...extra) => {
  requireNoMore("relu", extra);
  return reluStep(toTensor("relu", x));
};
/** `x · sigmoid(x)`. */
export const silu: Unary = ofFloats("silu", ops.silu);
/** `x · tanh(softplus(x))`. */
export const mish: Unary = ofFloats("mish", ops.mish);
/** `log(1 + eˣ)`. */
export const softplus: Unary = ofFloats("softplus", ops.softplus);
/** `log(sigmoid(x))`, with no underflow. */
export const logSigmoid: Unary = ofFloats("logSigmoid", ops.logSigmoid);
/** `elu` with the constants that make a network normalise itself. */
export const selu: Unary = ofFloats("selu", (g, x) => ops.selu(g, x));
/** `x / 6 + ½`, clipped to between 0 and 1. */
export const hardSigmoid: Unary = ofFloats("hardSigmoid", (g, x) => ops.hardSigmoid(g, x));
/** `x · hardSigmoid(x)`. */
export const hardSwish: Unary = ofFloats("hardSwish", ops.hardSwish);

/** `x` where it is positive, and otherwise `slope · x`. */
export const leakyRelu: (x: TensorLike, slope?: number) => Tensor = ofFloats(
  "leakyRelu",
  (g, x, slope?: number) => {
    requireKind("leakyRelu", "the slope", slope, "number");
    return ops.leakyRelu(g, x, slope ?? 0.01);
  },
  1,
);

/** `x` where it is positive, and otherwise `alpha · (eˣ - 1)`. */
export const elu: (x: TensorLike, alpha?: number) => Tensor = ofFloats(
  "elu",
  (g, x, alpha?: number) => {
    requireKind("elu", "alpha", alpha, "number");
    return ops.elu(g, x, alpha ?? 1);
  },
  1,
);

export interface GeluOptions {
  readonly approximate?: "none" | "tanh";
}

/** `x` times the normal distribution's probability of being below it. */
export const gelu: (x: TensorLike, options?: GeluOptions) => Tensor = ofFloats(
  "gelu",
  (g, x, options?: GeluOptions) => {
    const { approximate } = optionsOf("gelu", options, { approximate: ["none", "tanh"] });
    return (approximate === "tanh" ? ops.geluTanh : ops.gelu)(g, x);
  },
  1,
);

/** Along the last axis by default. */
export const softmax: (x: TensorLike, axis?: AxisList) => Tensor = ofFloats(
  "softmax",
  (g, x, axis?: AxisList) => ops.softmax(g, x, axis ?? -1),
  1,
);

/** The logarithm of `softmax`, with no underflow. */
export const logSoftmax: (x: TensorLike, axis?: AxisList) => Tensor = ofFloats(
  "logSoftmax",
  (g, x, axis?: AxisList) => ops.logSoftmax(g, x, axis ?? -1),
  1,
);

export interface NormOptions {
  readonly weight?: TensorLike;
  readonly bias?: TensorLike;
  /** Added to the variance. 1e-5 by default. */
  readonly eps?: number;
}

export interface LayerNormOptions extends NormOptions {
  /** The axes to normalise over: the last by default. */
  readonly axis?: AxisList;
}

const NORM_OPTIONS = { weight: "any", bias: "any", eps: "number" } as const;

function normOperands(
  name: string,
  operands: readonly TensorLike[],
  options: NormOptions,
): [Tensor[], { weight?: Tensor; bias?: Tensor; epsilon: number }] {
  const { weight, bias, eps = 1e-5 } = optionsOf(name, options, NORM_OPTIONS);
  const [tensors, [scale, shift]] = promoteOptional(name, operands, [weight, bias], asFloat);
  return [tensors, { weight: scale, bias: shift, epsilon: eps }];
}

function axisNorm(name: string, build: typeof ops.layerNorm): (x: TensorLike, options?: LayerNormOptions) => Tensor {
  const step = lift(name, build);
  const known = { ...NORM_OPTIONS, axis: "any" } as const;
  return (x, options) => {
    const { axis, ...rest } = optionsOf(name, options, known);
    const [[input], parameters] = normOperands(name, [x], rest);
    return step(input, axis ?? -1, parameters);
  };
}

/** Gives each row a mean of 0 and a variance of 1, and then applies any weight and bias. */
export const layerNorm: (x: TensorLike, options?: LayerNormOptions) => Tensor = axisNorm("layerNorm", ops.layerNorm);
/** Divides each row by its root mean square, and then applies any weight and bias. */
export const rmsNorm: (x: TensorLike, options?: LayerNormOptions) => Tensor = axisNorm("rmsNorm", ops.rmsNorm);

const groupNormStep = lift("groupNorm", ops.groupNorm);

/** For `[batch, channels, ...]`, with a weight and bias for each channel. */
export function groupNorm(x: TensorLike, groups: number, options: NormOptions = {}): Tensor {
  const [[input], parameters] = normOperands("groupNorm", [x], options);
  return groupNormStep(input, groups, parameters);
}

const batchNormStep = lift("batchNorm", ops.batchNorm);

/** For `[batch, channels, ...]`, with each channel's mean and variance: running ones, or the batch's own in training. */
export function batchNorm(x: TensorLike, mean: TensorLike, variance: TensorLike, options: NormOptions = {}): Tensor {
  const [[input, center, spread], parameters] = normOperands("batchNorm", [x, mean, variance], options);
  return batchNormStep(input, center, spread, parameters);
}

export interface AttentionOptions {
  /**
   * Broadcasts to `[..., heads, queries, keys]`. A bool says which keys take part, and a float is added to the scores.
   * A query that sees no key gives zeros.
   */
  readonly mask?: TensorLike;
  /** Query i sees keys 0 to i + `causalOffset`. */
  readonly causal?: boolean;
  /** How many keys come before the first query, as in a cache. 0 by default. */
  readonly causalOffset?: SizeLike;
  /** 1/√depth by default. */
  readonly scale?: number;
}

function maskFor(queries: Tensor, given: TensorLike): Tensor {
  const mask = toTensor("attention", given, undefined, deviceAmong("attention", [queries]));
  if (!isInteger(mask.dtype)) return isFloat(mask.dtype) && queries.dtype === "float64" ? cast(mask, "float64") : mask;
  const advice = 'For ones and zeros that say which keys take part, use astype("bool")';
  throw new TensorkilnError("dtype", `attention: the mask must be bool or a float, not ${mask.dtype}. ${advice}`);
}

const attentionStep = lift("attention", ops.attention);

/** Operands are `[..., heads, positions, depth]`. With fewer key heads, each serves a run of query heads. */
export function scaledDotProductAttention(
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  options?: AttentionOptions,
): Tensor {
  const kinds = { mask: "any", causal: "boolean", causalOffset: "any", scale: "number" } as const;
  const { mask, causal, causalOffset = 0, scale } = optionsOf("attention", options, kinds);
  const [queries, keys, values] = promote("attention", [query, key, value], asFloat);
  return attentionStep(queries, keys, values, {
    mask: mask === undefined ? mask : maskFor(queries, mask),
    causal,
    causalOffset: toSize("attention", causalOffset),
    scale,
  });
}

export { scaledDotProductAttention as attention };

export interface CrossEntropyOptions {
  /** The label of padding, which has no loss and does not count in the mean. -100 by default. */
  readonly ignoreIndex?: number;
  /** "mean" by default. "none" gives the loss of each label. */
  readonly reduction?: "mean" | "sum" | "none";
}

const crossEntropyStep = lift("crossEntropy", ops.crossEntropy);

/** The negative log-likelihood of integer `labels` `[...]` under `logits` `[..., classes]`. */
export function crossEntropy(logits: TensorLike, labels: TensorLike, options?: CrossEntropyOptions): Tensor {
  const kinds = { ignoreIndex: "integer", reduction: ops.LOSS_REDUCTIONS } as const;
  const { ignoreIndex = -100, reduction = "mean" } = optionsOf("crossEntropy", options, kinds);
  const [scores] = promote("crossEntropy", [logits], asFloat, deviceAmong("crossEntropy", [logits, labels]));
  return crossEntropyStep(scores, toIndices("crossEntropy", labels, scores), ignoreIndex, reduction);
}
