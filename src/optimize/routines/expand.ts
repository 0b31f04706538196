/** Writes routines with other primitives, so that a CPU runs them as generated code: on its threads, and with fuel. */

import type { Builder } from "../../graph/builder.ts";
import { countUses, type Graph, isKind, type Node, producer, type Value } from "../../graph/graph.ts";
import { FOREST_NODE, type Routine } from "../../graph/routines.ts";
import * as ops from "../../ops/index.ts";
import { allNodes } from "../../transforms/dataflow.ts";
import { type Rewriter, Rewriting, rebuild } from "../rewrite.ts";
import { fourier } from "./fourier.ts";
import { argsort, firstOfArgsort, uniqueRows } from "./sorting.ts";
import { nonMaxSuppression } from "./suppression.ts";

export const expandRoutines = (graph: Graph): Graph =>
  allNodes(graph).some((node) => isKind(node, "routine"))
    ? rebuild(graph, (g) => new Expanding(g, countUses(graph)))
    : graph;

function expand(g: Builder, routine: Routine, inputs: readonly Value[]): readonly Value[] {
  switch (routine.name) {
    case "argsort":
      return [argsort(g, inputs[0], routine.descending)];
    case "uniqueRows":
      return uniqueRows(g, inputs[0], routine.sorted);
    case "fourier":
      return [fourier(g, inputs[0], routine.inverse)];
    case "nonMaxSuppression":
      return [nonMaxSuppression(g, inputs)];
    case "forest":
      return g.emit({ kind: "procedure", procedure: { ...routine, name: "walkTrees" } }, withSafeTables(g, inputs));
    case "derived":
    case "determinant":
      return g.emit({ kind: "routine", routine }, inputs);
  }
}

/** Clamps every number in a forest's tables, so that its kernel need check none. For constant tables that is done at load. */
function withSafeTables(g: Builder, [keys, nodes, trees, leaves, start]: readonly Value[]): Value[] {
  const [[, columns], [nodeCount], [leafCount, width], [targets]] = [keys, nodes, leaves, start].map(
    ({ shape }) => shape as number[],
  );
  const [threshold, column, next, leaf] = ops.split(g, nodes, ops.ones(FOREST_NODE.size), 1);
  const own = ops.positions(g, next.shape, 0);
  const successor = ops.clip(g, next, own, nodeCount - 1);
  const safeNodes = [
    // A walk stays at a leaf, and no node comes after the last.
    ops.where(
      g,
      ops.or(g, ops.equal(g, successor, own), ops.equal(g, successor, nodeCount - 1)),
      2 ** 31 - 1,
      threshold,
    ),
    ops.mul(g, ops.clip(g, column, 0, columns - 1), 4),
    ops.mul(g, ops.sub(g, successor, own), 4 * FOREST_NODE.size),
    ops.clip(g, leaf, 0, leafCount - 1),
  ];
  const [root, firstTarget] = ops.split(g, trees, [1, 1], 1);
  const safeTrees = [ops.clip(g, root, 0, nodeCount - 1), ops.clip(g, firstTarget, 0, targets - width)];
  return [keys, ops.concat(g, safeNodes, 1), ops.concat(g, safeTrees, 1), leaves, start];
}

class Expanding extends Rewriting {
  private readonly uses: ReadonlyMap<Value, number>;

  constructor(g: Rewriter, uses: ReadonlyMap<Value, number>) {
    super(g);
    this.uses = uses;
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    if (isKind(node, "routine")) return expand(this.g, node.op.routine, inputs);
    const first = isKind(node, "slice") ? this.firstOfSort(node) : undefined;
    return first ? [first] : super.copy(node, inputs);
  }

  /** For a slice that takes the start of a sorted axis, as top-k does. The whole sort is then dead. */
  private firstOfSort({ op, inputs: [sliced] }: Node<"slice">): Value | undefined {
    const { g } = this;
    const moved = producer(sliced, "transpose");
    const order = moved?.inputs[0] ?? sliced;
    const sort = producer(order, "routine");
    const axes = moved?.op.axes ?? [...order.shape.keys()];
    const axis = axes.indexOf(axes.length - 1);
    if (sort?.op.routine.name !== "argsort" || op.starts[axis] !== 0 || op.steps[axis] !== 1) return undefined;
    if ([sliced, order].some((value) => this.uses.get(value) !== 1)) return undefined;
    const [starts, shape] = [op.starts, op.shape].map((sizes) => sizes.map((size) => this.size(size)));
    const first = firstOfArgsort(g, this.value(sort.inputs[0]), sort.op.routine.descending, shape[axis]);
    return first && g.slice(g.transpose(first, axes), starts, shape, op.steps);
  }
}
