/** Quantised operators. Products are contractions over the stored integers, so weights stay small in memory. */

import { isHalf } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { centered, dequantize, quantize } from "../../ops/quantization.ts";
import { findFloat8, findPackedType } from "../element-types.ts";
import { roundToFloat8 } from "../float8.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";
import { convolve, withChannelsFirst } from "./convolution.ts";

/** A scale or zero point of one element has no axes. Otherwise a vector runs along `axis` of a tensor of this rank. */
function parameter(n: OnnxNode, position: number, rank: number, axis: number): Value | undefined {
  const value = n.optional(position);
  if (value === undefined || sz.product(value.shape) === 1) return value && n.scalar(position);
  if (value.shape.length !== 1) return value;
  return n.g.reshape(value, [value.shape[0], ...ops.ones(rank - 1 - n.axes([axis], rank)[0])]);
}

/** Repeats each entry of a parameter over its block of `x`. The last block may be short. */
export const overBlocks = ({ g }: OnnxNode, blocks: Value, x: Value, axis: number, blockSize: number): Value =>
  ops.narrow(g, ops.repeat(g, blocks, blockSize, axis), axis, 0, x.shape[axis]);

/** The scale and zero point of a `QuantizeLinear` or `DequantizeLinear`: for the tensor, an axis, or blocks of one. */
function linearParameters(n: OnnxNode): [scale: Value, zero: Value | undefined] {
  const [x, blockSize] = [n.input(0), n.int("block_size", 0)];
  const [scale, zero] = [1, 2].map((position) => {
    const value = parameter(n, position, x.shape.length, n.int("axis", 1));
    if (value === undefined || blockSize <= 0 || value.shape.length === 0) return value;
    return overBlocks(n, n.input(position), x, n.axis(x.shape.length, 1), blockSize);
  });
  return [ops.broadcastTo(n.g, scale ?? n.input(1), scale?.shape.length ? x.shape : []), zero];
}

function quantizeLinear(n: OnnxNode): Value {
  const [scale, zero] = linearParameters(n);
  const { packedBits, float8s } = n.surroundings.expansion;
  const float = zero ? float8s.get(n.input(2)) : findFloat8(n.int("output_dtype", 0));
  if (float) return roundToFloat8(n.g, ops.div(n.g, n.input(0), scale), float, n.flag("saturate", true));
  const packed = findPackedType(n.int("output_dtype", 0));
  const dtype = zero?.dtype ?? packed?.dtype ?? n.dtype("output_dtype", "uint8");
  const divisor = n.g.cast(scale, n.dtype("precision", scale.dtype === "int32" ? "float32" : scale.dtype));
  return quantize(n.g, n.input(0), divisor, zero, dtype, zero ? packedBits.get(n.input(2)) : packed?.bits);
}

function dequantizeLinear(n: OnnxNode): Value {
  const [scale, zero] = linearParameters(n);
  const dtype = n.dtype("output_dtype", scale.dtype);
  const reals = dequantize(n.g, n.input(0), scale, zero);
  return isHalf(dtype) ? reals : n.g.cast(reals, dtype);
}

/** To uint8, over the range of `x` stretched to include 0. */
export function quantizeDynamically({ g }: OnnxNode, x: Value): [quantized: Value, scale: Value, zero: Value] {
  const [least, greatest] = [ops.minimum(g, ops.min(g, x, undefined), 0), ops.maximum(g, ops.max(g, x, undefined), 0)];
  const scale = ops.where(g, ops.equal(g, least, greatest), 1, ops.div(g, ops.sub(g, greatest, least), 255));
  const zero = quantize(g, g.unary("neg", least), scale, undefined, "uint8");
  return [quantize(g, x, scale, zero, "uint8"), scale, zero];
}

/** A parameter of the left operand of a product is for each row, and one of the right operand for each column. */
export const rowParameter = (n: OnnxNode, position: number): Value | undefined => parameter(n, position, 2, 0);
export const columnParameter = (n: OnnxNode, position: number): Value | undefined => parameter(n, position, 2, 1);

export const integerProduct = (
  { g }: OnnxNode,
  a: Value,
  aZero: Value | undefined,
  b: Value,
  bZero: Value | undefined,
): Value => ops.matmul(g, centered(g, a, aZero, "int32"), centered(g, b, bZero, "int32"));

/** The positions are those of the weight, and of the two zero points. */
function integerConvolution(
  n: OnnxNode,
  x: Value,
  [weight, inputZero, weightZero]: readonly number[],
  bias?: Value,
): Value {
  const shifted = centered(n.g, x, parameter(n, inputZero, x.shape.length, 1), "int32");
  return convolve(
    n,
    shifted,
    centered(n.g, n.input(weight), parameter(n, weightZero, x.shape.length, 0), "int32"),
    bias,
  );
}

/** Takes the int32 sums of a `QLinear` product, whose scale is that of both operands, to its output's scale. */
function requantize(n: OnnxNode, sums: Value, left: Value | undefined, right: Value | undefined): Value {
  const { g } = n;
  const [a, b, y] = [left ?? n.input(1), right ?? n.input(4), n.scalar(6)];
  const steps = g.unary("round", ops.mul(g, g.cast(sums, "float32"), ops.div(g, ops.mul(g, a, b), y)));
  return g.cast(ops.add(g, steps, g.cast(n.scalar(7), "float32")), n.input(7).dtype);
}

export const QUANTIZATION: OperatorTable = {
  ConvInteger: (n) => integerConvolution(n, n.batched(0, 3), [1, 2, 3]),
  DequantizeLinear: dequantizeLinear,
  DynamicQuantizeLinear: (n) => quantizeDynamically(n, n.input(0)),
  MatMulInteger: (n) => integerProduct(n, n.input(0), rowParameter(n, 2), n.input(1), columnParameter(n, 3)),
  QLinearConv: (n) =>
    withChannelsFirst(n, n.flag("channels_last"), n.batched(0, 3), (x) => {
      const sums = integerConvolution(n, x, [3, 2, 5], n.optional(8));
      return requantize(n, sums, n.scalar(1), parameter(n, 4, sums.shape.length, 1));
    }),
  QLinearMatMul: (n) => {
    const sums = integerProduct(n, n.input(0), rowParameter(n, 2), n.input(3), columnParameter(n, 5));
    return requantize(n, sums, rowParameter(n, 1), columnParameter(n, 4));
  },
  QuantizeLinear: quantizeLinear,
};
