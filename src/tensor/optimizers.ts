/** Optimisers as pure functions of trees of tensors, so that a whole training step can be one `jit`. Formulas are PyTorch's. */

import { TensorkilnError } from "../error.ts";
import { type DType, isHalf } from "../graph/dtype.ts";
import { formatType, type Value } from "../graph/graph.ts";
import { optionsOf } from "./arguments.ts";
import { zerosLike } from "./functions/creation.ts";
import { add, div, expm1, mul, neg, sqrt, square, sub } from "./functions/elementwise.ts";
import { jit } from "./jit.ts";
import { lift } from "./lift.ts";
import { cast, deviceAmong, toTensor } from "./operands.ts";
import { spell } from "./plain-data.ts";
import type { Tensor } from "./tensor.ts";
import { requireNoNumbers } from "./trees/derivatives.ts";
import { flatten } from "./trees/flatten.ts";
import { tensorsLike } from "./trees/matching.ts";

export interface OptimizerState {
  /** How many updates there have been, as an int32 scalar. */
  readonly step: Tensor;
  /** For each tensor of the parameters, the running averages that the optimiser keeps. */
  readonly moments: readonly (readonly Tensor[])[];
}

export interface Optimizer {
  init(parameters: unknown): OptimizerState;
  /** Gives the new parameters and the new state. */
  update<Parameters>(
    parameters: Parameters,
    gradients: Parameters,
    state: OptimizerState,
  ): [Parameters, OptimizerState];
}

/** A number, or a function of the int32 step number, from 0, that is traced. */
export type LearningRate = number | ((step: Tensor) => Tensor);

export interface SgdOptions {
  readonly learningRate: LearningRate;
  readonly momentum?: number;
  readonly nesterov?: boolean;
  /** Added to the gradient, times the parameter. */
  readonly weightDecay?: number;
}

export interface AdamWOptions {
  /** 0.001 by default. */
  readonly learningRate?: LearningRate;
  /** [0.9, 0.999] by default. */
  readonly betas?: readonly [number, number];
  /** 1e-8 by default. */
  readonly eps?: number;
  /** 0.01 by default. */
  readonly weightDecay?: number;
}

/** For one tensor: the direction that the learning rate multiplies, and the new moments. `count` includes this update. */
type Rule = (parameter: Tensor, gradient: Tensor, moments: readonly Tensor[], count: Tensor) => [Tensor, Tensor[]];

/** Sixteen bits cannot hold a squared gradient. */
const workingType = ({ dtype }: Tensor): DType => (isHalf(dtype) ? "float32" : dtype);

const shapedLike = lift("update", (g, gradient: Value, parameter: Value) =>
  g.conform(
    gradient,
    parameter.shape,
    () => `update: ${formatType(parameter)} has a gradient of ${formatType(gradient)}`,
  ),
);

function optimizer(name: string, learningRate: LearningRate | undefined, momentCount: number, rule: Rule): Optimizer {
  if (learningRate === undefined || (typeof learningRate !== "function" && !Number.isFinite(learningRate))) {
    throw new TensorkilnError(
      "argument",
      `${name}: learningRate must be a number or a function, not ${spell(learningRate)}`,
    );
  }
  const advance = jit(
    (parameters: Tensor[], gradients: Tensor[], state: OptimizerState): [Tensor[], OptimizerState] => {
      const step = add(state.step, 1);
      const rate = typeof learningRate === "function" ? learningRate(state.step) : learningRate;
      const results = parameters.map((parameter, i): [Tensor, Tensor[]] => {
        const [value, gradient, count] = [parameter, shapedLike(gradients[i], parameter), step].map((tensor) =>
          cast(tensor, workingType(parameter)),
        );
        const [direction, moments] = rule(value, gradient, state.moments[i], count);
        return [cast(sub(value, mul(direction, rate)), parameter.dtype), moments];
      });
      return [results.map(([parameter]) => parameter), { step, moments: results.map(([, moments]) => moments) }];
    },
  );
  return {
    init(parameters: unknown): OptimizerState {
      const [tensors] = flatten(name, "parameters", parameters);
      const blank = (tensor: Tensor): Tensor[] =>
        Array.from({ length: momentCount }, () => zerosLike(tensor, { dtype: workingType(tensor) }));
      return { step: toTensor(name, 0, "int32", deviceAmong(name, tensors)), moments: tensors.map(blank) };
    },
    update<Parameters>(
      parameters: Parameters,
      gradients: Parameters,
      state: OptimizerState,
    ): [Parameters, OptimizerState] {
      const [tensors, structure] = flatten(name, "parameters", parameters);
      requireNoNumbers(name, structure);
      if (state?.moments?.length !== tensors.length || state.moments.some(({ length }) => length !== momentCount)) {
        throw new TensorkilnError("argument", `${name}: the state is not what init gives for ${structure}`);
      }
      const [updated, next] = advance(
        tensors,
        tensorsLike(name, gradients, structure, { ignoreSettings: true }),
        state,
      );
      return [structure.fill(updated), next];
    },
  };
}

export function sgd(options: SgdOptions): Optimizer {
  const kinds = { learningRate: "any", momentum: "number", nesterov: "boolean", weightDecay: "number" } as const;
  const { learningRate, momentum = 0, nesterov = false, weightDecay = 0 } = optionsOf("sgd", options, kinds);
  return optimizer("sgd", learningRate, momentum === 0 ? 0 : 1, (parameter, gradient, [previous]) => {
    const slope = weightDecay === 0 ? gradient : add(gradient, mul(parameter, weightDecay));
    if (momentum === 0) return [slope, []];
    const velocity = add(mul(previous, momentum), slope);
    return [nesterov ? add(slope, mul(velocity, momentum)) : velocity, [velocity]];
  });
}

/** Loshchilov and Hutter's Adam with decoupled weight decay. */
export function adamW(options: AdamWOptions = {}): Optimizer {
  const given = optionsOf("adamW", options, {
    learningRate: "any",
    betas: "any",
    eps: "number",
    weightDecay: "number",
  });
  const { learningRate = 1e-3, betas = [0.9, 0.999], eps = 1e-8, weightDecay = 0.01 } = given;
  if (betas?.length !== 2 || !betas.every((beta) => beta >= 0 && beta < 1)) {
    throw new TensorkilnError("argument", `adamW: betas must be two numbers from 0 up to 1, not ${spell(betas)}`);
  }
  return optimizer("adamW", learningRate, 2, (parameter, gradient, previous, count) => {
    const moments = [gradient, square(gradient)].map((x, i) => add(mul(previous[i], betas[i]), mul(x, 1 - betas[i])));
    // The moments start at zero, which leaves them short by a factor of 1 - βᵗ.
    const [mean, meanSquare] = moments.map((moment, i) => div(moment, neg(expm1(mul(count, Math.log(betas[i]))))));
    const direction = div(mean, add(sqrt(meanSquare), eps));
    return [weightDecay === 0 ? direction : add(direction, mul(parameter, weightDecay)), moments];
  });
}
