/** ONNX Runtime's fused attention operators. */

import { equal } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { type OnnxNode, type OperatorTable, onFloats } from "../node.ts";
import { linearAttention, rotaryEmbedding } from "./attention.ts";
import {
  afterPast,
  byHead,
  mergeHeads,
  perBatch,
  queryAndKeyPositions,
  rotate,
  scoresOf,
  splitHeads,
  weightsOf,
} from "./attention-parts.ts";
import { fromStart } from "./indexing.ts";
import { plus } from "./microsoft-fusions.ts";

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

/** What `Attention`, `QAttention` and `MultiHeadAttention` take at different positions. */
interface Extras {
  readonly mask?: Value;
  readonly bias?: Value;
}

/** Gives the result and the scores, from heads that are ready. The keys and values include `past` earlier ones. */
function attend(n: OnnxNode, [query, key, value]: readonly Value[], past: sz.Size, { mask, bias }: Extras): Value[] {
  const { g } = n;
  let scores = scoresOf(n, query, key);
  const [row, column] = queryAndKeyPositions(g, scores, g.size(past, "int32"));
  const penalty = n.float("mask_filter_value", -10000);
  if (bias) scores = ops.add(g, scores, bias);
  if (mask)
    scores = ops.add(
      g,
      scores,
      ops.where(g, visibleKeys(n, mask, scores, column), 0, g.full(scores.dtype, [], penalty)),
    );
  if (n.flag("unidirectional") && query.shape[2] !== 1) {
    const [isEarlier, end] = [ops.lessEqual(g, column, row), sz.add(past, query.shape[2])];
    // In ONNX Runtime the last query sees every key, even where there are more keys than queries.
    const isLast = (): Value => ops.equal(g, row, g.size(sz.sub(end, 1), "int32"));
    scores = ops.where(
      g,
      g.facts.decide(equal(key.shape[2], end)) ? isEarlier : ops.or(g, isEarlier, isLast()),
      scores,
      -Infinity,
    );
  }
  const mayBeBlind = bias !== undefined || (mask !== undefined && penalty === -Infinity);
  return [mergeHeads(g, byHead(g, weightsOf(g, scores, mayBeBlind), value, false)), scores];
}

/** A cache with a `length` is a buffer of a fixed size, of which so many positions are in use. Gives those in use afterward, and the cache. */
function extended(n: OnnxNode, cache: Value | undefined, fresh: Value, length: sz.Size | undefined): [Value, Value] {
  const { g } = n;
  const used = afterPast(g, cache && length !== undefined ? ops.narrow(g, cache, 2, 0, length) : cache, fresh);
  if (!cache || length === undefined) return [used, used];
  return [
    used,
    ops.concat(g, [used, ops.narrow(g, cache, 2, used.shape[2], sz.sub(cache.shape[2], used.shape[2]))], 2),
  ];
}

/** Turns by the angles of GPT-NeoX. */
function rotated(n: OnnxNode, x: Value, past: sz.Size): Value {
  const { g } = n;
  const pairs = sz.floorDiv(n.int("rotary_embedding_dim", 0) || x.shape[3], 2);
  const rates = ops.binary(
    g,
    "pow",
    g.full("float32", [], 1e-4),
    ops.div(g, g.iota("float32", pairs), g.size(pairs, "float32")),
  );
  const positions = ops.add(g, g.iota("float32", x.shape[2]), g.size(past, "float32"));
  const angles = ops.mul(g, ops.unsqueeze(g, positions, [0, 2]), rates);
  return rotate(g, x, g.unary("cos", angles), g.unary("sin", angles), false);
}

/** `projected` has the queries, keys and values side by side, and `past` has the earlier keys and values stacked. */
export function selfAttention(
  n: OnnxNode,
  projected: Value,
  extras: Extras & { readonly past?: Value; readonly length?: sz.Size },
): Value[] {
  const [{ g }, { past, length }] = [n, extras];
  if (past && n.flag("past_present_share_buffer") && length === undefined)
    n.fail("a shared buffer needs past_sequence_length");
  const sizes = n.ints("qkv_hidden_sizes") ?? new Array(3).fill(sz.floorDiv(projected.shape[2], 3));
  if (sizes.length !== 3) n.fail("qkv_hidden_sizes must have three entries");
  const offset = length ?? past?.shape[3] ?? 0;
  const [query, ...fresh] = ops.split(g, projected, sizes, 2).map((x, i) => {
    const heads = splitHeads(g, x, n.positive("num_heads"));
    return i < 2 && n.flag("do_rotary") ? rotated(n, heads, offset) : heads;
  });
  const caches = fresh.map((x, i) => extended(n, past && ops.squeeze(g, ops.narrow(g, past, 0, i, 1), 0), x, length));
  const [y] = attend(n, [query, ...caches.map(([used]) => used)], offset, extras);
  return n.wants(1)
    ? [
        y,
        ops.stack(
          g,
          caches.map(([, cache]) => cache),
          0,
        ),
      ]
    : [y];
}

function attention(n: OnnxNode): Value[] {
  const length = n.flag("past_present_share_buffer") && n.optional(4) && n.optional(6) ? n.size(6) : undefined;
  const projected = plus(n, ops.matmul(n.g, n.input(0, 3), n.input(1, 2)), 2);
  return selfAttention(n, projected, {
    mask: n.optional(3, 1, 2, 3),
    past: n.optional(4, 5),
    bias: n.optional(5, 4),
    length,
  });
}

function multiHeadAttention(n: OnnxNode): Value[] {
  const [{ g }, bias] = [n, n.optional(3, 1)];
  // An input of five axes is [batch, sequence, head, part, depth], and holds the later ones too.
  const inputs = [n.input(0, 3, 5), n.optional(1, 3, 4, 5), n.optional(2, 3, 4)].flatMap((x) =>
    x?.shape.length === 5
      ? ops.split(g, x, ops.ones(x === n.input(0) ? 3 : 2), 3).map((part) => ops.flatten(g, part, 2))
      : (x ?? []),
  );
  if (inputs.length !== 3) n.fail("it needs one query, one key and one value");
  const [query, ...fresh] = inputs.map((x, i) => {
    // Keys and values that come in heads are a cache for cross attention, and have had their bias.
    if (x.shape.length === 4) return x;
    return splitHeads(
      g,
      bias ? ops.add(g, x, ops.narrow(g, bias, 0, sz.mul(inputs[0].shape[2], i), x.shape[2])) : x,
      n.positive("num_heads"),
    );
  });
  const length = n.optional(6) && n.optional(8) ? n.size(8) : undefined;
  const past = length ?? n.optional(6)?.shape[2] ?? 0;
  const caches = fresh.map((x, i) => extended(n, n.optional(6 + i, 4), x, length));
  const seen = caches.map(([used]) => (length !== undefined && n.optional(9) ? fromOwnBeams(n, used, length) : used));
  const [y, scores] = attend(n, [query, ...seen], past, { mask: n.optional(4, 1, 2, 3), bias: n.optional(5, 4) });
  return [y, ...caches.map(([, cache]) => cache), scores];
}

/** A beam search leaves the cache in place, and notes which of its beams has each `past` position of each. */
function fromOwnBeams(n: OnnxNode, cache: Value, past: sz.Size): Value {
  const [{ g }, sources] = [n, fromStart(n, "a beam", n.input(9, 3))];
  const old = g.reshape(ops.narrow(g, cache, 2, 0, past), [
    ...sources.shape.slice(0, 2),
    cache.shape[1],
    past,
    cache.shape[3],
  ]);
  const beams = ops.broadcastTo(g, ops.unsqueeze(g, ops.narrow(g, sources, 2, 0, past), [2, 4]), old.shape);
  return afterPast(
    g,
    ops.flatten(g, ops.gather(g, old, 1, beams, n.name), 0, 1),
    ops.narrow(g, cache, 2, past, sz.sub(cache.shape[2], past)),
  );
}

/** ONNX Runtime does nothing with the attribute `scale` either, and `is_packed_batching` only spares a check of sizes. */
function rotary(n: OnnxNode): Value {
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
  LinearAttention: onFloats(linearAttention),
  MultiHeadAttention: onFloats(multiHeadAttention),
  RotaryEmbedding: onFloats(rotary),
};
