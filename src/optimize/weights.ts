/** Rules that move a constant scale and shift into the weights and bias before them: batch norm, for one. */

import { elementsOf } from "../graph/data.ts";
import { isKind, type Node, type Value } from "../graph/graph.ts";
import { dataOf } from "./folding.ts";
import { unbroadcast } from "./layouts.ts";
import { binary, match, named, primitive, type ResultOf, satisfying } from "./pattern.ts";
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

const isWideFloat = ({ dtype }: Value): boolean => dtype === "float32" || dtype === "float64";

/** A float contraction with weights on the right, and the same plus a constant bias. */
const LINEAR = named(
  "product",
  primitive("contract", () => true, satisfying(isWideFloat), satisfying(isWeight)),
);
const AFFINE = binary("add", LINEAR, named("bias", satisfying(isConstant)));

/** The parts of either, if nothing else uses them. */
function layerOf(g: Rewriter, x: Value): { product: ResultOf<"contract">; bias?: Value } | undefined {
  const layer = match(AFFINE, x) ?? match(LINEAR, x);
  return layer && g.isUsedOnce(x) && g.isUsedOnce(layer.product) ? layer : undefined;
}

/** The contraction with its weights scaled, if the scale varies only along axes that they have. */
function scaled(g: Rewriter, { op, inputs: [x, weights], source }: Node<"contract">, scale: Value): Value | undefined {
  const data = dataOf(unbroadcast(scale));
  const isSafe = (element: number): boolean => Math.abs(element) <= SAFE_SCALE && Math.abs(element) >= 1 / SAFE_SCALE;
  if (!data || !(elementsOf(data) as Float32Array).every(isSafe)) return undefined;
  const varying = [...data.shape.keys()].filter((label) => data.shape[label] !== 1);
  const order = op.right.filter((label) => varying.includes(label));
  if (order.join() !== varying.join()) return undefined;
  const aligned = g.constant({ ...data, shape: op.right.map((label) => data.shape[label] ?? 1) });
  const scaledWeights = g.binary("mul", weights, g.broadcast(aligned, weights.shape));
  // It is still the model's convolution or product, and not the node that scaled it.
  return g.labelled(source, source, () => g.emit(op, [x, scaledWeights])[0]);
}

export const WEIGHT_RULES: readonly Rule[] = [
  rule("a scale goes into the weights", ["binary"], (g, { fn }, [x, scale]) => {
    const layer = fn === "mul" ? layerOf(g, x) : undefined;
    const result = layer && scaled(g, layer.product.node, scale);
    return result && layer.bias ? g.binary("add", result, g.binary("mul", layer.bias, scale)) : result;
  }),

  rule("a shift goes into the bias", ["binary"], (g, { fn }, [x, shift]) => {
    if ((fn !== "add" && fn !== "sub") || !isConstant(shift)) return undefined;
    const layer = layerOf(g, x);
    if (layer?.bias) return g.binary("add", layer.product, g.binary(fn, layer.bias, shift));
    return fn === "sub" && layer ? g.binary("add", x, g.unary("neg", shift)) : undefined;
  }),
];
