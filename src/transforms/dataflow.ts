/** Which values of a graph affect which others, followed through its regions. */

import { type Graph, isKind, loopParts, type Node, type Value } from "../graph/graph.ts";
import { regionsOf } from "../graph/primitives.ts";

/** The contents of `to` are computed from those of `from`. */
export type Edge = readonly [from: Value, to: Value];

/** The nodes of a graph and of its regions, at every depth. */
export const allNodes = (graph: Graph): Node[] =>
  graph.nodes.flatMap((node) => [node, ...regionsOf(node.op).flatMap(allNodes)]);

const pair = (from: readonly Value[], to: readonly Value[]): Edge[] => from.map((value, i) => [value, to[i]]);

/** Conditions are left out: they choose among values, and are no part of them. */
export const dataEdges = (graph: Graph): Edge[] =>
  allNodes(graph).flatMap((node): Edge[] => {
    if (isKind(node, "branch")) return regionsOf(node.op).flatMap((region) => pair(region.outputs, node.outputs));
    if (!isKind(node, "loop")) return node.inputs.flatMap((input) => node.outputs.map((to): Edge => [input, to]));
    const { initial, state, next, final, scanned, slices, emitted, collected } = loopParts(node);
    return pair(
      [...initial, ...next, ...state, ...scanned, ...emitted],
      [...state, ...state, ...final, ...slices, ...collected],
    );
  });

/** The sources, and all that edges lead to from them. */
export function reachable(edges: readonly Edge[], sources: readonly Value[]): Set<Value> {
  const successors = new Map<Value, Value[]>();
  for (const [from, to] of edges) successors.get(from)?.push(to) ?? successors.set(from, [to]);
  const reached = new Set(sources);
  // A set's iterator also visits what is added on the way.
  for (const value of reached) for (const successor of successors.get(value) ?? []) reached.add(successor);
  return reached;
}
