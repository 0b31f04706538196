/** Turns a source program into a typed graph for one call, with guards that say which other calls it serves. */

import { Builder } from "../graph/builder.ts";
import type { TensorHandle } from "../graph/data.ts";
import { type Declarations, declareShapes } from "../graph/declarations.ts";
import { Facts } from "../graph/facts.ts";
import type { Graph, Value } from "../graph/graph.ts";
import { Replay } from "../graph/replay.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { NamedInputs } from "../graph/symbol-names.ts";
import type { Guards } from "../image/guards.ts";

/** A function from tensors to tensors that can write itself into a graph: an ONNX model, or a traced function. */
export interface Source {
  readonly declared: Declarations;
  /** For messages. A function has no names for its arguments. */
  readonly inputs?: NamedInputs;
  expand(g: Builder, inputs: readonly Value[]): readonly Value[];
}

export interface Specialized {
  readonly graph: Graph;
  readonly guards: Guards;
}

/** With `sharesLayers`, what the source repeats may come as one layer and its calls. */
export function specialize(source: Source, args: readonly TensorHandle[], sharesLayers = false): Specialized {
  const facts = new Facts();
  facts.inputs = source.inputs ?? [];
  const g = new Builder(facts, sharesLayers);
  const inputs = declareShapes(source.declared, args, facts).map((shape, input) => {
    const data = args[input];
    const value = g.input({ dtype: data.dtype, shape });
    facts.pass(value, input, data);
    return value;
  });
  const graph = unifySymbols(g.finish(source.expand(g, inputs)), facts);

  const symbols = [...facts.symbols.values()];
  const { pinned, masks } = facts;
  return { graph, guards: { inputs, symbols, conditions: [...facts.guards.values()], pinned, masks } };
}

/** Where a guard says that a symbol equals a number or another symbol, the graph is respelt without it. */
function unifySymbols(graph: Graph, facts: Facts): Graph {
  const replacements = new Map<string, Size>();
  const respell = (size: Size): Size => sz.substitute(size, ({ key }) => replacements.get(key));
  for (const guard of facts.guards.values()) {
    if (guard.relation !== "==") continue;
    const multiple = respell(guard.size);
    // A reshape compares products, as in 64·n = 8192.
    const common = sz
      .termsOf(multiple)
      .reduce((least, { coefficient }) => Math.min(least, Math.abs(coefficient)), Infinity);
    const [quotient, remainder] = sz.divide(multiple, Number.isFinite(common) ? common : 1);
    const difference = remainder === 0 ? quotient : multiple;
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
