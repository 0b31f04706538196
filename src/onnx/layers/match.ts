/** Finds the layers of a source graph that repeat: the same operators, attributes and wiring, over other operands. */

import { type Constant, isSealed, MAX_READABLE_ELEMENTS } from "../../graph/constant.ts";
import { countOf } from "../../graph/data.ts";
import { isFloat } from "../../graph/dtype.ts";
import { MAX_STEERING_ELEMENTS } from "../../graph/facts.ts";
import { sameShape } from "../../graph/size.ts";
import { type Attribute, isList, isReference, isTensor, nestedGraphs, type SourceNode } from "../../graph/source.ts";
import { divideIntoLayers, isEnd, NORMALIZED_SUMS, type Vertex, type Wire } from "./dataflow.ts";

/** One repeat. The layers of a pattern have their members and operands in the same order. */
export interface Layer {
  readonly pattern: Pattern;
  /** In an order in which they can run, so the layer's end is last. */
  readonly members: readonly Vertex[];
  /** What the members read from outside the layer: an entry for each reading. */
  readonly operands: readonly Wire[];
}

export interface Pattern {
  /** For each input of each member, where it comes from. Undefined where it is left out. */
  readonly wiring: readonly (readonly (Port | { readonly operand: number } | undefined)[])[];
  readonly layers: Layer[];
}

/** An output of one of a layer's members. */
export interface Port {
  readonly member: number;
  readonly output: number;
}

/** A layer is compared with this many patterns, the latest that were met. Models alternate between a handful. */
const MAX_CANDIDATES = 12;

/** The graph as layers that repeat and nodes that are in none, in an order in which they can run. */
export function partition(vertices: readonly Vertex[]): (Layer | SourceNode)[] {
  const layers: Layer[] = [];
  let candidates: Pattern[] = [];
  for (const end of divideIntoLayers(vertices)) {
    let layer: Layer | undefined;
    for (const pattern of candidates) layer ??= match(pattern, end);
    layer ??= firstOfItsKind(end);
    if (layer === undefined) continue;
    const { pattern } = layer;
    pattern.layers.push(layer);
    layers.push(layer);
    candidates = [pattern, ...candidates.filter((other) => other !== pattern)].slice(0, MAX_CANDIDATES);
  }
  return arrange(
    vertices,
    layers.filter(({ pattern }) => pattern.layers.length > 1),
  );
}

/** The vertex that makes a wire, if that belongs inside the layer with this end. */
function memberFor({ producer, constant }: Wire, end: Vertex): Vertex | undefined {
  return constant === undefined && producer?.owner === end ? producer : undefined;
}

/** All that only this end needs, as a new pattern. */
function firstOfItsKind(end: Vertex): Layer | undefined {
  const found = new Set([end]);
  for (const { node, inputs } of found) {
    if (nestedGraphs(node).length > 0) return undefined;
    for (const wire of inputs) found.add((wire && memberFor(wire, end)) ?? end);
  }
  const members = [...found].sort((a, b) => a.position - b.position);
  const positions = new Map(members.map((member, position) => [member, position]));
  const operands: Wire[] = [];
  const wiring = members.map(({ inputs }) =>
    inputs.map((wire) => {
      if (wire === undefined) return undefined;
      const member = positions.get(memberFor(wire, end) as Vertex);
      return member === undefined ? { operand: operands.push(wire) - 1 } : { member, output: wire.output };
    }),
  );
  return { pattern: { wiring, layers: [] }, members, operands };
}

/** Walks back from an end and from the pattern's first layer together. */
function match(pattern: Pattern, end: Vertex): Layer | undefined {
  const [model] = pattern.layers;
  const members = new Array<Vertex>(model.members.length);
  const operands = new Array<Wire>(model.operands.length);
  members[members.length - 1] = end;
  for (let at = members.length - 1; at >= 0; at--) {
    const { node, inputs } = members[at];
    if (!sameOperation(node, model.members[at].node)) return undefined;
    for (let i = 0; i < inputs.length; i++) {
      const wire = inputs[i];
      const source = pattern.wiring[at][i];
      if (wire === undefined || source === undefined) {
        if (wire !== source) return undefined;
      } else if ("operand" in source) {
        if (!canStandFor(wire, model.operands[source.operand], end)) return undefined;
        operands[source.operand] = wire;
      } else {
        const member = memberFor(wire, end);
        if (member === undefined || wire.output !== source.output) return undefined;
        members[source.member] ??= member;
        if (members[source.member] !== member) return undefined;
      }
    }
  }
  return isSelfContained(members, operands) ? { pattern, members, operands } : undefined;
}

/** The first layer of a stack has no end before it, so it owns the embedding too. The match stops short of that. */
function canStandFor(wire: Wire, model: Wire, end: Vertex): boolean {
  const [a, b] = [wire.constant, model.constant];
  if (a === undefined || b === undefined) return a === b && (!memberFor(wire, end) || isEnd(model.producer));
  return maySteer(a) ? sameConstant(a, b) : a.dtype === b.dtype && sameShape(a.shape, b.shape);
}

/** Whether it may be a shape, an index or a flag, which compiling depends on. Narrow integers are quantised data. */
const maySteer = ({ dtype, shape }: Constant): boolean =>
  !isFloat(dtype) && dtype !== "int8" && dtype !== "uint8" && countOf(shape) <= MAX_STEERING_ELEMENTS;

/** Whether the members are distinct, and nothing that they feed comes back to them as an operand. */
function isSelfContained(members: readonly Vertex[], operands: readonly Wire[]): boolean {
  const inside = new Set<Vertex | undefined>(members);
  if (inside.size < members.length || operands.some(({ producer }) => inside.has(producer))) return false;
  const end = members[members.length - 1];
  const isLeftOver = (reader: Vertex): boolean => reader.owner === end && !inside.has(reader);
  return !members.some(({ outputs }) => outputs.some((wire) => wire?.readers.some(isLeftOver)));
}

function sameOperation(a: SourceNode, b: SourceNode): boolean {
  if (a.operator !== b.operator || a.domain !== b.domain || a.version !== b.version) return false;
  if (a.inputs.length !== b.inputs.length || a.attributes.size !== b.attributes.size) return false;
  if (a.attributes.size > 0) {
    for (const [name, value] of a.attributes) if (!sameAttribute(value, b.attributes.get(name))) return false;
  }
  if (a.domain === "com.microsoft" && NORMALIZED_SUMS.has(a.operator)) return true;
  return a.outputs.length === b.outputs.length && a.outputs.every((name, i) => !name === !b.outputs[i]);
}

/** Nested graphs are never alike. */
function sameAttribute(a: Attribute, b: Attribute | undefined): boolean {
  if (typeof a !== "object" || a === null || b === undefined) return Object.is(a, b);
  if (isList(a)) return isList(b) && a.length === b.length && a.every((item, i) => sameAttribute(item, b[i]));
  if (isReference(a)) return isReference(b) && a.reference === b.reference;
  return isTensor(a) && isTensor(b) && sameConstant(a, b);
}

/** Large constants are the same only if they are one, since their elements are not the compiler's to read. */
export function sameConstant(a: Constant, b: Constant): boolean {
  if (a === b) return true;
  if (a.dtype !== b.dtype || !sameShape(a.shape, b.shape)) return false;
  if (isSealed(a) || isSealed(b)) return isSealed(a) && isSealed(b) && a.number === b.number;
  if (countOf(a.shape) > MAX_READABLE_ELEMENTS) return false;
  const left = a.bytes;
  const right = b.bytes;
  for (let i = 0; i < left.length; i++) if (left[i] !== right[i]) return false;
  return true;
}

/** Each layer takes the place of its end. A node that reads from inside a layer waits for that, with all that follows. */
function arrange(vertices: readonly Vertex[], layers: readonly Layer[]): (Layer | SourceNode)[] {
  const layerAt = new Array<Layer | undefined>(vertices.length);
  for (const layer of layers) for (const { position } of layer.members) layerAt[position] = layer;
  const isInLayer = ({ position }: Vertex): boolean => layerAt[position] !== undefined;

  const times = new Int32Array(vertices.length);
  const parts: { readonly part: Layer | SourceNode; readonly time: number }[] = [];
  for (let at = 0; at < vertices.length; at++) {
    const { node, inputs, outputs } = vertices[at];
    const layer = layerAt[at];
    // Ends come at even times, and what has waited for one comes at the odd time after it.
    let time = 2 * (layer ? layer.members[layer.members.length - 1].position : at);
    if (layer) {
      if (time === 2 * at) parts.push({ part: layer, time });
      times[at] = time + 1;
      continue;
    }
    // A layer takes the elements of its constants, and not their names.
    const wire = outputs[0];
    if (wire?.constant && !wire.isResult && wire.readers.every(isInLayer)) continue;
    for (const input of inputs) if (input?.producer) time = Math.max(time, times[input.producer.position]);
    times[at] = time;
    parts.push({ part: node, time });
  }
  return parts.sort((a, b) => a.time - b.time).map(({ part }) => part);
}

/** The outputs of members that anything outside reads, in any of a pattern's layers. */
export function portsOf({ layers }: Pattern): Port[] {
  const ports = new Map<string, Port>();
  for (const { members } of layers) {
    const end = members[members.length - 1];
    const isOutside = ({ owner }: Vertex): boolean => owner !== end;
    for (let member = 0; member < members.length; member++) {
      const { outputs } = members[member];
      for (let output = 0; output < outputs.length; output++) {
        const wire = outputs[output];
        if (wire?.isResult || wire?.readers.some(isOutside)) ports.set(`${member} ${output}`, { member, output });
      }
    }
  }
  return [...ports.values()].sort((a, b) => a.member - b.member || a.output - b.output);
}
