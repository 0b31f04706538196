/** Leads from a launch back to the source program: the nodes whose work it does, and the weights that it reads. */

import { type Node, uniformValue, type Value } from "../graph/graph.ts";
import { launchesOf } from "../image/plan.ts";
import type { Launch, Origin, Plan, PlanBuffer } from "./plan.ts";

/** Names, each once, operands first. The nodes of a traced function have none. */
export interface Sources {
  readonly operators: readonly string[];
  readonly nodes: readonly string[];
  readonly weights: readonly string[];
}

/** By the name of a node. */
export type Operators = ReadonlyMap<string, string>;

export const operatorsAmong = (nodes: readonly string[], operators: Operators): string[] => [
  ...new Set(nodes.flatMap((node) => operators.get(node) ?? [])),
];

/** A launch that only prepares memory, as by packing an operand, works for the next that uses that memory. */
export function sourcesOf(launch: Launch, plan: Plan, operators: Operators): Sources {
  const { origins, buffers } = launch;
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
        // A node takes the place of its last part, so an Add that spreads its bias still follows the product.
        nodes.delete(sourceOf(node, origin));
        nodes.add(sourceOf(node, origin));
      } else if (holdsWeights(buffer)) for (const name of weightsIn(value, origin)) weights.add(name);
    };
    visit(origin.value);
  }
  nodes.delete("");
  if (nodes.size === 0 && operators.size > 0) {
    const launches = launchesOf(plan);
    const user = launches.slice(launches.indexOf(launch) + 1).find((later) => later.buffers.includes(buffers[0]));
    if (user) return { ...sourcesOf(user, plan, operators), weights: [...weights] };
  }
  return { operators: operatorsAmong([...nodes], operators), nodes: [...nodes], weights: [...weights] };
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
