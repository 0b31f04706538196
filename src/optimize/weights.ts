/** Rules that move a constant scale and shift into the weights and bias before them: batch norm, for one. */

import { elementsOf } from "../graph/data.ts";
import { isKind, type Node, producer, type Value } from "../graph/graph.ts";
import { dataOf } from "./folding.ts";
import { unbroadcast } from "./layouts.ts";
import { type Rewriter, type Rule, rule } from "./rewrite.ts";

/** A scale outside this range could overflow or flush a weight although the result would not. */
const SAFE_SCALE = 2 ** 40;

const isConstant = (x: Value): boolean => isKind(unbroadcast(x).node, "constant");

/** Stored weights, perhaps rearranged, or scaled by an earlier rule. */
export function isWeight({ node }: Value): boolean {
  if (isKind(node, "binary")) return node.op.fn === "mul" && isConstant(node.inputs[1]) && isWeight(node.inputs[0]);
  if (isKind(node, "reshape") || isKind(node, "transpose") || isKind(node, "slice")) return isWeight(node.inputs[0]);
  return isKind(node, "constant");
}

/** A float contraction with weights on the right, that nothing else uses. */
function layer(g: Rewriter, x: Value): Node<"contract"> | undefined {
  const node = x.dtype === "float32" || x.dtype === "float64" ? producer(x, "contract") : undefined;
  return node && g.isUsedOnce(x) && isWeight(node.inputs[1]) ? node : undefined;
}

/** Such a contraction plus a constant bias, as those two values. */
function biasedLayer(g: Rewriter, x: Value): readonly Value[] | undefined {
  const sum = producer(x, "binary");
  return sum?.op.fn === "add" && g.isUsedOnce(x) && layer(g, sum.inputs[0]) && isConstant(sum.inputs[1])
    ? sum.inputs
    : undefined;
}

/** The contraction with its weights scaled, if the scale varies only along axes that they have. */
function scaled(g: Rewriter, { op, inputs: [x, weights] }: Node<"contract">, scale: Value): Value | undefined {
  const data = dataOf(unbroadcast(scale));
  const isSafe = (element: number): boolean => Math.abs(element) <= SAFE_SCALE && Math.abs(element) >= 1 / SAFE_SCALE;
  if (!data || !(elementsOf(data) as Float32Array).every(isSafe)) return undefined;
  const varying = [...data.shape.keys()].filter((label) => data.shape[label] !== 1);
  const order = op.right.filter((label) => varying.includes(label));
  if (order.join() !== varying.join()) return undefined;
  const aligned = g.constant({ ...data, shape: op.right.map((label) => data.shape[label] ?? 1) });
  return g.emit(op, [x, g.binary("mul", weights, g.broadcast(aligned, weights.shape))])[0];
}

export const WEIGHT_RULES: readonly Rule[] = [
  rule("a scale goes into the weights", ["binary"], (g, { fn }, [x, scale]) => {
    if (fn !== "mul") return undefined;
    const [product, bias] = biasedLayer(g, x) ?? [x];
    const node = layer(g, product);
    const result = node && scaled(g, node, scale);
    return result && bias ? g.binary("add", result, g.binary("mul", bias, scale)) : result;
  }),

  rule("a shift goes into the bias", ["binary"], (g, { fn }, [x, shift]) => {
    if ((fn !== "add" && fn !== "sub") || !isConstant(shift)) return undefined;
    const parts = biasedLayer(g, x);
    if (parts) return g.binary("add", parts[0], g.binary(fn, parts[1], shift));
    return fn === "sub" && layer(g, x) ? g.binary("add", x, g.unary("neg", shift)) : undefined;
  }),
];
