/** Batching: a graph for one example becomes a graph for many, whose varying values have a new first axis. */

import type { Builder } from "../graph/builder.ts";
import { type Graph, isKind, loopParts, type Node, type Value } from "../graph/graph.ts";
import { mapSizes, type Op, type PlainKind, regionsOf } from "../graph/primitives.ts";
import { Replay } from "../graph/replay.ts";
import type { Size } from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import { allNodes, dataEdges, reachable } from "./dataflow.ts";

/** Writes `graph` into `g` for `size` examples. The first `count` arguments have a batch axis, and so has every result. */
export function batch(g: Builder, graph: Graph, args: readonly Value[], count: number, size: Size): readonly Value[] {
  const varying = reachable(dataEdges(graph), graph.inputs.slice(0, count));
  if (!allNodes(graph).some((node) => diverges(node, varying))) {
    const batching = new Batching(g, varying, size);
    batching.graph(graph, args);
    return graph.outputs.map((output) => batching.batched(output));
  }
  // Examples that take different paths run one after another. Running every path for all of them and selecting would
  // raise the index errors of paths not taken, and could not give each example its own sizes.
  return g.loop({ limit: size, state: [], scanned: args.slice(0, count) }, (_trip, _state, example) => ({
    state: [],
    emitted: new Replay(g).graph(graph, [...example, ...args.slice(count)]),
  })).collected;
}

/** Whether the examples could disagree on what a node runs, or on the sizes of its results. */
function diverges(node: Node, varying: ReadonlySet<Value>): boolean {
  if (isKind(node, "loop")) return varying.has(node.inputs[0]) || varying.has(loopParts(node).proceed);
  const inStep = isKind(node, "routine")
    ? ["argsort", "fourier", "determinant", "derived"].includes(node.op.routine.name)
    : !["branch", "extent"].includes(node.op.kind);
  return !inStep && node.inputs.some((input) => varying.has(input));
}

const shift = (axis: number): number => axis + 1;
const same = <Primitive>(op: Primitive): Primitive => op;
const shiftAxis = <Primitive extends { axis: number }>(op: Primitive): Primitive => ({ ...op, axis: shift(op.axis) });

/** The primitive that does the same to each example. `batched` says which operands have the batch axis. */
const RULES: { readonly [K in PlainKind]: (op: Op<K>, size: Size, batched: readonly boolean[]) => Op<K> } = {
  constant: same,
  sizes: same,
  iota: same,
  unary: same,
  binary: same,
  compare: same,
  select: same,
  cast: same,
  bitcast: same,
  cube: same,
  reduce: (op) => ({ ...op, axes: op.axes.map(shift) }),
  cumulate: shiftAxis,
  contract: (op, _, batched) => {
    const [left, right] = [op.left, op.right].map((labels, i) => [...(batched[i] ? [0] : []), ...labels.map(shift)]);
    return { ...op, left, right, rank: op.rank + 1 };
  },
  broadcast: (op, size) => ({ ...op, shape: [size, ...op.shape] }),
  reshape: (op, size) => ({ ...op, shape: [size, ...op.shape] }),
  transpose: (op) => ({ ...op, axes: [0, ...op.axes.map(shift)] }),
  slice: (op, size) => ({ ...op, starts: [0, ...op.starts], steps: [1, ...op.steps], shape: [size, ...op.shape] }),
  window: shiftAxis,
  pad: (op) => ({ ...op, before: [0, ...op.before], after: [0, ...op.after] }),
  concat: shiftAxis,
  gather: shiftAxis,
  scatter: shiftAxis,
  extent: same,
  check: same,
  routine: same,
  procedure: same,
};

const applyRule = <K extends PlainKind>(op: Op<K>, size: Size, batched: readonly boolean[]): Op<K> =>
  RULES[op.kind as K](op, size, batched);

class Batching extends Replay {
  private readonly varying: ReadonlySet<Value>;
  private readonly count: Size;

  constructor(g: Builder, varying: ReadonlySet<Value>, count: Size) {
    super(g);
    this.varying = varying;
    this.count = count;
  }

  /** The copy of a value with the batch axis, repeated along it if need be. */
  batched(original: Value): Value {
    const copy = this.value(original);
    return this.varying.has(original) ? copy : ops.broadcastTo(this.g, copy, [this.count, ...copy.shape]);
  }

  protected override shapeOf(original: Value): Size[] {
    return [...(this.varying.has(original) ? [this.count] : []), ...super.shapeOf(original)];
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    if (isKind(node, "loop")) return this.loop(node);
    if (isKind(node, "branch")) {
      const [whenTrue, whenFalse] = regionsOf(node.op).map((region) => () => {
        this.graph(region, []);
        return this.copiesFor(node.outputs, region.outputs);
      });
      return this.g.branch(inputs[0], whenTrue, whenFalse);
    }
    const batched = node.inputs.map((input) => this.varying.has(input));
    if (!batched.includes(true)) return super.copy(node, inputs);
    const op = mapSizes(node.op, (size) => this.size(size)) as Op<PlainKind>;
    // A contraction's labels say that an operand is shared. Other primitives need it repeated.
    const operands = op.kind === "contract" ? inputs : node.inputs.map((input) => this.batched(input));
    return this.g.emit(applyRule(op, this.count, batched), operands);
  }

  private loop(node: Node<"loop">): readonly Value[] {
    const { initial, scanned, state, next, collected } = loopParts(node);
    // A loop goes over the first axis and collects along it, so there the batch axis is the second.
    const swap = (originals: readonly Value[], copies: readonly Value[]): Value[] =>
      copies.map((copy, i) => (this.varying.has(originals[i]) ? ops.swapAxes(this.g, copy, 0, 1) : copy));
    const spec = this.loopSpec(node);
    const batchedSpec = {
      ...spec,
      state: this.copiesFor(state, initial),
      scanned: swap(scanned, spec.scanned),
      resizing: spec.resizing.map((axes, i) => (this.varying.has(state[i]) ? axes.map(shift) : axes)),
    };
    const result = this.g.loop(batchedSpec, (...parameters) => ({
      ...this.trip(node, ...parameters),
      state: this.copiesFor(state, next),
    }));
    return [result.node.outputs[0], ...result.final, ...swap(collected, result.collected)];
  }

  /** The copies of `sources`, with the batch axis wherever the value that each flows into has it. */
  private copiesFor(targets: readonly Value[], sources: readonly Value[]): Value[] {
    return sources.map((source, i) => (this.varying.has(targets[i]) ? this.batched(source) : this.value(source)));
  }
}
