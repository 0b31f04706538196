/** Finds block-quantised weights in a product, by the arithmetic that widens them. kernel/quantized-blocks.ts has the words. */

import * as sz from "../graph/size.ts";
import { binary, constant, index } from "../kernel/expressions.ts";
import { type Axis, axis, dependsOn, type Expr, freeIn, type Product, substituteIn } from "../kernel/kernel.ts";
import { strideAlong } from "../kernel/strides.ts";

/** The product Σ activation · (weight − zero) · scale, over `blocks` and `term`. */
export interface QuantizedProduct {
  /** The bits from one term's weight to the next, in the bytes of a block. */
  readonly bits: number;
  /** Outermost first. Their extents are numbers. */
  readonly blocks: readonly Axis[];
  /** Within a block: the terms, and the bytes that hold their weights. */
  readonly term: Axis;
  readonly byte: Axis;
  /** It moves with `term`: from one element to the next, unless it may be rounded, which copies it. */
  readonly activation: Expr<"load">;
  /** It moves with `byte`. */
  readonly bytes: Expr<"load">;
  /** Turns a word of four such bytes into one of unsigned weights and nothing else. */
  unsigned(word: Expr): Expr;
  readonly scale: Expr;
  /** Of the unsigned weights. */
  readonly zero: Expr;
}

/**
 * A model's longer blocks are cut into these, the first that fits. A tile unrolls a block whole, and 16 bits hold its sums:
 * each half of a lane adds 16 products of at most 15 · 128.
 */
const BLOCK_LENGTHS = [32, 16];

/** `outer` are the kernel's own axes. */
export function findQuantizedProduct(
  { operands, axes, mayQuantize }: Product,
  outer: readonly Axis[],
  columns: Axis,
): QuantizedProduct | undefined {
  const [activation, weight] = dependsOn(operands[0], columns.name) ? operands.toReversed() : operands;
  if (activation.kind !== "load" || activation.dtype !== "float32" || dependsOn(activation, columns.name))
    return undefined;
  const [centered, scale] = operandsOf(weight, "mul") ?? [];
  const [widened, zero] = centered ? (operandsOf(centered, "sub") ?? [centered, constant(0, "float32")]) : [];
  const packed = widened?.kind === "cast" ? findPackedIntegers(widened.operands[0], [...axes, ...outer]) : undefined;
  if (!packed || !axes.every(({ extent }) => typeof extent === "number" && extent > 0)) return undefined;

  // A byte's fields are either terms of one sum, or each of another column. Then the bytes of a sum are far apart.
  const { bytes, field } = packed;
  const isAcross = field !== undefined && !axes.includes(field);
  const run = axes.find(({ name }) => strideAlong((isAcross ? activation : bytes).offset, name) === 1);
  if (!run || !dependsOn(bytes, columns.name) || !dependsOn(bytes, run.name)) return undefined;
  if (isAcross && run !== axes.at(-1)) return undefined;
  const within = field && !isAcross ? [run, field] : [run];
  const isOfBlock = (name: string): boolean => dependsOn(widened, name) && !within.some((each) => each.name === name);
  if (![...freeIn(scale), ...freeIn(zero)].every(isOfBlock)) return undefined;
  const bits = isAcross ? 8 : packed.bits;
  const perByte = 8 / bits;
  const terms = (run.extent as number) * perByte;
  const length = BLOCK_LENGTHS.find((each) => terms % each === 0);
  if (length === undefined) return undefined;

  const [cut, term, byte] = [axis("cut$", terms / length), axis("term$", length), axis("byte$", length / perByte)];
  const along = (expr: Expr, position: sz.Size): Expr =>
    substituteIn([expr], run.name, sz.add(cut.extent === 1 ? 0 : sz.mul(cut.index, byte.extent), position))[0];
  const atByte = along(activation, sz.floorDiv(term.index, perByte));
  const [atTerm] = within[1] ? substituteIn([atByte], within[1].name, sz.mod(term.index, perByte)) : [atByte];
  const activations = atTerm as Expr<"load">;
  if (!mayQuantize && strideAlong(activations.offset, term.name) !== 1) return undefined;
  // Flipping its top bit adds half of the range to a signed integer.
  const bias = widened.operands[0].dtype === "int8" ? 2 ** (packed.bits - 1) : 0;
  const inEveryField = (pattern: number): Expr => constant((pattern * (0xffff_ffff / (2 ** bits - 1))) | 0, "int32");
  return {
    bits,
    blocks: [...axes.filter((each) => !within.includes(each)), ...(cut.extent === 1 ? [] : [cut])],
    term,
    byte,
    activation: activations,
    bytes: along(bytes, byte.index) as Expr<"load">,
    unsigned(word): Expr {
      const flipped = (x: Expr): Expr => (bias === 0 ? x : binary("xor", x, inEveryField(bias)));
      if (!isAcross) return flipped(word);
      const lowered = binary("shiftRight", word, index(sz.mul(field.index, packed.bits), "int32"));
      return flipped(binary("and", lowered, inEveryField(2 ** packed.bits - 1)));
    },
    scale,
    zero: bias === 0 ? zero : binary("add", zero, constant(bias, "float32")),
  };
}

const operandsOf = (expr: Expr, fn: string): readonly Expr[] | undefined =>
  expr.kind === "binary" && expr.fn === fn ? expr.operands : undefined;

/** Integers of `bits` bits. Unless they are whole bytes, the axis `field` runs through a byte from its lowest bits. */
interface PackedIntegers {
  readonly bytes: Expr<"load">;
  readonly bits: number;
  readonly field?: Axis;
}

/** A byte, or `(byte << (8 − bits − bits · field)) >> (8 − bits)`, where the last shift may extend a sign. */
function findPackedIntegers(integer: Expr, axes: readonly Axis[]): PackedIntegers | undefined {
  if (integer.dtype !== "uint8" && integer.dtype !== "int8") return undefined;
  if (integer.kind === "load") return { bytes: integer, bits: 8 };
  const [typed, drop] = operandsOf(integer, "shiftRight") ?? [];
  const lifted = typed?.kind === "bitcast" ? typed.operands[0] : typed;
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
