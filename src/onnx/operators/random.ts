/**
 * Random numbers. A program is a function of its inputs, so the draws are the same in every run. They differ with the
 * node, its `seed` and the trips of the loops around it.
 */

import { fromElements } from "../../graph/data.ts";
import type { DType } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { foldKey, randomWords, standardNormal, unitInterval } from "../../ops/random.ts";
import type { OnnxNode, Operator, OperatorTable } from "../node.ts";

/** A key that no other draw of the model has. */
function nextKey(n: OnnxNode): Value {
  const [{ g }, { expansion }] = [n, n.surroundings];
  const seed = fromElements("float32", [2], [Number(n.attribute("seed") ?? 0), expansion.draws++]);
  return expansion.trips.reduce((key, trip) => foldKey(g, key, trip), ops.bitcast(g, g.constant(seed), "uint32"));
}

/** float32 draws from [0, 1). */
const uniform = (n: OnnxNode, shape: readonly Size[]): Value =>
  unitInterval(n.g, randomWords(n.g, nextKey(n), shape), "float32");

type Distribution = (n: OnnxNode, shape: readonly Size[]) => Value;

const between: Distribution = (n, shape) =>
  ops.add(n.g, ops.mul(n.g, uniform(n, shape), n.float("high", 1) - n.float("low", 0)), n.float("low", 0));

const normal: Distribution = (n, shape) =>
  ops.add(
    n.g,
    ops.mul(n.g, standardNormal(n.g, nextKey(n), shape, "float32"), n.float("scale", 1)),
    n.float("mean", 0),
  );

const draw = (n: OnnxNode, distribution: Distribution, shape: readonly Size[], dtype: DType): Value =>
  n.g.cast(distribution(n, shape), n.dtype("dtype", dtype));

const ofShape =
  (distribution: Distribution): Operator =>
  (n) =>
    draw(n, distribution, n.ints("shape") ?? n.missing("shape"), "float32");

const like =
  (distribution: Distribution): Operator =>
  (n) =>
    draw(n, distribution, n.input(0).shape, n.input(0).dtype);

/** Each sample is the number of classes whose running total of weight lies below a uniform draw. */
function multinomial(n: OnnxNode): Value {
  const [{ g }, logits] = [n, n.input(0, 2)];
  const totals = ops.cumulate(g, "add", ops.softmax(g, g.cast(logits, "float32"), 1), 1);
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
  const [kept, wide] = [ops.lessEqual(g, ratio, uniform(n, x.shape)), ops.widen(g, x)];
  return [g.cast(ops.where(g, kept, ops.div(g, wide, g.cast(ops.sub(g, 1, ratio), wide.dtype)), 0), x.dtype), kept];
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
