/**
 * Rules that give a contraction the operands that its template is fast on. It sums in 32 bits, widens weights in
 * registers, and takes small integers two at a time if the activations are stored in 16 bits.
 */

import { elementsOf } from "../graph/data.ts";
import { bytesOf, isFloat, isInteger } from "../graph/dtype.ts";
import { isKind, producer, type Value } from "../graph/graph.ts";
import type { Op, PlainKind } from "../graph/primitives.ts";
import { dataOf } from "./folding.ts";
import { unbroadcast } from "./layouts.ts";
import { type Rewriter, type Rule, rule } from "./rewrite.ts";

const LAYOUTS: readonly string[] = ["reshape", "transpose", "slice", "window", "broadcast", "pad"];

/** What a chain of layouts and zero padding starts from. */
function sourceOf(x: Value): Value {
  const { node } = x;
  const passes = node && LAYOUTS.includes(node.op.kind) && !(isKind(node, "pad") && !Object.is(node.op.value, 0));
  return passes ? sourceOf(node.inputs[0]) : x;
}

/** The same chain, from another start. Converting before a window or a broadcast converts each element once. */
function restart(g: Rewriter, x: Value, source: Value): Value {
  if (sourceOf(x) === x || !x.node) return source;
  return g.emit(x.node.op as Op<PlainKind>, [restart(g, x.node.inputs[0], source)])[0];
}

/** An int32 that is known to lie within the range of an 8-bit integer, signed or not. */
function isByte(x: Value): boolean {
  const source = unbroadcast(x);
  const data = dataOf(source);
  if (data) return (elementsOf(data) as Int32Array).every((element) => element >= -128 && element <= 255);
  const narrow = producer(sourceOf(source), "cast")?.inputs[0];
  return narrow !== undefined && isInteger(narrow.dtype) && bytesOf(narrow.dtype) === 1;
}

/** The two terms of a quantised integer less its zero point. */
function centered(x: Value): readonly Value[] | undefined {
  const difference = producer(x, "binary");
  return difference?.op.fn === "sub" && difference.inputs.every(isByte) ? difference.inputs : undefined;
}

const isStored = (x: Value): boolean => dataOf(sourceOf(producer(sourceOf(x), "cast")?.inputs[0] ?? x)) !== undefined;

export const PRODUCT_RULES: readonly Rule[] = [
  rule("a narrow contraction sums in 32 bits", ["contract"], (g, op, operands) => {
    const { dtype } = operands[0];
    if (bytesOf(dtype) >= 4) return undefined;
    const wide = operands.map((x) => restart(g, x, g.cast(sourceOf(x), isFloat(dtype) ? "float32" : "int32")));
    return g.cast(g.emit(op, wide)[0], dtype);
  }),

  // Σ x·(w - z) = Σ x·w - z·Σ x, exactly, since integers wrap.
  rule("the weights' zero point leaves the sum", ["contract"], (g, op, [x, w]) => {
    const [weights, zero] = (x.dtype === "int32" && centered(sourceOf(w))) || [];
    const zeroPoints = zero && dataOf(unbroadcast(zero));
    if (!zeroPoints || !isStored(weights)) return undefined;
    const products = g.emit(op, [x, restart(g, w, weights)]);
    if (zeroPoints.bytes.every((byte) => byte === 0)) return products[0];
    const summed = [...op.right.keys()].filter((axis) => op.right[axis] >= op.rank);
    if (sourceOf(w) !== w || summed.some((axis) => zeroPoints.shape[axis] !== 1 || w.shape[axis] === 0))
      return undefined;
    const kept = (labels: readonly number[]): number[] => labels.filter((label) => label < op.rank);
    const sums = g.reduce(
      "add",
      x,
      [...op.left.keys()].filter((axis) => op.left[axis] >= op.rank),
    );
    const firsts = g.slice(
      zero,
      w.shape.map(() => 0),
      w.shape.map((size, axis) => (summed.includes(axis) ? 1 : size)),
    );
    const zeros = g.reshape(
      firsts,
      w.shape.filter((_, axis) => !summed.includes(axis)),
    );
    const { shape } = products[0];
    const spread = (value: Value, labels: readonly number[]): Value => {
      const ordered = g.transpose(
        value,
        [...labels.keys()].sort((a, b) => labels[a] - labels[b]),
      );
      return g.broadcast(
        g.reshape(
          ordered,
          shape.map((size, label) => (labels.includes(label) ? size : 1)),
        ),
        shape,
      );
    };
    return g.binary("sub", products[0], g.binary("mul", spread(sums, kept(op.left)), spread(zeros, kept(op.right))));
  }),

  rule("quantised activations are stored in 16 bits", ["contract"], (g, op, operands) => {
    const side = operands.findIndex(
      (x) => x.dtype === "int32" && !isStored(x) && (centered(sourceOf(x)) || isByte(sourceOf(x))),
    );
    if (side < 0 || dataOf(unbroadcast(sourceOf(operands[side])))) return undefined;
    const narrow = restart(g, operands[side], g.cast(sourceOf(operands[side]), "int16"));
    return g.emit(op, operands.with(side, g.cast(narrow, "int32")))[0];
  }),
];
