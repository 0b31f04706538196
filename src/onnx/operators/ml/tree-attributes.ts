/** Reads the trees of an ensemble from its attributes, in either of the two forms that ONNX has for them. */

import type { OnnxNode } from "../../node.ts";
import { type Leaf, MODES, type Split, type Trees } from "./forest-tables.ts";

/** Lists of one length, by the ends of their names. */
function columnsOf(n: OnnxNode, prefix: string, names: readonly string[]): Float64Array[] {
  const columns = names.map((name) => n.elements(`${prefix}_${name}`));
  const odd = columns.findIndex(({ length }) => length !== columns[0].length);
  return odd < 0 ? columns : n.fail(`${prefix}_${names[odd]} and ${prefix}_${names[0]} differ in length`);
}

function checked(n: OnnxNode, what: string, position: number, count: number): number {
  return position >= 0 && position < count ? position : n.fail(`a tree names the ${what} ${position}, of ${count}`);
}

/** For `TreeEnsembleClassifier` and `TreeEnsembleRegressor`, where a node is known by its tree's number and its own. */
export function numberedTrees(n: OnnxNode, prefix: "class" | "target", features: number, targets: number): Trees {
  const [trees, ids, columns, values, trues, falses] = columnsOf(n, "nodes", [
    "treeids",
    "nodeids",
    "featureids",
    "values",
    "truenodeids",
    "falsenodeids",
  ]);
  const [modes, missing] = [n.strings("nodes_modes") ?? [], n.elements("nodes_missing_value_tracks_true")];
  const positions = new Map<number, Map<number, number>>();
  for (const [i, tree] of trees.entries()) {
    const own = positions.get(tree) ?? new Map<number, number>();
    if (own.has(ids[i])) n.fail(`tree ${tree} has two nodes numbered ${ids[i]}`);
    positions.set(tree, own.set(ids[i], i));
  }
  const find = (tree: number, id: number): number =>
    positions.get(tree)?.get(id) ?? n.fail(`tree ${tree} has no node ${id}`);
  const nodes = Array.from(trees, (tree, i): Split | Leaf => {
    if (modes[i] === "LEAF") return { votes: [] };
    return {
      mode: MODES.find((mode) => modes[i] === `BRANCH_${mode}`) ?? n.fail(`a node has the unknown mode "${modes[i]}"`),
      feature: checked(n, "feature", columns[i], features),
      values: [values[i]],
      missingIsTrue: missing[i] === 1,
      whenTrue: find(tree, trues[i]),
      whenFalse: find(tree, falses[i]),
    };
  });
  const [leafTrees, leafIds, leafTargets, weights] = columnsOf(n, prefix, ["treeids", "nodeids", "ids", "weights"]);
  for (const [i, tree] of leafTrees.entries()) {
    const node = nodes[find(tree, leafIds[i])];
    // Old converters gave weights to inner nodes too, which no row ends at.
    if ("votes" in node) node.votes.push([checked(n, prefix, leafTargets[i], targets), weights[i]]);
  }
  return { nodes, roots: [...positions.values()].map(([[, first]]) => first), targets };
}

/** For `TreeEnsemble`, which lists its inner nodes and its leaves apart. */
export function listedTrees(n: OnnxNode, features: number, targets: number): Trees {
  const [modes, columns, values, trues, falses, trueLeaves, falseLeaves] = columnsOf(n, "nodes", [
    "modes",
    "featureids",
    "splits",
    "truenodeids",
    "falsenodeids",
    "trueleafs",
    "falseleafs",
  ]);
  const [leafTargets, weights] = columnsOf(n, "leaf", ["targetids", "weights"]);
  const [missing, members] = [n.elements("nodes_missing_value_tracks_true"), n.elements("membership_values")];
  let setStart = 0;
  /** A NaN ends each set. */
  const nextSet = (): number[] => {
    const rest = members.subarray(setStart);
    const length = rest.findIndex(Number.isNaN);
    if (length < 0) n.fail("membership_values has too few sets");
    setStart += length + 1;
    return [...rest.subarray(0, length)];
  };
  const child = (position: number, isLeaf: number): number =>
    isLeaf ? modes.length + checked(n, "leaf", position, weights.length) : checked(n, "node", position, modes.length);
  const splits = Array.from(modes, (number, i): Split => {
    const mode = MODES[number] ?? n.fail(`a node has the unknown mode ${number}`);
    return {
      mode,
      feature: checked(n, "feature", columns[i], features),
      values: mode === "MEMBER" ? nextSet() : [values[i]],
      missingIsTrue: missing[i] === 1,
      whenTrue: child(trues[i], trueLeaves[i]),
      whenFalse: child(falses[i], falseLeaves[i]),
    };
  });
  const leaves = Array.from(
    weights,
    (weight, i): Leaf => ({ votes: [[checked(n, "target", leafTargets[i], targets), weight]] }),
  );
  return {
    nodes: [...splits, ...leaves],
    roots: Array.from(n.elements("tree_roots"), (root) => child(root, 0)),
    targets,
  };
}
