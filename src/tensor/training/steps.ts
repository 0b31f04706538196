/** Parts of a training step: clipping gradients, and batch norm with its running statistics. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { atLeast } from "../../graph/condition.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf, requireKind, requireNoMore } from "../arguments.ts";
import { batchNorm, type NormOptions } from "../functions/neural.ts";
import { liftMany } from "../lift.ts";
import { asFloat, cast, promote, type TensorLike } from "../operands.ts";
import type { Tensor } from "../tensor.ts";
import { flatten } from "../trees/flatten.ts";

/** Scales a tree of gradients down to a Euclidean length of `maxNorm`, if it is longer. It also gives the length that it had. */
export function clipGradNorm<Tree>(
  gradients: Tree,
  maxNorm: number | Tensor,
  ...extra: []
): [clipped: Tree, norm: Tensor] {
  requireNoMore("clipGradNorm", extra);
  const [tensors, structure] = flatten("clipGradNorm", "gradients", gradients);
  if (tensors.length === 0) throw new TensorkilnError("argument", `clipGradNorm: there is no tensor in ${structure}`);
  const wide = tensors.map((tensor) => cast(tensor, tensor.dtype === "float64" ? "float64" : "float32"));
  const norm = wide
    .map((tensor) => tensor.square().sum())
    .reduce((a, b) => a.add(b))
    .sqrt();
  const scale = norm.add(1e-6).reciprocal().mul(maxNorm).minimum(1);
  return [structure.fill(wide.map((tensor, i) => cast(tensor.mul(scale), tensors[i].dtype))), norm];
}

/** Clips each element of a tree of gradients to ±`limit`. */
export function clipGradValue<Tree>(gradients: Tree, limit: number, ...extra: []): Tree {
  requireNoMore("clipGradValue", extra);
  requireKind("clipGradValue", "the limit", limit, "number");
  const [tensors, structure] = flatten("clipGradValue", "gradients", gradients);
  return structure.fill(tensors.map((tensor) => tensor.clip(-limit, limit)));
}

export interface BatchNormTrainingOptions extends NormOptions {
  /** The share of this batch in the new running statistics: 0.1 by default. */
  readonly momentum?: number;
}

const statisticsStep = liftMany("batchNormTraining", (g: Builder, given: Value) => {
  ops.requireRank("batchNormTraining", "the tensor", given, 2, Infinity);
  const [x, axes] = [ops.widen(g, given), [...given.shape.keys()].toSpliced(1, 1)];
  const count = sz.product(axes.map((axis) => x.shape[axis]));
  g.require(
    atLeast(count, 2),
    () => `batchNormTraining: ${formatType(given)} needs more than one value for each channel`,
  );
  const variance = ops.variance(g, x, axes);
  const unbiased = ops.mul(g, variance, ops.div(g, g.size(count, x.dtype), g.size(sz.sub(count, 1), x.dtype)));
  return [ops.mean(g, x, axes), variance, unbiased].map((statistic) => g.cast(statistic, given.dtype));
});

/** `batchNorm` by the batch's own statistics. It also gives the new running ones, which have no gradient. */
export function batchNormTraining(
  x: TensorLike,
  runningMean: TensorLike,
  runningVariance: TensorLike,
  options?: BatchNormTrainingOptions,
): { output: Tensor; mean: Tensor; variance: Tensor } {
  const kinds = { weight: "any", bias: "any", eps: "number", momentum: "number" } as const;
  const { momentum = 0.1, ...rest } = optionsOf("batchNormTraining", options, kinds);
  const [input, ...running] = promote("batchNormTraining", [x, runningMean, runningVariance], asFloat);
  const [center, spread, unbiased] = statisticsStep(input);
  const [mean, variance] = [center, unbiased].map((own, i) =>
    running[i]
      .mul(1 - momentum)
      .add(own.mul(momentum))
      .stopGradient(),
  );
  return { output: batchNorm(input, center, spread, rest), mean, variance };
}
