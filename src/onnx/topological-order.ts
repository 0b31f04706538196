/** The names that a node reads, and an order in which nodes can run. */

import { nestedGraphs, type SourceGraph, type SourceNode } from "../graph/source.ts";

/** A node's inputs, and the names that its nested graphs take from around them. */
export function namesRead(node: SourceNode): readonly string[] {
  const graphs = nestedGraphs(node);
  return graphs.length === 0 ? node.inputs : [...node.inputs, ...graphs.flatMap(freeNames)];
}

/** The names that a graph uses before it defines them. */
function freeNames({ inputs, constants, nodes, outputs }: SourceGraph): string[] {
  const defined = new Set([...inputs.map(({ name }) => name), ...constants.keys()]);
  const free = new Set<string>();
  for (const node of nodes) {
    for (const name of namesRead(node)) if (!defined.has(name)) free.add(name);
    for (const name of node.outputs) defined.add(name);
  }
  for (const { name } of outputs) if (!defined.has(name)) free.add(name);
  return [...free];
}

/**
 * ONNX demands sorted nodes, but tools that edit models append theirs, and other runtimes put up with it. Sorted nodes
 * keep their order. A cycle is broken anywhere, and shows later as a name that is not defined.
 */
export function inRunningOrder(nodes: readonly SourceNode[]): SourceNode[] {
  const producers = new Map<string, SourceNode>();
  for (const node of nodes) for (const name of node.outputs) producers.set(name, node);
  producers.delete("");
  const [entered, sorted] = [new Set<SourceNode>(), new Set<SourceNode>()];
  const stack = nodes.toReversed();
  for (let node = stack.pop(); node !== undefined; node = stack.pop()) {
    if (entered.has(node)) {
      sorted.add(node);
      continue;
    }
    entered.add(node);
    stack.push(node);
    for (const name of namesRead(node)) {
      const producer = producers.get(name);
      if (producer !== undefined && !entered.has(producer)) stack.push(producer);
    }
  }
  return [...sorted];
}

/** The nodes that the graph's outputs need. */
export function liveNodes({ nodes, outputs }: SourceGraph): SourceNode[] {
  const needed = new Set(outputs.map(({ name }) => name));
  const live: SourceNode[] = [];
  for (const node of nodes.toReversed()) {
    if (!node.outputs.some((name) => name !== "" && needed.has(name))) continue;
    live.push(node);
    for (const name of namesRead(node)) needed.add(name);
  }
  return live.reverse();
}
