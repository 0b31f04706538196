/** The reference interpreter. It runs a graph node by node, and defines the right answer for every device. */

import { invariant, present } from "../../error.ts";
import { countOf, scalarData, type TensorData, zeros } from "../../graph/data.ts";
import { bytesOf } from "../../graph/dtype.ts";
import {
  formatType,
  type Graph,
  isKind,
  loopParts,
  type Node,
  operandsOf,
  resizedSymbols,
  type Value,
} from "../../graph/graph.ts";
import { requireMemory } from "../../graph/limits.ts";
import { LoopOutput, type Op, type PlainKind } from "../../graph/primitives.ts";
import type { Bindings } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { concat } from "./data-movement.ts";
import { evaluateOp, evaluateSizes, iota } from "./evaluate.ts";

/** A run that pauses after each node, which it yields, and after each trip, for which it yields the loop. */
export type Steps = Generator<Node, TensorData[], void>;

/** A result may share its bytes with an input, a constant or another result. */
export function interpret(
  graph: Graph,
  inputs: readonly TensorData[],
  bindings: Bindings,
  memoryLimit?: number,
): TensorData[] {
  const steps = interpretInSteps(graph, inputs, bindings, memoryLimit);
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** `memoryLimit` holds for each tensor by itself. */
export const interpretInSteps = (
  graph: Graph,
  inputs: readonly TensorData[],
  bindings: Bindings,
  memoryLimit?: number,
): Steps => new Interpreter(bindings, memoryLimit).graph(graph, inputs);

/** Offsets are 32-bit, and a typed array may be no longer. */
const MAX_TENSOR_BYTES = 2 ** 31 - 1;

class Interpreter {
  private readonly bindings: Map<string, number>;
  private readonly memoryLimit: number;
  private readonly values: Map<Value, TensorData> = new Map();
  private readonly lastUses: Map<Graph, Map<Value, Node>> = new Map();

  constructor(bindings: Bindings, memoryLimit = Infinity) {
    this.bindings = new Map(bindings);
    this.memoryLimit = Math.min(memoryLimit, MAX_TENSOR_BYTES);
  }

  *graph(graph: Graph, inputs: readonly TensorData[]): Steps {
    const lastUses = this.lastUses.get(graph) ?? lastUsesIn(graph);
    this.lastUses.set(graph, lastUses);
    this.define(graph.inputs, inputs, []);
    for (const node of graph.nodes) {
      this.define(node.outputs, yield* this.node(node), node.binds);
      for (const operand of operandsOf(node)) if (lastUses.get(operand) === node) this.values.delete(operand);
      yield node;
    }
    return this.read(graph.outputs);
  }

  private *node(node: Node): Steps {
    if (isKind(node, "loop")) return yield* this.loop(node);
    const inputs = this.read(node.inputs);
    if (node.binds.length === 0 && !isKind(node, "constant")) this.requireRoom(node.outputs, 1);
    if (!isKind(node, "branch")) return evaluateOp(node.op as Op<PlainKind>, inputs, this.bindings);
    return yield* this.graph(isTrue(inputs[0]) ? node.op.whenTrue : node.op.whenFalse, []);
  }

  private *loop(node: Node<"loop">): Steps {
    const parts = loopParts(node);
    const limit = node.op.limit === undefined ? Infinity : sz.evaluate(node.op.limit, this.bindings);
    const resized = resizedSymbols(node);
    const scanned = this.read(parts.scanned);
    let [condition, ...state] = this.read([parts.condition, ...parts.initial]);
    const trips: TensorData[][] = [];
    while (isTrue(condition) && trips.length < limit) {
      this.bind(parts.state, state, resized);
      const inputs = [scalarData("int32", trips.length), ...state, ...scanned.map((x) => rowOf(x, trips.length))];
      const [proceed, ...rest] = yield* this.graph(node.op.body, inputs);
      this.requireRoom(parts.emitted, trips.length + 1);
      trips.push(rest.slice(state.length));
      [condition, state] = [proceed, rest.slice(0, state.length)];
      yield node;
    }
    const collected = parts.emitted.map(({ dtype, shape }, i) => {
      const row = evaluateSizes(shape, this.bindings);
      const rows = trips.map((emitted) => ({ ...emitted[i], shape: [1, ...row] }));
      if (parts.orders[i] === LoopOutput.Reverse) rows.reverse();
      return concat([zeros(dtype, [0, ...row]), ...rows], 0);
    });
    return [iota("int32", trips.length), ...state, ...collected];
  }

  private requireRoom(values: readonly Value[], copies: number): void {
    for (const { dtype, shape } of values) {
      requireMemory(copies * bytesOf(dtype) * countOf(evaluateSizes(shape, this.bindings)), this.memoryLimit);
    }
  }

  private read(values: readonly Value[]): TensorData[] {
    return values.map((value) => present(this.values.get(value), "operand"));
  }

  /** Gives the named symbols the sizes of the axes that they spell. */
  private bind(values: readonly Value[], data: readonly TensorData[], names: readonly string[]): void {
    for (const [i, { shape }] of values.entries()) {
      for (const [axis, size] of shape.entries()) {
        if (names.includes(sz.keyOf(size))) this.bindings.set(sz.keyOf(size), data[i].shape[axis]);
      }
    }
  }

  private define(values: readonly Value[], data: readonly TensorData[], binds: readonly string[]): void {
    this.bind(values, data, binds);
    for (const [i, value] of values.entries()) {
      const fits =
        value.dtype === data[i].dtype && sz.sameShape(evaluateSizes(value.shape, this.bindings), data[i].shape);
      if (!fits) invariant(false, `a value of type ${formatType(value)} is ${formatType(data[i])}`);
      this.values.set(value, data[i]);
    }
  }
}

/** The node after which each of a graph's own values can be forgotten. */
function lastUsesIn({ nodes, outputs, captures }: Graph): Map<Value, Node> {
  const lastUses = new Map(nodes.flatMap((node) => operandsOf(node).map((operand) => [operand, node] as const)));
  for (const kept of [...outputs, ...captures]) lastUses.delete(kept);
  return lastUses;
}

const isTrue = (condition: TensorData): boolean => condition.bytes[0] !== 0;

function rowOf({ dtype, shape, bytes }: TensorData, row: number): TensorData {
  const length = bytes.length / shape[0];
  return { dtype, shape: shape.slice(1), bytes: bytes.subarray(row * length, (row + 1) * length) };
}
