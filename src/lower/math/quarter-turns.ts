/** Splits an angle of any size into whole quarter turns and a rest that keeps its full precision. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { TWO_OVER_PI } from "./coefficients.ts";
import { bitsOf, DOUBLE, formatOf, roundProduct, subtractMultiple } from "./format.ts";

/** An integer n, of which the low two bits count, and r, where a = n·π/2 + r and |r| ≤ π/4. */
type Reduced = readonly Value[];

/** For an angle that is not negative. Infinity leaves a rest of NaN. */
export function reduceAngle(b: SsaBuilder, a: Value): Reduced {
  const { halfPi, turnBits } = formatOf(a);
  const { n, biased } = roundProduct(b, a, 2 / Math.PI, 0);
  const quick = [biased, subtractMultiple(b, a, n, halfPi)];
  const large = b.and(b.lt(1.5 * 2 ** turnBits, a), b.lt(a, Infinity));

  const reduceByLane = (): Reduced =>
    b.for(0, b.target.lanes, 1, quick, (lane, carried) => {
      const chosen = b.and(large, b.eq(b.laneNumbers(), b.convert(lane, "i32")));
      const mend = (): Reduced => {
        const angle = b.bitcast(b.reduceLanes(b.select(chosen, bitsOf(b, a), 0), b.or), a.type);
        return reduceLarge(b, angle).map((part, i) => b.select(chosen, part, carried[i]));
      };
      return b.if(b.any(chosen), mend, () => carried);
    });
  return b.if(b.any(large), a.vector ? reduceByLane : () => reduceLarge(b, a), () => quick);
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
  const window = windowAt(b, start).toReversed().flatMap(limbsOf);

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

/** The words of 2/π from a bit on. Code has no tables, so it is shifted by each power of two in the word's number. */
function windowAt(b: SsaBuilder, start: Value): Value[] {
  const word = b.div(start, WORD_BITS);
  const shift = b.sub(start, b.mul(word, WORD_BITS));
  let words = TWO_OVER_PI.map((digits) => b.constant("i64", digits));
  for (let step = 16; step >= 1; step /= 2) {
    const [stays, before] = [b.eq(b.and(word, step), 0), words];
    const shifted = (own: Value, i: number): Value => (before[i + step] ? b.select(stays, own, before[i + step]) : own);
    words = before.slice(0, WINDOW_WORDS + step).map(shifted);
  }
  const joined = (own: Value, i: number): Value =>
    b.or(b.shl(own, shift), b.ushr(words[i + 1], b.sub(WORD_BITS, shift)));
  return words.slice(0, WINDOW_WORDS).map(joined);
}
