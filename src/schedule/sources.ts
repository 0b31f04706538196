/** Leads from a launch back to the source program: the nodes whose work it does, and the weights that it reads. */

import { type Node, uniformValue, type Value } from "../graph/graph.ts";
import type { Launch, Origin, PlanBuffer } from "./plan.ts";

/** Names, each once, operands first. The nodes of a traced function have none. */
export interface Sources {
  readonly nodes: readonly string[];
  readonly weights: readonly string[];
}

export function sourcesOf({ origins }: Launch): Sources {
  const [nodes, weights] = [new Set<string>(), new Set<string>()];
  for (const origin of origins) {
    const seen = new Set<Value>();
    const visit = (value: Value): void => {
      const { node } = value;
      if (node === undefined || seen.has(value) || uniformValue(value) !== undefined) return;
      seen.add(value);
      const buffer = origin.loaded.get(value);
      if (buffer === undefined) {
        // Of a loop, only the trip numbers are computed in place.
        if (node.op.kind !== "loop" && node.op.kind !== "extent") node.inputs.forEach(visit);
        nodes.add(sourceOf(node, origin));
      } else if (holdsWeights(buffer)) for (const name of weightsIn(value, origin)) weights.add(name);
    };
    visit(origin.value);
  }
  nodes.delete("");
  return { nodes: [...nodes], weights: [...weights] };
}

/** The name of the source node or weight behind one of an origin's nodes, or "". */
export const sourceOf = ({ source }: Node, { renaming }: Origin): string => renaming?.get(source) ?? source;

export const holdsWeights = ({ storage }: PlanBuffer): boolean =>
  storage.kind === "constant" || storage.kind === "derived";

/** The names of the constants that a value is computed from at load, nearest first. A literal is no weight. */
export function weightsIn(fixed: Value, origin: Origin): string[] {
  const names: string[] = [];
  const values = new Set([fixed]);
  for (const value of values) {
    const { node } = value;
    if (node === undefined || uniformValue(value) !== undefined) continue;
    if (node.op.kind === "constant" && node.source !== "") names.push(sourceOf(node, origin));
    for (const input of node.inputs) values.add(input);
  }
  return names;
}
