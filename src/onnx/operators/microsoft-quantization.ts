/** ONNX Runtime's quantised operators. */

import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import { centered, dequantize, quantize } from "../../ops/quantization.ts";
import type { OnnxNode, Operator, OperatorTable } from "../node.ts";
import { withChannelsFirst } from "./convolution.ts";
import { selfAttention } from "./microsoft-attention.ts";
import { embedLayerNormalization, plus } from "./microsoft-fusions.ts";
import { averagePool, slidesOf } from "./pooling.ts";
import { scaledBy, transposition } from "./products.ts";
import { columnParameter, integerProduct, QUANTIZATION, quantizeDynamically, rowParameter } from "./quantization.ts";
import { quantizedLstm } from "./recurrent.ts";

const scaledSums = ({ g }: OnnxNode, sums: Value, a: Value, b: Value): Value =>
  ops.mul(g, g.cast(sums, a.dtype), ops.mul(g, a, b));

/** The reals that an input stands for. Its scale and zero point follow it. */
const realsAt = (n: OnnxNode, position: number): Value =>
  dequantize(n.g, n.input(position), n.scalar(position + 1), n.optional(position + 2) && n.scalar(position + 2));

/** Computes in floating point, and quantises by the scale and zero point at `output`. */
const linear =
  (output: number, formula: (n: OnnxNode) => Value): Operator =>
  (n) =>
    quantize(
      n.g,
      formula(n),
      n.scalar(output),
      n.optional(output + 1) && n.scalar(output + 1),
      (n.optional(output + 1) ?? n.input(0)).dtype,
    );

function quantizedGemm(n: OnnxNode): Value {
  const { g } = n;
  const [a, b] = [n.input(0, 2), n.flag("transB") ? ops.transpose(g, n.input(3, 2)) : n.input(3, 2)];
  const [left, right] = [centered(g, a, n.scalar(2), "int32"), centered(g, b, columnParameter(n, 5), "int32")];
  const sums = plus(n, ops.matmul(g, left, right, { ...transposition(n), transposeB: false }), 6);
  return scaledBy(n, "alpha", scaledSums(n, sums, n.scalar(1), n.input(4)));
}

export const MICROSOFT_QUANTIZATION: OperatorTable = {
  DequantizeLinear: QUANTIZATION.DequantizeLinear,
  DynamicQuantizeLSTM: quantizedLstm,
  DynamicQuantizeMatMul: (n) => {
    const [a, scale, zero] = quantizeDynamically(n, n.input(0));
    return plus(n, scaledSums(n, integerProduct(n, a, zero, n.input(1), columnParameter(n, 3)), scale, n.input(2)), 4);
  },
  MatMulInteger16: (n) =>
    n.g.cast(
      integerProduct(n, n.input(0), undefined, n.input(1), undefined),
      n.inputs().every(({ dtype }) => dtype === "uint16") ? "uint32" : "int32",
    ),
  MatMulIntegerToFloat: (n) => {
    const sums = integerProduct(n, n.input(0), rowParameter(n, 4), n.input(1), columnParameter(n, 5));
    return plus(n, scaledSums(n, sums, n.input(2), n.input(3)), 6);
  },
  NhwcMaxPool: (n) =>
    withChannelsFirst(n, true, n.batched(0, 3), (x) => ops.reduceWindows(n.g, "max", x, slidesOf(n, x))),
  QAttention: (n) => {
    const sums = integerProduct(n, n.input(0, 3), n.optional(6) && n.scalar(6), n.input(1, 2), columnParameter(n, 7));
    return selfAttention(n, plus(n, scaledSums(n, sums, n.scalar(3), n.input(4)), 2), {
      mask: n.optional(5, 1, 2, 3),
      past: n.optional(8, 5),
    });
  },
  QEmbedLayerNormalization: (n) =>
    embedLayerNormalization(n, undefined, (stored, position) =>
      dequantize(n.g, stored, n.scalar(position + 6), n.scalar(position + 11)),
    ),
  QGemm: (n) => (n.optional(7) ? linear(7, quantizedGemm)(n) : quantizedGemm(n)),
  QLinearAdd: linear(6, (n) => ops.add(n.g, realsAt(n, 0), realsAt(n, 3))),
  QLinearAveragePool: linear(3, (n) =>
    withChannelsFirst(n, n.flag("channels_last"), realsAt(n, 0), (x) => averagePool(n, x)),
  ),
  QLinearConcat: linear(0, (n) => {
    const parts = Array.from({ length: (n.operands.length - 2) / 3 }, (_, i) => realsAt(n, 2 + 3 * i));
    return ops.concat(n.g, parts, n.int("axis"));
  }),
  QLinearConv: QUANTIZATION.QLinearConv,
  QLinearGlobalAveragePool: linear(3, (n) => {
    const axes = [...n.input(0).shape.keys()];
    return ops.mean(n.g, realsAt(n, 0), n.flag("channels_last") ? axes.slice(1, -1) : axes.slice(2), {
      keepdims: true,
    });
  }),
  QLinearLeakyRelu: linear(3, (n) => ops.leakyRelu(n.g, realsAt(n, 0), n.float("alpha", 0.01))),
  QLinearMul: linear(6, (n) => ops.mul(n.g, realsAt(n, 0), realsAt(n, 3))),
  QLinearReduceMean: linear(3, (n) =>
    ops.mean(n.g, realsAt(n, 0), n.ints("axes"), { keepdims: n.flag("keepdims", true) }),
  ),
  QLinearSigmoid: linear(3, (n) => n.g.unary("sigmoid", realsAt(n, 0))),
  QLinearSoftmax: linear(3, (n) => {
    const [{ g }, x] = [n, realsAt(n, 0)];
    const axis = n.axis(x.shape.length, n.int("opset") < 13 ? 1 : -1);
    return g.reshape(ops.softmax(g, n.int("opset") < 13 ? ops.flatten(g, x, axis) : x, axis), x.shape);
  }),
  QLinearWhere: linear(7, (n) => ops.where(n.g, n.input(0), realsAt(n, 1), realsAt(n, 4))),
  QuantizeLinear: QUANTIZATION.QuantizeLinear,
};
