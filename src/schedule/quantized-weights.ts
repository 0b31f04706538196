/** Finds block-quantised weights in a product, by the arithmetic that widens them. kernel/quantized-blocks.ts has the words. */

import * as sz from "../graph/size.ts";
import { type Axis, axis, dependsOn, type Expr, freeIn, type Product, substituteIn } from "../kernel/kernel.ts";
import { WORD_BITS } from "../kernel/quantized-blocks.ts";
import { strideAlong } from "../kernel/strides.ts";

/** The product Σ activation · (weight − zero) · scale, over `blocks` and `term`. */
export interface QuantizedProduct {
  readonly bits: number;
  /** Outermost first. Their extents are numbers. */
  readonly blocks: readonly Axis[];
  /** Within a block: the terms, and the words that hold their weights. */
  readonly term: Axis;
  readonly word: Axis;
  /** It moves with `term`. */
  readonly activation: Expr<"load">;
  /** It moves with `word`. */
  readonly words: Expr<"load">;
  readonly scale: Expr;
  readonly zero: Expr;
}

/**
 * A model's longer blocks are cut into these, the first that fits. A tile unrolls a block whole, and 16 bits hold its sums:
 * each half of a lane adds 16 products of at most 15 · 128.
 */
const BLOCK_LENGTHS = [32, 16];

export function findQuantizedProduct({ operands, axes }: Product, columns: Axis): QuantizedProduct | undefined {
  const [activation, weight] = dependsOn(operands[0], columns.name) ? operands.toReversed() : operands;
  if (activation.kind !== "load" || activation.dtype !== "float32" || dependsOn(activation, columns.name))
    return undefined;
  const [centered, scale] = operandsOf(weight, "mul") ?? [];
  const [widened, zero] = centered ? (operandsOf(centered, "sub") ?? [centered, NO_ZERO_POINT]) : [];
  const packed = widened?.kind === "cast" ? findPackedIntegers(widened.operands[0], axes) : undefined;
  if (!packed || !axes.every(({ extent }) => typeof extent === "number" && extent > 0)) return undefined;

  const { bytes, bits, field } = packed;
  const byte = axes.find(({ name }) => strideAlong(bytes.offset, name) === 1);
  if (!byte || !dependsOn(bytes, columns.name)) return undefined;
  const within = field ? [byte, field] : [byte];
  const isOfBlock = (name: string): boolean => dependsOn(bytes, name) && name !== byte.name;
  if (![...freeIn(scale), ...freeIn(zero)].every(isOfBlock)) return undefined;
  const perByte = 8 / bits;
  const terms = (byte.extent as number) * perByte;
  const length = BLOCK_LENGTHS.find((each) => terms % each === 0);
  if (length === undefined) return undefined;

  const [cut, term, word] = [
    axis("cut$", terms / length),
    axis("term$", length),
    axis("word$", (length * bits) / WORD_BITS),
  ];
  const firstByte = cut.extent === 1 ? 0 : sz.mul(cut.index, length / perByte);
  const [wordOffset, misalignment] = sz.divide(offsetAt(bytes, byte, sz.add(firstByte, sz.mul(word.index, 4))), 4);
  if (misalignment !== 0) return undefined;
  const [atByte] = substituteIn([activation], byte.name, sz.add(firstByte, sz.floorDiv(term.index, perByte)));
  const [atTerm] = field ? substituteIn([atByte], field.name, sz.mod(term.index, perByte)) : [atByte];
  return {
    bits,
    blocks: [...axes.filter((each) => !within.includes(each)), ...(cut.extent === 1 ? [] : [cut])],
    term,
    word,
    activation: atTerm as Expr<"load">,
    words: { ...bytes, dtype: "int32", offset: wordOffset },
    scale,
    zero,
  };
}

const NO_ZERO_POINT: Expr = { kind: "constant", dtype: "float32", operands: [], value: 0 };

const operandsOf = (expr: Expr, fn: string): readonly Expr[] | undefined =>
  expr.kind === "binary" && expr.fn === fn ? expr.operands : undefined;

const offsetAt = ({ offset }: Expr<"load">, { name }: Axis, position: sz.Size): sz.Size =>
  sz.substitute(offset, ({ key }) => (key === name ? position : undefined));

/** Unsigned integers of `bits` bits. Unless they are whole bytes, the axis `field` runs through a byte from its lowest bits. */
interface PackedIntegers {
  readonly bytes: Expr<"load">;
  readonly bits: number;
  readonly field?: Axis;
}

/** A byte, or `(byte << (8 − bits − bits · field)) >> (8 − bits)`. */
function findPackedIntegers(integer: Expr, axes: readonly Axis[]): PackedIntegers | undefined {
  if (integer.dtype !== "uint8") return undefined;
  if (integer.kind === "load") return { bytes: integer, bits: 8 };
  const [lifted, drop] = operandsOf(integer, "shiftRight") ?? [];
  const [bytes, lift] = (lifted && operandsOf(lifted, "shiftLeft")) ?? [];
  const field = lift && axes.find(({ name }) => dependsOn(lift, name));
  if (bytes?.kind !== "load" || (field?.extent !== 2 && field?.extent !== 4) || dependsOn(bytes, field.name))
    return undefined;
  const bits = 8 / field.extent;
  const picks = (place: number): boolean =>
    countAt(lift, field, place) === 8 - bits - bits * place && countAt(drop, field, place) === 8 - bits;
  return [...Array(field.extent).keys()].every(picks) ? { bytes, bits, field } : undefined;
}

/** A shift's count at one position of an axis, or NaN if it is more than arithmetic on that position. */
function countAt(count: Expr, along: Axis, position: number): number {
  if (count.kind === "constant") return Number(count.value);
  if (count.kind === "index") return sz.same(count.size, along.index) ? position : Number.NaN;
  const [x, y] = count.operands.map((operand) => countAt(operand, along, position));
  return operandsOf(count, "sub") ? x - y : operandsOf(count, "mul") ? x * y : Number.NaN;
}
