/** The primitives that several kernels write: each puts its part into one buffer, so none needs a test per element. */

import type { Node, Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Expr } from "../kernel/kernel.ts";
import { Variables } from "./indexing.ts";
import { Inliner } from "./inline.ts";
import type { Scheduler } from "./scheduler.ts";
import { type Destination, offsetIn, rowMajor, shifted, type View } from "./view.ts";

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
        axes,
        store: { buffer: view.buffer, offset, value: { kind: "constant", dtype, operands: [], value } },
      });
    }
  }
  return view;
}

/** The base is copied and then updated. Where the base is dead, `elideCopies` removes the copy. */
export function scheduleScatter(s: Scheduler, { op, inputs, outputs }: Node<"scatter">): View {
  const [base, chosen, updates] = inputs;
  const view = s.write(base, s.placeOf(outputs[0]));
  const inliner = new Inliner(s);
  const { axes, indices } = inliner.variables.over(updates.shape, "i");
  const [position, index] = inliner.position(inliner.element(chosen, indices), base.shape[op.axis], op.operation);
  const store = {
    buffer: view.buffer,
    offset: offsetIn(view, indices.with(op.axis, index)),
    value: inliner.element(updates, indices),
    position,
    combine: op.fn === "replace" ? undefined : op.fn,
  };
  s.origins.set(view.buffer, { value: outputs[0], loaded: inliner.loaded.set(base, view.buffer) });
  s.launch({ axes, serial: sz.nameOf(indices[op.axis]), store });
  return view;
}

/** `result[0] = x[0]`, and then in order `result[i + 1] = result[i] ∘ x[i + 1]`. */
export function scheduleCumulate(s: Scheduler, { op, inputs: [x], outputs }: Node<"cumulate">): View {
  const view = s.placeOf(outputs[0])(rowMajor(x.shape));
  const { buffer } = view;
  const first = sz.min(x.shape[op.axis], 1);
  for (const isFirst of [true, false]) {
    const inliner = new Inliner(s);
    const length = isFirst ? first : sz.sub(x.shape[op.axis], first);
    const { axes, indices } = inliner.variables.over(x.shape.with(op.axis, length), "i");
    const here = isFirst ? indices : indices.with(op.axis, sz.add(indices[op.axis], 1));
    const element = inliner.element(x, here);
    const previous: Expr = { kind: "load", dtype: x.dtype, operands: [], buffer, offset: offsetIn(view, indices) };
    const value: Expr = isFirst
      ? element
      : { kind: "binary", fn: op.fn, dtype: x.dtype, operands: [previous, element] };
    s.origins.set(buffer, { value: outputs[0], loaded: inliner.loaded });
    s.launch({ axes, serial: sz.nameOf(indices[op.axis]), store: { buffer, offset: offsetIn(view, here), value } });
  }
  return view;
}
