/** Inputs at the edges of each operation of the catalogue: zeros of both signs, ties, infinities, NaN and empty axes. */

import type { Random } from "../test/random.ts";
import { draw, drawSizes, type Entry, type Sample } from "../test/tensor/catalogue.ts";

export type Edge = "ties" | "extremes" | "infinities" | "NaN" | "masks" | "empty";

type Change = (value: number, random: Random) => number;

const sometimes =
  (chance: number, values: readonly number[]): Change =>
  (value, random) =>
    random.chance(chance) ? random.pick(values) : value;

/** What each edge does to a float. Huge values all differ, since the order of a sum decides what equal ones leave. */
const CHANGES: Readonly<Record<Edge, Change>> = {
  ties: sometimes(1, [0, -0, 1, -1]),
  extremes: (value, random) => value * sometimes(0.3, [1e-100, 1e100, 40, 800])(1, random),
  infinities: sometimes(0.1, [Infinity, -Infinity]),
  NaN: sometimes(0.1, [Number.NaN]),
  masks: sometimes(0.6, [-Infinity]),
  empty: (value) => value,
};

const NOT_FINITE: readonly Edge[] = ["infinities", "NaN", "masks"];
const EDGES: readonly Edge[] = ["ties", "extremes", ...NOT_FINITE, "empty"];

/** Where PyTorch is no oracle, by the start of an entry's name. */
const EXCEPTIONS: Readonly<Record<string, readonly Edge[]>> = {
  // PyTorch gives NaN the sign 0.
  "sign ": ["NaN"],
  // A float out of an integer's range saturates here, and is undefined there.
  astype: ["extremes", ...NOT_FINITE],
  // PyTorch folds the mean into the bias, where a huge or infinite weight cancels.
  groupNorm: ["extremes", "infinities", "masks"],
  // 0 to a negative power is infinite, and has no derivative.
  pow: ["ties"],
  // Operands that are not finite give NaN in other places: PyTorch looks for blind queries in the scores, not the mask.
  attention: NOT_FINITE,
  // The weight is filled up with zeros, and 0·∞ reaches the neighbours of an output that is not finite.
  convTranspose: NOT_FINITE,
  // A direction with a NaN may meet any face, and the oracle's matrix product spreads a texel that is not finite.
  cubeFace: ["NaN"],
  sampleCubemap: ["extremes", ...NOT_FINITE],
  // It might never end.
  whileLoop: EDGES,
};

export function edgesOf(name: string): Edge[] {
  const excepted = Object.entries(EXCEPTIONS).flatMap(([start, edges]) => (name.startsWith(start) ? edges : []));
  return EDGES.filter((edge) => !excepted.includes(edge));
}

/** Among equal elements, pooling shares the gradient where PyTorch gives it to the first, and `topk` is stable. */
export const hasOwnTieRule = (name: string): boolean => /^(maxPool|pooling|topk)/.test(name);

export function drawAtEdge(entry: Entry, edge: Edge, random: Random): Sample[] {
  const sizes = { ...drawSizes(random, 2, 6), ...(edge === "empty" && { [random.pick(["a", "b"])]: 0 }) };
  return draw(entry, random, sizes, "float64").map((sample) =>
    sample.dtype === "float64"
      ? { ...sample, values: sample.values.map((value) => CHANGES[edge](value, random)) }
      : sample,
  );
}
