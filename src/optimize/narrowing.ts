/**
 * Moves slices and gathers up through products, so that what they drop is never computed. A classifier reads one token of
 * its last layer, which then needs its keys and values for every token, and all else for that one.
 *
 * A walk from the outputs back finds the values of which every user wants the same few positions along one axis.
 */

import { type Graph, isKind, type Node, operandsOf, type Value } from "../graph/graph.ts";
import { bodyOf, parameterPosition } from "../graph/layer.ts";
import type { Op } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import { operandAxes, Selector } from "../transforms/selection.ts";
import { knownPlace, unbroadcast } from "./layouts.ts";
import { type Rewriter, Rewriting, rebuild } from "./rewrite.ts";

/** A run of positions, or those that a gather's indices name. Equal positions are one object. */
type Positions = { readonly length: number } & (
  | { readonly start: Size }
  | { readonly indices: Value; readonly gather: Op<"gather"> }
);

interface Selection {
  readonly axis: number;
  readonly positions: Positions;
}

/** With less to gain, a product keeps its shape, and so its code, its packed weights and any faster form. */
const MIN_SHRINKAGE = 4;

export function narrow(graph: Graph): Graph {
  const demands = new Demands(graph);
  if (demands.calls.size > 0) return narrow(rebuild(graph, (g) => new Inlining(g, demands.calls)));
  return demands.worthwhile.size > 0 ? rebuild(graph, (g) => new Narrowing(g, demands)) : graph;
}

/** What is wanted of each value of a graph. */
class Demands {
  /** The nodes whose result need only be computed at some positions. */
  readonly narrowed: Map<Node, Selection> = new Map();
  /** The positions that spare a product some work. */
  readonly worthwhile: Set<Positions> = new Set();
  /** The calls in whose layers they would. */
  readonly calls: Set<Node> = new Set();
  /** Undefined for a value that is wanted whole. */
  private readonly wanted: Map<Value, Selection | undefined> = new Map();
  private readonly known: Map<unknown, Positions> = new Map();

  constructor(graph: Graph, ofOutputs: readonly (Selection | undefined)[] = []) {
    this.walk(graph, ofOutputs);
  }

  private walk(graph: Graph, ofOutputs: readonly (Selection | undefined)[]): void {
    for (const [i, output] of graph.outputs.entries()) this.ask(output, ofOutputs[i]);
    for (const node of graph.nodes.toReversed()) {
      // What a layer drops for itself is dropped in every call.
      if (isKind(node, "layer")) this.walk(bodyOf(node.outputs[0]), []);
      const selections = isKind(node, "call") ? this.throughCall(node) : (this.through(node) ?? [this.madeBy(node)]);
      for (const [i, operand] of operandsOf(node).entries()) this.ask(operand, selections[i]);
    }
  }

  private ask(value: Value, selection: Selection | undefined): void {
    const earlier = this.wanted.has(value) ? this.wanted.get(value) : selection;
    const agrees = earlier?.axis === selection?.axis && earlier?.positions === selection?.positions;
    this.wanted.set(value, agrees ? selection : undefined);
  }

  private through(node: Node): (Selection | undefined)[] | undefined {
    const selection = this.wanted.get(node.outputs[0]);
    const axes = selection && operandAxes(node, selection.axis);
    if (!selection || !axes) return undefined;
    const { positions } = selection;
    // Some gather must remain, to check the indices.
    if ("indices" in positions && axes.every((axis) => axis === undefined)) return undefined;
    this.narrowed.set(node, selection);
    if (isKind(node, "contract")) this.worthwhile.add(positions);
    return axes.map((axis) => (axis === undefined ? undefined : { axis, positions }));
  }

  private throughCall(call: Node<"call">): (Selection | undefined)[] {
    const selections = call.outputs.map((output) => this.wanted.get(output));
    if (!selections.some(Boolean)) return [];
    const body = bodyOf(call.inputs[0]);
    const inner = new Demands(body, selections);
    if (!selections.some((selection) => selection && inner.worthwhile.has(selection.positions))) return [];
    this.calls.add(call);
    return [undefined, ...body.inputs.map((input) => inner.wanted.get(input))];
  }

  /** What a slice or a gather wants of its operand, if that is little. */
  private madeBy(node: Node): Selection | undefined {
    if (!isKind(node, "slice") && !isKind(node, "gather")) return undefined;
    const [{ op, inputs }, { shape }] = [node, node.outputs[0]];
    const isFew = (axis: number): boolean => {
      const [length, size] = [shape[axis], inputs[0].shape[axis]];
      return typeof length === "number" && length > 0 && (typeof size !== "number" || size >= MIN_SHRINKAGE * length);
    };
    const axis = op.kind === "gather" ? op.axis : op.steps.findIndex((step, each) => step === 1 && isFew(each));
    if (axis < 0 || !isFew(axis)) return undefined;
    const length = shape[axis] as number;
    const start = op.kind === "gather" ? knownPlace(op, inputs) : op.starts[axis];
    if (start !== undefined) return { axis, positions: this.intern(`${sz.keyOf(start)} ${length}`, { start, length }) };
    const indices = unbroadcast(inputs[1]);
    const isVector = indices.shape.every((size, each) => size === (each === axis ? length : 1));
    return isVector
      ? { axis, positions: this.intern(node, { indices, gather: op as Op<"gather">, length }) }
      : undefined;
  }

  private intern(key: unknown, positions: Positions): Positions {
    if (!this.known.has(key)) this.known.set(key, positions);
    return this.known.get(key) as Positions;
  }
}

/** Puts a layer's nodes in the place of some of its calls. */
class Inlining extends Rewriting {
  private readonly calls: ReadonlySet<Node>;
  private open: Op<"call"> | undefined;

  constructor(g: Rewriter, calls: ReadonlySet<Node>) {
    super(g);
    this.calls = calls;
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    const { g, open } = this;
    if (open) {
      const renamed = (name: string): string => open.renaming.get(name) ?? name;
      const { op } = node;
      const position = op.kind === "constant" ? parameterPosition(op.data) : undefined;
      g.source = renamed(node.source);
      if (position !== undefined) return [g.constant(open.weights[position], g.source)];
      return super.copy(
        "operation" in op ? { ...node, op: { ...op, operation: renamed(op.operation) } } : node,
        inputs,
      );
    }
    if (!isKind(node, "call") || !this.calls.has(node)) return super.copy(node, inputs);
    this.open = node.op;
    const results = this.graph(bodyOf(node.inputs[0]), inputs.slice(1));
    this.open = undefined;
    return results;
  }
}

/** A narrowed node waits for the slice or gather that wants it, since only then are the positions sure to be known and checked. */
class Narrowing extends Rewriting {
  private readonly demands: Demands;
  private readonly waiting: Map<Positions, Node[]> = new Map();
  private readonly selectors: Map<Positions, Selector> = new Map();

  constructor(g: Rewriter, demands: Demands) {
    super(g);
    this.demands = demands;
    for (const positions of demands.worthwhile) this.waiting.set(positions, []);
  }

  override node(node: Node): void {
    const [own, ofOperand] = [node, node.inputs[0]?.node].map((each) => each && this.selectionOf(each));
    if (own) this.waiting.get(own.positions)?.push(node);
    else if (ofOperand) this.set(node.outputs[0], this.select(node, ofOperand));
    else super.node(node);
  }

  private selectionOf(node: Node): Selection | undefined {
    const selection = this.demands.narrowed.get(node);
    return selection && this.demands.worthwhile.has(selection.positions) ? selection : undefined;
  }

  /** The result of a slice or gather whose operand is narrowed. */
  private select({ op, inputs }: Node, { axis, positions }: Selection): Value {
    const { g } = this;
    const cut = (whole: Value, along: number): Value => this.cut(whole, along, positions);
    const selector = this.selectors.get(positions) ?? new Selector(g, this, positions.length, cut);
    this.selectors.set(positions, selector);
    for (const node of this.waiting.get(positions)?.splice(0) ?? [])
      selector.add(node, (this.selectionOf(node) as Selection).axis);
    const selected = selector.of(inputs[0], axis);
    if (op.kind !== "slice") return selected;
    const [starts, shape] = [op.starts.with(axis, 0), op.shape].map((sizes) => sizes.map((size) => this.size(size)));
    return g.slice(selected, starts, shape, op.steps);
  }

  private cut(whole: Value, axis: number, positions: Positions): Value {
    const { g } = this;
    const shape = whole.shape.with(axis, positions.length);
    if ("start" in positions)
      return g.slice(
        whole,
        shape.map((_, each) => (each === axis ? this.size(positions.start) : 0)),
        shape,
      );
    const indices = g.reshape(this.value(positions.indices), ops.ones(shape.length).with(axis, positions.length));
    return g.emit({ ...positions.gather, axis }, [whole, g.broadcast(indices, shape)])[0];
  }
}
