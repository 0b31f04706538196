/** The attention operators of the ONNX standard. */

import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { type OnnxNode, type OperatorTable, onFloats } from "../node.ts";
import { asValue } from "../value.ts";
import {
  afterPast,
  byHead,
  hiding,
  mergeHeads,
  perBatch,
  queryAndKeyPositions,
  rotate,
  scaled,
  scoresOf,
  softcapped,
  splitHeads,
  weightsOf,
} from "./attention-parts.ts";

import { fromStart } from "./indexing.ts";

/** All that hides keys from queries, as one term to add to the scores. It is no larger than its parts make it. */
function biasOf(n: OnnxNode, scores: Value): Value | undefined {
  const { g } = n;
  const [queries, keys] = scores.shape.slice(2);
  const [mask, lengths] = [n.optional(3, 1, 2, 3, 4), n.optional(6, 1)];
  const terms: Value[] = [];
  if (mask !== undefined) {
    const term = mask.dtype === "bool" ? hiding(g, mask, scores) : g.cast(mask, scores.dtype);
    const margins = term.shape.map(
      (size, axis): ops.Margin => [0, axis === term.shape.length - 1 ? sz.sub(keys, size) : 0],
    );
    terms.push(
      term.shape.at(-1) === 1 && lengths === undefined ? term : ops.pad(g, term, margins, { value: -Infinity }),
    );
  }
  const offset = lengths
    ? ops.sub(g, perBatch(g, lengths), g.size(queries, "int32"))
    : g.size(n.optional(4, 4)?.shape[2] ?? 0, "int32");
  const [query, key] = queryAndKeyPositions(g, scores, offset);
  const [left, right] = [n.int("left_window_size", -1), n.flag("is_causal") ? 0 : n.int("right_window_size", -1)];
  if (lengths) terms.push(hiding(g, ops.less(g, key, perBatch(g, lengths)), scores));
  if (left >= 0) terms.push(hiding(g, ops.lessEqual(g, ops.sub(g, query, key), left), scores));
  if (right >= 0) terms.push(hiding(g, ops.lessEqual(g, ops.sub(g, key, query), right), scores));
  return terms.length > 0 ? terms.reduce((total, term) => ops.add(g, total, term)) : undefined;
}

function attention(n: OnnxNode): Value[] {
  const { g } = n;
  const packed = n.input(0, 3, 4).shape.length === 3;
  const [query, ...fresh] = ["q_num_heads", "kv_num_heads", "kv_num_heads"].map((heads, i) =>
    packed ? splitHeads(g, n.input(i, 3), n.positive(heads)) : n.input(i, 4),
  );
  const [key, value] = fresh.map((x, i) => afterPast(g, n.optional(4 + i), x));
  const scores = scoresOf(n, query, key);
  const capped = softcapped(n, scores);
  const bias = biasOf(n, scores);
  const biased = bias ? ops.add(g, capped, ops.broadcastTo(g, bias, scores.shape)) : capped;
  const mayBeBlind = Boolean(n.optional(3) ?? n.optional(6)) || n.int("left_window_size", -1) >= 0;
  const probabilities = weightsOf(g, biased, mayBeBlind);
  const y = byHead(g, probabilities, value, false);
  const stage =
    [scores, capped, biased, probabilities][n.int("qk_matmul_output_mode", 0)] ??
    n.fail("there is no such output mode");
  return [packed ? mergeHeads(g, y) : y, key, value, stage];
}

function flexAttention(n: OnnxNode): Value {
  const { g } = n;
  const modified = (name: string, x: Value): Value => {
    if (!n.has(name)) return x;
    const [result] = n.run(n.graph(name), [g.cast(x, n.dtype("softmax_precision", x.dtype))]);
    return g.cast(asValue(result, `the result of ${name}`), x.dtype);
  };
  const scores = modified("score_mod", scoresOf(n, n.input(0, 4), n.input(1, 4)));
  const weights = weightsOf(g, scores, n.has("score_mod"));
  return byHead(g, modified("prob_mod", weights), n.input(2, 4), false);
}

/** A recurrence over a [batch, heads, key depth, value depth] state, which each token decays and adds to. */
export function linearAttention(n: OnnxNode): Value[] {
  const { g } = n;
  const rule = n.choice("update_rule", "gated_delta", "linear", "gated", "delta");
  const heads = n.positive("kv_num_heads");
  // Tokens lead, and each has [batch, heads, size].
  const tokens = (x: Value, count: number): Value =>
    ops.moveAxis(g, ops.splitChannels(g, "attention", x, 2, count), 1, 0);
  const [queries, value] = [tokens(n.input(0, 3), n.positive("q_num_heads")), tokens(n.input(2, 3), heads)];
  // In `com.microsoft`, the queries and the keys may each have fewer heads than the state, and serve a run of those.
  const spread = (x: Value, count: number): Value =>
    count < heads ? ops.repeat(g, x, Math.floor(heads / count), 2) : x;
  const keyHeads = g.facts.concrete(sz.floorDiv(n.input(1, 3).shape[2], queries.shape[3])) || heads;
  const query = ops.splitChannels(g, "attention", spread(queries, n.positive("q_num_heads")), 2, heads);
  const key = spread(tokens(n.input(1), keyHeads), keyHeads);
  const decays = rule.startsWith("gated") ? [g.unary("exp", tokens(n.input(4, 3), heads))] : [];
  const rates = rule.endsWith("delta") ? [ops.unsqueeze(g, ops.moveAxis(g, n.input(5, 3), 1, 0), 3)] : [];
  const initial = n.optional(3, 4) ?? g.full(key.dtype, [...key.shape.slice(1), value.shape[3]], 0);

  const spec = { state: [initial], scanned: [query, key, value, ...decays, ...rates] };
  const { final, collected } = g.loop(spec, (_, [past], [q, k, v, ...gates]) => {
    const kept = decays.length > 0 ? ops.mul(g, past, ops.unsqueeze(g, gates[0], 3)) : past;
    const surprise = (): Value => ops.sub(g, v, ops.einsum(g, "bhkv,bhk->bhv", [kept, k]));
    const written = rates.length > 0 ? ops.mul(g, surprise(), gates[decays.length]) : v;
    const state = ops.add(g, kept, ops.mul(g, ops.unsqueeze(g, k, 3), ops.unsqueeze(g, written, 2)));
    return { state: [state], emitted: [ops.matmul(g, q, state)] };
  });
  return [scaled(n, ops.flatten(g, ops.moveAxis(g, collected[0], 0, 1), 2), key.shape[3]), final[0]];
}

/** The tables are [batch, sequence, pairs]. Both domains' `RotaryEmbedding` end here. */
export function rotaryEmbedding(n: OnnxNode, tables: readonly Value[], heads: () => number): Value {
  const [{ g }, x, width] = [n, n.input(0, 3, 4), n.int("rotary_embedding_dim", 0)];
  const [cosines, sines] = tables.map((table) => (width > 0 ? ops.narrow(g, table, 2, 0, width >> 1) : table));
  const turn = (value: Value): Value => rotate(g, value, cosines, sines, n.flag("interleaved"));
  return x.shape.length === 4 ? turn(x) : mergeHeads(g, turn(splitHeads(g, x, heads())));
}

export const ATTENTION: OperatorTable = {
  Attention: onFloats(attention),
  LinearAttention: onFloats(linearAttention),
  RotaryEmbedding: onFloats((n) => {
    const positions = n.optional(3, 2);
    const tables = [1, 2].map((i) =>
      positions ? ops.take(n.g, n.input(i, 2), 0, fromStart(n, "a position", positions), n.name) : n.input(i, 3),
    );
    return rotaryEmbedding(n, tables, () => n.positive("num_heads"));
  }),
};

export const PREVIEW: OperatorTable = { FlexAttention: onFloats(flexAttention) };
