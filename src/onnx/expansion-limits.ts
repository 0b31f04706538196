/** How large a model is once its functions are expanded, found without expanding them. */

import { TensorkilnError } from "../error.ts";
import { MAX_NESTING, MAX_NODES, overLimit } from "../graph/limits.ts";
import { nestedGraphs, type SourceGraph } from "../graph/source.ts";
import { findFunction } from "./functions.ts";

interface Measure {
  readonly nodes: number;
  readonly depth: number;
}

/** A few kilobytes of functions that each call the next one twice would otherwise expand for ever. */
export function requireWithinLimits(model: SourceGraph): void {
  const measures = new Map<SourceGraph, Measure | "open">();
  const measure = (graph: SourceGraph, level: number): Measure => {
    const known = measures.get(graph);
    if (known === "open") throw new TensorkilnError("model", "a function of the model calls itself");
    if (level + (known?.depth ?? 0) > MAX_NESTING) throw overLimit("graphs and functions nest too deeply", MAX_NESTING);
    if (known) return known;
    measures.set(graph, "open");
    let [nodes, depth] = [graph.nodes.length, 0];
    for (const node of graph.nodes) {
      const callee = findFunction(model, node);
      for (const body of callee ? [callee.body, ...nestedGraphs(node)] : nestedGraphs(node)) {
        const inner = measure(body, level + 1);
        nodes += inner.nodes;
        depth = Math.max(depth, inner.depth + 1);
      }
    }
    measures.set(graph, { nodes, depth });
    return { nodes, depth };
  };
  const { nodes } = measure(model, 0);
  if (nodes > MAX_NODES) throw overLimit(`the model has ${nodes} nodes with its functions expanded`, MAX_NODES);
}
