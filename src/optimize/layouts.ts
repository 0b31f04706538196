/** Rules that shorten chains of layouts, and move work to before a broadcast. */

import { producer, uniformValue, type Value } from "../graph/graph.ts";
import type { Op } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Rule, rule } from "./rewrite.ts";

/** The operand of a broadcast, or else the value itself. */
export const unbroadcast = (x: Value): Value => producer(x, "broadcast")?.inputs[0] ?? x;

/** The position that a gather reads, if it has one constant index that is sure to be in range. */
export function knownPlace({ axis }: Op<"gather">, [x, indices]: readonly Value[]): Size | undefined {
  const index = Number(indices.shape[axis] === 1 ? uniformValue(indices) : undefined);
  if (!Number.isSafeInteger(index)) return undefined;
  const length = x.shape[axis];
  if (!sz.provesNonNegative(sz.sub(length, index < 0 ? -index : index + 1))) return undefined;
  return index < 0 ? sz.add(length, index) : index;
}

export const LAYOUT_RULES: readonly Rule[] = [
  rule("a layout that changes nothing goes", ["reshape", "broadcast", "slice", "pad", "concat"], (_, op, inputs) => {
    const [x] = inputs;
    if (op.kind === "concat") return inputs.length === 1 ? x : undefined;
    if (op.kind === "pad") return [...op.before, ...op.after].every((amount) => amount === 0) ? x : undefined;
    const moves =
      op.kind === "slice" && (op.starts.some((start) => start !== 0) || op.steps.some((step) => step !== 1));
    return !moves && sz.sameShape(op.shape, x.shape) ? x : undefined;
  }),

  rule("two reshapes or broadcasts are one", ["reshape", "broadcast"], (g, op, [x]) => {
    const inner = producer(x, op.kind);
    return inner && g.emit(op, inner.inputs)[0];
  }),

  rule("two transposes are one", ["transpose"], (g, { axes }, [x]) => {
    const inner = producer(x, "transpose");
    return (
      inner &&
      g.transpose(
        inner.inputs[0],
        axes.map((axis) => inner.op.axes[axis]),
      )
    );
  }),

  rule("two pads with one value are one", ["pad"], (g, op, [x]) => {
    const inner = producer(x, "pad");
    if (!inner || !Object.is(inner.op.value, op.value) || !g.isUsedOnce(x)) return undefined;
    const [before, after] = (["before", "after"] as const).map((side) =>
      op[side].map((amount, axis) => sz.add(amount, inner.op[side][axis])),
    );
    return g.emit({ ...op, before, after }, inner.inputs)[0];
  }),

  rule("gathering at one known place is slicing", ["gather"], (g, op, inputs) => {
    const [[x, indices], place] = [inputs, knownPlace(op, inputs)];
    if (place === undefined) return undefined;
    return g.slice(
      x,
      x.shape.map((_, axis) => (axis === op.axis ? place : 0)),
      indices.shape,
    );
  }),

  // That is how a gradient is stopped.
  rule("a bitcast and its inverse cancel", ["bitcast"], (_, { dtype }, [x]) => {
    const original = producer(x, "bitcast")?.inputs[0];
    return original?.dtype === dtype ? original : undefined;
  }),

  rule("an empty part adds nothing to a concatenation", ["concat"], (g, op, inputs) => {
    const filled = inputs.filter(({ shape }) => shape[op.axis] !== 0);
    return filled.length > 0 && filled.length < inputs.length ? g.emit(op, filled)[0] : undefined;
  }),

  rule(
    "what is repeated is computed once",
    ["unary", "binary", "compare", "select", "cast", "bitcast", "cube"],
    (g, op, inputs) => {
      const sources = inputs.map(unbroadcast);
      const { shape } = inputs[0];
      const narrow = shape.map((size, axis) => (sources.every((source) => source.shape[axis] === 1) ? 1 : size));
      if (sz.sameShape(narrow, shape)) return undefined;
      return g.broadcast(
        g.emit(
          op,
          sources.map((source) => g.broadcast(source, narrow)),
        )[0],
        shape,
      );
    },
  ),
];
