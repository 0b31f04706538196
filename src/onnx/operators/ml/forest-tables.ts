/**
 * From decision trees to the tables of the `forest` routine, whose only test is whether an integer key is at most another.
 *
 * Keys are in the order of the numbers that they stand for, so any comparison cuts them into intervals, each of which goes
 * one way. A node with several cuts becomes a search among them. A NaN has the greatest key in its feature's own column, and
 * the least in a second column, so it goes with the last interval or the first.
 */

import { TensorkilnError } from "../../../error.ts";
import { fromElements, fromStorage, type TensorData } from "../../../graph/data.ts";
import { overLimit } from "../../../graph/limits.ts";
import { FOREST_NODE } from "../../../graph/routines.ts";

/** In the order of `TreeEnsemble`'s numbers for them. */
export const MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"] as const;

export interface Split {
  readonly mode: (typeof MODES)[number];
  readonly feature: number;
  /** One, or for `MEMBER` any number. */
  readonly values: readonly number[];
  readonly missingIsTrue: boolean;
  /** The positions of its children among the nodes. */
  readonly whenTrue: number;
  readonly whenFalse: number;
}

export interface Leaf {
  readonly votes: (readonly [target: number, weight: number])[];
}

export interface Trees {
  readonly nodes: readonly (Split | Leaf)[];
  readonly roots: readonly number[];
  readonly targets: number;
}

export interface Layout {
  readonly dtype: "float32" | "float64";
  /** Whether the greatest weight counts, and not the sum. */
  readonly greatest: boolean;
  /** The columns of each kind. */
  readonly features: number;
  keyOf(value: number): number;
}

export interface Tables {
  readonly nodes: TensorData;
  readonly trees: TensorData;
  readonly leaves: TensorData;
  readonly needsSecondColumns: boolean;
}

/** A node of the table. Its children are a pair, and nodes that lead to the same place share that. */
interface Entry {
  readonly threshold: number;
  readonly column: number;
  readonly pair: number | undefined;
  readonly leaf: number;
  /** The target of every leaf below it, if they have just one. */
  readonly target: number | undefined;
}

export const GREATEST_KEY: number = 2 ** 31 - 1;
const MAX_LEAF_WEIGHTS = 2 ** 27 - 1;

export function tablesOf({ nodes, roots, targets }: Trees, layout: Layout): Tables {
  const pairs: (readonly [Entry, Entry])[] = [];
  const leaves: Leaf[] = [];
  const entries: Entry[] = [];

  const search = (column: number, cuts: readonly number[], ways: readonly Entry[]): Entry => {
    if (cuts.length === 0) return ways[0];
    const middle = cuts.length >> 1;
    const low = search(column, cuts.slice(0, middle), ways.slice(0, middle + 1));
    const high = search(column, cuts.slice(middle + 1), ways.slice(middle + 1));
    const target = low.target === high.target ? low.target : undefined;
    return { threshold: cuts[middle], column, pair: pairs.push([low, high]) - 1, leaf: 0, target };
  };
  for (const position of childrenFirst(nodes, roots)) {
    const node = nodes[position];
    if ("votes" in node) {
      const target = node.votes.length === 1 ? node.votes[0][0] : undefined;
      entries[position] = { threshold: GREATEST_KEY, column: 0, pair: undefined, leaf: leaves.push(node) - 1, target };
    } else {
      const { column, cuts, outcomes } = intervalsOf(node, layout);
      entries[position] = search(
        column,
        cuts,
        outcomes.map((isTrue) => entries[isTrue ? node.whenTrue : node.whenFalse]),
      );
    }
  }

  // Later pairs go first, so that every node is before its children.
  const tops = roots.map((root) => entries[root]);
  const all = tops.concat(pairs.toReversed().flat());
  const table = new Int32Array(all.length * FOREST_NODE.size);
  for (const [i, { threshold, column, pair, leaf }] of all.entries()) {
    table.set([threshold, column, pair === undefined ? i : all.length - 2 * (pair + 1), leaf], i * FOREST_NODE.size);
  }
  // Boosting gives each class its own trees, whose leaves then need only one weight.
  const isNarrow = tops.every(({ target }) => target !== undefined);
  return {
    nodes: fromStorage("int32", [all.length, FOREST_NODE.size], table),
    trees: fromElements(
      "int32",
      [tops.length, 2],
      tops.flatMap(({ target }, root) => [root, isNarrow ? (target as number) : 0]),
    ),
    leaves: weightsOf(leaves, isNarrow ? 1 : targets, layout),
    needsSecondColumns: all.some(({ column }) => column >= layout.features),
  };
}

/** Interval i ends at `cuts[i]`, and the last has no end. */
function intervalsOf(
  split: Split,
  { features, keyOf }: Layout,
): { column: number; cuts: number[]; outcomes: boolean[] } {
  const { mode, feature, values } = split;
  // No number compares with a NaN.
  const keys = [...new Set(values.filter((value) => !Number.isNaN(value)).map(keyOf))].sort((a, b) => a - b);
  const isOrdering = !["EQ", "NEQ", "MEMBER"].includes(mode);
  const cuts = keys.flatMap((key) => (!isOrdering ? [key - 1, key] : mode === "LT" || mode === "GTE" ? key - 1 : key));
  const first = mode === "NEQ" || (cuts.length > 0 && (mode === "LEQ" || mode === "LT"));
  const outcomes = Array.from({ length: cuts.length + 1 }, (_, i) => (i % 2 === 0) === first);
  const missing = split.missingIsTrue || mode === "NEQ";
  if (outcomes.at(-1) === missing) return { column: feature, cuts, outcomes };
  if (outcomes[0] === missing) return { column: features + feature, cuts, outcomes };
  return { column: feature, cuts: [...cuts, GREATEST_KEY - 1], outcomes: [...outcomes, missing] };
}

/** The positions of the nodes that the roots lead to. A tree may be deeper than the stack. */
function childrenFirst(nodes: Trees["nodes"], roots: readonly number[]): number[] {
  const [OPEN, DONE] = [1, 2];
  const states = new Uint8Array(nodes.length);
  const order: number[] = [];
  const stack = roots.toReversed();
  while (stack.length > 0) {
    const position = stack[stack.length - 1];
    const node = nodes[position];
    if (node === undefined) throw new TensorkilnError("model", "a tree leads to a node that it lacks");
    const children = "votes" in node || states[position] ? [] : [node.whenTrue, node.whenFalse];
    if (children.length > 0) states[position] = OPEN;
    if (children.some((child) => states[child] === OPEN)) throw new TensorkilnError("model", "a tree has a cycle");
    if (children.length > 0) stack.push(...children);
    else if (states[stack.pop() as number] !== DONE) {
      states[position] = DONE;
      order.push(position);
    }
  }
  return order;
}

function weightsOf(leaves: readonly Leaf[], width: number, { dtype, greatest }: Layout): TensorData {
  if (leaves.length * width > MAX_LEAF_WEIGHTS) throw overLimit("the trees have too many weights", MAX_LEAF_WEIGHTS);
  const weights = new (dtype === "float32" ? Float32Array : Float64Array)(leaves.length * width).fill(
    greatest ? -Infinity : 0,
  );
  for (const [i, { votes }] of leaves.entries()) {
    for (const [target, weight] of votes) {
      const at = i * width + (target % width);
      weights[at] = greatest ? Math.max(weights[at], weight) : weights[at] + weight;
    }
  }
  return fromStorage(dtype, [leaves.length, width], weights);
}
