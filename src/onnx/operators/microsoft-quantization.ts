/** ONNX Runtime's quantised operators. */

import type { Value } from "../../graph/graph.ts";
import { formatType } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import { widen } from "../../ops/elementwise.ts";
import * as ops from "../../ops/index.ts";
import { centered, dequantize, quantize, unpackBits } from "../../ops/quantization.ts";
import type { OnnxNode, Operator, OperatorTable } from "../node.ts";
import { plus } from "./microsoft-fusions.ts";
import { scaledBy, transposition } from "./products.ts";
import {
  columnParameter,
  integerProduct,
  overBlocks,
  QUANTIZATION,
  quantizeDynamically,
  rowParameter,
} from "./quantization.ts";
import { quantizedLstm } from "./recurrent.ts";

function bitsOf(n: OnnxNode): number {
  const bits = n.int("bits", 4);
  return [2, 4, 8].includes(bits) ? bits : n.fail(`${bits}-bit integers are not supported`, "unsupported");
}

/** Zero points for blocks of this shape. Bytes are packed on the last axis, and with none they are mid-range. */
function blockZeros(n: OnnxNode, given: Value | undefined, blocks: readonly sz.Size[], bits: number): Value {
  const { g } = n;
  if (given === undefined) return g.full("uint8", blocks, 2 ** (bits - 1));
  if (given.dtype !== "uint8") return g.reshape(given, blocks);
  const count = blocks[blocks.length - 1];
  const bytes = g.reshape(given, blocks.with(-1, sz.ceilDiv(sz.mul(count, bits), 8)));
  return ops.narrow(g, unpackBits(g, bytes, bits, "uint8"), -1, 0, count);
}

/** The `accuracy_level` that allows activations of 8 bits. */
const INT8_ACCURACY = 4;

/** Each column of the weight is stored as blocks of packed integers, with a scale and zero point for each block. */
function matMulNBits(n: OnnxNode): Value {
  const { g } = n;
  n.refuse([4], ["weight_prepacked"]);
  const [depth, columns, blockSize, bits] = [n.positive("K"), n.positive("N"), n.positive("block_size"), bitsOf(n)];
  const blocks = [columns, Math.ceil(depth / blockSize)];
  const integers = unpackBits(g, g.reshape(n.input(1), [...blocks, (blockSize * bits) / 8]), bits, "uint8");
  const [scales, zeros] = [g.reshape(n.input(2), blocks), blockZeros(n, n.optional(3), blocks, bits)].map((x) =>
    ops.unsqueeze(g, x, 2),
  );
  // With 16-bit scales the weights are still float32, as in ONNX Runtime, so that a scale can leave its block's sum.
  const weight = ops.flatten(g, dequantize(g, integers, widen(g, scales), zeros), 1);

  const x = n.input(0);
  if (x.dtype !== scales.dtype) n.fail(`the input is ${x.dtype}, and the scales are ${scales.dtype}`);
  const message = (): string => `cannot multiply ${formatType(x)} by a matrix of ${depth} rows`;
  const rows = widen(g, g.conform(x, [...x.shape.slice(0, -1), depth], message));
  const rank = rows.shape.length;
  // Zeros fill the last block, so that every block is whole.
  const margins = rows.shape.map((_, axis): ops.Margin => [0, axis === rank - 1 ? blocks[1] * blockSize - depth : 0]);
  const padded = depth % blockSize === 0 ? rows : ops.pad(g, rows, margins);
  const [left, right] = [
    [...Array(rank - 1).keys(), rank],
    [rank - 1, rank],
  ];
  const leave = n.int("accuracy_level", 0) === INT8_ACCURACY && { mayQuantize: true };
  const [product] = g.emit({ kind: "contract", left, right, rank, ...leave }, [padded, weight]);
  return plus(n, g.cast(product, x.dtype), 5);
}

/** The rows are chosen before they are widened, so the table stays packed. */
function gatherBlockQuantized(n: OnnxNode): Value {
  const [{ g }, data, scales, given] = [n, n.input(0), n.input(2), n.optional(3)];
  const [gathered, blocked] = [n.int("gather_axis", 0), n.int("quantize_axis", 1)].map(
    (axis) => n.axes([axis], data.shape.length)[0],
  );
  // Bytes hold several integers each, unless the model's own type for them is narrower than a byte.
  const packs = data.dtype === "uint8" && !n.surroundings.expansion.packedBits.has(data);
  const zeros = packs ? blockZeros(n, given, scales.shape, bitsOf(n)) : (given ?? g.full(data.dtype, scales.shape, 0));
  const rows = (x: Value): Value => ops.indexSelect(g, x, gathered, ops.flatten(g, n.input(1)), n.name);
  const widen = (bytes: Value, ...parameters: Value[]): Value => {
    const integers = packs ? unpackBits(g, bytes, bitsOf(n), "uint8") : bytes;
    const [scale, zero] = parameters.map((x) => overBlocks(n, x, integers, blocked, n.positive("block_size", 128)));
    return dequantize(g, integers, scale, zero);
  };
  const result = gathered === blocked ? rows(widen(data, scales, zeros)) : widen(rows(data), rows(scales), rows(zeros));
  return g.reshape(result, result.shape.toSpliced(gathered, 1, ...n.input(1).shape));
}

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
  GatherBlockQuantized: gatherBlockQuantized,
  MatMulIntegerToFloat: (n) => {
    const sums = integerProduct(n, n.input(0), rowParameter(n, 4), n.input(1), columnParameter(n, 5));
    return plus(n, scaledSums(n, sums, n.input(2), n.input(3)), 6);
  },
  MatMulNBits: matMulNBits,
  QGemm: (n) => (n.optional(7) ? linear(7, quantizedGemm)(n) : quantizedGemm(n)),
  QLinearAdd: linear(6, (n) => ops.add(n.g, realsAt(n, 0), realsAt(n, 3))),
  QLinearConcat: linear(0, (n) => {
    const parts = Array.from({ length: (n.operands.length - 2) / 3 }, (_, i) => realsAt(n, 2 + 3 * i));
    return ops.concat(n.g, parts, n.int("axis"));
  }),
  QLinearGlobalAveragePool: linear(3, (n) => {
    const axes = [...n.input(0).shape.keys()];
    return ops.mean(n.g, realsAt(n, 0), n.flag("channels_last") ? axes.slice(1, -1) : axes.slice(2), {
      keepdims: true,
    });
  }),
  QLinearLeakyRelu: linear(3, (n) => ops.leakyRelu(n.g, realsAt(n, 0), n.float("alpha", 0.01))),
  QLinearMul: linear(6, (n) => ops.mul(n.g, realsAt(n, 0), realsAt(n, 3))),
  QLinearSigmoid: linear(3, (n) => n.g.unary("sigmoid", realsAt(n, 0))),
  QuantizeLinear: QUANTIZATION.QuantizeLinear,
};
