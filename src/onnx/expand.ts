/** Expands a source graph of ONNX operators into primitives. */

import { attributedTo, TensorkilnError, Unforeseen } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import type { Value } from "../graph/graph.ts";
import { MAX_NODES, overLimit } from "../graph/limits.ts";
import {
  type Attribute,
  isReference,
  type SourceFunction,
  type SourceGraph,
  type SourceNode,
} from "../graph/source.ts";
import { describeNode, nameOfNode } from "./attributes.ts";
import { Folder } from "./fold.ts";
import { findFunction } from "./functions.ts";
import { expandNodes, type LayerScope } from "./layers/expand.ts";
import { type Expansion, OnnxNode, type Surroundings } from "./node.ts";
import { findOperator } from "./operators/index.ts";
import { computable, multipliesHalves, statedFloatType } from "./precision.ts";
import { ShapeCache } from "./shape-cache.ts";
import { liveNodes } from "./topological-order.ts";
import { isValue, type OnnxValue, type Typed, typed } from "./value.ts";

/** `inputs` are in the order of `source.inputs`, and then come the run's keys if the model takes any. */
export function expandOnnx(g: Builder, source: SourceGraph, inputs: readonly Value[]): Value[] {
  const runKeys = inputs.at(source.inputs.length);
  const expansion = {
    g,
    folder: new Folder(g, runKeys),
    runKeys,
    packedBits: new Map(),
    float8s: new Map(),
    trips: [],
    draws: 0,
    nodes: 0,
  };
  const args = inputs.map((input) => typed(input));
  try {
    return new Scope(expansion, source, undefined, []).expand(source, args).map(({ operand, stated }, i) => {
      const { name, dtype = stated } = source.outputs[i];
      if (!isValue(operand)) throw new Unforeseen("unsupported", `the output "${name}" is no tensor`);
      return g.cast(operand, typed(operand, dtype).stated ?? operand.dtype);
    });
  } catch (error) {
    // After a guess, the fault may be the guess's and not the model's.
    if (!g.facts.hasGuessed || !(error instanceof TensorkilnError) || error.code === "limit") throw error;
    throw new Unforeseen(error.code, error.message, { cause: error });
  }
}

/** The operators that may take integers of 2 or 4 bits, and give them back as such. */
const REARRANGING: ReadonlySet<string> = new Set(["Flatten", "Pad", "Reshape", "Squeeze", "Transpose", "Unsqueeze"]);

/** A function that is being expanded, and the attributes of the node that called it. */
interface Frame {
  readonly callee: SourceFunction;
  attribute(name: string): Attribute | undefined;
}

/** The names of one graph. */
class Scope implements Surroundings, LayerScope {
  readonly expansion: Expansion;
  private readonly model: SourceGraph;
  private readonly outer: Scope | undefined;
  /** Innermost first. */
  private readonly frames: readonly Frame[];
  private readonly names: Map<string, Typed> = new Map();
  private readonly shapeCache: ShapeCache = new ShapeCache();

  constructor(expansion: Expansion, model: SourceGraph, outer: Scope | undefined, frames: readonly Frame[]) {
    this.expansion = expansion;
    this.model = model;
    this.outer = outer;
    this.frames = frames;
  }

  expand(graph: SourceGraph, args: readonly Typed[]): Typed[] {
    for (const [name, data] of graph.constants) this.names.set(name, typed(this.expansion.g.constant(data, name)));
    for (const [i, { name }] of graph.inputs.entries()) {
      if (i < args.length || !graph.constants.has(name)) this.names.set(name, args[i] ?? typed(undefined));
    }
    expandNodes(this, liveNodes(graph), graph.outputs);
    return graph.outputs.map(({ name }) => this.lookUp(name));
  }

  run(graph: SourceGraph, args: readonly Typed[]): Typed[] {
    return this.inner().expand(graph, args);
  }

  inner(): Scope {
    return new Scope(this.expansion, this.model, this, this.frames);
  }

  find(name: string): Typed | undefined {
    return this.names.get(name) ?? this.outer?.find(name);
  }

  define(name: string, meaning: Typed): void {
    if (name !== "") this.names.set(name, meaning);
  }

  evaluate(source: SourceNode, inputs: readonly Typed[]): Typed[] {
    try {
      if (++this.expansion.nodes > MAX_NODES) throw overLimit("the model expands to too many nodes", MAX_NODES);
      const callee = findFunction(this.model, source);
      const results = this.expansion.g.labelled(nameOfNode(source), describeNode(source), () =>
        callee ? this.call(callee, source, inputs) : this.apply(source, inputs),
      );
      for (let i = results.length; i < source.outputs.length; i++) {
        if (source.outputs[i] !== "") throw new TensorkilnError("unsupported", `its output ${i} is not supported`);
      }
      return results;
    } catch (error) {
      if (error instanceof TensorkilnError) error.message = this.expansion.g.facts.inWords(error.message);
      // An error inside a nested graph gets the name of each node on the way to it.
      throw attributedTo(describeNode(source), error);
    }
  }

  attribute(node: SourceNode, name: string): Attribute | undefined {
    const attribute = node.attributes.get(name) ?? undefined;
    if (attribute === undefined || !isReference(attribute)) return attribute;
    const frame = this.frames.at(0);
    return frame?.attribute(attribute.reference) ?? frame?.callee.defaults.get(attribute.reference);
  }

  expandNode(source: SourceNode): void {
    const inputs = source.inputs.map((name) => (name === "" ? typed(undefined) : this.lookUp(name, source)));
    const results = this.evaluate(source, inputs);
    for (let i = 0; i < source.outputs.length; i++) this.define(source.outputs[i], results[i]);
  }

  private apply(source: SourceNode, inputs: readonly Typed[]): Typed[] {
    const { g, folder, packedBits } = this.expansion;
    const operands = computable(
      g,
      source,
      inputs.map(({ operand }) => operand),
    );
    const node = new OnnxNode(
      source,
      operands,
      inputs.map(({ stated }) => stated),
      this,
    );
    const operator = findOperator(source) ?? node.fail("the operator is not supported", "unsupported");
    const kinds = operands.map((operand) => (isValue(operand) ? operand.node?.op.kind : "constant"));
    const onShapes = kinds.includes("sizes") && kinds.every((kind) => kind === "sizes" || kind === "constant");
    const expand = (): readonly OnnxValue[] => {
      const given = operator(node);
      const all: readonly OnnxValue[] = Array.isArray(given) ? given : [given as OnnxValue];
      return onShapes ? all.map((result) => (isValue(result) ? folder.collapse(result) : result)) : all;
    };
    const { roundsProducts } = g;
    g.roundsProducts ||= multipliesHalves(node);
    const results = onShapes ? this.shapeCache.once(source, operands, expand) : expand();
    g.roundsProducts = roundsProducts;
    const bits = REARRANGING.has(source.operator) ? packedBits.get(operands[0] as Value) : undefined;
    if (bits !== undefined) packedBits.set(results[0] as Value, bits);
    return results.map((result, i) => typed(result, statedFloatType(node, i)));
  }

  private call(callee: SourceFunction, source: SourceNode, inputs: readonly Typed[]): Typed[] {
    if (this.frames.some((frame) => frame.callee === callee))
      throw new TensorkilnError("model", "the function calls itself");
    const frame = { callee, attribute: (name: string) => this.attribute(source, name) };
    return new Scope(this.expansion, this.model, undefined, [frame, ...this.frames]).expand(callee.body, inputs);
  }

  private lookUp(name: string, reader?: SourceNode): Typed {
    const found = this.find(name);
    if (found !== undefined) return found;
    const error = new TensorkilnError("model", `nothing in the model defines "${name}"`);
    throw reader ? attributedTo(describeNode(reader), error) : error;
  }
}
