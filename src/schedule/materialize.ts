/** Moves part of a kernel's work into a kernel of its own, which leaves the values in memory. */

import * as sz from "../graph/size.ts";
import { type Axis, dependsOn, type Expr, type Kernel, onBehalfOf } from "../kernel/kernel.ts";
import { linearize } from "./indexing.ts";
import type { Packer } from "./packing.ts";
import type { PlanBuffer } from "./plan.ts";

/** The current element of a new row-major buffer, which has one like `model` for each point of some axes. */
export function elementOfNew(memory: Packer, model: Expr, axes: readonly Axis[], isAtLoad: boolean): Expr<"load"> {
  const { dtype } = model;
  const [indices, shape] = [axes.map(({ index }) => index), axes.map(({ extent }) => extent)];
  const buffer = memory.allocate(dtype, sz.product(shape), isAtLoad);
  return { kind: "load", dtype, operands: [], buffer, offset: linearize(indices, shape) };
}

/**
 * Stores an expression of `user` for each point of the axes that it moves with, in their order, and gives a load to take
 * its place. That is done at load if the user is, and only when the user runs.
 */
export function materialize(memory: Packer, expr: Expr, user: Kernel): Expr<"load"> {
  const axes = user.axes.filter(({ name }) => dependsOn(expr, name));
  const result = elementOfNew(memory, expr, axes, (user.store.buffer as PlanBuffer).storage.kind === "derived");
  const store = { buffer: result.buffer, offset: result.offset, value: expr };
  memory.launch(onBehalfOf(user.axes, { kind: "map", axes, provided: user.provided, store }));
  return result;
}
