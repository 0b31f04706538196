/** A traced program as a source graph of ONNX's standard operators, with its loops and branches. */

import { present, TensorkilnError } from "../../error.ts";
import type { Condition } from "../../graph/condition.ts";
import { type Graph, isKind, loopParts, type Node, type TensorType, type Value } from "../../graph/graph.ts";
import { LoopOutput } from "../../graph/primitives.ts";
import { type Attribute, isGraph, type SourceGraph, type SourceValue } from "../../graph/source.ts";
import { flipped, translatePrimitive } from "./primitives.ts";
import { type Shared, Writer } from "./writer.ts";

/** The operator set to use, unless the model has `BitCast`, which came with the later one. */
const [USUAL_OPSET, LATER_OPSET] = [21, 26];

/** `declared` has the names and the types of the graph's inputs and outputs. */
export function translate(graph: Graph, declared: SourceGraph): SourceGraph {
  const { inputs, outputs } = declared;
  const clash = outputs.find(({ name }) => inputs.some((input) => input.name === name));
  if (clash)
    throw new TensorkilnError(
      "unsupported",
      `the program cannot be saved as ONNX, where "${clash.name}" cannot be both an input and an output`,
    );
  const shared: Shared = {
    taken: new Set([...inputs, ...outputs].map(({ name }) => name)),
    constants: new Map(),
    literals: new Map(),
  };
  const region = new Region(new Writer(shared), new Map());
  const results = region.run(
    graph,
    inputs.map(({ name }) => name),
  );
  const whole = region.finish(inputs, outputs, results);
  return finished({ ...whole, constants: shared.constants });
}

/** Drops what no output needs, such as the broadcast behind a `Gather`, and gives each node the model's operator set. */
function finished(model: SourceGraph): SourceGraph {
  const [used, operators] = [new Set<string>(), new Set<string>()];
  const mapRegions = (graph: SourceGraph, f: (region: SourceGraph) => SourceGraph): SourceGraph["nodes"] =>
    graph.nodes.map((node) => ({
      ...node,
      attributes: new Map(
        [...node.attributes].map(([name, value]): [string, Attribute] => [name, isGraph(value) ? f(value) : value]),
      ),
    }));
  const pruned = (graph: SourceGraph): SourceGraph => {
    for (const { name } of graph.outputs) used.add(name);
    const nodes = graph.nodes.toReversed().flatMap((node) => {
      if (!node.outputs.some((name) => used.has(name))) return [];
      for (const name of node.inputs) used.add(name);
      operators.add(node.operator);
      return mapRegions({ ...graph, nodes: [node] }, pruned);
    });
    return {
      ...graph,
      nodes: nodes.reverse(),
      constants: new Map([...graph.constants].filter(([name]) => used.has(name))),
    };
  };
  const live = pruned(model);
  const version = operators.has("BitCast") ? LATER_OPSET : USUAL_OPSET;
  const versioned = (graph: SourceGraph): SourceGraph => ({
    ...graph,
    nodes: mapRegions(graph, versioned).map((node) => ({ ...node, version })),
  });
  return versioned(live);
}

class Region {
  readonly w: Writer;
  /** Of all the regions. */
  private readonly names: Map<Value, string>;
  /** For each check, a scalar that is 0 or else an error to compute. */
  private readonly checks: string[] = [];

  constructor(w: Writer, names: Map<Value, string>) {
    this.w = w;
    this.names = names;
  }

  private readonly nameOf = (value: Value): string => present(this.names.get(value), "name of a value");

  run({ inputs, nodes, outputs }: Graph, args: readonly string[]): string[] {
    this.define(inputs, args);
    for (const node of nodes) this.define(node.outputs, this.node(node));
    return outputs.map(this.nameOf);
  }

  /** Each output passes through a node of this graph, and waits there for the checks. */
  finish(inputs: readonly SourceValue[], outputs: readonly SourceValue[], results: readonly string[]): SourceGraph {
    const { w } = this;
    const zero = this.checks.length > 0 ? this.checks.reduce((a, b) => w.op("Add", a, b)) : undefined;
    for (const [i, result] of results.entries()) {
      if (zero)
        w.add("Reshape", [result, w.op("Add", w.op("Shape", result), zero)], [outputs[i].name], { allowzero: 1 });
      else w.add("Identity", [result], [outputs[i].name]);
    }
    return {
      inputs,
      outputs,
      constants: new Map(),
      nodes: w.nodes.map((node) => ({ ...node, version: 0 })),
      functions: [],
    };
  }

  private define(values: readonly Value[], names: readonly string[]): void {
    for (const [i, value] of values.entries()) {
      this.names.set(value, names[i]);
      this.w.declare(names[i], value.shape);
    }
  }

  private node(node: Node): readonly string[] {
    const { w, nameOf } = this;
    if (isKind(node, "loop")) return this.loop(node);
    if (isKind(node, "check")) return this.check(node.op.condition);
    if (!isKind(node, "branch"))
      return translatePrimitive({ w, nameOf, inputs: node.inputs, output: node.outputs[0] }, node.op);
    const [then_branch, else_branch] = [node.op.whenTrue, node.op.whenFalse].map((arm) => {
      const region = this.inner();
      return region.finish([], arm.outputs.map(this.declared), region.run(arm, []));
    });
    return w.many(node.outputs.length, "If", [nameOf(node.inputs[0])], { then_branch, else_branch });
  }

  /** ONNX has no assertions, so this reads beyond a table of one zero. */
  private check({ relation, size }: Condition): [] {
    const { w } = this;
    const [value, zero] = [w.scalarSize(size), w.scalar("int64", 0)];
    const fails =
      relation === ">="
        ? w.op("Less", value, zero)
        : relation === "!="
          ? w.op("Equal", value, zero)
          : w.op("Not", w.op("Equal", value, zero));
    this.checks.push(w.op("Gather", w.ints(0), w.cast(fails, "bool", "int64")));
    return [];
  }

  /** The last of its state counts the trips. */
  private loop(node: Node<"loop">): string[] {
    const { w, nameOf, declared } = this;
    const { condition, initial, scanned, state, collected, orders, tripCount } = loopParts(node);
    const { body, limit } = node.op;
    const counter: TensorType = { dtype: "int64", shape: [] };
    const inputs = [counter, condition, ...state, counter].map(declared);
    const [trip, , ...carried] = inputs.map(({ name }) => name);

    const region = this.inner();
    const slices = scanned.map((rows) => region.w.op("Gather", nameOf(rows), trip));
    const results = region.run(body, [region.w.cast(trip, "int64", "int32"), ...carried.slice(0, -1), ...slices]);
    const count = region.w.op("Add", trip, w.scalar("int64", 1));
    const types = (body.outputs as readonly TensorType[]).toSpliced(1 + state.length, 0, counter);
    const attributes = {
      body: region.finish(inputs, types.map(declared), results.toSpliced(1 + state.length, 0, count)),
    };

    const operands = [
      limit === undefined ? "" : w.scalarSize(limit),
      nameOf(condition),
      ...initial.map(nameOf),
      w.scalar("int64", 0),
    ];
    const outputs = w.many(types.length - 1, "Loop", operands, attributes);
    const trips = w.cast(
      w.op("Range", w.scalar("int64", 0), outputs[state.length], w.scalar("int64", 1)),
      "int64",
      "int32",
    );
    w.declare(trips, [tripCount]);
    // With no trip, a runtime cannot know the shape of what would have been emitted.
    const rows = collected.map(({ shape }, i) =>
      flipped(w, w.reshape(outputs[state.length + 1 + i], shape), orders[i] === LoopOutput.Reverse ? [0] : []),
    );
    return [trips, ...outputs.slice(0, state.length), ...rows];
  }

  private inner(): Region {
    return new Region(new Writer(this.w.shared, this.w), this.names);
  }

  private readonly declared = ({ dtype, shape }: TensorType): SourceValue => ({
    name: this.w.fresh(),
    dtype,
    shape: shape.map((size) => (typeof size === "number" ? size : null)),
  });
}
