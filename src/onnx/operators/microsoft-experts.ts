/** Mixtures of experts. Each token goes through the `k` that its router prefers, and each expert sees only its own tokens. */

import type { Value } from "../../graph/graph.ts";
import { overLimit } from "../../graph/limits.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { unpackBits } from "../../ops/quantization.ts";
import { type OnnxNode, type OperatorTable, onFloats } from "../node.ts";
import { swish } from "./activations.ts";
import { bitsOf, packedProduct } from "./microsoft-packed-weights.ts";

/** One expert's share of an input, which has the experts on its first axis. */
type Share = (position: number) => Value | undefined;

/** An expert's first, second or third dense layer. Undefined if it has no such layer. */
type Dense = (n: OnnxNode, share: Share, layer: 1 | 2 | 3, x: Value) => Value | undefined;

const biased = ({ g }: OnnxNode, x: Value, bias: Value | undefined): Value => (bias ? ops.add(g, x, bias) : x);

const plainLayer: Dense = (n, share, layer, x) => {
  const weight = share(2 * layer);
  return weight && biased(n, ops.matmul(n.g, x, weight, { transposeB: true }), share(2 * layer + 1));
};

const packedLayer: Dense = (n, share, layer, x) => {
  const [bytes, scales, zeros] = [share(3 * layer - 1), share(3 * layer), share(10 + layer)];
  if (bytes === undefined) return undefined;
  const bits = bitsOf(n, `fc${layer}_expert_weight_bits`, n.int("expert_weight_bits", 4));
  const [depth, columns] = [x.shape[1], bytes.shape[0]].map(
    (size) => n.g.facts.concrete(size) ?? n.cannotForesee("the experts' sizes depend on data"),
  );
  const blocks = n.g.facts.concrete((scales ?? n.input(3 * layer)).shape[1] ?? 1) || 1;
  // With one block in a column, the zero points are packed across the columns.
  const unpacked = (): Value | undefined =>
    zeros && n.g.cast(ops.narrow(n.g, unpackBits(n.g, zeros, bits, "uint8"), 0, 0, columns), x.dtype);
  const matrix = { depth, columns, bits, bytes, blockSize: Math.ceil(depth / blocks), scales: scales as Value };
  return biased(
    n,
    packedProduct(n, x, { ...matrix, zeros: zeros?.shape.length === 1 ? unpacked() : zeros }),
    share(3 * layer + 1),
  );
};

/** `up` is the third layer's result, which multiplies the activation. With none, SwiGLU takes it from the first's. */
function activated(n: OnnxNode, x: Value, up: Value | undefined): Value {
  const { g } = n;
  const kind = n.choice("activation_type", "relu", "gelu", "silu", "identity", "swiglu");
  if (kind !== "swiglu") {
    const y = {
      relu: () => ops.maximum(g, x, 0),
      gelu: () => ops.geluTanh(g, x),
      silu: () => ops.silu(g, x),
      identity: () => x,
    }[kind]();
    return up ? ops.mul(g, y, up) : y;
  }
  const [width, limit] = [sz.floorDiv(x.shape[1], 2), n.float("swiglu_limit", Infinity)];
  const half = (i: number): Value =>
    n.int("swiglu_fusion", 0) === 2 ? ops.narrow(g, x, 1, sz.mul(width, i), width) : ops.narrow(g, x, 1, i, width, 2);
  const [gate, linear] = [ops.minimum(g, up ? x : half(0), limit), ops.clip(g, up ?? half(1), -limit, limit)];
  return ops.mul(g, swish(n, gate, n.float("activation_alpha", 1)), ops.add(g, linear, n.float("activation_beta", 0)));
}

/** More are refused, since each has code of its own. */
const MAX_EXPERTS = 1024;

function mixture(n: OnnxNode, dense: Dense, isNormalized: boolean, given?: Value): Value {
  const { g } = n;
  n.refuse([], ["use_sparse_mixer", "swiglu_limit_after_activation"]);
  const [input, k] = [n.input(0, 2, 3), n.positive("k", 1)];
  const experts = g.facts.concrete(n.input(2, 3).shape[0]) ?? n.cannotForesee("the number of experts depends on data");
  if (experts > MAX_EXPERTS) throw overLimit("it has too many experts", MAX_EXPERTS);
  const tokens = ops.flatten(g, input, 0, -2);
  const logits = g.conform(
    n.input(1, 2),
    [tokens.shape[0], experts],
    () => "the router must score each expert for each token",
  );
  const [, chosen] = ops.topk(g, logits, k, 1, true);
  const scores = ops.gather(g, given ?? ops.softmax(g, logits, 1), 1, chosen);
  const weights = isNormalized ? ops.div(g, scores, ops.sum(g, scores, 1, { keepdims: true })) : scores;

  // A slot is one of a token's choices.
  const slots = ops.flatten(g, chosen);
  const blank = g.full(tokens.dtype, [slots.shape[0], tokens.shape[1]], 0);
  const results = Array.from({ length: experts }).reduce<Value>((soFar, _, expert) => {
    const share: Share = (position) =>
      n.optional(position) && ops.squeeze(g, ops.narrow(g, n.batched(position, 2), 0, expert, 1), 0);
    const own = ops.flatNonzero(g, ops.equal(g, slots, expert));
    const x = ops.take(g, tokens, 0, ops.div(g, own, k));
    const hidden = activated(n, dense(n, share, 1, x) as Value, dense(n, share, 3, x));
    return ops.indexPut(g, soFar, 0, own, dense(n, share, 2, hidden) ?? n.fail("its second layer is missing"));
  }, blank);
  const weighted = ops.mul(g, g.reshape(results, [...weights.shape, tokens.shape[1]]), ops.unsqueeze(g, weights, 2));
  return g.reshape(ops.sum(g, weighted, 1), input.shape);
}

export const EXPERTS: OperatorTable = {
  MoE: onFloats((n) => mixture(n, plainLayer, n.flag("normalize_routing_weights"))),
  QMoE: onFloats((n) => {
    n.choice("quant_type", "int");
    if (n.int("weights_prepacked", 0) > 0) n.refuse([], ["weights_prepacked"]);
    // ONNX Runtime's CPU takes the softmax of the chosen scores alone, whatever the flag says.
    return mixture(n, packedLayer, n.flag("normalize_routing_weights") || !n.optional(14), n.optional(14, 2));
  }),
};
