/** The activation functions of neural networks. */

import type { Builder } from "../graph/builder.ts";
import type { Value } from "../graph/graph.ts";
import { add, floatFormula, greater, less, maximum, mul, type ValueOrScalar, where } from "./elementwise.ts";
import { clip, floatFunction, square, type UnaryOperation } from "./math.ts";

export const relu: UnaryOperation = (g, x) => maximum(g, x, 0);

/** With a tensor of slopes, this is PReLU. */
export const leakyRelu = (g: Builder, x: Value, slope: ValueOrScalar): Value =>
  where(g, greater(g, x, 0), x, mul(g, x, slope));

export const elu = (g: Builder, input: Value, alpha: number): Value =>
  floatFormula(g, "elu", input, (x) => {
    const positive = greater(g, x, 0);
    return g.select(positive, x, mul(g, g.unary("expm1", where(g, positive, 0, x)), alpha));
  });

/** The defaults are the fixed point of Klambauer et al., "Self-Normalizing Neural Networks". */
export const selu = (g: Builder, input: Value, alpha = 1.6732632423543772, scale = 1.0507009873554805): Value =>
  floatFormula(g, "selu", input, (x) => mul(g, elu(g, x, alpha), scale));

export const gelu: UnaryOperation = floatFunction("gelu", (g, x) =>
  mul(g, mul(g, x, 0.5), add(g, g.unary("erf", mul(g, x, Math.SQRT1_2)), 1)),
);

/** Hendrycks and Gimpel's approximation: x/2 · (1 + tanh(√(2/π) · (x + 0.044715·x³))). */
export const geluTanh: UnaryOperation = floatFunction("gelu", (g, x) => {
  const scale = Math.sqrt(2 / Math.PI);
  const inner = mul(g, x, add(g, mul(g, square(g, x), 0.044715 * scale), scale));
  return mul(g, mul(g, x, 0.5), add(g, g.unary("tanh", inner), 1));
});

export const silu: UnaryOperation = floatFunction("silu", (g, x) => mul(g, x, g.unary("sigmoid", x)));

/** Each side of 0 has a formula that holds everywhere. The kinks of `relu` and `abs` would lose the curvature at 0. */
export const softplus: UnaryOperation = floatFunction("softplus", (g, x) => {
  const negative = less(g, x, 0);
  const excess = g.unary("log1p", g.unary("exp", g.select(negative, x, g.unary("neg", x))));
  return add(g, where(g, negative, 0, x), excess);
});

export const logSigmoid: UnaryOperation = floatFunction("logSigmoid", (g, x) =>
  g.unary("neg", softplus(g, g.unary("neg", x))),
);

export const mish: UnaryOperation = floatFunction("mish", (g, x) => mul(g, x, g.unary("tanh", softplus(g, x))));

export const hardSigmoid = (g: Builder, input: Value, slope: number = 1 / 6, offset = 0.5): Value =>
  floatFormula(g, "hardSigmoid", input, (x) => clip(g, add(g, mul(g, x, slope), offset), 0, 1));

export const hardSwish: UnaryOperation = floatFunction("hardSwish", (g, x) => mul(g, x, hardSigmoid(g, x)));
