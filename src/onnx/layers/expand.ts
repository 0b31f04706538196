/** Expands a repeated layer once, as a region, and each of its repeats as a call. See `graph/layer.ts`. */

import { present, TensorkilnError } from "../../error.ts";
import { type Constant, hasReducedRange, type Weight, WeightNeeded } from "../../graph/constant.ts";
import { formatType, type Graph, type Node, producer, type Value } from "../../graph/graph.ts";
import { bodyOf, parameter, type Renaming } from "../../graph/layer.ts";
import type { Kind } from "../../graph/primitives.ts";
import type { SourceNode, SourceValue } from "../../graph/source.ts";
import { describeNode, nameOfNode } from "../attributes.ts";
import type { Expansion } from "../node.ts";
import { isValue, type OnnxValue, type Typed, typed } from "../value.ts";
import { link, type Resolver, type Wire } from "./dataflow.ts";
import { type Layer, type Pattern, type Port, partition, portsOf, sameConstant } from "./match.ts";

/** What layers need of the graph that they are in. */
export interface LayerScope {
  readonly expansion: Expansion;
  find(name: string): Typed | undefined;
  define(name: string, meaning: Typed): void;
  /** Expands one node, and defines the names of its outputs. */
  expandNode(node: SourceNode): void;
  /** Expands one node on these inputs, and defines no name. */
  evaluate(node: SourceNode, inputs: readonly Typed[]): Typed[];
  /** The scope of a region inside this one. */
  inner(): LayerScope;
}

/** How a pattern's layers take their operands and give their results, and the regions that they have had so far. */
interface Interface {
  /** For each operand, its parameter, if it is a constant that differs between the layers. */
  readonly parameters: readonly (Weight | undefined)[];
  /** For each parameter, the first operand that takes it. */
  readonly weighted: readonly number[];
  /** The values that several of the layers read. A region captures them. */
  readonly common: ReadonlySet<Wire>;
  readonly ports: readonly Port[];
  /** By the types of the arguments and the identity of the captures. Undefined where layers are better left plain. */
  readonly regions: Map<string, Region | undefined>;
}

interface Region {
  readonly handle: Value;
  /** The layer that it was expanded from, whose names it has. */
  readonly model: Layer;
  /** For each port. One that is the same in every call was hoisted, and the others are the region's outputs. */
  readonly results: readonly Typed[];
  /** The words of its index errors, each with the member that it names. */
  readonly messages: readonly { readonly text: string; readonly member: number }[];
}

/**
 * A layer with one of these stays plain. Convolutions, which start from windows, fold scales into their weights and write
 * into each other's padding, across any cut. The rest are rare in a layer, and need a run's symbols or messages.
 */
const UNSHARED_KINDS: ReadonlySet<Kind> = new Set<Kind>([
  "window",
  "loop",
  "branch",
  "layer",
  "extent",
  "routine",
  "check",
]);

/** A GPU with no float64 has the host work out such values, which takes their constants' elements. */
const isUnshared = ({ op, outputs }: Node): boolean => UNSHARED_KINDS.has(op.kind) || outputs[0].dtype === "float64";

/** Expands a graph's nodes in order. The scope must have its inputs and initializers by now. */
export function expandNodes(scope: LayerScope, nodes: readonly SourceNode[], results: readonly SourceValue[]): void {
  const layers = new LayerExpander(scope);
  for (const part of layers.partition(nodes, results)) {
    if ("pattern" in part) layers.expand(part);
    else scope.expandNode(part);
  }
}

/** For one expansion of one graph. */
class LayerExpander {
  private readonly scope: LayerScope;
  private readonly interfaces: Map<Pattern, Interface> = new Map();
  private readonly ids: Map<OnnxValue, number> = new Map();

  constructor(scope: LayerScope) {
    this.scope = scope;
  }

  partition(nodes: readonly SourceNode[], results: readonly SourceValue[]): readonly (Layer | SourceNode)[] {
    const { g, runKeys } = this.scope.expansion;
    // Random operators are numbered in the order of their nodes, and each must draw for itself.
    if (!g.takesLayers || runKeys) return nodes;
    const resolve: Resolver = (name) => {
      const found = this.scope.find(name);
      if (found === undefined) return undefined;
      const data = isValue(found.operand) ? producer(found.operand, "constant")?.op.data : undefined;
      return data && data.dtype === found.stated ? data : "value";
    };
    const vertices = link(nodes, results, resolve);
    return vertices ? partition(vertices) : nodes;
  }

  /** Defines the names that the rest of the graph reads from a layer. */
  expand(layer: Layer): void {
    const { scope } = this;
    const face = this.interfaces.get(layer.pattern) ?? interfaceOf(layer.pattern);
    this.interfaces.set(layer.pattern, face);
    const results =
      this.call(layer, face) ??
      evaluate(
        scope,
        layer,
        layer.operands.map((wire) => this.meaningOf(wire)),
        face.ports,
      );
    for (const [i, { member, output }] of face.ports.entries()) {
      scope.define(layer.members[member].node.outputs[output] ?? "", results[i]);
    }
  }

  private call(layer: Layer, face: Interface): Typed[] | undefined {
    const { expansion } = this.scope;
    const args: Value[] = [];
    let key = "";
    for (const wire of layer.operands) {
      if (wire.constant) continue;
      const { operand, stated } = this.meaningOf(wire);
      if (this.isArgument(wire, operand, face)) {
        if (!args.includes(operand)) args.push(operand);
        key += `argument ${args.indexOf(operand)} ${formatType(operand)} ${stated}, `;
      } else {
        if (!this.ids.has(operand)) this.ids.set(operand, this.ids.size);
        key += `capture ${this.ids.get(operand)} ${stated}, `;
      }
    }
    if (face.regions.has(key)) expansion.nodes += layer.members.length;
    else face.regions.set(key, this.expandRegion(layer, face, args));
    const region = face.regions.get(key);
    if (region === undefined) return undefined;

    const body = bodyOf(region.handle);
    const weights = face.weighted.map((operand) => layer.operands[operand].constant as Constant);
    const renaming = renamingOf(region, layer, face);
    const outputs = expansion.g.call({ kind: "call", weights, renaming }, [region.handle, ...args]);
    return region.results.map(({ operand, stated }) => ({
      operand: outputs[body.outputs.indexOf(operand as Value)] ?? operand,
      stated,
    }));
  }

  /** Of an argument the region knows only the type, so what operators look into is captured instead. */
  private isArgument(wire: Wire, operand: OnnxValue, { common }: Interface): operand is Value {
    if (!isValue(operand) || common.has(wire) || this.scope.expansion.packedBits.has(operand)) return false;
    return !producer(operand, "sizes") && !producer(operand, "constant");
  }

  private expandRegion(layer: Layer, face: Interface, args: readonly Value[]): Region | undefined {
    const { g, packedBits } = this.scope.expansion;
    let results: Typed[] = [];
    const build = (inputs: readonly Value[]): Value[] => {
      const operands = layer.operands.map((wire, i): Typed => {
        const weight = face.parameters[i];
        if (weight) return typed(g.constant(weight, wire.name));
        const { operand, stated } = this.meaningOf(wire);
        return { operand: this.isArgument(wire, operand, face) ? inputs[args.indexOf(operand)] : operand, stated };
      });
      results = evaluate(this.scope.inner(), layer, operands, face.ports);
      return [...new Set(results.map((result) => result?.operand).filter(isValue))].filter((x) => g.isLocal(x));
    };
    try {
      const handle = g.layer(args, build);
      const areTensors = results.every((result) => isValue(result?.operand) && !packedBits.has(result.operand));
      const body = bodyOf(handle);
      if (!areTensors || body.nodes.some(isUnshared)) return undefined;
      return { handle, model: layer, results, messages: messagesIn(body, layer) };
    } catch (error) {
      // An operator needed the contents of an argument or a parameter. A real error comes again from the plain layer.
      if (error instanceof TensorkilnError || (error instanceof WeightNeeded && error.number < 0)) return undefined;
      throw error;
    }
  }

  private meaningOf({ name, constant }: Wire): Typed {
    if (constant) return typed(this.scope.expansion.g.constant(constant, name));
    return present(this.scope.find(name), "operand of a layer");
  }
}

function interfaceOf(pattern: Pattern): Interface {
  const { layers } = pattern;
  const [model] = layers;
  const weighted: number[] = [];
  const byNames = new Map<string, Weight>();
  const parameters = model.operands.map(({ constant }, operand) => {
    const constantIn = ({ operands }: Layer): Constant => operands[operand].constant as Constant;
    if (!constant || layers.every((layer) => sameConstant(constantIn(layer), constant))) return undefined;
    // A weight that every layer reads twice is one parameter.
    const names = JSON.stringify(layers.map(({ operands }) => operands[operand].name));
    if (!byNames.has(names)) {
      const { dtype, shape } = constant;
      const reducedRange = layers.every((layer) => hasReducedRange(constantIn(layer)));
      byNames.set(names, parameter(weighted.push(operand) - 1, { dtype, shape, reducedRange }));
    }
    return byNames.get(names);
  });

  const [seen, common] = [new Set<Wire>(), new Set<Wire>()];
  for (const { operands } of layers) {
    const values = operands.filter(({ constant }) => constant === undefined);
    for (const wire of values) if (seen.has(wire)) common.add(wire);
    for (const wire of values) seen.add(wire);
  }
  return { parameters, weighted, common, ports: portsOf(pattern), regions: new Map() };
}

/** Expands a layer's members on these operands, and gives what comes out at each port. */
function evaluate(scope: LayerScope, layer: Layer, operands: readonly Typed[], ports: readonly Port[]): Typed[] {
  const results: Typed[][] = [];
  for (const [at, { node }] of layer.members.entries()) {
    const inputs = layer.pattern.wiring[at].map((source) => {
      if (source === undefined) return typed(undefined);
      return "operand" in source ? operands[source.operand] : results[source.member][source.output];
    });
    results.push(scope.evaluate(node, inputs));
  }
  return ports.map(({ member, output }) => results[member][output]);
}

function messagesIn({ nodes }: Graph, { members }: Layer): Region["messages"] {
  const texts = new Set(nodes.flatMap(({ op }) => ("operation" in op ? op.operation : [])));
  return [...texts]
    .map((text) => ({ text, member: members.findIndex(({ node }) => text.includes(describeNode(node))) }))
    .filter(({ member }) => member >= 0);
}

function renamingOf({ model, messages }: Region, layer: Layer, { weighted }: Interface): Renaming {
  const renaming = new Map<string, string>();
  for (let at = 0; at < model.members.length; at++) {
    renaming.set(nameOfNode(model.members[at].node), nameOfNode(layer.members[at].node));
  }
  for (const operand of weighted) renaming.set(model.operands[operand].name, layer.operands[operand].name);
  for (const { text, member } of messages) {
    const [from, to] = [model, layer].map(({ members }) => describeNode(members[member].node));
    renaming.set(text, text.split(from).join(to));
  }
  return renaming;
}
