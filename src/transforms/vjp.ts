/**
 * Reverse differentiation. A graph is copied, and then its nodes are visited from last to first.
 *
 * A region keeps none of its intermediate values: the backward pass runs it again. So a loop's tape is only the state
 * at the start of each trip, collected as one more output, and is as long as the loop turned out to be.
 */

import type { Builder } from "../graph/builder.ts";
import { type Graph, isKind, loopParts, type Node, producer, uniformValue, type Value } from "../graph/graph.ts";
import { LoopOutput, regionsOf } from "../graph/primitives.ts";
import * as sz from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import { activeValues } from "./activity.ts";
import { withAttentionInBlocks } from "./blocking.ts";
import { cotangentAt, type Perturbation } from "./derivatives.ts";
import { Differentiation } from "./differentiation.ts";

/** Writes a graph into `g`. Gives its outputs, and the cotangents of its first `count` inputs for those of the outputs. */
export function pullBack(
  g: Builder,
  original: Graph,
  args: readonly Value[],
  count: number,
  cotangents: readonly Perturbation[],
): { outputs: Value[]; cotangents: Value[] } {
  const graph = withAttentionInBlocks(original, g.facts);
  const inputs = graph.inputs.slice(0, count);
  const seeded = graph.outputs.filter((_, i) => cotangents[i]);
  const reverse = new Reverse(g, activeValues(graph, inputs, seeded));
  const result = reverse.differentiate(graph, () => reverse.graph(graph, args), graph.outputs, cotangents, inputs);
  return { outputs: graph.outputs.map((output) => reverse.value(output)), cotangents: result };
}

/** The cotangent of each value of one graph or region, as far as it has been added up. */
type Sums = Map<Value, Value>;

class Reverse extends Differentiation {
  /** The loops whose next copy is to be differentiated, and so needs a tape. */
  private readonly taping: Set<Node> = new Set();
  private readonly tapes: Map<Node, readonly Value[]> = new Map();

  /** Copies `graph` with `copy`, gives the `seeded` values their `seeds`, and returns the cotangents of `wanted`. */
  differentiate(
    graph: Graph,
    copy: () => unknown,
    seeded: readonly Value[],
    seeds: readonly Perturbation[],
    wanted: readonly Value[],
  ): Value[] {
    const active = graph.nodes.filter(({ outputs }) => outputs.some((output) => this.active.has(output)));
    for (const node of active) if (isKind(node, "loop") && !resizes(node)) this.taping.add(node);
    copy();
    const sums: Sums = new Map();
    this.accumulate(sums, seeded, seeds);
    for (const node of active.reverse()) {
      if (node.outputs.some((output) => sums.has(output))) this.reverse(node, sums);
    }
    return wanted.map((value) => this.dense(value, sums.get(value)));
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    if (!isKind(node, "loop") || !this.taping.delete(node)) return super.copy(node, inputs);
    const spec = this.loopSpec(node);
    const orders = [...spec.orders, ...spec.state.map(() => LoopOutput.Reverse)];
    const { outputs } = this.g.loop({ ...spec, orders }, (trip, state, slices) => {
      const result = this.trip(node, trip, state, slices);
      return { ...result, emitted: [...result.emitted, ...state] };
    }).node;
    this.tapes.set(node, outputs.slice(node.outputs.length));
    return outputs.slice(0, node.outputs.length);
  }

  private reverse(node: Node, sums: Sums): void {
    if (isKind(node, "loop")) this.reverseLoop(node, sums);
    else if (isKind(node, "branch")) this.reverseBranch(node, sums);
    else {
      const [site, cotangent] = [this.site(node), this.dense(node.outputs[0], sums.get(node.outputs[0]))];
      const terms = node.inputs.map((input, i) =>
        this.active.has(input) ? cotangentAt(site, cotangent, i) : undefined,
      );
      this.accumulate(sums, node.inputs, terms);
    }
  }

  private reverseBranch(node: Node<"branch">, sums: Sums): void {
    const regions = regionsOf(node.op);
    const captures = [...new Set(regions.flatMap((region) => region.captures))].filter((x) => this.active.has(x));
    const seeds = node.outputs.map((output) => sums.get(output));
    const [whenTrue, whenFalse] = regions.map(
      (region) => () => this.differentiate(region, () => this.graph(region, []), region.outputs, seeds, captures),
    );
    this.accumulate(sums, captures, this.g.branch(this.value(node.inputs[0]), whenTrue, whenFalse));
  }

  /** A second loop runs the trips from last to first. Its state is the cotangents of the state and of the captures. */
  private reverseLoop(node: Node<"loop">, sums: Sums): void {
    const { g } = this;
    const { initial, scanned, state, slices, next, emitted, final, collected, orders } = loopParts(node);
    const { body } = node.op;
    const [tripCount] = this.value(node.outputs[0]).shape;
    const captures = this.whereActive(body.captures, body.captures);
    const backwards = (rows: Value): Value => ops.flip(g, ops.narrow(g, rows, 0, 0, tripCount), 0);

    const tape = this.tapes.get(node) ?? [];
    const seeded = [...collected.keys()].filter((i) => sums.has(collected[i]));
    const emittedSeeds = seeded.map((i) => {
      const rows = this.dense(collected[i], sums.get(collected[i]));
      return orders[i] === LoopOutput.Reverse ? rows : backwards(rows);
    });
    const carried = [...this.whereActive(state, final), ...captures];
    const spec = {
      limit: tripCount,
      state: carried.map((value) => this.dense(value, sums.get(value))),
      scanned: [...scanned.map((value) => backwards(this.value(value))), ...tape, ...emittedSeeds],
      resizing: this.whereActive(state, this.loopSpec(node).resizing),
      orders: this.whereActive(slices, slices).map(() => LoopOutput.Reverse),
    };
    const result = g.loop(spec, (step, cotangents, rows) => {
      const trip = ops.sub(g, g.size(sz.sub(tripCount, 1), "int32"), step);
      const saved = resizes(node) ? this.stateBefore(node, trip) : rows.slice(scanned.length).slice(0, tape.length);
      const results = this.differentiate(
        body,
        () => this.trip(node, trip, saved, rows.slice(0, scanned.length)),
        [...this.whereActive(state, next), ...captures, ...seeded.map((i) => emitted[i])],
        [...cotangents, ...rows.slice(scanned.length + tape.length)],
        [...this.whereActive(state, state), ...captures, ...this.whereActive(slices, slices)],
      );
      return { state: results.slice(0, carried.length), emitted: results.slice(carried.length) };
    });

    // The reverse loop started from the captures' cotangents so far, so its results replace them.
    for (const capture of captures) sums.delete(capture);
    this.accumulate(sums, [...this.whereActive(state, initial), ...captures], result.final);
    const sources = this.whereActive(slices, scanned);
    const padded = result.collected.map((rows, i) => {
      const unvisited = sz.sub(this.value(sources[i]).shape[0], rows.shape[0]);
      return ops.pad(
        g,
        rows,
        rows.shape.map((_, axis) => [0, axis === 0 ? unvisited : 0]),
      );
    });
    this.accumulate(sums, sources, padded);
  }

  /** State that changes size cannot be collected into one tensor, so it is found by running the earlier trips again. */
  private stateBefore(node: Node<"loop">, trip: Value): readonly Value[] {
    const spec = { ...this.loopSpec(node), limit: this.g.extent(trip), condition: undefined };
    return this.g.loop(spec, (...parameters) => ({ state: this.trip(node, ...parameters).state })).final;
  }

  private accumulate(sums: Sums, originals: readonly Value[], terms: readonly Perturbation[]): void {
    for (const [i, original] of originals.entries()) {
      if (terms[i] === undefined || !this.active.has(original)) continue;
      const [sum, term] = [sums.get(original), this.dense(original, terms[i])];
      sums.set(original, sum ? this.add(sum, term) : term);
    }
  }

  /** A gather's cotangent is a scatter into zeros. Scattering into the sum instead costs only what was gathered. */
  private add(sum: Value, term: Value): Value {
    const scatter = producer(term, "scatter");
    if (scatter?.op.fn !== "add" || uniformValue(scatter.inputs[0]) !== 0) return this.g.binary("add", sum, term);
    return this.g.emit(scatter.op, scatter.inputs.with(0, sum))[0];
  }
}

function resizes(node: Node<"loop">): boolean {
  const { initial, state } = loopParts(node);
  return state.some(({ shape }, i) => !sz.sameShape(shape, initial[i].shape));
}
