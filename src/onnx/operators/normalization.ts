/** The normalisation layers. */

import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { type OnnxNode, type Operator, type OperatorTable, onFloats } from "../node.ts";
import { norm1, norm2 } from "./reductions.ts";

const KEEP = { keepdims: true } as const;

const epsilonOf = (n: OnnxNode): number => n.float("epsilon", 1e-5);

/** The axes from the attribute `axis` to the last. */
const trailingAxes = (n: OnnxNode, x: Value): number[] => [...x.shape.keys()].slice(n.axis(x.shape.length, -1));

function batchNormalization(n: OnnxNode): Value[] {
  const { g } = n;
  const x = n.batched(0, 1);
  const [weight, bias, ...running] = [1, 2, 3, 4].map((position) => g.cast(n.input(position), x.dtype));
  const axes = [...x.shape.keys()].filter((axis) => axis !== 1);
  const training = n.version < 14 ? n.source.outputs.some((_, i) => i > 0 && n.wants(i)) : n.flag("training_mode");
  const [mean, variance] = training ? [ops.mean(g, x, axes), ops.variance(g, x, axes)] : running;
  // Both factors are as small as the weights, and constant when those are, so they fold into a convolution.
  const scale = ops.div(g, weight, g.unary("sqrt", ops.add(g, variance, epsilonOf(n))));
  const shift = ops.sub(g, bias, ops.mul(g, mean, scale));
  const spread = (factor: Value): Value => {
    const trailing = ops.ones(Math.max(x.shape.length - 1 - factor.shape.length, 0));
    return ops.broadcastTo(g, g.reshape(factor, [...factor.shape, ...trailing]), x.shape);
  };
  const y = ops.add(g, ops.mul(g, x, spread(scale)), spread(shift));
  if (!training) return [y];
  const momentum = n.float("momentum", 0.9);
  const blend = (old: Value, now: Value): Value => ops.add(g, ops.mul(g, old, momentum), ops.mul(g, now, 1 - momentum));
  return [y, blend(running[0], mean), blend(running[1], variance), mean, variance];
}

/** The statistics have the precision of `stash_type`, and the result that of the input. */
const layerNormalization: Operator = (n) => {
  const { g } = n;
  const [x, bias] = [n.input(0), n.optional(2)];
  const { result, mean, inverseDeviation } = ops.standardize(g, x, trailingAxes(n, x), epsilonOf(n));
  const spread = (parameter: Value): Value => ops.broadcastTo(g, g.cast(parameter, x.dtype), x.shape);
  const scaled = ops.mul(g, result, spread(n.input(1)));
  const statistics = [mean, inverseDeviation].map((value) => g.cast(value, n.dtype("stash_type", "float32")));
  return [bias ? ops.add(g, scaled, spread(bias)) : scaled, ...statistics];
};

const rmsNormalization: Operator = (n) => {
  const [x, weight] = [n.input(0), n.input(1)];
  return n.g.cast(ops.rmsNorm(n.g, x, trailingAxes(n, x), { weight, epsilon: epsilonOf(n) }), weight.dtype);
};

function localResponse(n: OnnxNode): Value {
  const [{ g }, x, size] = [n, n.batched(0, 2), n.positive("size")];
  const squares = ops.moveAxis(g, ops.square(g, x), 1, -1);
  const slides = ops.planSlides(g, "LRN", squares, [size], { padding: "same" });
  const energy = ops.moveAxis(g, ops.reduceWindows(g, "add", squares, slides), -1, 1);
  const base = ops.add(g, ops.mul(g, energy, n.float("alpha", 1e-4) / size), n.float("bias", 1));
  return ops.div(g, x, ops.binary(g, "pow", base, n.float("beta", 0.75)));
}

export const NORMALIZATION: OperatorTable = {
  BatchNormalization: onFloats(batchNormalization),
  GroupNormalization: (n) => {
    const [x, groups] = [n.batched(0, 2), n.positive("num_groups")];
    // Opset 18 has a weight and a bias for each group, and later ones for each channel.
    const perChannel = (vector: Value): Value =>
      sz.same(vector.shape[0], groups) ? ops.repeat(n.g, vector, sz.floorDiv(x.shape[1], groups), 0) : vector;
    const [weight, bias] = [n.input(1, 1), n.input(2, 1)].map(perChannel);
    return ops.groupNorm(n.g, x, groups, { weight, bias, epsilon: epsilonOf(n) });
  },
  InstanceNormalization: (n) =>
    ops.groupNorm(n.g, n.input(0), undefined, { weight: n.input(1), bias: n.input(2), epsilon: epsilonOf(n) }),
  LayerNormalization: onFloats(layerNormalization),
  LpNormalization: onFloats((n) => {
    const [{ g }, x, order] = [n, n.input(0), n.int("p", 2)];
    if (order !== 1 && order !== 2) n.fail(`the attribute p is ${order}, and must be 1 or 2`);
    const norm = (order === 1 ? norm1 : norm2)(g, x, n.int("axis", -1), KEEP);
    return ops.where(g, ops.equal(g, norm, 0), 0, ops.div(g, x, norm));
  }),
  LRN: onFloats(localResponse),
  MeanVarianceNormalization: onFloats((n) => {
    const [{ g }, x, axes] = [n, n.input(0), n.ints("axes") ?? [0, 2, 3]];
    const deviation = ops.add(g, g.unary("sqrt", ops.variance(g, x, axes, KEEP)), 1e-9);
    return ops.div(g, ops.sub(g, x, ops.mean(g, x, axes, KEEP)), deviation);
  }),
  RMSNormalization: rmsNormalization,
  // ONNX Runtime's name for it, which it writes into the default domain.
  SimplifiedLayerNormalization: rmsNormalization,
};
