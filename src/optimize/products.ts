/**
 * Rules that give a contraction the operands that its template is fast on. It sums in 32 bits, widens weights in
 * registers, and takes small integers several at a time if they come straight from memory.
 */

import { elementsOf } from "../graph/data.ts";
import { bytesOf, isFloat, isInteger } from "../graph/dtype.ts";
import { isKind, type Node, producer, uniformValue, type Value } from "../graph/graph.ts";
import type { Op, PlainKind } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { dataOf } from "./folding.ts";
import { unbroadcast } from "./layouts.ts";
import { binary, match, named, satisfying } from "./pattern.ts";
import { type Rewriter, type Rule, rule } from "./rewrite.ts";
import { matchSoftmax } from "./softmax.ts";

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

/** A quantised integer less its zero point. */
const CENTERED = binary("sub", named("quantized", satisfying(isByte)), named("zeroPoint", satisfying(isByte)));

const SCALED = binary("mul", named("exponentials"), named("scale"));

/** Two of these have a product that is a normal number, and that makes nothing overflow. */
const isFraction = (x: Value): boolean => Number(uniformValue(x)) >= 2 ** -7 && Number(uniformValue(x)) <= 1;

const DAMPED = binary("mul", named("operand"), named("scale", satisfying(isFraction)));

const isPadded = (x: Value): boolean =>
  x !== sourceOf(x) && (isKind(x.node, "pad") || isPadded((x.node as Node).inputs[0]));

const summedAxes = (labels: readonly number[], rank: number): number[] =>
  [...labels.keys()].filter((axis) => labels[axis] >= rank);

/** An operand's factor that is 1 long on the summed axes, in the shape of the contraction's result. */
function spread(g: Rewriter, factor: Value, labels: readonly number[], shape: readonly Size[]): Value {
  const ordered = g.transpose(
    factor,
    [...labels.keys()].sort((a, b) => labels[a] - labels[b]),
  );
  return g.broadcast(
    g.reshape(
      ordered,
      shape.map((_, label) => factor.shape[labels.indexOf(label)] ?? 1),
    ),
    shape,
  );
}

/** Σ (a - z)·b = Σ a·b - z·Σ b, exactly, since integers wrap. */
function withoutZeroPoint(
  g: Rewriter,
  op: Op<"contract">,
  operands: readonly Value[],
  side: number,
): Value | undefined {
  const [x, other] = [operands[side], operands[1 - side]];
  const terms = x.dtype === "int32" ? match(CENTERED, sourceOf(x)) : undefined;
  if (!terms) return undefined;
  const zero = unbroadcast(terms.zeroPoint);
  const products = (): Value => g.emit(op, operands.with(side, restart(g, x, terms.quantized)))[0];
  if (dataOf(zero)?.bytes.every((byte) => byte === 0)) return products();

  const [labels, otherLabels] = side === 0 ? [op.left, op.right] : [op.right, op.left];
  const isScalar = zero.shape.every((size) => size === 1);
  const staysPut = x === sourceOf(x) && summedAxes(labels, op.rank).every((axis) => zero.shape[axis] === 1);
  if (!(staysPut || (isScalar && !isPadded(x)))) return undefined;
  const sum = products();
  const axes = summedAxes(otherLabels, op.rank);
  const totals = g.reshape(
    g.reduce("add", other, axes),
    other.shape.map((size, axis) => (axes.includes(axis) ? 1 : size)),
  );
  const zeros = spread(
    g,
    staysPut
      ? zero
      : g.reshape(
          zero,
          x.shape.map(() => 1),
        ),
    labels,
    sum.shape,
  );
  return g.binary("sub", sum, g.binary("mul", zeros, spread(g, totals, otherLabels, sum.shape)));
}

/** For a target that multiplies only signed bytes four at a time. The zero point that it makes then leaves the sum. */
export const SIGNED_BYTES: Rule = rule("an unsigned byte is a signed one plus 128", ["contract"], (g, op, operands) => {
  const bytes = operands.map((x) =>
    x.dtype === "int32" && !isPadded(x) ? producer(sourceOf(x), "cast")?.inputs[0] : undefined,
  );
  const side = bytes.findIndex((source) => source?.dtype === "uint8");
  const unsigned = bytes[side];
  if (!unsigned || !bytes.every((source) => source?.dtype === "uint8" || source?.dtype === "int8")) return undefined;
  const signed = g.cast(g.binary("xor", unsigned, g.full("uint8", unsigned.shape, 128)), "int8");
  const centered = g.binary("sub", g.cast(signed, "int32"), g.full("int32", unsigned.shape, -128));
  return withoutZeroPoint(g, op, operands.with(side, restart(g, operands[side], centered)), side);
});

export const PRODUCT_RULES: readonly Rule[] = [
  rule("a narrow contraction sums in 32 bits", ["contract"], (g, op, operands) => {
    const { dtype } = operands[0];
    if (bytesOf(dtype) >= 4) return undefined;
    const wide = operands.map((x) => restart(g, x, g.cast(sourceOf(x), isFloat(dtype) ? "float32" : "int32")));
    return g.cast(g.emit(dtype === "float16" ? { ...op, mayRound: true } : op, wide)[0], dtype);
  }),

  rule(
    "a zero point leaves the sum",
    ["contract"],
    (g, op, operands) => withoutZeroPoint(g, op, operands, 1) ?? withoutZeroPoint(g, op, operands, 0),
  ),

  rule("padded quantised activations are stored in 16 bits", ["contract"], (g, op, [x, weights]) => {
    const source = sourceOf(x);
    if (x.dtype !== "int32" || !isPadded(x) || !(match(CENTERED, source) || isByte(source))) return undefined;
    return g.emit(op, [g.cast(restart(g, x, g.cast(source, "int16")), "int32"), weights])[0];
  }),

  // PyTorch scales both queries and keys. Scaling the keys would copy their whole cache, once for each head that shares it.
  rule("of two scaled operands, the left takes both scales", ["contract"], (g, op, [x, y]) => {
    const [left, right] = [x, y].map((operand) => (g.isUsedOnce(operand) ? match(DAMPED, operand) : undefined));
    if (!left || !right) return undefined;
    const scale = g.full(x.dtype, x.shape, Number(uniformValue(left.scale)) * Number(uniformValue(right.scale)));
    return g.emit(op, [g.binary("mul", left.operand, scale), right.operand])[0];
  }),

  // The exponentials are then computed once and not twice. Each is at most 1, and their sum at least 1.
  rule("a softmax is normalised after the product that follows it", ["contract"], (g, op, [x, values]) => {
    const factors = match(SCALED, x);
    if (!factors || !g.isUsedOnce(x)) return undefined;
    const { exponentials, scale } = factors;
    const softmax = matchSoftmax(exponentials, scale);
    if (!softmax || !summedAxes(op.left, op.rank).every((axis) => softmax.axes.includes(axis))) return undefined;
    // With nothing to sum the product is 0, and the scale infinite.
    if (!sz.provesNonNegative(sz.sub(sz.product(softmax.axes.map((axis) => x.shape[axis])), 1))) return undefined;
    const [product] = g.emit(op, [exponentials, values]);
    return g.binary("mul", product, spread(g, unbroadcast(scale), op.left, product.shape));
  }),
];
