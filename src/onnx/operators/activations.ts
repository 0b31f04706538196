/** Activation functions, and the softmax family. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { type OnnxNode, type Operator, type OperatorTable, onFloats } from "../node.ts";

/** It selects, so that the gradient at 0 is 0. A maximum would see a tie, and give half. */
const relu: ops.UnaryOperation = (g, x) => ops.where(g, ops.lessEqual(g, x, 0), 0, x);

const softsign: ops.UnaryOperation = (g, x) => ops.div(g, x, ops.add(g, g.unary("abs", x), 1));

export const swish = ({ g }: OnnxNode, x: Value, alpha: number): Value =>
  alpha === 1 ? ops.silu(g, x) : ops.mul(g, x, g.unary("sigmoid", ops.mul(g, x, alpha)));

export type Activation = (x: Value) => Value;

/** The defaults of the alpha and beta that each function takes, and its formula. */
const BY_NAME: Readonly<Record<string, readonly [number[], (g: Builder, x: Value, ...parameters: number[]) => Value]>> =
  {
    relu: [[], relu],
    tanh: [[], (g, x) => g.unary("tanh", x)],
    sigmoid: [[], (g, x) => g.unary("sigmoid", x)],
    affine: [[1, 0], (g, x, alpha, beta) => ops.add(g, ops.mul(g, x, alpha), beta)],
    leakyrelu: [[0.01], ops.leakyRelu],
    thresholdedrelu: [[1], (g, x, alpha) => ops.where(g, ops.greater(g, x, alpha), x, 0)],
    scaledtanh: [[1, 1], (g, x, alpha, beta) => ops.mul(g, g.unary("tanh", ops.mul(g, x, beta)), alpha)],
    hardsigmoid: [[0.2, 0.5], ops.hardSigmoid],
    elu: [[1], ops.elu],
    softsign: [[], softsign],
    softplus: [[], ops.softplus],
  };

/** A function that an attribute names. `parameter` gives its alpha for 0, and its beta for 1. */
export function namedActivation(n: OnnxNode, name: string, parameter: (i: number) => number | undefined): Activation {
  if (!Object.hasOwn(BY_NAME, name.toLowerCase())) n.fail(`the activation ${name} is not supported`, "unsupported");
  const [defaults, formula] = BY_NAME[name.toLowerCase()];
  const parameters = defaults.map((fallback, i) => parameter(i) ?? fallback);
  return (x) => formula(n.g, x, ...parameters);
}

/** Before opset 13, these treat all the axes from `axis` on as one. */
const alongRows =
  (formula: (n: OnnxNode, x: Value, axis: number) => Value): Operator =>
  (n) => {
    const x = n.input(0);
    const axis = n.axis(x.shape.length, n.version < 13 ? 1 : -1);
    if (n.version >= 13) return formula(n, x, axis);
    const rows = n.g.reshape(x, [...x.shape.slice(0, axis), sz.product(x.shape.slice(axis))]);
    return n.g.reshape(formula(n, rows, axis), x.shape);
  };

export const ACTIVATIONS: OperatorTable = {
  Celu: onFloats((n) => {
    const [{ g }, x, alpha] = [n, n.input(0), n.float("alpha", 1)];
    return ops.add(g, ops.relu(g, x), ops.minimum(g, ops.mul(g, g.unary("expm1", ops.div(g, x, alpha)), alpha), 0));
  }),
  Elu: (n) => ops.elu(n.g, n.input(0), n.float("alpha", 1)),
  Gelu: (n) => (n.choice("approximate", "none", "tanh") === "tanh" ? ops.geluTanh : ops.gelu)(n.g, n.input(0)),
  HardSigmoid: (n) => ops.hardSigmoid(n.g, n.input(0), n.float("alpha", 0.2), n.float("beta", 0.5)),
  HardSwish: (n) => ops.hardSwish(n.g, n.input(0)),
  LeakyRelu: onFloats((n) => ops.leakyRelu(n.g, n.input(0), n.float("alpha", 0.01))),
  Mish: (n) => ops.mish(n.g, n.input(0)),
  PRelu: (n) => {
    const [x, slope] = [n.input(0), n.input(1)];
    // Before opset 7, a vector had a slope for each channel.
    const trailing = n.version < 7 && slope.shape.length === 1 ? Math.max(x.shape.length - 2, 0) : 0;
    return ops.leakyRelu(n.g, x, n.g.reshape(slope, [...slope.shape, ...ops.ones(trailing)]));
  },
  Relu: (n) => relu(n.g, n.input(0)),
  Selu: (n) =>
    ops.selu(
      n.g,
      n.input(0),
      n.float("alpha", n.version < 6 ? 1.6732 : 1.67326319),
      n.float("gamma", n.version < 6 ? 1.0507 : 1.05070102),
    ),
  Shrink: (n) => {
    const [{ g }, bias, threshold] = [n, n.float("bias", 0), n.float("lambd", 0.5)];
    const input = n.input(0);
    const x = g.cast(input, input.dtype === "float32" ? "float32" : "float64");
    const above = ops.where(g, ops.greater(g, x, threshold), ops.sub(g, x, bias), 0);
    return g.cast(ops.where(g, ops.less(g, x, -threshold), ops.add(g, x, bias), above), input.dtype);
  },
  Softplus: (n) => ops.softplus(n.g, n.input(0)),
  Softsign: onFloats((n) => softsign(n.g, n.input(0))),
  Swish: onFloats((n) => swish(n, n.input(0), n.float("alpha", 1))),
  ThresholdedRelu: onFloats((n) => ops.where(n.g, ops.greater(n.g, n.input(0), n.float("alpha", 1)), n.input(0), 0)),

  Hardmax: alongRows(({ g }, x, axis) => {
    if (x.shape[axis] === 0) return x;
    const winner = ops.argmax(g, x, axis, { keepdims: true });
    return g.cast(ops.equal(g, ops.positions(g, x.shape, axis), winner), x.dtype);
  }),
  LogSoftmax: alongRows(({ g }, x, axis) => ops.logSoftmax(g, x, axis)),
  Softmax: alongRows(({ g }, x, axis) => ops.softmax(g, x, axis)),
};
