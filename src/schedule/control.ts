/** Loops, branches, routines and data-dependent sizes, as steps of a plan. */

import { atLeast } from "../graph/condition.ts";
import {
  type Graph,
  loopParts,
  type Node,
  producer,
  resizedSymbols,
  uniformValue,
  type Value,
} from "../graph/graph.ts";
import { LoopOutput } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Dense, Step } from "./plan.ts";
import type { Scheduler } from "./scheduler.ts";
import { denseView, flipped, type Order, rowMajor, rowOf, sameView, type View } from "./view.ts";

/** Schedules a region's nodes, and leaves its outputs in views that `place` gives once their sizes are known. */
export type RegionScheduler = (
  region: Graph,
  values: readonly Value[],
  place: (position: number, order: Order) => View,
) => void;

/** Puts a value in a buffer of its own, row-major, unless it is in one. A `fixed` one is written at load. */
export function densely(s: Scheduler, value: Value, fixed = false): Dense {
  const { dtype, shape } = value;
  const view = s.viewOf(value);
  if (view && sameView(view, denseView(view.buffer, shape))) return { buffer: view.buffer, shape };
  const { buffer } = s.write(value, () => denseView(s.allocate(dtype, sz.product(shape), fixed), shape));
  return { buffer, shape };
}

/** Gives a symbol the value of a scalar. */
export function readScalar(s: Scheduler, value: Value, symbol: string): void {
  const literal = value.dtype === "bool" ? uniformValue(value) : undefined;
  if (literal === undefined) s.emit({ kind: "read", symbol, buffer: densely(s, value).buffer });
  else s.emit({ kind: "assign", symbols: [symbol], sizes: [Number(literal)] });
}

/** Gives the symbols in declared shapes, where they are among `names`, the sizes that the actual values have there. */
function bind(names: readonly string[], declared: readonly Value[], actual: readonly Value[]): Step {
  const pairs = declared.flatMap(({ shape }, i) =>
    shape.flatMap((size, axis): [string, Size][] =>
      names.includes(sz.keyOf(size)) ? [[sz.keyOf(size), actual[i].shape[axis]]] : [],
    ),
  );
  return { kind: "assign", symbols: pairs.map(([name]) => name), sizes: pairs.map(([, size]) => size) };
}

/** A dense buffer whose contents come from several places, each of which sizes it if it is growing. */
function joint(s: Scheduler, value: Value, order?: Order): (shape: readonly Size[], keep?: boolean) => View {
  const growing = s.dependsOnData(value.shape);
  const { buffer } = s.dense(value, { kind: growing ? "growing" : "arena" });
  return (shape, keep = false) => {
    if (growing) s.emit({ kind: "reserve", buffer, length: sz.product(shape), keep });
    return denseView(buffer, shape, order);
  };
}

export function scheduleBranch(s: Scheduler, node: Node<"branch">, scheduleRegion: RegionScheduler): void {
  const taken = s.newSymbol("taken");
  readScalar(s, node.inputs[0], taken.key);
  const results = node.outputs.map((output) => joint(s, output));
  const [whenTrue, whenFalse] = [node.op.whenTrue, node.op.whenFalse].map((region) =>
    s.block(() => {
      scheduleRegion(region, region.outputs, (i) => results[i](region.outputs[i].shape));
      s.emit(bind(node.binds, node.outputs, region.outputs));
    }),
  );
  s.emit({ kind: "branch", condition: atLeast(taken, 1), whenTrue, whenFalse });
  for (const [i, output] of node.outputs.entries()) s.views.set(output, results[i](output.shape));
}

/** If a trip only appends to a state, the order that puts the axis which grows outermost. */
function appendingOrder(state: Value, initial: Value, next: Value): Order | undefined {
  const concat = producer(next, "concat");
  if (concat?.inputs[0] !== state) return undefined;
  const { axis } = concat.op;
  const growsAlone = state.shape.every((size, each) => sz.same(size, initial.shape[each]) === (each !== axis));
  return growsAlone ? [axis, ...rowMajor(state.shape).toSpliced(axis, 1)] : undefined;
}

export function scheduleLoop(s: Scheduler, node: Node<"loop">, scheduleRegion: RegionScheduler): void {
  const loop = loopParts(node);
  const { body, limit } = node.op;
  const counted = !node.binds.includes(sz.keyOf(loop.tripCount));
  const [trip, going] = [s.newSymbol("trip"), s.newSymbol("going")];
  const resized = resizedSymbols(node);
  for (const name of resized) s.runSymbols.add(name);

  // The state has two buffers, so that a trip can read all of the old while it writes the new.
  // One that a trip only appends to needs no second, since its old part stays as it is.
  const orders = loop.state.map((state, i) => appendingOrder(state, loop.initial[i], loop.next[i]));
  const [currents, nexts] = [0, 1].map(() => loop.state.map((state, i) => joint(s, state, orders[i])));
  const current = loop.initial.map((initial, i) => s.write(initial, () => currents[i](initial.shape)).buffer);
  s.emit(bind(resized, loop.state, loop.initial));
  s.emit({ kind: "assign", symbols: [trip.key], sizes: [0] });
  if (!counted) readScalar(s, loop.condition, going.key);

  const collections = loop.collected.map((collected, i) => {
    const reversed = loop.orders[i] === LoopOutput.Reverse;
    // With a known trip count each row goes straight to its place. Otherwise they pile up, and are read backward.
    const view = counted ? s.placeOf(collected)(rowMajor(collected.shape)) : s.dense(collected, { kind: "growing" });
    const backward = reversed ? flipped(view, loop.tripCount) : view;
    s.views.set(collected, counted ? view : backward);
    return counted ? backward : view;
  });
  const placeRow = (i: number): View => {
    const length = sz.mul(sz.add(trip, 1), sz.product(loop.emitted[i].shape));
    if (!counted) s.emit({ kind: "reserve", buffer: collections[i].buffer, length, keep: true });
    return rowOf(collections[i], trip);
  };

  s.trips.set(loop.trip, trip);
  for (const [i, state] of loop.state.entries()) s.views.set(state, denseView(current[i], state.shape, orders[i]));
  for (const [i, slice] of loop.slices.entries()) s.rows.set(slice, [loop.scanned[i], trip]);
  const steps = s.block(() => {
    const states = loop.next.length;
    const next: View[] = [];
    scheduleRegion(body, body.outputs.slice(1), (i) => {
      if (i >= states) return placeRow(i - states);
      next[i] = orders[i] ? currents[i](loop.next[i].shape, true) : nexts[i](loop.next[i].shape);
      return next[i];
    });
    if (!counted) readScalar(s, loop.proceed, going.key);
    for (const [i, { buffer }] of next.entries())
      if (!orders[i]) s.emit({ kind: "swap", current: current[i], next: buffer });
    s.emit(bind(resized, loop.state, loop.next));
    s.emit({ kind: "assign", symbols: [trip.key], sizes: [sz.add(trip, 1)] });
  });

  const remaining = [...(counted ? [] : [going]), ...(limit === undefined ? [] : [sz.sub(limit, trip)])];
  s.emit({ kind: "while", condition: atLeast(remaining.reduce(sz.min), 1), body: steps });
  s.emit(bind(node.binds, loop.final, loop.state));
  if (!counted) s.emit({ kind: "assign", symbols: [sz.keyOf(loop.tripCount)], sizes: [trip] });
  for (const [i, final] of loop.final.entries()) s.views.set(final, denseView(current[i], final.shape, orders[i]));
}

export function scheduleRoutine(s: Scheduler, { op, inputs, outputs, binds }: Node<"routine">): void {
  const operands = inputs.map((input) => densely(s, input));
  const results = outputs.map((output) => {
    const view = s.dense(output, { kind: s.dependsOnData(output.shape) ? "growing" : "arena" });
    s.views.set(output, view);
    return { buffer: view.buffer, shape: output.shape };
  });
  s.emit({ kind: "routine", routine: op.routine, inputs: operands, outputs: results, binds });
}
