/** A tree ensemble, one row and one tree at a time. `graph/routines.ts` describes its tables. */

import { elementsOf, fromElements, type TensorData } from "../../graph/data.ts";
import { FOREST_NODE, FOREST_TREE } from "../../graph/routines.ts";

const clamp = (x: number, least: number, greatest: number): number => Math.max(least, Math.min(x, greatest));

export function forest(inputs: readonly TensorData[], greatest: boolean): TensorData {
  const [keys, nodes, trees, leaves, start] = inputs.map((input) => elementsOf(input) as ArrayLike<number>);
  const [[rows, columns], [nodeCount], [treeCount], [leafCount, width], [targets]] = inputs.map(({ shape }) => shape);
  const { dtype } = inputs[4];
  const round = dtype === "float32" ? Math.fround : Number;
  const field = (node: number, name: keyof typeof FOREST_NODE): number =>
    nodes[node * FOREST_NODE.size + FOREST_NODE[name]];
  const leafFrom = (root: number, row: number): number => {
    let node = root;
    while (Math.min(field(node, "next"), nodeCount - 1) > node) {
      const key = keys[row * columns + clamp(field(node, "column"), 0, columns - 1)];
      node = Math.min(field(node, "next") + Number(key > field(node, "threshold")), nodeCount - 1);
    }
    return clamp(field(node, "leaf"), 0, leafCount - 1);
  };

  const results = Array.from({ length: rows * targets }, (_, i) => start[i % targets]);
  for (let row = 0; row < rows; row++) {
    for (let tree = 0; tree < treeCount; tree++) {
      const [root, firstTarget] = [FOREST_TREE.root, FOREST_TREE.firstTarget].map(
        (i) => trees[tree * FOREST_TREE.size + i],
      );
      const leaf = leafFrom(clamp(root, 0, nodeCount - 1), row);
      for (let i = 0; i < width; i++) {
        const [at, term] = [row * targets + clamp(firstTarget, 0, targets - width) + i, leaves[leaf * width + i]];
        results[at] = greatest ? Math.max(results[at], term) : round(results[at] + term);
      }
    }
  }
  return fromElements(dtype, [rows, targets], results);
}
