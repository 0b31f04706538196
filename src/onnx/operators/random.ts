/** Random numbers. Each run, each node and each trip of a loop draws its own, from a key that folds in all three. */

import type { DType } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { allGraphs, type SourceGraph, type SourceNode } from "../../graph/source.ts";
import * as ops from "../../ops/index.ts";
import { foldKey, randomWords, standardNormal, uniformBetween, unitInterval } from "../../ops/random.ts";
import type { OnnxNode, Operator, OperatorTable } from "../node.ts";

/** A key that no other draw of the run has. */
function nextKey(n: OnnxNode): Value {
  const [{ g }, { expansion }] = [n, n.surroundings];
  const keys =
    expansion.runKeys ??
    n.fail("a traced function would repeat its random draws. Give it a key: program.call(feeds, { key })", "argument");
  const seeds = n.has("seed") ? [ops.bitcast(g, g.full("float32", [], Number(n.attribute("seed"))), "uint32")] : [];
  const root = g.reshape(ops.narrow(g, keys, 0, seeds.length, 1), [2]);
  const path = [g.full("uint32", [], expansion.draws++), ...seeds, ...expansion.trips];
  return path.reduce((key, step) => foldKey(g, key, step), root);
}

/** float32 draws from [0, 1). */
const uniform = (n: OnnxNode, shape: readonly Size[]): Value =>
  unitInterval(n.g, randomWords(n.g, nextKey(n), shape), "float32");

type Distribution = (n: OnnxNode, shape: readonly Size[], dtype: DType) => Value;

const between: Distribution = (n, shape, dtype) => {
  const [low, high] = [n.float("low", 0), n.float("high", 1)].map((bound) => n.g.full(dtype, [], bound));
  return uniformBetween(n.g, nextKey(n), shape, low, high);
};

const normal: Distribution = (n, shape, dtype) => {
  const draws = standardNormal(n.g, nextKey(n), shape, dtype === "float64" ? dtype : "float32");
  return ops.add(n.g, ops.mul(n.g, draws, n.float("scale", 1)), n.float("mean", 0));
};

function draw(n: OnnxNode, distribution: Distribution, shape: readonly Size[], fallback: DType): Value {
  const dtype = n.dtype("dtype", fallback);
  return n.g.cast(distribution(n, shape, dtype), dtype);
}

const ofShape =
  (distribution: Distribution): Operator =>
  (n) =>
    draw(n, distribution, n.ints("shape") ?? n.missing("shape"), "float32");

const like =
  (distribution: Distribution): Operator =>
  (n) =>
    draw(n, distribution, n.input(0).shape, n.statedType(0));

const GREATEST_FLOAT32 = (2 - 2 ** -23) * 2 ** 127;

/** Each sample is the number of classes whose running total of weight lies below a uniform draw. */
function multinomial(n: OnnxNode): Value {
  const [{ g }, logits] = [n, n.input(0, 2)];
  // A class whose logit is infinite is certain, but its softmax would be NaN.
  const finite = ops.minimum(g, g.cast(logits, "float32"), GREATEST_FLOAT32);
  const totals = ops.cumulate(g, "add", ops.softmax(g, finite, 1), 1);
  const [bounds, whole] = ops.split(g, ops.unsqueeze(g, totals, 1), [sz.sub(logits.shape[1], 1), 1], 2);
  const draws = ops.mul(g, uniform(n, [logits.shape[0], n.positive("sample_size", 1), 1]), whole);
  return ops.sum(g, g.cast(ops.lessEqual(g, bounds, draws), n.dtype("dtype", "int32")), 2);
}

function dropout(n: OnnxNode): Value[] {
  const [{ g }, x] = [n, n.input(0)];
  const training = n.optional(2) !== undefined && n.folder.truth(n.scalar(2));
  if (training === false) return [x, g.full(n.version < 10 ? x.dtype : "bool", x.shape, 1)];
  const given = n.optional(1) ? g.cast(n.scalar(1), "float32") : g.full("float32", [], 0.5);
  const ratio = training ? given : ops.where(g, n.scalar(2), given, 0);
  const kept = ops.lessEqual(g, ratio, uniform(n, x.shape));
  return [ops.where(g, kept, ops.div(g, x, g.cast(ops.sub(g, 1, ratio), x.dtype)), 0), kept];
}

export const RANDOM: OperatorTable = {
  Bernoulli: like((n, shape) => ops.less(n.g, uniform(n, shape), n.g.cast(n.input(0), "float32"))),
  Dropout: dropout,
  Multinomial: multinomial,
  RandomNormal: ofShape(normal),
  RandomNormalLike: like(normal),
  RandomUniform: ofShape(between),
  RandomUniformLike: like(between),
};

/** Dropout draws only in training, which its third input asks for. */
export const mayDraw = ({ domain, operator, inputs }: SourceNode): boolean =>
  domain === "" && Object.hasOwn(RANDOM, operator) && (operator !== "Dropout" || Boolean(inputs[2]));

/** Whether a model may draw, and so has `RUN_KEYS` for its last input. */
export const takesRunKeys = (model: SourceGraph): boolean => allGraphs(model).some(({ nodes }) => nodes.some(mayDraw));
