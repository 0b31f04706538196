/**
 * The register tile for block-quantised weights. kernel/quantized-blocks.ts has the picture and the words. The sums of one
 * block fill the registers, so the totals that they join are kept in the tile's destination.
 */

import { present } from "../../error.ts";
import { bytesOf, isFloat } from "../../graph/dtype.ts";
import * as sz from "../../graph/size.ts";
import { type Expr, parametersOf, type QuantizedBlocks } from "../../kernel/kernel.ts";
import { fieldsPerPart, WORD_BITS } from "../../kernel/quantized-blocks.ts";
import { pointsOf } from "../../kernel/strides.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Address, Value } from "../../ssa/ssa.ts";
import { boundsWithin } from "../summation.ts";
import type { CpuContext } from "./context.ts";
import { atTile, type FactorReader, factorReader, factorsOf, inPanel } from "./factors.ts";
import { prefetchStream } from "./prefetch.ts";
import type { Tile, TiledProduct } from "./tile.ts";

/** One block of a tile. */
interface BlockReader {
  readonly blocks: QuantizedBlocks;
  readonly tile: Tile;
  /** A word of weights for each column of a vector. */
  words(word: number, vector: number): Value;
  /** The 32 bits that start this many activations into a row's block, in every lane. */
  activations(row: number, distance: number): Value;
}

/** Sums one tile into `destination`, whose rows are a panel wide. */
export function lowerQuantizedTile(c: CpuContext, contraction: TiledProduct, tile: Tile, destination: Value): void {
  const { b } = c;
  const { axes, group } = contraction;
  const blocks = present(contraction.blocks, "blocks");
  const operands = parametersOf(blocks);
  // A block's parameters are read as the factors of a plain product are.
  const perBlock: TiledProduct = { ...contraction, operands, group: 1, padded: operands.map(() => true) };
  const parameters = factorsOf(perBlock, tile.width);
  const forEachTotal = (visit: (total: Address, row: number, vector: number) => void): void => {
    for (let vector = 0; vector < tile.vectors; vector++) {
      for (let row = 0; row < tile.rows; row++)
        visit({ base: destination, offset: 4 * (row * tile.width + vector * b.target.lanes) }, row, vector);
    }
  };

  const addBlock = (): void => {
    const reader = blockReader(c, contraction, blocks, tile);
    const [scale, zero, step, negatedSum] = parameters.map((factor) => factorReader(c, perBlock, factor, tile));
    const sums = group === 1 ? sumFloats(b, reader, zero) : sumIntegers(b, reader, group, pointsOf(axes) as number);
    forEachTotal((total, row, vector) => {
      const here = (read: FactorReader): Value => read(0, row, vector);
      const raw = sums[row][vector];
      const sum = group === 1 ? raw : b.mul(b.fma(here(zero), here(negatedSum), b.convert(raw, "f32")), here(step));
      b.store("f32", total, b.fma(sum, here(scale), b.load("f32", total, { vector: true })));
    });
  };
  const loop = (level: number): void => {
    if (level === axes.length) {
      addBlock();
      return;
    }
    const { name, extent } = axes[level];
    b.for(...boundsWithin(c, tile.terms[level], 0, extent), 1, [], (block) =>
      c.at(name, block, undefined, () => loop(level + 1)),
    );
  };
  forEachTotal((total) => b.store("f32", total, b.constant("f32", 0, true)));
  atTile(c, contraction, tile, () => loop(0));
}

function blockReader(c: CpuContext, contraction: TiledProduct, blocks: QuantizedBlocks, tile: Tile): BlockReader {
  const { b } = c;
  const { rows, columns } = contraction;
  const loads = contraction.operands.map(({ operands }) => operands[0]);
  const [activation, words] = inPanel(loads, columns, tile.width) as Expr<"load">[];
  const weights = c.address(words.buffer, words.offset);
  if (tile.isMain) prefetchStream(c, weights, (tile.width * blocks.length * blocks.bits) / 8);
  const starts = Array.from({ length: tile.rows }, (_, row) =>
    c.address(
      activation.buffer,
      sz.substitute(activation.offset, ({ key }) => (key === rows?.name ? sz.add(rows.index, row) : undefined)),
    ),
  );
  const moved = ({ base, offset }: Address, bytes: number): Address => ({ base, offset: offset + bytes });
  return {
    blocks,
    tile,
    words: (word, vector) =>
      b.load("i32", moved(weights, 4 * (word * tile.width + vector * b.target.lanes)), { vector: true }),
    activations: (row, distance) =>
      b.loadSplat(isFloat(activation.dtype) ? "f32" : "i32", moved(starts[row], distance * bytesOf(activation.dtype))),
  };
}

const times = <T>(length: number, make: (i: number) => T): T[] => Array.from({ length }, (_, i) => make(i));

/** Σ q·w for each row and vector, exactly. A row has `blockCount` blocks. */
function sumIntegers(b: SsaBuilder, reader: BlockReader, group: 2 | 4, blockCount: number): Value[][] {
  const { tile } = reader;
  const { bits, length } = reader.blocks;
  const fields = fieldsPerPart(bits, group);
  const planeLength = (blockCount * length) / fields;
  const mask = (2 ** bits - 1) * (group === 4 ? 0x0101_0101 : 0x0001_0001);
  // Without VNNI, quads are summed in the halves of each lane, which are added together once for the block.
  const inHalves = group === 4 && !b.target.accumulatesDots;
  const accumulate = (sum: Value | undefined, weights: Value, levels: Value): Value => {
    const dot = inHalves ? b.dotBytePairs(weights, levels) : b.dot(group, weights, levels);
    return sum === undefined ? dot : inHalves ? b.addHalves(sum, dot) : b.add(sum, dot);
  };

  const sums = times(tile.rows, (): Value[] => []);
  for (let word = 0; word < (length * bits) / WORD_BITS; word++) {
    const packed = times(tile.vectors, (vector) => reader.words(word, vector));
    for (let field = 0; field < fields; field++) {
      const weights = fields === 1 ? packed : packed.map((each) => b.and(b.ushr(each, field * bits), mask));
      for (let row = 0; row < tile.rows; row++) {
        const levels = reader.activations(row, field * planeLength + word * group);
        sums[row] = weights.map((each, vector) => accumulate(sums[row][vector], each, levels));
      }
    }
  }
  const ones = b.constant("i32", 0x0001_0001, true);
  return inHalves ? sums.map((row) => row.map((sum) => b.dot(2, sum, ones))) : sums;
}

/** Σ x·(w − zero) for each row and vector. */
function sumFloats(b: SsaBuilder, reader: BlockReader, zero: FactorReader): Value[][] {
  const { tile, blocks } = reader;
  const perWord = WORD_BITS / blocks.bits;
  const center = isWhole(blocks.zero) ? centerInMantissa : centerByConversion;
  // One row has too few sums to hide the latency of adding to them, so its terms go to two in turn.
  const chains = tile.rows === 1 ? 2 : 1;
  const sums = times(tile.rows, () => times(chains, (): Value[] => []));
  for (let word = 0; word < blocks.length / perWord; word++) {
    const packed = times(tile.vectors, (vector) => reader.words(word, vector));
    for (let field = 0; field < perWord; field++) {
      const weights = packed.map((each, vector) =>
        center(b, each, field * blocks.bits, blocks.bits, zero(0, 0, vector)),
      );
      for (let row = 0; row < tile.rows; row++) {
        const [x, chain] = [reader.activations(row, word * perWord + field), sums[row][field % chains]];
        for (const [vector, weight] of weights.entries())
          chain[vector] = chain[vector] ? b.fma(weight, x, chain[vector]) : b.mul(weight, x);
      }
    }
  }
  return sums.map((row) => row.reduce((total, chain) => total.map((sum, vector) => b.add(sum, chain[vector]))));
}

/** Whether a zero point is an integer of a few bits. */
const isWhole = (zero: Expr): boolean =>
  zero.kind === "constant"
    ? zero.value === (Number(zero.value) & 0xff)
    : zero.kind === "cast" && bytesOf(zero.operands[0].dtype) === 1;

/** The integer of `bits` bits at a position in each word, less its zero point. */
function centerByConversion(b: SsaBuilder, words: Value, position: number, bits: number, zero: Value): Value {
  return b.sub(b.convert(b.and(b.ushr(words, position), 2 ** bits - 1), "f32"), zero);
}

const [MANTISSA_BITS, EXPONENT_BIAS, EXPONENT_MASK] = [23, 127, 0x7f80_0000];

/**
 * The same in two instructions, for a whole zero point. Bit p of a float with the exponent 23 − p is worth 1. So a mask
 * that keeps the integer where it is, and cuts that exponent out of all ones, leaves the float 2^(23 − p) + integer.
 */
function centerInMantissa(b: SsaBuilder, words: Value, position: number, bits: number, zero: Value): Value {
  const place = position % 16;
  const half = b.or(b.ushr(words, position - place), EXPONENT_MASK);
  const exponent = MANTISSA_BITS - place;
  const mask = ((EXPONENT_BIAS + exponent) << MANTISSA_BITS) | ((2 ** bits - 1) << place);
  return b.sub(b.bitcast(b.and(half, mask), "f32"), b.add(zero, 2 ** exponent));
}
