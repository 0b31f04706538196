/** Writes a typed graph as a source graph, in the manner that `format.ts` describes. */

import { present } from "../../error.ts";
import { unsealed } from "../../graph/constant.ts";
import type { TensorData } from "../../graph/data.ts";
import { type Graph, isKind, loopParts, type Node, type Value } from "../../graph/graph.ts";
import type { Op } from "../../graph/primitives.ts";
import type { Atom, Polynomial, Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type Attribute, OWN_DOMAIN, type SourceGraph, type SourceNode, type SourceValue } from "../../graph/source.ts";
import { type DeclaredInput, inputTypes, VERSION } from "./format.ts";

export function encodeGraph(
  graph: Graph,
  inputs: readonly DeclaredInput[],
  outputNames: readonly string[],
): SourceGraph {
  const encoder = new Encoder([...inputs.map(({ name }) => name), ...outputNames]);
  for (const [i, input] of graph.inputs.entries()) encoder.define(input, inputs[i].name);
  const nodes = encoder.nodes(graph);

  const declared = inputs.flatMap(({ shape }) => shape);
  const symbols = inputTypes(inputs).flatMap(({ shape }) => shape.map(sz.keyOf));
  const outputs = graph.outputs.map(({ dtype, shape }, i) => ({
    name: outputNames[i],
    dtype,
    shape: shape.map((size) => (typeof size === "number" ? size : (declared[symbols.indexOf(size.key)] ?? null))),
  }));
  // One last node gives all the outputs their names at once, since an output may have the name of an input.
  const results = sourceNode("results", encoder.namesOf(graph.outputs), outputNames, {});
  return { inputs, outputs, constants: encoder.constants, nodes: [...nodes, results], functions: [] };
}

const sourceNode = (
  operator: string,
  inputs: readonly string[],
  outputs: readonly string[],
  attributes: Readonly<Record<string, Attribute>>,
): SourceNode => ({
  domain: OWN_DOMAIN,
  operator,
  version: VERSION,
  label: "",
  inputs,
  outputs,
  attributes: new Map(Object.entries(attributes)),
});

class Encoder {
  /** Those of regions too, so that a weight that several use is saved once. */
  readonly constants: Map<string, TensorData> = new Map();
  private readonly constantNames: Map<TensorData, string> = new Map();
  private readonly names: Map<Value, string> = new Map();
  private readonly taken: Set<string>;
  /** For each symbol, the first axis that had it as its size: that of the input or node that binds it. */
  private readonly axes: Map<string, Attribute> = new Map();
  private count = 0;

  constructor(reserved: readonly string[]) {
    this.taken = new Set(reserved);
  }

  define(value: Value, name: string = this.freshName()): string {
    this.names.set(value, name);
    for (const [axis, size] of value.shape.entries()) {
      const symbol = sz.nameOf(size);
      if (symbol !== undefined && !this.axes.has(symbol)) this.axes.set(symbol, ["axis", name, axis]);
    }
    return name;
  }

  namesOf(values: readonly Value[]): string[] {
    return values.map((value) => present(this.names.get(value), "name of a value"));
  }

  nodes(graph: Graph): SourceNode[] {
    return graph.nodes.flatMap((node) => {
      if (isKind(node, "constant")) {
        const data = unsealed(node.op.data);
        const name = this.define(node.outputs[0], this.constantNames.get(data));
        this.constantNames.set(data, name);
        this.constants.set(name, data);
        return [];
      }
      const attributes = this.attributes(node);
      const outputs = node.outputs.map((output) => this.define(output));
      return sourceNode(node.op.kind, this.namesOf(node.inputs), outputs, attributes);
    });
  }

  private attributes(node: Node): Record<string, Attribute> {
    if (isKind(node, "branch"))
      return { whenTrue: this.region(node.op.whenTrue), whenFalse: this.region(node.op.whenFalse) };
    if (isKind(node, "loop")) {
      const { initial, state, orders } = loopParts(node);
      const resizing = state.map(({ shape }, i) =>
        [...shape.keys()].filter((a) => !sz.same(shape[a], initial[i].shape[a])),
      );
      const limit = node.op.limit === undefined ? null : this.size(node.op.limit);
      return { limit, resizing, orders, body: this.region(node.op.body) };
    }
    const { kind: _, ...fields } = flattened(node.op);
    return Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, this.field(field)]));
  }

  /** The only objects left among the fields are sizes. */
  private field(field: unknown): Attribute {
    if (Array.isArray(field)) return field.map((item) => this.field(item));
    return typeof field === "object" ? this.size(field as Polynomial) : (field as Attribute);
  }

  private region(graph: Graph): SourceGraph {
    const declare = (name: string): SourceValue => ({ name, dtype: undefined, shape: undefined });
    const inputs = graph.inputs.map((input) => declare(this.define(input)));
    const nodes = this.nodes(graph);
    return { inputs, outputs: this.namesOf(graph.outputs).map(declare), constants: new Map(), nodes, functions: [] };
  }

  private size(size: Size): Attribute {
    if (typeof size === "number") return size;
    const combine = (fn: string, operands: Attribute[]): Attribute =>
      operands.length === 1 ? operands[0] : [fn, ...operands];
    const atom = (item: Atom): Attribute =>
      item.kind === "variable"
        ? present(this.axes.get(item.key), `axis of size ${item.key}`)
        : [item.kind, this.size(item.left), this.size(item.right)];
    const terms = size.terms.map(({ coefficient, atoms }) =>
      combine("mul", [...(coefficient === 1 && atoms.length > 0 ? [] : [coefficient]), ...atoms.map(atom)]),
    );
    return combine("add", terms);
  }

  private freshName(): string {
    const name = `%${this.count++}`;
    return this.taken.has(name) ? this.freshName() : name;
  }
}

/** A primitive with the fields of its condition, routine or assertion among its own. */
function flattened(op: Op): { readonly kind: string; readonly [field: string]: unknown } {
  if (op.kind === "check") return { kind: op.kind, ...op.condition, message: op.message };
  if (op.kind === "routine") return { kind: op.kind, ...op.routine };
  if (op.kind !== "gather") return op;
  const { assertion, ...gather } = op;
  return { ...gather, ...assertion };
}
