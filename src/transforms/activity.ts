/** Finds the values that a derivative passes through. */

import { isFloat } from "../graph/dtype.ts";
import type { Graph, Value } from "../graph/graph.ts";
import { dataEdges, type Edge, reachable } from "./dataflow.ts";

/**
 * The floats on a path of floats from one of `inputs` to one of `outputs`. Differentiating any other value would do
 * worse than waste time: its zero derivative times an infinite one is NaN.
 */
export function activeValues(graph: Graph, inputs: readonly Value[], outputs: readonly Value[]): Set<Value> {
  const edges = dataEdges(graph).filter((ends) => ends.every(({ dtype }) => isFloat(dtype)));
  const reversed = edges.map(([from, to]): Edge => [to, from]);
  const useful = reachable(reversed, outputs);
  return new Set([...reachable(edges, inputs)].filter((value) => useful.has(value) && isFloat(value.dtype)));
}
