/**
 * Ranges, windows and the coordinates of a resize are worked out in float64, from sizes and scalars alone, and then
 * rounded. For a GPU with no float64 the host makes these tables, and passes them as further inputs.
 */

import { interpret } from "../../backends/reference/interpret.ts";
import { Facts } from "../../graph/facts.ts";
import { type Graph, isKind, type Node, resizedSymbols, symbolsOf, type Value } from "../../graph/graph.ts";
import { mapSizes } from "../../graph/primitives.ts";
import { Replay } from "../../graph/replay.ts";
import { Rewriter } from "../../optimize/rewrite.ts";
import { ROLES } from "../../schedule/indexing.ts";
import { allNodes } from "../../transforms/flow.ts";
import type { Call } from "../device.ts";

export interface Tabulated {
  readonly graph: Graph;
  /** A call of the original graph, as a call of this one. */
  complete(call: Call): Call;
}

const isWide = ({ dtype }: Value): boolean => dtype === "float64";

export function tabulate(graph: Graph): Tabulated {
  const scalars = graph.inputs.filter((input) => isWide(input) && input.shape.length === 0);
  const known = nodesBeforeRun(graph, scalars);
  const rounding = known.filter(({ inputs, outputs }) => inputs.some(isWide) && !outputs.some(isWide));
  if (rounding.length === 0) return { graph, complete: (call) => call };

  const g = new Rewriter(new Facts(), []);
  const inputs = graph.inputs.map((input) => g.input(input));
  const outputs = rounding.map((node) => node.outputs[0]);
  const supplied = new Map(rounding.map((node, i) => [node, g.input(outputs[i])]));
  const tables: Graph = { inputs: scalars, nodes: neededFor(outputs, known), outputs, captures: [] };
  return {
    graph: g.finish(new Supplying(g, supplied).graph(graph, inputs)),
    complete(call: Call): Call {
      const args = scalars.map((scalar) => call.inputs[graph.inputs.indexOf(scalar)]);
      return { ...call, inputs: [...call.inputs, ...interpret(tables, args, call.bindings)] };
    },
  };
}

/** The nodes, in regions too, that need only constants, a call's sizes and `scalars`, and that cannot fail. */
function nodesBeforeRun(graph: Graph, scalars: readonly Value[]): Node[] {
  const nodes = allNodes(graph);
  const late = new Set(nodes.flatMap((node) => [...node.binds, ...(isKind(node, "loop") ? resizedSymbols(node) : [])]));
  const known = new Set(scalars);
  return nodes.filter((node) => {
    const role = ROLES[node.op.kind];
    if (role === "assembly" || role === "contract" || isKind(node, "gather")) return false;
    if (!node.inputs.every((input) => known.has(input)) || symbolsOf(node).some((name) => late.has(name))) return false;
    known.add(node.outputs[0]);
    return true;
  });
}

function neededFor(outputs: readonly Value[], nodes: readonly Node[]): Node[] {
  const needed = new Set(outputs);
  for (const value of needed) for (const input of value.node?.inputs ?? []) needed.add(input);
  return nodes.filter((node) => needed.has(node.outputs[0]));
}

class Supplying extends Replay {
  private readonly supplied: ReadonlyMap<Node, Value>;

  constructor(g: Rewriter, supplied: ReadonlyMap<Node, Value>) {
    super(g);
    this.supplied = supplied;
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    const table = this.supplied.get(node);
    if (table) return [table];
    return isKind(node, "check")
      ? this.g.emit(
          mapSizes(node.op, (size) => this.size(size)),
          [],
        )
      : super.copy(node, inputs);
  }
}
