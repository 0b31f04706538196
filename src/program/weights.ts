/** A program's weights by name: its constants, and the tensors of its `Constant` nodes, as Paddle's models have them. */

import { TensorkilnError } from "../error.ts";
import type { Constant } from "../graph/constant.ts";
import { formatType, type TensorType } from "../graph/graph.ts";
import { isTensor, type SourceGraph, type SourceNode } from "../graph/source.ts";

function weightOf({ operator, domain, attributes }: SourceNode): Constant | undefined {
  const value = attributes.get("value") ?? null;
  return operator === "Constant" && domain === "" && isTensor(value) ? value : undefined;
}

export function weightsOf({ constants, nodes }: SourceGraph): Map<string, Constant> {
  const weights = new Map(constants);
  for (const node of nodes) {
    const weight = weightOf(node);
    if (weight) weights.set(node.outputs[0], weight);
  }
  return weights;
}

/** The graph with no definition for these weights, once they are checked against the types of what replaces them. */
export function withoutWeights(
  operation: string,
  graph: SourceGraph,
  types: ReadonlyMap<string, TensorType>,
): SourceGraph {
  const own = weightsOf(graph);
  for (const [name, type] of types) {
    const weight = own.get(name);
    if (!weight) throw new TensorkilnError("argument", `${operation}: there is no weight named "${name}"`);
    // An axis that is open under `jit` is checked as the graph is built.
    const shape = type.shape.map((size, axis) => (typeof size === "number" ? size : weight.shape[axis]));
    if (formatType({ ...type, shape }) !== formatType(weight)) {
      const problem = `the weight "${name}" is ${formatType(weight)}, not ${formatType(type)}`;
      throw new TensorkilnError(type.dtype === weight.dtype ? "shape" : "dtype", `${operation}: ${problem}`);
    }
  }
  return {
    ...graph,
    constants: new Map([...graph.constants].filter(([name]) => !types.has(name))),
    nodes: graph.nodes.filter((node) => !(weightOf(node) && types.has(node.outputs[0]))),
  };
}
