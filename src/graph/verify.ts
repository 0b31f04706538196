/** Checks that a graph is well formed. `Builder` makes no other kind, so a failure is a fault in a pass. */

import { invariant } from "../error.ts";
import { settle } from "./condition.ts";
import { hasReducedRange, isSealed } from "./constant.ts";
import { byteLengthOf, countOf } from "./data.ts";
import {
  formatType,
  type Graph,
  isKind,
  loopParts,
  type Node,
  operandsOf,
  type ResultType,
  resizedSymbols,
  type TensorType,
  uniformValue,
  type Value,
} from "./graph.ts";
import { inferTypes } from "./infer.ts";
import { bodyOf, LAYER_HANDLE, parameterPosition } from "./layer.ts";
import { LoopOutput, type Op, type PlainKind, regionsOf, sizesOf } from "./primitives.ts";
import { nameOfOp } from "./print.ts";
import type { Size } from "./size.ts";
import * as sz from "./size.ts";

const PREDICATE: TensorType = { dtype: "bool", shape: [] };

export function verifyGraph(graph: Graph): void {
  const bound = symbolsBoundIn(graph);
  invariant(new Set(bound).size === bound.length, "a symbol is bound twice");
  new Verifier(bound).graph(graph, []);
}

function symbolsBoundIn(graph: Graph): string[] {
  return graph.nodes.flatMap((node) => [
    ...node.binds,
    ...(isKind(node, "loop") ? resizedSymbols(node) : []),
    ...regionsOf(node.op).flatMap(symbolsBoundIn),
  ]);
}

class Verifier {
  private readonly defined: Set<Value> = new Set();
  private readonly visible: Set<Value> = new Set();
  /** The symbols that are out of scope here. One that the graph never binds is the call's, and always in scope. */
  private readonly hidden: Set<string>;

  constructor(bound: readonly string[]) {
    this.hidden = new Set(bound);
  }

  graph({ inputs, nodes, outputs, captures }: Graph, resized: readonly string[]): void {
    this.define("an input", inputs, undefined, resized);
    for (const node of nodes) this.node(node);
    this.use("an output", outputs);

    const own = new Set([...inputs, ...nodes.flatMap((node) => node.outputs)]);
    const foreign = new Set([...nodes.flatMap(operandsOf), ...outputs].filter((value) => !own.has(value)));
    const exact = captures.length === foreign.size && [...foreign].every((value) => captures.includes(value));
    invariant(exact, "the captures are not the outer values that the region uses");
    for (const value of own) this.visible.delete(value);
    for (const name of [...resized, ...nodes.flatMap((node) => node.binds)]) this.hidden.add(name);
  }

  private node(node: Node): void {
    const { op, inputs, outputs, binds } = node;
    const where = nameOfOp(op);
    this.use(where, inputs);
    this.mention(where, sizesOf(op));
    for (const region of regionsOf(op)) this.graph(region, isKind(node, "loop") ? resizedSymbols(node) : []);
    this.define(where, outputs, node, binds);

    const types = typesOf(node);
    const opened = types.flatMap(({ shape }, i) => outputs[i]?.shape.filter((_, axis) => shape[axis] === null) ?? []);
    matches(`the results of ${where}`, outputs, types);
    const bindsOpened = opened.length === binds.length && binds.every((name) => opened.map(sz.nameOf).includes(name));
    invariant(bindsOpened, `${where} does not bind exactly the sizes that depend on data`);
  }

  private define(where: string, values: readonly Value[], node: Node | undefined, binds: readonly string[]): void {
    for (const name of binds) this.hidden.delete(name);
    for (const value of values) {
      invariant(!this.defined.has(value) && value.node === node, `${where} defines a value that is another's`);
      this.mention(where, value.shape);
      this.defined.add(value);
      this.visible.add(value);
    }
  }

  private use(where: string, values: readonly Value[]): void {
    for (const value of values) invariant(this.visible.has(value), `${where} uses a value that is out of scope`);
  }

  private mention(where: string, sizes: readonly Size[]): void {
    for (const name of sizes.flatMap(sz.namesOf)) {
      invariant(!this.hidden.has(name), `${where} uses the size ${name}, which is out of scope`);
    }
  }
}

function matches(what: string, values: readonly TensorType[], types: readonly ResultType[]): void {
  const fits = ({ dtype, shape }: TensorType, i: number): boolean =>
    dtype === types[i].dtype &&
    shape.length === types[i].shape.length &&
    shape.every((size, axis) => sz.same(size, types[i].shape[axis] ?? size));
  if (values.length === types.length && values.every(fits)) return;
  invariant(false, `${what} cannot be (${values.map(formatType).join(", ")})`);
}

/** The types that a node's operands and regions give its results. */
function typesOf(node: Node): ResultType[] {
  if (isKind(node, "loop")) return loopTypes(node);
  if (isKind(node, "branch")) return branchTypes(node);
  if (isKind(node, "layer")) return [LAYER_HANDLE];
  if (isKind(node, "call")) return callTypes(node);
  if (isKind(node, "constant") && !isSealed(node.op.data)) {
    const { dtype, shape, bytes } = node.op.data;
    invariant(bytes.length === byteLengthOf(dtype, shape), "a constant's bytes do not fill its shape");
  }
  // What cannot be settled here was made to hold by a guard or a check.
  return inferTypes(node.op as Op<PlainKind>, node.inputs, (condition, message) => {
    if (settle(condition) === false) invariant(false, message());
  });
}

function callTypes({ op: { weights }, inputs: [handle, ...args] }: Node<"call">): ResultType[] {
  const body = bodyOf(handle);
  matches("the arguments of a call", args, body.inputs);
  for (const { op } of body.nodes) {
    const position = op.kind === "constant" ? parameterPosition(op.data) : undefined;
    if (op.kind !== "constant" || position === undefined) continue;
    const weight = weights.at(position);
    const fits = weight?.dtype === op.data.dtype && countOf(weight.shape) === countOf(op.data.shape);
    invariant(fits, `weight ${position} of a call does not fit its layer`);
    invariant(hasReducedRange(weight) || !hasReducedRange(op.data), `weight ${position} of a call is out of range`);
  }
  return [...body.outputs];
}

function branchTypes({ op: { whenTrue, whenFalse }, inputs }: Node<"branch">): ResultType[] {
  matches("the operands of a branch", inputs, [PREDICATE]);
  matches("the inputs of a branch's regions", [...whenTrue.inputs, ...whenFalse.inputs], []);
  const types = whenTrue.outputs.map(({ dtype, shape }, i) => ({
    dtype,
    shape: shape.map((size, axis) => (sz.same(size, whenFalse.outputs[i]?.shape[axis] ?? size) ? size : null)),
  }));
  matches("the outputs of a branch's second region", whenFalse.outputs, types);
  return types;
}

function loopTypes(node: Node<"loop">): ResultType[] {
  const { op, binds } = node;
  const { condition, initial, scanned, state, proceed, emitted, tripCount, orders } = loopParts(node);
  invariant(!orders.includes(LoopOutput.LastValue), "a loop's state does not come first among its outputs");
  invariant(orders.length === emitted.length, "a loop does not collect each value that it emits");
  invariant(op.limit !== undefined || scanned.length === 0, "a loop that scans has no limit");

  const resized = resizedSymbols(node);
  const stateTypes = state.map(({ dtype, shape }) => ({
    dtype,
    shape: shape.map((size) => (resized.includes(sz.nameOf(size) ?? "") ? null : size)),
  }));
  const sliceTypes = scanned.map(({ dtype, shape }) => ({ dtype, shape: shape.slice(1) }));
  matches("the condition and state of a loop", [condition, ...initial], [PREDICATE, ...stateTypes]);
  matches("the inputs of a loop's body", op.body.inputs, [{ dtype: "int32", shape: [] }, ...state, ...sliceTypes]);
  matches("the outputs of a loop's body", op.body.outputs, [PREDICATE, ...stateTypes, ...emitted]);

  const mayEndEarly = uniformValue(condition) !== 1 || uniformValue(proceed) !== 1;
  const counted = mayEndEarly || binds.includes(sz.keyOf(tripCount)) ? undefined : op.limit;
  return [
    { dtype: "int32", shape: [counted ?? null] },
    ...stateTypes,
    ...emitted.map(({ dtype, shape }) => ({ dtype, shape: [tripCount, ...shape] })),
  ];
}
