/** The launches of a scatter. */

import type { Node } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { mayDrift } from "../kernel/drift.ts";
import type { Expr } from "../kernel/kernel.ts";
import { OFFLOAD_BLOCK, offloadingUpdate } from "../kernel/offloads.ts";
import { Inliner } from "./inline.ts";
import type { Scheduler } from "./scheduler.ts";
import { denseView, offsetIn, type View } from "./view.ts";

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
    const [position, index] = inliner.position(inliner.element(chosen, original), base.shape[op.axis], op);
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
