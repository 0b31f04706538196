/**
 * The register tile for block-quantised weights. kernel/quantized-blocks.ts has the picture and the words. The sums of one
 * block fill the registers, so the totals that they join are kept in the tile's destination.
 */

import { prefetchStream } from "#host/lower/cpu/prefetch";
import { present } from "../../error.ts";
import { bytesOf, isFloat } from "../../graph/dtype.ts";
import * as sz from "../../graph/size.ts";
import { type Expr, loadsUnder, parametersOf, type QuantizedBlocks } from "../../kernel/kernel.ts";
import { fieldsPerPart, WORD_BITS } from "../../kernel/quantized-blocks.ts";
import { pointsOf } from "../../kernel/strides.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import { type Address, constantOf, type Value } from "../../ssa/ssa.ts";
import { lowerExpression } from "../expression.ts";
import { boundsWithin } from "../summation.ts";
import type { CpuContext } from "./context.ts";
import { atTile, type FactorReader, factorReader, factorsOf, inPanel } from "./factors.ts";
import type { Tile, TiledProduct } from "./tile.ts";

/** Where unrolling spills, because each load takes a register, a word's fields are still unrolled if they load no more than this. */
const MAX_LOADS_IN_FLIGHT = 4;

/** One block of a tile. */
interface BlockReader {
  readonly blocks: QuantizedBlocks;
  readonly tile: Tile;
  /** Whether a block's loops are unrolled whole. */
  readonly unrolls: boolean;
  /** A word of weights for each column of a vector. */
  words(word: Value, vector: number): Value;
  /** The 32 bits that start `distance + further` activations into a row's block, in every lane. */
  activations(row: number, distance: Value, further: number): Value;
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
    const sums =
      group === 1 ? sumFloats(b, reader, zero) : sumIntegers(b, reader, group as 2 | 4, pointsOf(axes) as number);
    forEachTotal((total, row, vector) => {
      const here = (read: FactorReader): Value => read(0, row, vector);
      const raw = sums[row * tile.vectors + vector];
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
  const [first, words] = inPanel(contraction.operands, columns, tile.width).map(({ operands }) => operands[0]);
  const [activation, stored] = loadsUnder([first, words]);
  const weights = c.address(stored.buffer, stored.offset, stored.dtype);
  if (tile.isMain) prefetchStream(c, weights, (tile.width * blocks.length * blocks.bits) / 8);
  const starts = Array.from({ length: tile.rows }, (_, row) =>
    c.address(
      activation.buffer,
      sz.substitute(activation.offset, ({ key }) => (key === rows?.name ? sz.add(rows.index, row) : undefined)),
    ),
  );
  /** The address `count · stride + bytes` further on. */
  const moved = ({ base, offset }: Address, count: Value, stride: number, bytes: number): Address => {
    const known = constantOf(count);
    return known === undefined
      ? { base: b.fma(count, stride, base), offset: offset + bytes }
      : { base, offset: offset + Number(known) * stride + bytes };
  };
  const [element, size] = [isFloat(activation.dtype) ? "f32" : "i32", bytesOf(activation.dtype)] as const;
  return {
    blocks,
    tile,
    unrolls: contraction.productsPerTrip > 1,
    words: (word, vector) =>
      c.scoped(() => {
        const address = moved(weights, word, 4 * tile.width, 4 * vector * b.target.lanes);
        c.remember(stored, b.load("i32", address, { vector: true }));
        return lowerExpression(c, words);
      }),
    activations: (row, distance, further) => b.loadSplat(element, moved(starts[row], distance, size, further * size)),
  };
}

const times = <T>(length: number, make: (i: number) => T): T[] => Array.from({ length }, (_, i) => make(i));

/** Counts up to `count`, carrying values: in a loop, or unrolled whole. */
function repeat(
  b: SsaBuilder,
  count: number,
  isUnrolled: boolean,
  initial: readonly Value[],
  trip: (counter: Value, carried: readonly Value[]) => readonly Value[],
): readonly Value[] {
  if (!isUnrolled) return b.for(0, count, 1, initial, trip);
  return times(count, (i) => b.word(i)).reduce((carried, counter) => trip(counter, carried), initial);
}

/** Σ q·w for each row and vector, exactly. A row has `blockCount` blocks. */
function sumIntegers(b: SsaBuilder, reader: BlockReader, group: 2 | 4, blockCount: number): readonly Value[] {
  const { tile, unrolls } = reader;
  const { bits, length } = reader.blocks;
  const fields = fieldsPerPart(bits, group);
  const planeLength = (blockCount * length) / fields;
  const mask = (2 ** bits - 1) * (group === 4 ? 0x0101_0101 : 0x0001_0001);
  // Without VNNI, quads are summed in the halves of each lane, which are added together once for the block.
  const inHalves = group === 4 && !b.target.accumulatesDots;
  const accumulate = (sum: Value, weights: Value, levels: Value): Value =>
    inHalves ? b.addHalves(b.dotBytePairs(weights, levels), sum) : b.add(b.dot(group, weights, levels), sum);

  const zeros: Value[] = Array(tile.rows * tile.vectors).fill(b.constant("i32", 0, true));
  const sums = repeat(b, (length * bits) / WORD_BITS, unrolls, zeros, (word, before) => {
    const words = times(tile.vectors, (vector) => reader.words(word, vector));
    const addField = (field: Value, carried: readonly Value[]): Value[] => {
      const [rest, partial] = [carried.slice(0, tile.vectors), carried.slice(tile.vectors)];
      const weights = fields === 1 ? rest : rest.map((each) => b.and(each, mask));
      const added = times(tile.rows, (row) => {
        const levels = reader.activations(row, b.fma(field, planeLength, b.mul(word, group)), 0);
        return weights.map((each, vector) => accumulate(partial[row * tile.vectors + vector], each, levels));
      });
      return [...rest.map((each) => b.ushr(each, bits)), ...added.flat()];
    };
    return repeat(
      b,
      fields,
      unrolls || tile.rows * fields <= MAX_LOADS_IN_FLIGHT,
      [...words, ...before],
      addField,
    ).slice(tile.vectors);
  });
  return inHalves ? sums.map((sum) => b.dot(2, sum, b.constant("i32", 0x0001_0001, true))) : sums;
}

/** Σ x·(w − zero) for each row and vector. */
function sumFloats(b: SsaBuilder, reader: BlockReader, zero: FactorReader): readonly Value[] {
  const { tile, blocks, unrolls } = reader;
  const perWord = WORD_BITS / blocks.bits;
  const center = isWhole(blocks.zero) ? centerInMantissa : centerByConversion;
  const zeroPoints = times(tile.vectors, (vector) => zero(0, 0, vector));
  const count = tile.rows * tile.vectors;
  // One row has too few sums to hide the latency of adding to them, so its terms go to two chains of them in turn.
  const chains = tile.rows === 1 ? 2 : 1;
  const zeros: Value[] = Array(chains * count).fill(b.constant("f32", 0, true));
  const sums = repeat(b, blocks.length / perWord, unrolls, zeros, (word, before) => {
    const words = times(tile.vectors, (vector) => reader.words(word, vector));
    const after = [...before];
    for (let field = 0; field < perWord; field++) {
      const weights = words.map((each, vector) =>
        center(b, each, field * blocks.bits, blocks.bits, zeroPoints[vector]),
      );
      for (let row = 0; row < tile.rows; row++) {
        const x = reader.activations(row, b.mul(word, perWord), field);
        const first = (field % chains) * count + row * tile.vectors;
        for (const [vector, weight] of weights.entries())
          after[first + vector] = b.fma(weight, x, after[first + vector]);
      }
    }
    return after;
  });
  return chains === 1 ? sums : times(count, (at) => b.add(sums[at], sums[count + at]));
}

/** Whether a zero point is an integer of a few bits. */
function isWhole(zero: Expr): boolean {
  if (zero.kind === "constant") return Number.isInteger(zero.value) && Math.abs(Number(zero.value)) <= 255;
  if (zero.kind === "binary") return zero.fn === "add" && zero.operands.every(isWhole);
  return zero.kind === "cast" && bytesOf(zero.operands[0].dtype) === 1;
}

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
