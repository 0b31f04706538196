/** Counting the n-grams of integer tokens. */

import { fromElements } from "../../graph/data.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";

/** Each number of skipped tokens is a pass of its own. Real models skip two or three. */
const MAX_SKIPS = 256;

/** How often each of [grams, length] occurs in each row of `tokens`, with its parts `gap` apart. */
function occurrences({ g }: OnnxNode, tokens: Value, grams: Value, length: number, gap: number): Value {
  const count = ops.greaterSize(g, sz.sub(tokens.shape[1], (length - 1) * gap), 0);
  const [runs] = g.emit({ kind: "window", axis: 1, count, taps: length, stride: 1, dilation: gap }, [tokens]);
  return ops.sum(g, g.cast(ops.min(g, ops.equal(g, ops.unsqueeze(g, runs, 2), grams), 3), "float32"), 1);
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
    const grams = g.constant(fromElements("int64", [Math.floor(parts.length / length), length], parts));
    const wanted = length >= n.int("min_gram_length") && length <= n.int("max_gram_length");
    const gaps = wanted ? 1 + (length === 1 ? 0 : n.int("max_skip_count")) : 0;
    return Array.from({ length: gaps }, (_, skips) => occurrences(n, tokens, grams, length, skips + 1)).reduce(
      (total, count) => ops.add(g, total, count),
      g.full("float32", [tokens.shape[0], grams.shape[0]], 0),
    );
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
