/** What the attention operators share. Queries, keys and values are [batch, heads, sequence, depth]. */

import type { Builder } from "../../graph/builder.ts";
import { equal } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode } from "../node.ts";

/** From [batch, sequence, heads · depth]. */
export const splitHeads = (g: Builder, x: Value, heads: number): Value =>
  g.transpose(ops.splitChannels(g, "attention", x, 2, heads), [0, 2, 1, 3]);

export const mergeHeads = (g: Builder, x: Value): Value => ops.flatten(g, g.transpose(x, [0, 2, 1, 3]), 2);

/** Multiplies each head of `a` by its head of `b`. With fewer heads in `b`, each serves a run of those of `a`. */
export function byHead(g: Builder, a: Value, b: Value, transposeB: boolean): Value {
  const [heads, shared] = [a.shape[1], b.shape[1]];
  const groups = shared === 1 || g.facts.decide(equal(heads, shared)) !== false ? undefined : g.facts.concrete(shared);
  if (groups === undefined) return ops.matmul(g, a, b, { transposeB });
  // The repeats are only index arithmetic, and the scores keep one shape from the first product to the second.
  const [, , each] = ops.splitChannels(g, "attention", a, 1, groups).shape;
  const repeated = g.broadcast(ops.unsqueeze(g, b, 2), b.shape.toSpliced(2, 0, each));
  return ops.matmul(g, a, g.reshape(repeated, b.shape.with(1, heads)), { transposeB });
}

/** `x` times the attribute `scale`, where none or 0 means 1/√depth. */
export const scaled = (n: OnnxNode, x: Value, depth: Size): Value =>
  ops.mul(n.g, x, n.float("scale", 0) || ops.rsqrt(n.g, n.g.size(depth, x.dtype)));

/** [batch, heads, queries, keys]. */
export const scoresOf = (n: OnnxNode, query: Value, key: Value): Value =>
  scaled(n, byHead(n.g, query, key, true), query.shape[3]);

export function softcapped(n: OnnxNode, scores: Value): Value {
  const [{ g }, cap] = [n, n.float("softcap", 0)];
  return cap > 0 ? ops.mul(g, g.unary("tanh", ops.div(g, scores, cap)), cap) : scores;
}

/** The term that hides keys, when it is added to scores. */
export const hiding = (g: Builder, visible: Value, scores: Value): Value =>
  ops.where(g, visible, g.full(scores.dtype, [], 0), -Infinity);

/** The softmax of the scores. Where a query may see no key, it is the one that gives such a query zeros. */
export const weightsOf = (g: Builder, scores: Value, mayBeBlind: boolean): Value =>
  (mayBeBlind ? ops.guardedSoftmax : ops.softmax)(g, scores, -1);

/** The int32 positions of the queries, as a column that starts at `offset`, and of the keys, as a row. */
export function queryAndKeyPositions(g: Builder, scores: Value, offset: Value): [query: Value, key: Value] {
  const [queries, keys] = scores.shape.slice(2).map((size) => g.iota("int32", size));
  return [ops.add(g, ops.unsqueeze(g, queries, 1), offset), keys];
}

/** A vector with an integer for each batch entry, shaped to broadcast over scores. */
export const perBatch = (g: Builder, x: Value): Value => g.reshape(g.cast(x, "int32"), [sz.product(x.shape), 1, 1, 1]);

/** The past, if there is any, and then `x`. */
export const afterPast = (g: Builder, past: Value | undefined, x: Value): Value =>
  past ? ops.concat(g, [past, x], 2) : x;

/**
 * Turns pairs of a head's first elements by the angles whose cosines and sines are given, as [batch, sequence, pairs].
 * A pair is two neighbours if `interleaved`, and otherwise an element of each half.
 */
export function rotate(g: Builder, x: Value, cosines: Value, sines: Value, interleaved: boolean): Value {
  const pairs = cosines.shape[2];
  const [cos, sin] = [cosines, sines].map((table) => ops.unsqueeze(g, table, 1));
  const [real, imaginary] = [0, 1].map((i) =>
    interleaved ? ops.narrow(g, x, 3, i, pairs, 2) : ops.narrow(g, x, 3, sz.mul(pairs, i), pairs),
  );
  const turned = [
    ops.sub(g, ops.mul(g, real, cos), ops.mul(g, imaginary, sin)),
    ops.add(g, ops.mul(g, real, sin), ops.mul(g, imaginary, cos)),
  ];
  const width = sz.mul(pairs, 2);
  const parts = interleaved ? [ops.flatten(g, ops.stack(g, turned, 4), 3)] : turned;
  return ops.concat(g, [...parts, ops.narrow(g, x, 3, width, sz.sub(x.shape[3], width))], 3);
}
