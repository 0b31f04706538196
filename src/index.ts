/** The `tensorkiln` entry. */

import "./tensor/methods.ts";
import { Program } from "./program/index.ts";
import { declareImmutable } from "./tensor/trees/containers.ts";

declareImmutable(Program);

export { type ErrorCode, TensorkilnError } from "./error.ts";
export type { TypedArray } from "./graph/data.ts";
export type { DType } from "./graph/dtype.ts";
export { LoopOutput } from "./graph/primitives.ts";
export * from "./program/index.ts";
export {
  type Collect,
  cond,
  type LoopIterator,
  type LoopOptions,
  type LoopResults,
  loop,
  scan,
  whileLoop,
} from "./tensor/control.ts";
export { useDevice } from "./tensor/defaults.ts";
export * from "./tensor/functions/index.ts";
export { type JitOptions, type Jitted, jit } from "./tensor/jit.ts";
export type { Element, Literal, NestedArray } from "./tensor/literal.ts";
export * as fft from "./tensor/numerics/fft.ts";
export * from "./tensor/numerics/grids.ts";
export * as linalg from "./tensor/numerics/linalg.ts";
export * from "./tensor/numerics/statistics.ts";
export type { TensorLike } from "./tensor/operands.ts";
export {
  type AdamWOptions,
  adamW,
  type LearningRate,
  type Optimizer,
  type OptimizerState,
  type SgdOptions,
  sgd,
} from "./tensor/optimizers.ts";
export * as random from "./tensor/random.ts";
export type { ShapeLike, SizeLike, SymbolicSize } from "./tensor/size.ts";
export { Tensor } from "./tensor/tensor.ts";
export * from "./tensor/training/derivatives.ts";
export * from "./tensor/training/losses.ts";
export * from "./tensor/training/steps.ts";
export {
  type Gradient,
  type GradOptions,
  grad,
  jvp,
  type VmapOptions,
  valueAndGrad,
  vjp,
  vmap,
  type WithAux,
} from "./tensor/transforms.ts";
export type { AxisTree } from "./tensor/trees/axes.ts";
export { mapTensors } from "./tensor/trees/matching.ts";
