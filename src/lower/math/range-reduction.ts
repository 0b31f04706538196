/** Splits an angle of any size into whole quarter turns and a rest that keeps its full precision. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import { isGpu } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { TWO_OVER_PI } from "./coefficients.ts";
import { DOUBLE, formatOf, roundProduct, SINGLE, subtractMultiple } from "./format.ts";
import { bitsOf, less } from "./strict.ts";

/** An integer n, of which the low two bits count, and r, where a = n·π/2 + r and |r| ≤ π/4. */
type Reduced = readonly Value[];

/** For an angle that is not negative. Infinity leaves a rest of NaN. */
export function reduceAngle(b: SsaBuilder, a: Value): Reduced {
  const { halfPi, turnBits } = formatOf(a);
  const { n, biased } = roundProduct(b, a, 2 / Math.PI, 0);
  const quick = [biased, subtractMultiple(b, a, n, halfPi)];
  const large = b.and(b.lt(1.5 * 2 ** turnBits, a), less(b, a, Infinity));

  const reduceByLane = (): Reduced =>
    b.for(0, b.target.lanes, 1, quick, (lane, carried) => {
      const chosen = b.and(large, b.eq(b.laneNumbers(), b.convert(lane, "i32")));
      const mend = (): Reduced => {
        const angle = b.bitcast(b.reduceLanes(b.select(chosen, bitsOf(b, a), 0), b.or), a.type);
        return reduceLarge(b, angle).map((part, i) => b.select(chosen, part, carried[i]));
      };
      return b.if(b.any(chosen), mend, () => carried);
    });
  const reduceOne = isGpu(b.target) && a.type === "f32" ? reduceLargeSingle : reduceLarge;
  return b.if(b.any(large), a.vector ? reduceByLane : () => reduceOne(b, a), () => quick);
}

const WORD_BITS = 60;
/** Two products of limbs and a carry fit in an `i64`. */
const LIMB_BITS = WORD_BITS / 2;
/** A double lies at least 2⁻⁶² from a multiple of π/2, and 180 bits leave 53 good ones below that. */
const WINDOW_WORDS = 3;

/**
 * Payne and Hanek's reduction, for a scalar. With a = m·2ᵉ, the bits of 2/π before some place only add whole turns to
 * a·2/π, and those far after it add nothing. So m times a window of them, in integers, is the angle in quarter turns.
 */
function reduceLarge(b: SsaBuilder, a: Value): Reduced {
  const { fractionBits, bias } = DOUBLE;
  const bits = bitsOf(b, b.convert(a, "f64"));
  const limb = (x: Value): Value => b.and(x, 2 ** LIMB_BITS - 1);
  const limbsOf = (x: Value): Value[] => [limb(x), limb(b.ushr(x, LIMB_BITS))];
  const [low, high] = limbsOf(b.or(b.and(bits, 2 ** fractionBits - 1), 2 ** fractionBits));
  // The window starts at the bit of weight 2¹⁻ᵉ, so the top two bits of the product are the quarter turns.
  const start = b.add(b.ushr(bits, fractionBits), WORD_BITS - 2 - bias - fractionBits);
  const window = windowAt(b, start, TWO_OVER_PI, WORD_BITS).toReversed().flatMap(limbsOf);

  const columns: Value[] = [b.mul(low, window[0])];
  for (let i = 1; i < window.length; i++) {
    columns.push(b.fma(low, window[i], b.fma(high, window[i - 1], b.ushr(columns[i - 1], LIMB_BITS))));
  }
  const [top, ...rest] = columns.toReversed();
  const unitBits = LIMB_BITS - 2;
  const turns = b.ushr(b.add(top, 2 ** (unitBits - 1)), unitBits);
  // From the top down, so that every digit that cancels does so exactly.
  let fraction = b.convert(b.sub(top, b.shl(turns, unitBits)), "f64");
  for (const column of rest) fraction = b.fma(fraction, 2 ** LIMB_BITS, b.convert(limb(column), "f64"));
  const r = b.mul(fraction, (Math.PI / 2) * 2 ** (2 - WINDOW_WORDS * WORD_BITS));
  return [b.convert(turns, formatOf(a).integer), b.convert(r, a.type)];
}

/** The window of the greatest `f32` ends within these. */
const SINGLE_LIMBS = 9;

/** The same with no doubles. An `f32` lies at least 2⁻³⁰ from a multiple of π/2, so a window of three limbs is enough. */
function reduceLargeSingle(b: SsaBuilder, a: Value): Reduced {
  const { fractionBits, bias } = SINGLE;
  const bits = bitsOf(b, a);
  const m = b.extendUnsigned(b.or(b.and(bits, 2 ** fractionBits - 1), 2 ** fractionBits));
  const start = b.add(b.ushr(bits, fractionBits), WORD_BITS - 2 - bias - fractionBits);
  const limbs = TWO_OVER_PI.flatMap((word) => [word >> BigInt(LIMB_BITS), BigInt.asUintN(LIMB_BITS, word)]);
  const [high, middle, low] = windowAt(b, start, limbs.slice(0, SINGLE_LIMBS), LIMB_BITS).map((limb) =>
    b.mul(m, b.extendUnsigned(b.and(limb, 2 ** LIMB_BITS - 1))),
  );
  // The top 64 bits of the product: two of quarter turns, and a fraction that is read as signed.
  const upper = b.shl(b.add(b.shl(high, LIMB_BITS), middle), 64 - 2 * LIMB_BITS);
  const product = b.add(upper, b.ushr(low, 3 * LIMB_BITS - 64));
  const turns = b.convert(b.ushr(b.add(product, 1n << 61n), 62), "i32");
  return [turns, b.mul(b.convert(b.shl(product, 2), "f32"), (Math.PI / 2) * 2 ** -64)];
}

/** The words of 2/π from a bit on. Code has no tables, so it is shifted by each power of two in the word's number. */
function windowAt(b: SsaBuilder, start: Value, table: readonly bigint[], wordBits: number): Value[] {
  const word = b.div(start, wordBits);
  const shift = b.sub(start, b.mul(word, wordBits));
  let words = table.map((digits) => b.constant(start.type, digits));
  for (let step = 2 ** Math.floor(Math.log2(table.length - WINDOW_WORDS - 1)); step >= 1; step /= 2) {
    const [stays, before] = [b.eq(b.and(word, step), 0), words];
    const shifted = (own: Value, i: number): Value => (before[i + step] ? b.select(stays, own, before[i + step]) : own);
    words = before.slice(0, WINDOW_WORDS + step).map(shifted);
  }
  const joined = (own: Value, i: number): Value =>
    b.or(b.shl(own, shift), b.ushr(words[i + 1], b.sub(wordBits, shift)));
  return words.slice(0, WINDOW_WORDS).map(joined);
}
