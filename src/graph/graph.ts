/** The typed graph: immutable nodes in an order in which they can run. `Builder` makes one. */

import { isSealed } from "./constant.ts";
import { elementsOf, type Scalar, type TensorData } from "./data.ts";
import { type DType, integerRange, isBigInt, isFloat } from "./dtype.ts";
import { type Combiner, type Kind, LoopOutput, type Op, regionsOf, sizesOf } from "./primitives.ts";
import type { Size } from "./size.ts";
import * as sz from "./size.ts";

export interface TensorType {
  readonly dtype: DType;
  readonly shape: readonly Size[];
}

/** A type in which `null` stands for a size that only the run will tell. */
export interface ResultType {
  readonly dtype: DType;
  readonly shape: readonly (Size | null)[];
}

export interface Value extends TensorType {
  /** Undefined for an input of a graph or region. */
  readonly node: Node | undefined;
}

export interface Node<K extends Kind = Kind> {
  readonly op: Op<K>;
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
  /** The symbols that this node gives a value. Each is, by itself, the size of some axis of an output. */
  readonly binds: readonly string[];
  /** The name of the source node or weight that it came from, or "". Equal nodes are shared, and have the first name. */
  readonly source: string;
}

export interface Graph {
  readonly inputs: readonly Value[];
  readonly nodes: readonly Node[];
  readonly outputs: readonly Value[];
  /** The values of enclosing graphs that a region uses. Symbols of enclosing graphs are in scope too. */
  readonly captures: readonly Value[];
  /** Only a whole model has these. A device may then leave the old part of each where it is. */
  readonly appends?: readonly Append[];
}

/** An output that is an input with more positions at the end of one axis, as a key-value cache is. */
export interface Append {
  readonly input: number;
  readonly output: number;
  readonly axis: number;
  /** Of that axis, in the output. */
  readonly length: Size;
}

export const isKind = <K extends Kind>(node: Node | undefined, kind: K): node is Node & Node<K> =>
  node?.op.kind === kind;

/** The node that makes a value, if it is of this kind. */
export const producer = <K extends Kind>(value: Value, kind: K): Node<K> | undefined =>
  isKind(value.node, kind) ? value.node : undefined;

/** All that a node reads: its inputs, and what its regions capture. */
export function operandsOf(node: Node): readonly Value[] {
  const regions = regionsOf(node.op);
  return regions.length === 0 ? node.inputs : [...node.inputs, ...regions.flatMap((region) => region.captures)];
}

/** How many operands and results each value is, in a graph and its regions. */
export function countUses(graph: Graph, uses: Map<Value, number> = new Map()): Map<Value, number> {
  const count = (value: Value): void => void uses.set(value, (uses.get(value) ?? 0) + 1);
  graph.nodes.forEach(({ op, inputs }) => {
    inputs.forEach(count);
    for (const region of regionsOf(op)) countUses(region, uses);
    // Every call uses what its layer captures.
    if (op.kind === "layer") op.body.captures.forEach(count);
  });
  graph.outputs.forEach(count);
  return uses;
}

/** The symbols that a node and its regions mention. */
export function symbolsOf(node: Node): string[] {
  const names: string[] = [];
  const note = (size: Size): void => {
    if (typeof size !== "number") names.push(...sz.namesOf(size));
  };
  sizesOf(node.op).forEach(note);
  for (const { shape } of node.outputs) shape.forEach(note);
  return regionsOf(node.op).reduce((all, region) => all.concat(region.nodes.flatMap(symbolsOf)), names);
}

/** Every pass asks for these many times, and making a typed array to read one is slow. */
const soleElements = new WeakMap<TensorData, Scalar>();

/** The element of a constant that has only one, seen through any layout that repeats it. */
export function uniformValue(value: Value): Scalar | undefined {
  let { node } = value;
  while (isKind(node, "broadcast") || isKind(node, "reshape")) node = node.inputs[0].node;
  if (!isKind(node, "constant") || node.op.data.shape.some((size) => size !== 1)) return undefined;
  const { data } = node.op;
  if (isSealed(data)) return undefined;
  if (!soleElements.has(data)) soleElements.set(data, elementsOf(data)[0]);
  return soleElements.get(data);
}

export function identityOf(fn: Combiner, dtype: DType): Scalar {
  if (isFloat(dtype)) return { add: 0, mul: 1, max: -Infinity, min: Infinity }[fn];
  const [least, greatest] = integerRange(dtype);
  const identity = { add: 0n, mul: 1n, max: least, min: greatest }[fn];
  return isBigInt(dtype) ? identity : Number(identity);
}

export const formatType = ({ dtype, shape }: TensorType): string => `${dtype}${sz.formatShape(shape)}`;

/** The operands, parameters and results of a loop, by name. */
export interface LoopParts {
  readonly condition: Value;
  readonly initial: readonly Value[];
  readonly scanned: readonly Value[];
  readonly trip: Value;
  readonly state: readonly Value[];
  readonly slices: readonly Value[];
  readonly proceed: Value;
  readonly next: readonly Value[];
  readonly emitted: readonly Value[];
  readonly tripCount: Size;
  readonly final: readonly Value[];
  readonly collected: readonly Value[];
  /** How each emitted value is collected. */
  readonly orders: readonly LoopOutput[];
}

export function loopParts({ op, inputs, outputs }: Node<"loop">): LoopParts {
  const states = op.outputs.filter((output) => output === LoopOutput.LastValue).length;
  const parts = (values: readonly Value[]): [Value, Value[], Value[]] => [
    values[0],
    values.slice(1, 1 + states),
    values.slice(1 + states),
  ];
  const [condition, initial, scanned] = parts(inputs);
  const [trip, state, slices] = parts(op.body.inputs);
  const [proceed, next, emitted] = parts(op.body.outputs);
  const [trips, final, collected] = parts(outputs);
  const [tripCount, orders] = [trips.shape[0], op.outputs.slice(states)];
  return {
    condition,
    initial,
    scanned,
    trip,
    state,
    slices,
    proceed,
    next,
    emitted,
    tripCount,
    final,
    collected,
    orders,
  };
}

/** The symbols of a loop's body that each trip binds anew: the sizes of the state's axes that may change. */
export function resizedSymbols(node: Node<"loop">): string[] {
  const { initial, state } = loopParts(node);
  return state.flatMap(({ shape }, i) => shape.filter((s, axis) => !sz.same(s, initial[i].shape[axis])).map(sz.keyOf));
}
