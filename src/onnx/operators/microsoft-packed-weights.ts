/** ONNX Runtime's operators on weights of a few bits, which are quantised in blocks. */

import { countOf, fromElements } from "../../graph/data.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import { widen } from "../../ops/elementwise.ts";
import * as ops from "../../ops/index.ts";
import { dequantize, unpackBits } from "../../ops/quantization.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";
import { fromStart } from "./indexing.ts";
import { plus } from "./microsoft-fusions.ts";
import { overBlocks } from "./quantization.ts";

export function bitsOf(n: OnnxNode, name = "bits", fallback = 4): number {
  const bits = n.int(name, fallback);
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

/** A matrix of `depth` rows. Each column is stored as blocks of packed integers, with a scale and zero point for each block. */
export interface PackedMatrix {
  readonly depth: number;
  readonly columns: number;
  readonly blockSize: number;
  readonly bits: number;
  readonly bytes: Value;
  readonly scales: Value;
  readonly zeros: Value | undefined;
  /** The block of each row, where that is not simply the next. */
  readonly groups?: Value;
}

export function packedProduct(n: OnnxNode, x: Value, matrix: PackedMatrix): Value {
  const [{ g }, { depth, columns, blockSize, bits, groups }] = [n, matrix];
  const blocks = [columns, Math.ceil(depth / blockSize)];
  const integers = unpackBits(g, g.reshape(matrix.bytes, [...blocks, (blockSize * bits) / 8]), bits, "uint8");
  const [scales, zeros] = [g.reshape(matrix.scales, blocks), blockZeros(n, matrix.zeros, blocks, bits)].map((each) => {
    if (!groups) return ops.unsqueeze(g, each, 2);
    const indices = ops.pad(g, fromStart(n, "a group", groups), [[0, sz.sub(blocks[1] * blockSize, groups.shape[0])]]);
    return g.reshape(ops.indexSelect(g, each, 1, indices, n.name), integers.shape);
  });
  // With 16-bit scales the weights are still float32, as in ONNX Runtime, so that a scale can leave its block's sum.
  const weight = ops.flatten(g, dequantize(g, integers, widen(g, scales), zeros), 1);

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
  return g.cast(product, x.dtype);
}

function matMulNBits(n: OnnxNode): Value {
  n.refuse([], ["weight_prepacked"]);
  const sizes = {
    depth: n.positive("K"),
    columns: n.positive("N"),
    blockSize: n.positive("block_size"),
    bits: bitsOf(n),
  };
  const matrix = { ...sizes, bytes: n.input(1), scales: n.input(2), zeros: n.optional(3), groups: n.optional(4, 1) };
  return plus(n, packedProduct(n, n.input(0), matrix), 5);
}

/** What the 16 codes of bitsandbytes stand for, by `quant_type`: a float of 4 bits, and the quantiles of a normal distribution. */
const CODEBOOKS: readonly (readonly number[])[] = [
  [1, -1].flatMap((sign) => [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4].map((magnitude) => sign * magnitude)),
  [
    ...[-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334],
    ...[-0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224],
    ...[0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1],
  ],
];

/** The blocks run through the whole matrix, across its rows, and a byte has its first code in its high half. */
function matMulBnb4(n: OnnxNode): Value {
  const [{ g }, shape] = [n, [n.positive("N"), n.positive("K")]];
  const codebook = g.constant(
    fromElements("float32", [16], CODEBOOKS[n.int("quant_type")] ?? n.fail("there is no such quant_type")),
  );
  const pairs = ops.flip(g, unpackBits(g, ops.unsqueeze(g, ops.flatten(g, n.input(1)), 1), 4, "uint8"), 1);
  const codes = g.cast(ops.narrow(g, ops.flatten(g, pairs), 0, 0, countOf(shape)), "int32");
  const scales = overBlocks(n, ops.flatten(g, n.input(2)), codes, 0, n.positive("block_size"));
  const weight = g.reshape(ops.mul(g, ops.take(g, codebook, 0, codes), scales), shape);
  return ops.matmul(g, n.input(0), weight, { transposeB: n.flag("transB", true) });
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

export const PACKED_WEIGHTS: OperatorTable = {
  GatherBlockQuantized: gatherBlockQuantized,
  MatMulBnb4: matMulBnb4,
  MatMulNBits: matMulNBits,
};
