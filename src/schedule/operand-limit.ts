/** Keeps each kernel within the number of buffers that a shader can bind, by storing what would exceed it. */

import { type Graph, isKind, type Node, uniformValue, type Value } from "../graph/graph.ts";
import { regionsOf } from "../graph/primitives.ts";
import { ROLES } from "./indexing.ts";

/** Adds to `stored`, and gives a test of whether one kernel could compute some values afresh within the limit. */
export function limitOperands(graph: Graph, stored: Set<Value>, limit: number): (values: readonly Value[]) => boolean {
  /** For a value that kernels can compute, the values in memory that they then read. */
  const reads = new Map<Value, ReadonlySet<Value>>();
  const readsOf = (value: Value): ReadonlySet<Value> =>
    (stored.has(value) ? undefined : reads.get(value)) ?? new Set([value]);
  const union = (values: readonly Value[]): Set<Value> => new Set(values.flatMap((value) => [...readsOf(value)]));

  /** Storing an operand makes it one buffer. Of a layout, which may repeat elements, the source is stored. */
  const fit = (operands: readonly Value[], room: number): Set<Value> => {
    while (union(operands).size > room) {
      let widest = operands.reduce((a, b) => (readsOf(b).size > readsOf(a).size ? b : a));
      const layouts: Value[] = [];
      for (; ROLES[(widest.node as Node).op.kind] === "layout"; widest = (widest.node as Node).inputs[0]) {
        layouts.push(widest);
      }
      stored.add(widest);
      for (const layout of layouts) reads.set(layout, readsOf(widest));
    }
    return union(operands);
  };

  const visit = (region: Graph): void => {
    for (const node of region.nodes) {
      regionsOf(node.op).forEach(visit);
      const [value] = node.outputs;
      // A scatter may need a buffer of winners or of offloaded totals, and a reduction one for its results.
      if (isKind(node, "scatter")) {
        fit(node.inputs.slice(1), limit - 1);
        // Its later rounds read the indices and one buffer of totals, and write another.
        fit([node.inputs[1]], limit - 2);
      } else if (isKind(node, "reduce")) reads.set(value, fit(node.inputs, limit - 1).add(value));
      else if (isKind(node, "constant")) reads.set(value, new Set(uniformValue(value) === undefined ? [value] : []));
      else if (ROLES[node.op.kind] !== "assembly") reads.set(value, fit(node.inputs, limit));
    }
  };
  // A value that is stored late is one more buffer for earlier users that also read its operands.
  for (let count = -1; count < stored.size; visit(graph)) count = stored.size;
  return (values) => new Set(values.flatMap((value) => [...(reads.get(value) ?? [value])])).size <= limit;
}
