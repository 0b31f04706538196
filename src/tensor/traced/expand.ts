/** Reads a traced source graph back. The builder checks each primitive, so a damaged graph cannot reach a back end. */

import { TensorkilnError } from "../../error.ts";
import { Builder } from "../../graph/builder.ts";
import type { Graph, Value } from "../../graph/graph.ts";
import { LoopOutput } from "../../graph/primitives.ts";
import { Replay } from "../../graph/replay.ts";
import { OWN_DOMAIN, type SourceGraph, type SourceNode } from "../../graph/source.ts";
import { Fields, graph, integer, listOf, malformed, oneOf, readPrimitive } from "./attributes.ts";
import { inputTypes, VERSION } from "./format.ts";

const decoded = new WeakMap<SourceGraph, Graph>();

/** The typed graph, for all sizes. Throws a `model` error if the source is malformed. */
export function decodeTraced(source: SourceGraph): Graph {
  const typed = decoded.get(source) ?? decode(source);
  decoded.set(source, typed);
  return typed;
}

/** `inputs` have the declared dtypes and ranks. */
export const expandTraced = (g: Builder, source: SourceGraph, inputs: readonly Value[]): Value[] =>
  new Replay(g).graph(decodeTraced(source), inputs);

function decode(source: SourceGraph): Graph {
  const declared = source.inputs.map(({ name, dtype, shape }) => {
    const sized = shape?.every((size) => typeof size !== "number" || (Number.isSafeInteger(size) && size >= 0));
    if (dtype === undefined || shape === undefined || !sized) throw malformed(`the input "${name}" has no type`);
    return { name, dtype, shape };
  });
  const g = new Builder();
  const inputs = inputTypes(declared).map((type) => g.input(type));
  try {
    return g.finish(new Region(g, source, undefined).run(inputs));
  } catch (error) {
    throw error instanceof TensorkilnError && !["model", "unsupported", "limit"].includes(error.code)
      ? malformed(error.message)
      : error;
  }
}

/** The names of one graph, within those of the graphs around it. */
class Region {
  private readonly g: Builder;
  private readonly source: SourceGraph;
  private readonly around: Region | undefined;
  private readonly values: Map<string, Value> = new Map();

  constructor(g: Builder, source: SourceGraph, around: Region | undefined) {
    this.g = g;
    this.source = source;
    this.around = around;
  }

  run(args: readonly Value[]): Value[] {
    const { inputs, nodes, outputs } = this.source;
    this.define(
      inputs.map(({ name }) => name),
      args,
    );
    for (const node of nodes) this.define(node.outputs, this.node(node));
    return outputs.map(({ name }) => this.value(name));
  }

  private define(names: readonly string[], values: readonly Value[]): void {
    if (names.length !== values.length) throw malformed(`there are ${names.length} names for ${values.length} values`);
    for (const [i, name] of names.entries()) this.values.set(name, values[i]);
  }

  private value(name: string): Value {
    const [value, data] = [this.values.get(name), this.source.constants.get(name)];
    const found = value ?? (data ? this.g.constant(data, name) : this.around?.value(name));
    if (found === undefined) throw malformed(`nothing is named ${JSON.stringify(name)}`);
    return found;
  }

  private node(node: SourceNode): readonly Value[] {
    if (node.domain !== OWN_DOMAIN) throw malformed(`it has a ${node.operator} of the domain "${node.domain}"`);
    if (node.version > VERSION) {
      const problem = `the program has operations of version ${node.version}, which is newer than this release reads`;
      throw new TensorkilnError("unsupported", `${problem} (${VERSION}); upgrade tensorkiln`);
    }
    const fields = new Fields(node, (name) => this.value(name));
    const inputs = node.inputs.map((name) => this.value(name));
    const region = (name: string, args: readonly Value[]): Value[] =>
      new Region(this.g, fields.get(name, graph), this).run(args);
    switch (node.operator) {
      case "results":
        return inputs;
      case "branch":
        if (inputs.length !== 1) throw malformed("a branch needs one condition");
        return this.g.branch(
          inputs[0],
          () => region("whenTrue", []),
          () => region("whenFalse", []),
        );
      case "loop":
        return this.loop(fields, inputs, (args) => region("body", args));
      default:
        return this.g.emit(readPrimitive(node.operator, fields), inputs);
    }
  }

  private loop(
    fields: Fields,
    [condition, ...rest]: readonly Value[],
    body: (args: Value[]) => Value[],
  ): readonly Value[] {
    const resizing = fields.get("resizing", listOf(listOf(integer)));
    const orders = fields.get("orders", listOf(oneOf([LoopOutput.Concatenate, LoopOutput.Reverse])));
    const limit = fields.get("limit", (item) => (item === null ? item : fields.size(item))) ?? undefined;
    const count = resizing.length;
    if (condition === undefined || rest.length < count) throw malformed("a loop is short of operands");
    const spec = { limit, condition, state: rest.slice(0, count), scanned: rest.slice(count), resizing, orders };
    return this.g.loop(spec, (trip, state, slices) => {
      const [proceed, ...results] = body([trip, ...state, ...slices]);
      if (!proceed || results.length !== count + orders.length) throw malformed("a loop's body has the wrong results");
      return { proceed, state: results.slice(0, count), emitted: results.slice(count) };
    }).node.outputs;
  }
}
