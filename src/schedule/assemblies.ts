/** The primitives that several kernels write: each puts its part into one buffer, so none needs a test per element. */

import type { Node, Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { mayDrift } from "../kernel/drift.ts";
import type { Expr } from "../kernel/kernel.ts";
import { OFFLOAD_BLOCK, offloadingUpdate } from "../kernel/offloads.ts";
import { Variables } from "./indexing.ts";
import { Inliner } from "./inline.ts";
import type { Scheduler } from "./scheduler.ts";
import { type Destination, denseView, offsetIn, rowMajor, shifted, type View } from "./view.ts";

/** Where each operand of a pad or a concatenation goes within the result. */
export function partsOf(s: Scheduler, { op, inputs, outputs }: Node<"pad" | "concat">): [Value, Destination][] {
  let start: Size = 0;
  return inputs.map((input) => {
    const starts = op.kind === "pad" ? op.before : input.shape.map((_, axis) => (axis === op.axis ? start : 0));
    if (op.kind === "concat") start = sz.add(start, input.shape[op.axis]);
    return [input, (order) => shifted(s.placeOf(outputs[0])(order), starts)];
  });
}

export function scheduleConcat(s: Scheduler, node: Node<"pad" | "concat">): View {
  for (const [part, destination] of partsOf(s, node)) s.write(part, destination);
  return s.placeOf(node.outputs[0])(rowMajor(node.outputs[0].shape));
}

export function schedulePad(s: Scheduler, node: Node<"pad">): View {
  const view = scheduleConcat(s, node);
  const { before, after, value } = node.op;
  const [[{ shape: inner }], [{ shape: outer, dtype }]] = [node.inputs, node.outputs];
  s.origins.set(view.buffer, { value: node.outputs[0], loaded: new Map([[node.inputs[0], view.buffer]]) });
  for (const axis of inner.keys()) {
    // The borders of earlier axes have covered the corners.
    const starts = before.map((amount, other) => (other < axis ? amount : 0));
    const shape = outer.map((size, other) => (other < axis ? inner[other] : size));
    const borders = [
      [0, before[axis]],
      [sz.add(before[axis], inner[axis]), after[axis]],
    ];
    for (const [start, length] of borders.filter(([, length]) => length !== 0)) {
      const { axes, indices } = new Variables().over(shape.with(axis, length), "i");
      const offset = offsetIn(shifted(view, starts.with(axis, start)), indices);
      s.launch({
        kind: "map",
        axes,
        store: { buffer: view.buffer, offset, value: { kind: "constant", dtype, operands: [], value } },
      });
    }
  }
  return view;
}

/** Two rounds of offloading leave at most 2³¹ / 512² updates for the last scatter. */
const MAX_OFFLOADS = 2;

/**
 * The base is copied and then updated. Where the base is dead, `elideCopies` removes the copy. A sum of many floats is
 * offloaded, and each later round adds back what the one before it offloaded.
 */
export function scheduleScatter(s: Scheduler, { op, inputs, outputs }: Node<"scatter">): View {
  const [base, chosen, updates] = inputs;
  const { dtype } = base;
  const view = s.write(base, s.placeOf(outputs[0]));
  const counts = [updates.shape[op.axis]];
  const isLong = (count: Size): boolean => op.fn !== "replace" && mayDrift(op.fn, dtype, count, OFFLOAD_BLOCK);
  while (counts.length <= MAX_OFFLOADS && isLong(counts[counts.length - 1]))
    counts.push(sz.floorDiv(counts[counts.length - 1], OFFLOAD_BLOCK));
  const shapes = counts.map((count) => updates.shape.with(op.axis, count));
  const slots = shapes.slice(1).map((shape) => denseView(s.allocate(dtype, sz.product(shape), false), shape));
  const slotAt = (round: number, indices: readonly Size[]): Expr<"load"> => ({
    kind: "load",
    dtype,
    operands: [],
    buffer: slots[round].buffer,
    offset: offsetIn(slots[round], indices),
  });

  for (const [round, shape] of shapes.entries()) {
    const inliner = new Inliner(s);
    const { axes, indices } = inliner.variables.over(shape, "i");
    const [number, serial] = [indices[op.axis], sz.nameOf(indices[op.axis])];
    const original = indices.with(op.axis, slots.slice(0, round).reduce(offloadingUpdate, number));
    const [position, index] = inliner.position(inliner.element(chosen, original), base.shape[op.axis], op.operation);
    const block = indices.with(op.axis, sz.floorDiv(number, OFFLOAD_BLOCK));
    const store = {
      buffer: view.buffer,
      offset: offsetIn(view, indices.with(op.axis, index)),
      value: round === 0 ? inliner.element(updates, indices) : slotAt(round - 1, indices),
    };
    const combine = op.fn === "replace" ? undefined : op.fn;
    const offload =
      serial !== undefined && round < slots.length ? { along: serial, slot: slotAt(round, block) } : undefined;
    if (round === 0) s.origins.set(view.buffer, { value: outputs[0], loaded: inliner.loaded.set(base, view.buffer) });
    s.launch({ kind: "scatter", axes, store, position, combine, serial, offload });
  }
  return view;
}

export function scheduleCumulate(s: Scheduler, { op, inputs: [x], outputs }: Node<"cumulate">): View {
  const view = s.placeOf(outputs[0])(rowMajor(x.shape));
  const inliner = new Inliner(s);
  const { axes, indices } = inliner.variables.over(x.shape, "i");
  const store = { buffer: view.buffer, offset: offsetIn(view, indices), value: inliner.element(x, indices) };
  const along = sz.nameOf(indices[op.axis]);
  s.origins.set(view.buffer, { value: outputs[0], loaded: inliner.loaded });
  s.launch(along === undefined ? { kind: "map", axes, store } : { kind: "scan", axes, store, along, fn: op.fn });
  return view;
}
