/** The launch of a procedure. */

import { isKind, type Node, type Value } from "../graph/graph.ts";
import * as sz from "../graph/size.ts";
import { constant } from "../kernel/expressions.ts";
import { axis, type Expr } from "../kernel/kernel.ts";
import { densely } from "./control.ts";
import { Inliner } from "./inline.ts";
import type { Scheduler } from "./scheduler.ts";
import { denseView, type View } from "./view.ts";

/** Whether a procedure reads each element of this operand once, in order, and so can compute it on the way. */
export const streams = (node: Node, operand: Value): boolean =>
  isKind(node, "procedure") && node.op.procedure.name === "leastKeys" && operand === node.inputs[0];

export function scheduleProcedure(s: Scheduler, node: Node<"procedure">): View {
  const { op, inputs, outputs } = node;
  const [result] = outputs;
  const inliner = new Inliner(s);
  const shapes = inputs.map(({ shape }, i) => shape.map((extent, position) => axis(`a${i}$${position}`, extent)));
  const operands = inputs.map((input, i): Expr => {
    if (streams(node, input))
      return inliner.element(
        input,
        shapes[i].map(({ index }) => index),
      );
    const { buffer } = densely(s, input, s.isFixed(input));
    inliner.loaded.set(input, buffer);
    return { kind: "load", dtype: input.dtype, operands: [], buffer, offset: 0 };
  });
  const buffer = s.allocate(result.dtype, sz.product(result.shape), false);
  s.origins.set(buffer, { value: result, loaded: inliner.loaded });
  const store = { buffer, offset: 0, value: constant(0, result.dtype) };
  if (!result.shape.includes(0))
    s.submit({ kind: "procedure", procedure: op.procedure, axes: shapes[0], store, operands, shapes });
  return denseView(buffer, result.shape);
}
