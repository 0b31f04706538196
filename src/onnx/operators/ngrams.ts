/** Counting the n-grams of integer tokens. */

import type { Builder } from "../../graph/builder.ts";
import { fromElements } from "../../graph/data.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";
import { positionsAmong } from "./lookup.ts";

/** Each number of skipped tokens is a pass of its own. Real models skip two or three. */
const MAX_SKIPS = 256;

/**
 * For each place in each row of `tokens`, the position among `grams` of the one that starts there with its parts `gap` apart,
 * or -1. The grams are a trie, which is walked one part at a time: an edge is a node's number and a token's.
 */
function gramsAt(g: Builder, tokens: Value, grams: readonly (readonly bigint[])[], gap: number): Value {
  const [{ length }] = grams;
  const count = ops.greaterSize(g, sz.sub(tokens.shape[1], (length - 1) * gap), 0);
  const [runs] = g.emit({ kind: "window", axis: 1, count, taps: length, stride: 1, dilation: gap }, [tokens]);
  const partAt = (i: number): Value => {
    const parts = grams.map((gram) => gram[i]);
    return positionsAmong(g, parts, ops.squeeze(g, ops.narrow(g, runs, 2, i, 1), 2));
  };
  /** As `positionsAmong` finds each: the last of its equals. */
  const numbered = (keys: readonly bigint[]): bigint[] => {
    const last = new Map(keys.map((key, position) => [key, BigInt(position)]));
    return keys.map((key) => last.get(key) as bigint);
  };
  let [nodes, reached] = [numbered(grams.map(([first]) => first)), partAt(0)];
  // With this factor, an edge with a -1 in it is no other edge.
  const radix = BigInt(grams.length + 1);
  for (let i = 1; i < length; i++) {
    const edges = numbered(grams.map((gram) => gram[i])).map((token, gram) => nodes[gram] * radix + token);
    const taken = ops.add(g, ops.mul(g, g.cast(reached, "int64"), radix), g.cast(partAt(i), "int64"));
    [nodes, reached] = [numbered(edges), positionsAmong(g, edges, taken)];
  }
  return reached;
}

function tfIdfVectorizer(n: OnnxNode): Value {
  const [{ g }, x] = [n, n.input(0, 1, 2)];
  const tokens = g.cast(x.shape.length === 1 ? ops.unsqueeze(g, x, 0) : x, "int64");
  const [starts, slots] = ["ngram_counts", "ngram_indexes"].map((name) => n.ints(name) ?? n.missing(name));
  // Tokens may be hashes, whose 64 bits no number holds.
  const pool = n.ints("pool_int64s") ? (n.attribute("pool_int64s") as readonly bigint[]) : n.missing("pool_int64s");
  if (n.int("max_skip_count") > MAX_SKIPS) n.fail(`it skips more than ${MAX_SKIPS} tokens`, "limit");
  // The pool lists all its unigrams, then all its bigrams, and so on.
  const counts = starts.map((start, i) => {
    const [length, parts] = [i + 1, pool.slice(start, starts[i + 1])];
    const grams = Array.from({ length: Math.floor(parts.length / length) }, (_, gram) =>
      parts.slice(gram * length, (gram + 1) * length),
    );
    const wanted = grams.length > 0 && length >= n.int("min_gram_length") && length <= n.int("max_gram_length");
    const gaps = wanted ? 1 + (length === 1 ? 0 : n.int("max_skip_count")) : 0;
    // What is no gram is counted in one spare column at the end.
    const totals = Array.from({ length: gaps }, (_, skips) => gramsAt(g, tokens, grams, skips + 1)).reduce(
      (soFar, found) => ops.scatter(g, soFar, 1, found, g.full("float32", found.shape, 1), "add"),
      g.full("float32", [tokens.shape[0], grams.length + 1], 0),
    );
    return ops.narrow(g, totals, 1, 0, grams.length);
  });
  const blank = g.full("float32", [tokens.shape[0], slots.reduce((most, slot) => Math.max(most, slot + 1), 0)], 0);
  const indices = g.constant(fromElements("int64", [slots.length], slots));
  const frequencies = ops.indexPut(g, blank, 1, indices, ops.concat(g, counts, 1), "add", n.name);
  const [mode, weights = []] = [n.choice("mode", "TF", "IDF", "TFIDF"), n.floats("weights")];
  const terms = mode === "IDF" ? ops.minimum(g, frequencies, 1) : frequencies;
  const weighted =
    mode !== "TF" && weights.length > 0
      ? ops.mul(g, terms, g.constant(fromElements("float32", [weights.length], weights)))
      : terms;
  return x.shape.length === 1 ? ops.squeeze(g, weighted, 0) : weighted;
}

export const COUNTING: OperatorTable = { TfIdfVectorizer: tfIdfVectorizer };
