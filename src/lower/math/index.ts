/**
 * The math functions, written once over the SSA builder for every target. Each is within 3 ulps (sigmoid 4) over
 * its whole range, whether or not `fma` is fused, and keeps NaN, infinities, signed zeros and subnormals. A GPU may
 * flush subnormals, and adds the error of its division.
 */

import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { erf, exp, expm1, sigmoid, tanh } from "./exponential.ts";
import { log, log1p } from "./logarithm.ts";
import { atan, cos, sin } from "./trigonometry.ts";

export { divide, squareRoot } from "./division.ts";
export { narrowHalf, widenHalf } from "./half.ts";
export { pow } from "./power.ts";
export { floatRemainder } from "./remainder.ts";

export type MathFunction = "exp" | "expm1" | "log" | "log1p" | "sin" | "cos" | "atan" | "tanh" | "sigmoid" | "erf";

/** For scalar and vector `f32`, and scalar `f64`. On a GPU, NaN is left to `keepNan`. */
export const MATH: Record<MathFunction, (b: SsaBuilder, x: Value) => Value> = {
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  atan,
  tanh,
  sigmoid,
  erf,
};
