/** ONNX Runtime's fused attention operators. */

import type { Builder } from "../../graph/builder.ts";
import { equal } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { type OnnxNode, type OperatorTable, onFloats } from "../node.ts";
import { rotaryEmbedding } from "./attention.ts";
import {
  afterPast,
  byHead,
  mergeHeads,
  perBatch,
  queryAndKeyPositions,
  rotate,
  scoresOf,
  softcapped,
  splitHeads,
  weightsOf,
} from "./attention-parts.ts";
import { fromStart, writeAt } from "./indexing.ts";
import { isUnpadded } from "./padding.ts";

/** Which keys take part. A vector holds each batch entry's length, and perhaps after them all its start. */
function visibleKeys(n: OnnxNode, mask: Value, scores: Value, key: Value): Value {
  const { g } = n;
  if (mask.shape.length > 1) return ops.unsqueeze(g, ops.greater(g, mask, 0), mask.shape.length === 2 ? [1, 2] : 1);
  const batch = scores.shape[0];
  const bound = (i: number): Value => perBatch(g, ops.narrow(g, mask, 0, sz.mul(batch, i), batch));
  const before = ops.less(g, key, bound(0));
  return g.facts.decide(equal(mask.shape[0], sz.mul(batch, 2)))
    ? ops.and(g, before, ops.lessEqual(g, bound(1), key))
    : before;
}

/** `Attention` and `MultiHeadAttention` once their heads are ready. The keys and values include the past. */
function attend(n: OnnxNode, [query, key, value]: readonly Value[], past: sz.Size, mask: Value | undefined): Value {
  const { g } = n;
  let scores = scoresOf(n, query, key);
  const [row, column] = queryAndKeyPositions(g, scores, g.size(past, "int32"));
  const [bias, penalty] = [n.optional(5, 4), n.float("mask_filter_value", -10000)];
  if (bias) scores = ops.add(g, scores, bias);
  if (mask) {
    scores = ops.add(
      g,
      scores,
      ops.where(g, visibleKeys(n, mask, scores, column), 0, g.full(scores.dtype, [], penalty)),
    );
  }
  if (n.flag("unidirectional") && query.shape[2] !== 1) {
    g.require(equal(key.shape[2], sz.add(past, query.shape[2])), () => "unidirectional needs a new key for each query");
    scores = ops.where(g, ops.lessEqual(g, column, row), scores, -Infinity);
  }
  const mayBeBlind = bias !== undefined || (mask !== undefined && penalty === -Infinity);
  return mergeHeads(g, byHead(g, weightsOf(g, scores, mayBeBlind), value, false));
}

function attention(n: OnnxNode): Value[] {
  const { g } = n;
  n.refuse([], ["do_rotary", "past_present_share_buffer"]);
  const [weights, bias, past] = [n.input(1, 2), n.optional(2), n.optional(4, 5)];
  const product = ops.matmul(g, n.input(0, 3), weights);
  const sizes = n.ints("qkv_hidden_sizes") ?? new Array(3).fill(sz.floorDiv(weights.shape[1], 3));
  if (sizes.length !== 3) n.fail("qkv_hidden_sizes must have three entries");
  const [query, ...fresh] = ops
    .split(g, bias ? ops.add(g, product, bias) : product, sizes, 2)
    .map((x) => splitHeads(g, x, n.positive("num_heads")));
  const present = fresh.map((x, i) => afterPast(g, past && ops.squeeze(g, ops.narrow(g, past, 0, i, 1), 0), x));
  const y = attend(n, [query, ...present], past?.shape[3] ?? 0, n.optional(3, 1, 2, 3));
  return n.wants(1) ? [y, ops.stack(g, present, 0)] : [y];
}

function multiHeadAttention(n: OnnxNode): Value[] {
  const { g } = n;
  const [bias, width] = [n.optional(3, 1), n.input(0, 3).shape[2]];
  const [query, ...fresh] = [0, 1, 2].map((i) => {
    // Keys and values that come in heads are a cache for cross attention, and have had their bias.
    const x = n.input(i, 3, 4);
    if (x.shape.length === 4) return x;
    return splitHeads(
      g,
      bias ? ops.add(g, x, ops.narrow(g, bias, 0, sz.mul(width, i), x.shape[2])) : x,
      n.positive("num_heads"),
    );
  });
  const present = fresh.map((x, i) => afterPast(g, n.optional(6 + i, 4), x));
  return [attend(n, [query, ...present], n.optional(6)?.shape[2] ?? 0, n.optional(4, 1, 2, 3)), ...present];
}

/** Adds zeros to the end of an axis, up to this size. */
function padTo(g: Builder, x: Value, axis: number, size: sz.Size): Value {
  const margins = x.shape.map((own, i): ops.Margin => [0, i === axis ? sz.sub(size, own) : 0]);
  return ops.pad(g, x, margins);
}

/** The [batch, queries] positions of `GroupQueryAttention`'s rotation. Of those given, a first prompt takes only the first. */
function rotaryPositions(n: OnnxNode, starts: Value, queries: sz.Size): Value {
  const [{ g }, given] = [n, n.optional(9, 2)];
  const from = (start: Value): Value => ops.add(g, start, g.iota(start.dtype, queries));
  if (given === undefined) return from(ops.flatten(g, starts, 1));
  const isFirstPrompt = ops.equal(g, g.cast(n.scalar(6), "int32"), g.size(queries, "int32"));
  return fromStart(n, "a position", ops.where(g, isFirstPrompt, from(g.slice(given, [0, 0], [1, 1])), given));
}

/**
 * Each batch entry has its own length, and its new keys and values go into the cache after its old ones. A layer that
 * shares the cache of an earlier one has no new ones, since they are there already.
 */
function groupQueryAttention(n: OnnxNode): Value[] {
  const { g } = n;
  n.refuse([], ["sliding_window_cache", "kv_cache_bit_width", "qk_output"]);
  for (const name of ["k_quant_type", "v_quant_type"]) n.choice(name, "NONE");
  const counts = ["num_heads", "kv_num_heads", "kv_num_heads"].map((name) => n.positive(name));
  const inputs = n.optional(1)
    ? counts.map((count, i) => splitHeads(g, n.input(i, 3), count))
    : ops.split(g, splitHeads(g, n.input(0, 3), counts[0] + 2 * counts[1]), counts, 1);
  const [queries, newKeys] = inputs.map(({ shape }) => shape[2]);
  const sharesCache = g.facts.decide(equal(newKeys, 0)) === true;
  if (!sharesCache) g.require(equal(newKeys, queries), () => "there must be a new key for each query, or none");
  const lengths = ops.add(g, perBatch(g, n.input(5)), 1);
  // A first prompt may be padded, and is then longer than its length.
  const starts = ops.maximum(g, ops.sub(g, lengths, g.size(queries, "int32")), 0);

  const turn = (x: Value): Value => {
    if (!n.flag("do_rotary")) return x;
    const positions = rotaryPositions(n, starts, queries);
    const [cosines, sines] = [7, 8].map((i) => ops.take(g, n.input(i, 2), 0, positions, n.name));
    return rotate(g, x, cosines, sines, n.flag("rotary_interleaved"));
  };
  const [key, value] = inputs.slice(1).map((fresh, i) => {
    const past = n.optional(3 + i, 4) ?? g.full(fresh.dtype, fresh.shape.with(2, 0), 0);
    const total = sz.add(past.shape[2], queries);
    const mayGrow = !sharesCache && typeof past.shape[2] !== "number";
    // With no padding, the new entries follow the old ones, and a device can leave those where they are.
    if (mayGrow && g.facts.decide(equal(n.size(6), total)) && isUnpadded(g, lengths, total)) {
      return afterPast(g, past, i === 0 ? turn(fresh) : fresh);
    }
    const slots = ops.unsqueeze(g, g.iota("int32", past.shape[2]), 1);
    // Masking before padding lets one kernel write the old entries straight into the new cache.
    const old = ops.where(g, ops.less(g, slots, sharesCache ? lengths : starts), past, 0);
    const kept = padTo(g, old, 2, ops.greaterSize(g, n.size(6), past.shape[2]));
    return sharesCache ? kept : writeAt(n, kept, i === 0 ? turn(fresh) : fresh, 2, ops.flatten(g, starts), false);
  });

  let scores = softcapped(n, scoresOf(n, turn(inputs[0]), key));
  const [given, sinks, window] = [n.optional(10, 4), n.optional(11, 1), n.int("local_window_size", -1)];
  const bias = given && padTo(g, given, 3, key.shape[2]);
  if (bias) scores = ops.add(g, scores, bias);
  const [row, column] = queryAndKeyPositions(g, scores, starts);
  // The queries of a prompt's padding lie beyond its length, and see only the keys within it.
  let visible = ops.less(g, column, n.flag("causal", true) ? ops.minimum(g, ops.add(g, row, 1), lengths) : lengths);
  if (window >= 0) visible = ops.and(g, visible, ops.less(g, ops.sub(g, row, column), window));
  scores = ops.where(g, visible, scores, -Infinity);
  const mayBeBlind = bias !== undefined || window >= 0;

  let y = byHead(g, weightsOf(g, scores, mayBeBlind), value, false);
  if (sinks || n.int("smooth_softmax", 0) === 1) {
    // A sink is one more score, whose share of the weight is thrown away.
    // With no floor, a blind query's scores would have a total of -∞, and NaN for a gradient.
    const finite = mayBeBlind ? ops.maximum(g, scores, ops.LOWEST_FLOAT32) : scores;
    const total = ops.logSumExp(g, finite, -1, { keepdims: true });
    y = ops.mul(g, y, g.unary("sigmoid", sinks ? ops.sub(g, total, ops.unsqueeze(g, sinks, [1, 2])) : total));
  }
  return [mergeHeads(g, y), key, value];
}

/** ONNX Runtime does nothing with the attribute `scale` either. */
function rotary(n: OnnxNode): Value {
  n.refuse([], ["is_packed_batching"]);
  const [{ g }, x, given] = [n, n.input(0, 3, 4), n.input(1)];
  // One position is that of the first token.
  const positions =
    given.shape.length === 2
      ? given
      : ops.add(g, n.scalar(1), ops.unsqueeze(g, g.iota(given.dtype, x.shape[x.shape.length - 2]), 0));
  const tables = [2, 3].map((i) => ops.take(g, n.input(i, 2), 0, fromStart(n, "a position", positions), n.name));
  const implied = (): number =>
    g.facts.concrete(sz.floorDiv(x.shape[2], sz.mul(tables[0].shape[2], 2))) ?? n.missing("num_heads");
  return rotaryEmbedding(n, tables, () => n.int("num_heads", 0) || implied());
}

export const MICROSOFT_ATTENTION: OperatorTable = {
  Attention: onFloats(attention),
  GroupQueryAttention: onFloats(groupQueryAttention),
  MultiHeadAttention: onFloats(multiHeadAttention),
  RotaryEmbedding: onFloats(rotary),
};
