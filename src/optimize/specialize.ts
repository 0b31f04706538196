/** Turns a source program into a typed graph for one call, with guards that say which other calls it serves. */

import { Builder } from "../graph/builder.ts";
import { type Condition, holds } from "../graph/condition.ts";
import { elementsOf, type TensorData } from "../graph/data.ts";
import type { DType } from "../graph/dtype.ts";
import { Facts, type Origin } from "../graph/facts.ts";
import type { Graph, Value } from "../graph/graph.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import { Replay } from "../graph/replay.ts";
import type { Bindings, Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

/** How a source declares an axis: fixed, named, or free. Axes of one name share a symbol when their sizes agree. */
export type DeclaredSize = number | string | null;

/** A function from tensors to tensors that can write itself into a graph: an ONNX model, or a traced function. */
export interface Source {
  /** For each input, its declared axes. An input with no entry, or of another rank, has only free axes. */
  readonly declared: readonly (readonly DeclaredSize[] | undefined)[];
  expand(g: Builder, inputs: readonly Value[]): readonly Value[];
}

/** What a call must satisfy to use a specialised graph. */
export interface Guards {
  readonly inputs: readonly { readonly dtype: DType; readonly shape: readonly Size[] }[];
  readonly symbols: readonly { readonly name: string; readonly origin: Origin; readonly least: number }[];
  readonly conditions: readonly Condition[];
  readonly pinned: ReadonlyMap<number, TensorData>;
}

export interface Specialized {
  readonly graph: Graph;
  readonly guards: Guards;
}

/** Sizes 0 and 1 are compiled as constants, because broadcasting and reshaping treat them specially. */
const LEAST_SYMBOLIC_SIZE = 2;

/** With `sharesLayers`, what the source repeats may come as one layer and its calls. */
export function specialize(source: Source, args: readonly TensorData[], sharesLayers = false): Specialized {
  const facts = new Facts();
  const g = new Builder(facts, sharesLayers);
  const named = new Map<string, Size>();
  const inputs = args.map((data, input) => {
    const declared = source.declared[input]?.length === data.shape.length ? source.declared[input] : undefined;
    const shape = data.shape.map((size, axis) => {
      const name = declared?.[axis] ?? null;
      if (size < LEAST_SYMBOLIC_SIZE || typeof name === "number") return size;
      const namesake = name === null ? undefined : named.get(name);
      if (namesake !== undefined && facts.hint(namesake) === size) return namesake;
      // Names from a model are kept for messages only where they cannot be mistaken for arithmetic or for our own.
      const readable = name !== null && namesake === undefined && /^[a-z]\w*$/i.test(name);
      const symbol = facts.declare(readable ? name : `_in${input}d${axis}`, { input, axis }, size, LEAST_SYMBOLIC_SIZE);
      if (name !== null && namesake === undefined) named.set(name, symbol);
      return symbol;
    });
    const value = g.input({ dtype: data.dtype, shape });
    facts.pass(value, input, data);
    return value;
  });
  const graph = unifySymbols(g.finish(source.expand(g, inputs)), facts);

  const symbols = [...facts.origins].map(([name, origin]) => ({
    name,
    origin,
    least: "axis" in origin ? LEAST_SYMBOLIC_SIZE : 0,
  }));
  return { graph, guards: { inputs, symbols, conditions: [...facts.guards.values()], pinned: facts.pinned } };
}

/** Where a guard says that a symbol equals a number or another symbol, the graph is respelt without it. */
function unifySymbols(graph: Graph, facts: Facts): Graph {
  const replacements = new Map<string, Size>();
  const respell = (size: Size): Size => sz.substitute(size, ({ key }) => replacements.get(key));
  for (const guard of facts.guards.values()) {
    if (guard.relation !== "==") continue;
    const difference = respell(guard.size);
    const term = sz.termsOf(difference).findLast(({ coefficient, atoms }) => {
      return Math.abs(coefficient) === 1 && atoms.length === 1 && atoms[0].kind === "variable";
    });
    if (term === undefined) continue;
    const solution = sz.mul(sz.sub(difference, sz.ofTerms([term])), -term.coefficient);
    if (sz.namesOf(solution).includes(term.key) || !sz.provesNonNegative(solution)) continue;
    replacements.set(term.key, solution);
    for (const [name, size] of replacements) replacements.set(name, respell(size));
  }
  if (replacements.size === 0) return graph;
  const g = new Builder(facts);
  const inputs = graph.inputs.map(({ dtype, shape }) => g.input({ dtype, shape: shape.map(respell) }));
  return g.finish(new Replay(g, replacements).graph(graph, inputs));
}

/** The values of the symbols for a call, or undefined if a guard fails. */
export function admit(guards: Guards, args: readonly TensorData[]): Bindings | undefined {
  const { inputs, symbols, conditions, pinned } = guards;
  const sameRanks = (arg: TensorData, i: number): boolean =>
    arg.dtype === inputs[i].dtype && arg.shape.length === inputs[i].shape.length;
  if (args.length !== inputs.length || !args.every(sameRanks)) return undefined;

  const bindings = new Map<string, number>();
  for (const { name, origin, least } of symbols) {
    const arg = args[origin.input];
    const value = "axis" in origin ? arg.shape[origin.axis] : Number(elementsOf(arg)[origin.element]);
    if (!(value >= least && value <= MAX_SYMBOL)) return undefined;
    bindings.set(name, value);
  }
  for (const [i, { shape }] of inputs.entries()) {
    if (!shape.every((size, axis) => sz.evaluate(size, bindings) === args[i].shape[axis])) return undefined;
  }
  if (!conditions.every((condition) => holds(condition, bindings))) return undefined;
  for (const [i, { bytes }] of pinned) {
    if (!bytes.every((byte, position) => byte === args[i].bytes[position])) return undefined;
  }
  return bindings;
}
