/** Concatenation and padding. Each of several kernels puts its part into one buffer, so none needs a test per element. */

import type { Node, Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { Variables } from "./indexing.ts";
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
  // The first part to be written chooses the layout, and one that is thin knows nothing of where its thin axis belongs.
  const thinAxes = ([{ shape }]: [Value, Destination]): number => shape.filter((size) => size === 1).length;
  for (const [part, destination] of partsOf(s, node).sort((a, b) => thinAxes(a) - thinAxes(b)))
    s.write(part, destination);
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
