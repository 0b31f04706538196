/** What fusion needs to know of each value before it decides anything: one pass, from the inputs on. */

import { byteLengthOf } from "../graph/data.ts";
import { countUses, type Graph, isKind, type Node, symbolsOf, uniformValue, type Value } from "../graph/graph.ts";
import { costOf, regionsOf } from "../graph/primitives.ts";
import { ROLES } from "./indexing.ts";

export interface Traits {
  /** The graph or region that makes it. */
  readonly region: Graph;
  /** How many operands and results it is. */
  uses: number;
  /** It depends on constants alone, so it can be computed once, at load. */
  readonly fixed: boolean;
  /** It is made of indices and literals, with no load. */
  readonly generated: boolean;
  /** The operations that recomputing it would repeat, if nothing before it were stored that need not be. */
  readonly cost: number;
  /** It can be the epilogue of a contraction, which must be stored in any case. */
  readonly epilogue: boolean;
  /** Numbers the latest contraction that it is computed from element by element, however often that is used. 0 for none. */
  readonly product: number;
  /** For a fixed value, the bytes of the constants that it is computed from, element by element. */
  readonly sourceBytes: number;
}

type Fused = Pick<Traits, "generated" | "cost" | "epilogue" | "product" | "sourceBytes">;

const IN_MEMORY: Fused = { generated: false, cost: 0, epilogue: false, product: 0, sourceBytes: Infinity };

export function findTraits(graph: Graph): Map<Value, Traits> {
  const uses = countUses(graph);
  const traits = new Map<Value, Traits>();
  const visit = (region: Graph): void => {
    const note = (value: Value, fixed: boolean, { generated, cost, epilogue, product, sourceBytes }: Fused): void =>
      void traits.set(value, {
        region,
        uses: uses.get(value) ?? 0,
        fixed,
        generated,
        cost,
        epilogue,
        product,
        sourceBytes,
      });
    for (const input of region.inputs) note(input, false, IN_MEMORY);
    for (const node of region.nodes) {
      regionsOf(node.op).forEach(visit);
      const operands = node.inputs.map((input) => traits.get(input) as Traits);
      for (const output of node.outputs)
        note(output, isFixed(node, operands), fusedTraits(node, operands, traits.size));
    }
  };
  visit(graph);
  return traits;
}

function isFixed(node: Node, operands: readonly Traits[]): boolean {
  // Indexing can fail, and must do so only in a run that needs it. Control flow and routines need a run's frame.
  const needsRun = ["gather", "scatter", "loop", "branch", "layer", "call", "routine", "procedure", "extent"].includes(
    node.op.kind,
  );
  return !needsRun && operands.every(({ fixed }) => fixed) && symbolsOf(node).length === 0;
}

function fusedTraits(node: Node, operands: readonly Traits[], position: number): Fused {
  const role = ROLES[node.op.kind];
  if (isKind(node, "constant")) {
    return {
      ...IN_MEMORY,
      generated: uniformValue(node.outputs[0]) !== undefined,
      sourceBytes: byteLengthOf(node.op.data.dtype, node.op.data.shape),
    };
  }
  if (role === "source") return { ...IN_MEMORY, generated: true, sourceBytes: 0 };
  if (role === "contract") return { ...IN_MEMORY, epilogue: true, product: position };
  if (role !== "map" && role !== "layout") return IN_MEMORY;
  return {
    generated: operands.every(({ generated }) => generated),
    sourceBytes: operands.reduce((sum, { sourceBytes }) => sum + sourceBytes, 0),
    cost: operands.reduce((sum, { cost }) => sum + cost, role === "layout" ? 0 : costOf(node.op)),
    epilogue: !isKind(node, "broadcast") && operands.some(({ epilogue, uses }) => epilogue && uses === 1),
    product: isKind(node, "broadcast") ? 0 : operands.reduce((latest, { product }) => Math.max(latest, product), 0),
  };
}
