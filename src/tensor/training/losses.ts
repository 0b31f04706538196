/** The usual losses, with PyTorch's formulas. `crossEntropy` is among the functions that are methods too. */

import type { Builder } from "../../graph/builder.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf } from "../arguments.ts";
import type { CrossEntropyOptions } from "../functions/neural.ts";
import { lift } from "../lift.ts";
import { asFloat, deviceAmong, promote, type TensorLike, toIndices } from "../operands.ts";
import type { Tensor } from "../tensor.ts";

export interface LossOptions {
  /** "mean" by default. "none" gives the loss of each element. */
  readonly reduction?: "mean" | "sum" | "none";
}

export type Loss<Options = LossOptions> = (input: TensorLike, target: TensorLike, options?: Options) => Tensor;

/** `parameter` names an option that is a number, 1 by default. */
function loss<Name extends string = never>(
  name: string,
  formula: (g: Builder, input: Value, target: Value, setting: number) => Value,
  parameter?: Name,
): Loss<LossOptions & Partial<Record<Name, number>>> {
  const step = lift(
    name,
    (g: Builder, [input, given]: Value[], reduction: LossOptions["reduction"], setting: number) => {
      // A column beside a row would broadcast to a square, and give a loss that looks right.
      const message = (): string => `${name}: ${formatType(input)} and its target ${formatType(given)} differ in shape`;
      const target =
        given.shape.length === 0 ? ops.broadcastTo(g, given, input.shape) : g.conform(given, input.shape, message);
      return ops.floatFormula(g, name, input, (x) => {
        const losses = formula(g, x, ops.widen(g, target), setting);
        return reduction === "none" ? losses : (reduction === "sum" ? ops.sum : ops.mean)(g, losses, undefined);
      });
    },
  );
  const kinds = { reduction: ops.LOSS_REDUCTIONS, ...(parameter && { [parameter]: "number" }) };
  return (input, target, options) => {
    const given = optionsOf(name, options, kinds as never);
    return step(promote(name, [input, target], asFloat), given.reduction, (parameter && given[parameter]) ?? 1);
  };
}

const distance = (g: Builder, x: Value, y: Value): Value => g.unary("abs", ops.sub(g, x, y));

function huber(g: Builder, x: Value, y: Value, delta: number): Value {
  const gap = distance(g, x, y);
  return ops.where(
    g,
    ops.less(g, gap, delta),
    ops.mul(g, ops.square(g, gap), 0.5),
    ops.mul(g, ops.sub(g, gap, delta / 2), delta),
  );
}

/** The squared error. */
export const mseLoss: Loss = loss("mseLoss", (g, x, y) => ops.square(g, ops.sub(g, x, y)));
/** The absolute error. */
export const l1Loss: Loss = loss("l1Loss", distance);
/** Half the squared error up to `delta`, 1 by default, and linear beyond. */
export const huberLoss: Loss<LossOptions & { readonly delta?: number }> = loss("huberLoss", huber, "delta");
/** `huberLoss` divided by its threshold, which is here called `beta`. */
export const smoothL1Loss: Loss<LossOptions & { readonly beta?: number }> = loss(
  "smoothL1Loss",
  (g, x, y, beta) => (beta === 0 ? distance(g, x, y) : ops.div(g, huber(g, x, y, beta), beta)),
  "beta",
);

/** A logarithm that is at least -100, with a finite gradient at 0. */
function boundedLog(g: Builder, p: Value): Value {
  const isZero = ops.equal(g, p, 0);
  return ops.where(g, isZero, -100, ops.maximum(g, g.unary("log", ops.where(g, isZero, 1, p)), -100));
}

/** Of probabilities, against targets from 0 to 1. Prefer `binaryCrossEntropyWithLogits`, whose gradient never vanishes. */
export const binaryCrossEntropy: Loss = loss("binaryCrossEntropy", (g, p, y) =>
  ops.sub(g, ops.mul(g, ops.sub(g, y, 1), boundedLog(g, ops.sub(g, 1, p))), ops.mul(g, y, boundedLog(g, p))),
);

/** Of logits, against targets from 0 to 1. `posWeight` scales the loss of the positive class. */
export const binaryCrossEntropyWithLogits: Loss<LossOptions & { readonly posWeight?: number }> = loss(
  "binaryCrossEntropyWithLogits",
  (g, x, y, weight) =>
    ops.sub(
      g,
      ops.mul(g, ops.sub(g, y, 1), ops.logSigmoid(g, g.unary("neg", x))),
      ops.mul(g, ops.mul(g, y, weight), ops.logSigmoid(g, x)),
    ),
  "posWeight",
);

/** The Kullback-Leibler divergence of log-probabilities from target probabilities. Its mean is over all elements. */
export const klDiv: Loss = loss("klDiv", (g, x, y) => {
  const isZero = ops.equal(g, y, 0);
  return ops.where(g, isZero, 0, ops.mul(g, y, ops.sub(g, g.unary("log", ops.where(g, isZero, 1, y)), x)));
});

const nllStep = lift(
  "nllLoss",
  (g: Builder, x: Value, labels: Value, ignoreIndex: number, reduction: ops.LossReduction) =>
    ops.crossEntropy(g, x, labels, ignoreIndex, reduction, "nllLoss"),
);

/** `crossEntropy` for log-probabilities `[..., classes]`. */
export function nllLoss(input: TensorLike, labels: TensorLike, options?: CrossEntropyOptions): Tensor {
  const { ignoreIndex = -100, reduction = "mean" } = optionsOf("nllLoss", options, {
    ignoreIndex: "integer",
    reduction: ops.LOSS_REDUCTIONS,
  });
  const [scores] = promote("nllLoss", [input], asFloat, deviceAmong("nllLoss", [input, labels]));
  return nllStep(scores, toIndices("nllLoss", labels, scores), ignoreIndex, reduction);
}
