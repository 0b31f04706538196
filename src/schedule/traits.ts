/** What fusion needs to know of each value before it decides anything: one pass, from the inputs on. */

import { countUses, type Graph, isKind, type Node, symbolsOf, uniformValue, type Value } from "../graph/graph.ts";
import { regionsOf } from "../graph/primitives.ts";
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
  /** For a fixed value, the bytes of the constants that it is computed from, element by element. */
  readonly sourceBytes: number;
}

/** A transcendental function is about this many plain operations. */
const TRANSCENDENTAL_COST = 10;
const CHEAP_FUNCTIONS: readonly string[] = ["neg", "abs", "not", "floor", "ceil", "trunc", "round"];

export function findTraits(graph: Graph): Map<Value, Traits> {
  const uses = countUses(graph);
  const traits = new Map<Value, Traits>();
  const visit = (region: Graph): void => {
    const inMemory = { region, fixed: false, generated: false, cost: 0, epilogue: false, sourceBytes: Infinity };
    for (const input of region.inputs) traits.set(input, { ...inMemory, uses: uses.get(input) ?? 0 });
    for (const node of region.nodes) {
      regionsOf(node.op).forEach(visit);
      const operands = node.inputs.map((input) => traits.get(input) as Traits);
      const own = { ...inMemory, fixed: isFixed(node, operands), ...fusedTraits(node, operands) };
      for (const output of node.outputs) traits.set(output, { ...own, uses: uses.get(output) ?? 0 });
    }
  };
  visit(graph);
  return traits;
}

function isFixed(node: Node, operands: readonly Traits[]): boolean {
  // Indexing can fail, and must do so only in a run that needs it. Control flow and routines need a run's frame.
  const needsRun = ["gather", "scatter", "loop", "branch", "routine", "extent"].includes(node.op.kind);
  return !needsRun && operands.every(({ fixed }) => fixed) && symbolsOf(node).length === 0;
}

function fusedTraits(node: Node, operands: readonly Traits[]): Partial<Traits> {
  const role = ROLES[node.op.kind];
  if (isKind(node, "constant")) {
    return { generated: uniformValue(node.outputs[0]) !== undefined, sourceBytes: node.op.data.bytes.length };
  }
  if (role === "source") return { generated: true, sourceBytes: 0 };
  if (role === "contract") return { epilogue: true };
  if (role !== "map" && role !== "layout") return {};
  const transcendental = isKind(node, "unary")
    ? !CHEAP_FUNCTIONS.includes(node.op.fn)
    : isKind(node, "binary") && node.op.fn === "pow";
  return {
    generated: operands.every(({ generated }) => generated),
    sourceBytes: operands.reduce((sum, { sourceBytes }) => sum + sourceBytes, 0),
    cost: operands.reduce(
      (sum, { cost }) => sum + cost,
      role === "layout" ? 0 : transcendental ? TRANSCENDENTAL_COST : 1,
    ),
    epilogue: !isKind(node, "broadcast") && operands.some(({ epilogue, uses }) => epilogue && uses === 1),
  };
}
