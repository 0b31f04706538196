/** The operators into which ONNX Runtime's optimiser fuses floating-point graphs. We take them apart again. */

import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, Operator, OperatorTable } from "../node.ts";
import { namedActivation, swish } from "./activations.ts";
import { causalConvWithState, convolve } from "./convolution.ts";
import { fromStart } from "./indexing.ts";
import { gemm, scaledBy, transposition } from "./products.ts";

/** `x` plus an optional input. */
export function plus(n: OnnxNode, x: Value, position: number): Value {
  const term = n.optional(position);
  return term ? ops.add(n.g, x, term) : x;
}

function activated(n: OnnxNode, x: Value, parameters: readonly (number | undefined)[]): Value {
  const name = n.string("activation", "");
  if (name === "Clip") return ops.clip(n.g, x, parameters[0], parameters[1]);
  return name === "" ? x : namedActivation(n, name, (i) => parameters[i])(x);
}

const epsilonOf = (n: OnnxNode): number => n.float("epsilon", 1e-12);

/** Normalises the sum of an input, a residual and the bias at `biasPosition`. The fourth output is that sum. */
const skipNormalization =
  (norm: typeof ops.layerNorm, biasPosition: number): Operator =>
  (n) => {
    const { g } = n;
    const total = plus(n, plus(n, n.input(0), 1), biasPosition);
    const bias = biasPosition > 3 ? n.optional(3) : undefined;
    const mean =
      norm === ops.rmsNorm
        ? g.full(total.dtype, total.shape.with(-1, 1), 0)
        : ops.mean(g, total, -1, { keepdims: true });
    const variance = ops.mean(g, ops.square(g, ops.sub(g, total, mean)), -1, { keepdims: true });
    const statistics = [mean, ops.rsqrt(g, ops.add(g, variance, epsilonOf(n)))];
    return [norm(g, total, -1, { weight: n.input(2), bias, epsilon: epsilonOf(n) }), ...statistics, total];
  };

/** `real` gives the numbers that a part of the input at a position stands for. */
export function embedLayerNormalization(
  n: OnnxNode,
  positions: Value | undefined,
  real: (stored: Value, position: number) => Value,
): Value[] {
  const [{ g }, tokens, mask] = [n, n.input(0, 2), n.optional(7, 2)];
  const rows = (table: number, indices: Value): Value =>
    real(ops.take(g, n.input(table, 2), 0, fromStart(n, "an id", indices), n.name), table);
  const placed = ops.add(g, rows(2, tokens), rows(3, positions ?? g.iota("int32", tokens.shape[1])));
  const total = n.optional(1) ? ops.add(g, placed, rows(4, n.input(1, 2))) : placed;
  const lengths = mask ? ops.sum(g, g.cast(ops.equal(g, mask, 1), "int32"), 1) : g.full("int32", [tokens.shape[0]], 0);
  const [weight, bias] = [5, 6].map((position) => real(n.input(position), position));
  return [ops.layerNorm(g, total, -1, { weight, bias, epsilon: epsilonOf(n) }), lengths, total];
}

export const MICROSOFT_FUSIONS: OperatorTable = {
  BiasGelu: (n) => ops.gelu(n.g, plus(n, n.input(0), 1)),
  CausalConvWithState: causalConvWithState,
  CDist: (n) => {
    const { g } = n;
    const squares = ops.sum(g, ops.square(g, ops.sub(g, ops.unsqueeze(g, n.input(0, 2), 1), n.input(1, 2))), 2);
    return n.choice("metric", "sqeuclidean", "euclidean") === "euclidean" ? g.unary("sqrt", squares) : squares;
  },
  EmbedLayerNormalization: (n) => embedLayerNormalization(n, n.optional(8, 2), (stored) => stored),
  FastGelu: (n) => ops.geluTanh(n.g, plus(n, n.input(0), 1)),
  FusedConv: (n) =>
    activated(
      n,
      plus(n, convolve(n, n.batched(0, 3), n.input(1), n.optional(2)), 3),
      n.floats("activation_params") ?? [],
    ),
  FusedGemm: (n) =>
    activated(
      n,
      gemm(n),
      ["activation_alpha", "activation_beta"].map((name) => (n.has(name) ? n.float(name) : undefined)),
    ),
  FusedMatMul: (n) => {
    // With these flags the rows of a matrix are the first axis, and the batch follows them.
    const [a, b] = ["transBatchA", "transBatchB"].map((flag, i) =>
      n.flag(flag) ? ops.moveAxis(n.g, n.input(i), 0, -2) : n.input(i),
    );
    return scaledBy(n, "alpha", ops.matmul(n.g, a, b, transposition(n)));
  },
  Gelu: (n) => ops.gelu(n.g, n.input(0)),
  QuickGelu: (n) => swish(n, n.input(0), n.float("alpha", 1.702)),
  SkipLayerNormalization: skipNormalization(ops.layerNorm, 4),
  SkipSimplifiedLayerNormalization: skipNormalization(ops.rmsNorm, 3),
};
