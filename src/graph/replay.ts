/** Copies a graph into a builder, node by node. Inlining, rewriting and the transforms all stand on it. */

import { present } from "../error.ts";
import type { Builder, LoopSpec } from "./builder.ts";
import { formatType, type Graph, isKind, loopParts, type Node, type Value } from "./graph.ts";
import { mapSizes, type Op, type PlainKind } from "./primitives.ts";
import type { Size } from "./size.ts";
import * as sz from "./size.ts";

/** The copies of one graph's values and symbols. Subclasses override `copy` to change what a node becomes. */
export class Replay {
  protected readonly g: Builder;
  private readonly values: Map<Value, Value> = new Map();
  private readonly symbols: Map<string, Size>;
  /** Whether any symbol has been replaced. Until then, sizes are copied with no substitution. */
  private renames: boolean;
  private readonly replacement = ({ key }: sz.Variable): Size | undefined => this.symbols.get(key);

  /** `symbols` replaces free symbols. Those that it lacks are read off the arguments' shapes, or else stay. */
  constructor(g: Builder, symbols: ReadonlyMap<string, Size> = new Map()) {
    this.g = g;
    this.symbols = new Map(symbols);
    this.renames = symbols.size > 0;
  }

  /** Copies a whole graph, or a region whose captures have been copied or `set`, and gives its outputs. */
  graph(graph: Graph, args: readonly Value[]): Value[] {
    for (const [i, input] of graph.inputs.entries()) {
      for (const [axis, size] of input.shape.entries()) {
        const name = sz.nameOf(size);
        if (name !== undefined && !this.symbols.has(name)) this.rename(size, sizeOfCopy(input, args[i], axis));
      }
    }
    for (const [i, input] of graph.inputs.entries()) this.set(input, args[i]);
    for (const node of graph.nodes) this.node(node);
    return graph.outputs.map((output) => this.value(output));
  }

  value(original: Value): Value {
    return present(this.values.get(original), "copy of a value");
  }

  size(original: Size): Size {
    return this.renames ? sz.substitute(original, this.replacement) : original;
  }

  set(original: Value, copy: Value): void {
    const shape = this.shapeOf(original);
    const message = (): string => `expected ${formatType({ ...original, shape })}, got ${formatType(copy)}`;
    this.values.set(original, this.g.conform(copy, shape, message));
  }

  node(node: Node): void {
    const { g } = this;
    const enclosing = g.source;
    g.source = node.source;
    const copies = this.copy(
      node,
      node.inputs.map((input) => this.value(input)),
    );
    const { outputs, binds } = node;
    if (binds.length > 0) this.bind(node, copies);
    for (let i = 0; i < outputs.length; i++) this.set(outputs[i], copies[i]);
    g.source = enclosing;
  }

  protected copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    if (isKind(node, "loop")) return this.copyLoop(node);
    if (isKind(node, "branch")) {
      const { whenTrue, whenFalse } = node.op;
      return this.g.branch(
        inputs[0],
        () => this.graph(whenTrue, []),
        () => this.graph(whenFalse, []),
      );
    }
    if (isKind(node, "layer")) {
      const { body } = node.op;
      const types = body.inputs.map((input) => ({ dtype: input.dtype, shape: this.shapeOf(input) }));
      return [this.g.layer(types, (args) => this.graph(body, args))];
    }
    if (isKind(node, "call")) return this.g.call(node.op, inputs);
    const op = (this.renames ? mapSizes(node.op, (size) => this.size(size)) : node.op) as Op<PlainKind>;
    if (op.kind !== "check") return this.g.emit(op, inputs);
    this.g.require(op.condition, () => op.message);
    return [];
  }

  /** The shape that the copy of a value has. A subclass may put axes before the original's. */
  protected shapeOf(original: Value): readonly Size[] {
    return this.renames ? original.shape.map((size) => this.size(size)) : original.shape;
  }

  /** What `Builder.loop` needs to copy a loop. */
  protected loopSpec(node: Node<"loop">): LoopSpec & Required<Omit<LoopSpec, "limit">> {
    const { condition, initial, scanned, state, orders } = loopParts(node);
    const { limit } = node.op;
    return {
      limit: limit === undefined ? undefined : this.size(limit),
      condition: this.value(condition),
      state: initial.map((value) => this.value(value)),
      scanned: scanned.map((value) => this.value(value)),
      resizing: state.map((value, i) => resizingAxes(value, initial[i])),
      orders,
    };
  }

  /** Copies a loop's body, whose resizing state takes its sizes from `current`. */
  protected trip(
    node: Node<"loop">,
    trip: Value,
    current: readonly Value[],
    slices: readonly Value[],
  ): { proceed: Value; state: Value[]; emitted: Value[] } {
    const { initial, state } = loopParts(node);
    for (const [i, value] of state.entries()) {
      for (const axis of resizingAxes(value, initial[i])) {
        this.rename(value.shape[axis], sizeOfCopy(value, current[i], axis));
      }
    }
    const [proceed, ...rest] = this.graph(node.op.body, [trip, ...current, ...slices]);
    return { proceed, state: rest.slice(0, state.length), emitted: rest.slice(state.length) };
  }

  /** Reads the symbols that a node binds off the copies of its results. */
  private bind({ outputs, binds }: Node, copies: readonly Value[]): void {
    for (const [i, output] of outputs.entries()) {
      for (const [axis, size] of output.shape.entries()) {
        if (binds.includes(sz.keyOf(size))) this.rename(size, sizeOfCopy(output, copies[i], axis));
      }
    }
  }

  private rename(symbol: Size, copy: Size): void {
    this.symbols.set(sz.keyOf(symbol), copy);
    this.renames ||= copy !== symbol;
  }

  private copyLoop(node: Node<"loop">): readonly Value[] {
    return this.g.loop(this.loopSpec(node), (...parameters) => this.trip(node, ...parameters)).node.outputs;
  }
}

const resizingAxes = (state: Value, initial: Value): number[] =>
  [...state.shape.keys()].filter((axis) => !sz.same(state.shape[axis], initial.shape[axis]));

/** Axes are matched from the end, since a copy may have more before them. */
const sizeOfCopy = (original: Value, copy: Value, axis: number): Size =>
  copy.shape.at(axis - original.shape.length) ?? original.shape[axis];
