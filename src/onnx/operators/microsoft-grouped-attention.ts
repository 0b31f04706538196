/**
 * ONNX Runtime's `GroupQueryAttention`. Each batch entry has its own length, and its new keys and values go into the cache after
 * its old ones. A layer that shares the cache of an earlier one has no new ones, since they are there already.
 */

import type { Builder } from "../../graph/builder.ts";
import { atLeast, equal } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import { MAX_SYMBOL } from "../../graph/limits.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { quantize, unpackBits } from "../../ops/quantization.ts";
import { type OnnxNode, type OperatorTable, onFloats } from "../node.ts";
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

/** Where a step's tokens lie in their sequences. The tensors are int32 [batch, 1, 1, 1]. */
interface Step {
  readonly queries: sz.Size;
  /** How many tokens each sequence had before, and has after. */
  readonly starts: Value;
  readonly lengths: Value;
}

/** A cache after a step. */
interface Extended {
  readonly present: Value;
  /** What the queries attend to. */
  readonly seen: Value;
  /** The position in the sequence of each entry of `seen`, if it is not simply its own. */
  readonly positions?: Value;
}

/** Adds zeros to the end of an axis, up to this size. */
function padTo(g: Builder, x: Value, axis: number, size: sz.Size): Value {
  const margins = x.shape.map((own, i): ops.Margin => [0, i === axis ? sz.sub(size, own) : 0]);
  return ops.pad(g, x, margins);
}

/** The [batch, queries] positions of the rotation. Of those given, a first prompt takes only the first. */
function rotaryPositions(n: OnnxNode, { starts, queries }: Step): Value {
  const [{ g }, given] = [n, n.optional(9, 2)];
  const from = (start: Value): Value => ops.add(g, start, g.iota(start.dtype, queries));
  if (given === undefined) return from(ops.flatten(g, starts, 1));
  if (n.optional(16)) return fromStart(n, "a position", given);
  const isFirstPrompt = ops.equal(g, g.cast(n.scalar(6), "int32"), g.size(queries, "int32"));
  return fromStart(n, "a position", ops.where(g, isFirstPrompt, from(g.slice(given, [0, 0], [1, 1])), given));
}

/** Normalises and rotates the queries or the keys, as far as the node asks for that. */
function prepared(n: OnnxNode, given: Value, role: "q" | "k", step: Step): Value {
  const [{ g }, weight] = [n, n.optional(role === "q" ? 14 : 15, 1)];
  const epsilon = n.float(`${role}_norm_epsilon`, n.float("qk_norm_epsilon", 1e-6));
  const x = weight ? ops.rmsNorm(g, given, -1, { weight, epsilon }) : given;
  if (!n.flag("do_rotary")) return x;
  const [cosines, sines] = [7, 8].map((i) => ops.take(g, n.input(i, 2), 0, rotaryPositions(n, step), n.name));
  return rotate(g, x, cosines, sines, n.flag("rotary_interleaved"));
}

/** How a cache stores keys or values: as they are, or as multiples of a scale in 8 or 4 bits. */
function codecOf(n: OnnxNode, role: "k" | "v", { shape }: Value): Record<"encode" | "decode", (x: Value) => Value> {
  const { g } = n;
  const kind = n.choice(`${role}_quant_type`, "NONE", "PER_TENSOR", "PER_CHANNEL");
  if (kind === "NONE") return { encode: (x) => x, decode: (x) => x };
  const scale = g.reshape(n.input(role === "k" ? 12 : 13), kind === "PER_TENSOR" ? [] : [shape[1], 1, shape[3]]);
  const real = (steps: Value): Value => ops.mul(g, g.cast(steps, scale.dtype), scale);
  if (n.int("kv_cache_bit_width", 8) !== 4)
    return { encode: (x) => quantize(g, x, scale, undefined, "int8"), decode: real };
  const middle = g.full("uint8", [], 8);
  const encode = (x: Value): Value => {
    const nibbles = quantize(g, x, scale, middle, "uint8", 4);
    const [low, high] = [0, 1].map((i) => ops.narrow(g, nibbles, 3, i, sz.floorDiv(shape[3], 2), 2));
    return ops.add(g, low, ops.mul(g, high, 16));
  };
  return { encode, decode: (x) => real(ops.sub(g, g.cast(unpackBits(g, x, 4, "uint8"), "int32"), 8)) };
}

function appended(n: OnnxNode, past: Value, fresh: Value | undefined, { queries, starts, lengths }: Step): Value {
  const { g } = n;
  const total = sz.add(past.shape[2], queries);
  const mayGrow = fresh && typeof past.shape[2] !== "number" && !n.optional(16);
  // With no padding, the new entries follow the old ones, and a device can leave those where they are.
  if (mayGrow && g.facts.decide(equal(n.size(6), total)) && isUnpadded(g, lengths, total))
    return afterPast(g, past, fresh);
  const slots = ops.unsqueeze(g, g.iota("int32", past.shape[2]), 1);
  // Masking before padding lets one kernel write the old entries straight into the new cache.
  const old = ops.where(g, ops.less(g, slots, fresh ? starts : lengths), past, 0);
  const kept = padTo(g, old, 2, ops.greaterSize(g, n.size(6), past.shape[2]));
  return fresh ? writeAt(n, kept, fresh, 2, ops.flatten(g, starts), false) : kept;
}

/** A cache of a fixed size that holds the latest positions from its start. When it is full it drops all that no window needs. */
function slid(n: OnnxNode, past: Value, fresh: Value, { starts, lengths }: Step): Extended {
  const [{ g }, capacity, window] = [n, past.shape[2], n.positive("local_window_size")];
  g.require(atLeast(capacity, window), () => "the cache must hold a window");
  const [size, batch] = [capacity, sz.sub(capacity, window - 1)].map((each) => g.size(each, "int32"));
  const firstKept = (length: Value): Value => {
    const excess = ops.maximum(g, ops.sub(g, length, size), 0);
    return ops.mul(g, ops.div(g, ops.add(g, excess, ops.sub(g, batch, 1)), batch), batch);
  };
  const [seen, slots] = [afterPast(g, past, fresh), g.iota("int32", capacity)];
  const old = ops.add(g, firstKept(starts), slots);
  const positions = ops.concat(
    g,
    [ops.where(g, ops.less(g, old, starts), old, MAX_SYMBOL), ops.add(g, starts, g.iota("int32", fresh.shape[2]))],
    3,
  );
  const wanted = ops.add(g, firstKept(lengths), ops.unsqueeze(g, slots, 1));
  const isKept = ops.less(g, wanted, lengths);
  const sources = ops.where(
    g,
    ops.less(g, wanted, starts),
    ops.sub(g, wanted, firstKept(starts)),
    ops.add(g, ops.sub(g, wanted, starts), size),
  );
  const kept = ops.gather(g, seen, 2, ops.broadcastTo(g, ops.where(g, isKept, sources, 0), past.shape), n.name);
  // What a stale entry holds must not reach the result, even as a NaN times 0.
  return {
    present: ops.where(g, isKept, kept, 0),
    seen: ops.where(g, ops.less(g, ops.swapAxes(g, positions, 2, 3), lengths), seen, 0),
    positions,
  };
}

function groupQueryAttention(n: OnnxNode): Value[] {
  const { g } = n;
  const counts = ["num_heads", "kv_num_heads", "kv_num_heads"].map((name) => n.positive(name));
  const inputs = n.optional(1)
    ? counts.map((count, i) => splitHeads(g, n.input(i, 3), count))
    : ops.split(g, splitHeads(g, n.input(0, 3), counts[0] + 2 * counts[1]), counts, 1);
  const [queries, newKeys] = inputs.map(({ shape }) => shape[2]);
  const sharesCache = g.facts.decide(equal(newKeys, 0)) === true;
  if (!sharesCache) g.require(equal(newKeys, queries), () => "there must be a new key for each query, or none");
  const lengths = ops.add(g, perBatch(g, n.input(5)), 1);
  // A first prompt may be padded, and is then longer than its length.
  const starts = ops.maximum(
    g,
    ops.sub(g, lengths, n.optional(16) ? perBatch(g, n.input(16)) : g.size(queries, "int32")),
    0,
  );
  const step = { queries, starts, lengths };

  const [key, value] = (["k", "v"] as const).map((role, i): Extended => {
    const { encode, decode } = codecOf(n, role, inputs[1 + i]);
    const fresh = encode(role === "k" && !sharesCache ? prepared(n, inputs[1], role, step) : inputs[1 + i]);
    const past = n.optional(3 + i, 4) ?? g.full(fresh.dtype, fresh.shape.with(2, 0), 0);
    if (n.flag("sliding_window_cache")) {
      const cache = slid(n, past, fresh, step);
      return { ...cache, seen: decode(cache.seen) };
    }
    const present = appended(n, past, sharesCache ? undefined : fresh, step);
    return { present, seen: decode(present) };
  });

  let scores = softcapped(n, scoresOf(n, prepared(n, inputs[0], "q", step), key.seen));
  const [given, sinks, window] = [n.optional(10, 4), n.optional(11, 1), n.int("local_window_size", -1)];
  const [row, own] = queryAndKeyPositions(g, scores, starts);
  const column = key.positions ?? own;
  if (given)
    scores = ops.add(
      g,
      scores,
      key.positions ? columnsAt(n, given, scores, key.positions) : padTo(g, given, 3, scores.shape[3]),
    );
  // The queries of a prompt's padding lie beyond its length, and see only the keys within it.
  let visible = ops.less(g, column, n.flag("causal", true) ? ops.minimum(g, ops.add(g, row, 1), lengths) : lengths);
  if (window >= 0) visible = ops.and(g, visible, ops.less(g, ops.sub(g, row, column), window));
  const masked = ops.where(g, visible, scores, -Infinity);
  const mayBeBlind = given !== undefined || window >= 0;

  let share = (x: Value): Value => x;
  if (sinks || n.int("smooth_softmax", 0) === 1) {
    // A sink is one more score, whose share of the weight is thrown away.
    // With no floor, a blind query's scores would have a total of -∞, and NaN for a gradient.
    const finite = mayBeBlind ? ops.maximum(g, masked, ops.LOWEST_FLOAT32) : masked;
    const total = ops.logSumExp(g, finite, -1, { keepdims: true });
    share = (x) =>
      ops.mul(g, x, g.unary("sigmoid", sinks ? ops.sub(g, total, ops.unsqueeze(g, sinks, [1, 2])) : total));
  }
  const weights = weightsOf(g, masked, mayBeBlind);
  const results = [mergeHeads(g, share(byHead(g, weights, value.seen, false))), key.present, value.present];
  if (!n.wants(3)) return results;
  return [
    ...results,
    ops.narrow(g, n.int("qk_output", 0) === 1 ? ops.where(g, visible, scores, 0) : share(weights), 3, 0, n.size(6)),
  ];
}

/** The bias has a column for each position of the sequence. */
function columnsAt({ g, name }: OnnxNode, bias: Value, { shape }: Value, positions: Value): Value {
  const within = ops.minimum(g, positions, g.size(sz.sub(bias.shape[3], 1), "int32"));
  return ops.gather(
    g,
    ops.broadcastTo(g, bias, shape.with(3, bias.shape[3])),
    3,
    ops.broadcastTo(g, within, shape),
    name,
  );
}

export const GROUPED_ATTENTION: OperatorTable = { GroupQueryAttention: onFloats(groupQueryAttention) };
