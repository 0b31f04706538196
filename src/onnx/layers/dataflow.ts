/**
 * A source graph's nodes as linked vertices, divided into layers at its residual sums.
 *
 * A *residual sum* adds to a value what products have made of it: x + f(x). A transformer has one after each attention
 * and one after each feed-forward network. Fusion stores such a sum in any case, since the next layer and the next sum
 * both read it, so a cut there changes no kernel. Nothing here depends on the order of the nodes, which quantisers shuffle.
 */

import type { Constant } from "../../graph/constant.ts";
import { isTensor, type SourceNode, type SourceValue } from "../../graph/source.ts";
import { namesRead } from "../topological-order.ts";

/** A name, with what makes it and what reads it. */
export interface Wire {
  readonly name: string;
  /** Undefined for an input, an initializer, or a name of an enclosing graph. */
  readonly producer: Vertex | undefined;
  /** Its position among the producer's outputs. */
  readonly output: number;
  readonly constant: Constant | undefined;
  readonly readers: Vertex[];
  /** Whether it is an output of the graph. */
  isResult: boolean;
}

export interface Vertex {
  readonly node: SourceNode;
  readonly position: number;
  /** The node's inputs, with undefined for one that is left out, and then what its nested graphs read. */
  readonly inputs: readonly (Wire | undefined)[];
  readonly outputs: (Wire | undefined)[];
  /** The most products on any path to it. */
  readonly level: number;
  /** The end of the layer that alone needs it, "shared" if several layers do, and undefined if none does. */
  owner: Vertex | "shared" | undefined;
}

/** What a name that no node of the graph makes stands for: a constant, another value, or nothing. */
export type Resolver = (name: string) => Constant | "value" | undefined;

const PRODUCTS: ReadonlySet<string> = new Set([
  ...["Attention", "DynamicQuantizeMatMul", "Einsum", "FusedGemm", "FusedMatMul", "Gemm", "MatMul", "MatMulInteger"],
  ...["MatMulIntegerToFloat", "MatMulNBits", "QGemm", "QLinearMatMul"],
]);

/** These add their first two inputs and normalise the sum. Leaving out one of their outputs changes no other. */
export const NORMALIZED_SUMS: ReadonlySet<string> = new Set([
  "SkipLayerNormalization",
  "SkipSimplifiedLayerNormalization",
]);

/** Where one of these alone reads a sum, its result is what fusion stores. */
const FINISHES: ReadonlySet<string> = new Set(["Cast", "Clip", "QuantizeLinear", "Relu"]);

/** Undefined for a graph that defines a name twice or reads one too early, whose meaning depends on its order. */
export function link(
  nodes: readonly SourceNode[],
  results: readonly SourceValue[],
  resolve: Resolver,
): Vertex[] | undefined {
  const wires = new Map<string, Wire>();
  const add = (name: string, producer: Vertex | undefined, output: number, constant: Constant | undefined): Wire => {
    const wire = { name, producer, output, constant, readers: [], isResult: false };
    wires.set(name, wire);
    return wire;
  };
  const vertices: Vertex[] = [];
  for (let position = 0; position < nodes.length; position++) {
    const node = nodes[position];
    const names = namesRead(node);
    const inputs: (Wire | undefined)[] = [];
    let level = 0;
    for (let i = 0; i < names.length; i++) {
      let wire = wires.get(names[i]);
      if (wire === undefined && names[i] !== "") {
        const given = resolve(names[i]);
        if (given === undefined) return undefined;
        wire = add(names[i], undefined, 0, given === "value" ? undefined : given);
      }
      inputs.push(wire);
      level = Math.max(level, levelOf(wire));
    }
    if (PRODUCTS.has(node.operator)) level++;
    const vertex: Vertex = { node, position, inputs, outputs: [], level, owner: undefined };
    for (let i = 0; i < inputs.length; i++) inputs[i]?.readers.push(vertex);
    for (let i = 0; i < node.outputs.length; i++) {
      const name = node.outputs[i];
      if (wires.has(name)) return undefined;
      vertex.outputs.push(name === "" ? undefined : add(name, vertex, i, i === 0 ? constantOf(vertex) : undefined));
    }
    vertices.push(vertex);
  }
  for (const { name } of results) {
    const wire = wires.get(name);
    if (wire) wire.isResult = true;
  }
  return vertices;
}

const levelOf = (wire: Wire | undefined): number => wire?.producer?.level ?? 0;

/** Exporters write weights as `Constant` nodes too, and a weight that equals another as its `Identity`. */
function constantOf({ node, inputs }: Vertex): Constant | undefined {
  if (node.domain !== "") return undefined;
  if (node.operator === "Identity") return inputs[0]?.constant;
  const value = node.operator === "Constant" ? node.attributes.get("value") : undefined;
  return value !== undefined && isTensor(value) ? value : undefined;
}

/** Gives each vertex its `owner`, and returns the ends of the layers, last first. */
export function divideIntoLayers(vertices: readonly Vertex[]): Vertex[] {
  for (let at = 0; at < vertices.length; at++) {
    if (!isResidualSum(vertices[at])) continue;
    const end = finishOf(vertices[at]);
    end.owner = end;
  }
  const ends: Vertex[] = [];
  for (let at = vertices.length - 1; at >= 0; at--) {
    const { owner, inputs } = vertices[at];
    if (owner === undefined) continue;
    if (owner === vertices[at]) ends.push(owner);
    for (let i = 0; i < inputs.length; i++) {
      const producer = inputs[i]?.producer;
      if (producer === undefined || isEnd(producer)) continue;
      producer.owner = producer.owner === undefined || producer.owner === owner ? owner : "shared";
    }
  }
  return ends;
}

export const isEnd = (vertex: Vertex | undefined): boolean => vertex !== undefined && vertex.owner === vertex;

const isSum = ({ node: { operator } }: Vertex): boolean => operator === "Add" || NORMALIZED_SUMS.has(operator);

const readsElements = ({ node: { operator } }: Vertex): boolean => operator !== "Shape" && operator !== "Size";

/** The operand that has passed fewer products is the x of x + f(x), if f reads it too. A mask goes to many sums. */
function isResidualSum(vertex: Vertex): boolean {
  if (!isSum(vertex)) return false;
  const [a, b] = vertex.inputs;
  const bypassing = levelOf(a) < levelOf(b) ? a : b;
  if (bypassing === undefined || bypassing.constant || levelOf(a) === levelOf(b)) return false;
  // There f reads the normalised x, which is another output.
  if (NORMALIZED_SUMS.has(bypassing.producer?.node.operator ?? "")) return true;
  const isOtherSum = (reader: Vertex): boolean => reader !== vertex && isSum(reader);
  return (
    !bypassing.readers.some(isOtherSum) && bypassing.readers.some((other) => other !== vertex && readsElements(other))
  );
}

function finishOf(sum: Vertex): Vertex {
  let end = sum;
  for (;;) {
    const wire = end.outputs.length === 1 ? end.outputs[0] : undefined;
    if (wire?.readers.length !== 1 || !FINISHES.has(wire.readers[0].node.operator)) return end;
    end = wire.readers[0];
  }
}
