/** Exact 64-bit integer arithmetic on pairs of `i32`. */

import type { SsaBuilder, ValueOrLiteral } from "./builder.ts";
import { constantOf, type Value } from "./ssa.ts";

/** The low word and the high word. */
export type Wide = readonly Value[];

export const extendSigned = (b: SsaBuilder, x: Value): Wide => [x, b.shr(x, 31)];
export const extendUnsigned = (b: SsaBuilder, x: Value): Wide => [x, b.constant("i32", 0)];

export const select = (b: SsaBuilder, condition: Value, x: Wide, y: Wide): Wide =>
  x.map((word, i) => b.select(condition, word, y[i]));

const bit = (b: SsaBuilder, condition: Value): Value => b.select(condition, b.constant("i32", 1), 0);

export function add(b: SsaBuilder, x: Wide, y: Wide): Wide {
  const low = b.add(x[0], y[0]);
  return [low, b.add(b.add(x[1], y[1]), bit(b, b.compare("ult", low, x[0])))];
}

export function subtract(b: SsaBuilder, x: Wide, y: Wide): Wide {
  return [b.sub(x[0], y[0]), b.sub(b.sub(x[1], y[1]), bit(b, b.compare("ult", x[0], y[0])))];
}

/** Negates `x` where the sign bit of the word `sign` is set. */
function timesSign(b: SsaBuilder, x: Wide, sign: Value): Wide {
  const mask = b.shr(sign, 31);
  return subtract(b, [b.xor(x[0], mask), b.xor(x[1], mask)], [mask, mask]);
}

/** The high word of the low words' product comes from their 16-bit halves, whose products and a carry fit in a word. */
export function multiply(b: SsaBuilder, x: Wide, y: Wide): Wide {
  const [[x0, x1], [y0, y1]] = [x[0], y[0]].map((word) => [b.and(word, 0xffff), b.ushr(word, 16)]);
  const first = b.fma(x1, y0, b.ushr(b.mul(x0, y0), 16));
  const second = b.fma(x0, y1, b.and(first, 0xffff));
  const carried = b.fma(x1, y1, b.add(b.ushr(first, 16), b.ushr(second, 16)));
  return [b.mul(x[0], y[0]), b.fma(x[0], y[1], b.fma(x[1], y[0], carried))];
}

export const equal = (b: SsaBuilder, x: Wide, y: Wide): Value => b.and(b.eq(x[0], y[0]), b.eq(x[1], y[1]));

export function less(b: SsaBuilder, order: "lt" | "ult", x: Wide, y: Wide): Value {
  return b.select(b.eq(x[1], y[1]), b.compare("ult", x[0], y[0]), b.compare(order, x[1], y[1]));
}

/** `count` is an `i32` below 64. */
export function shift(b: SsaBuilder, opcode: "shl" | "shr" | "ushr", [low, high]: Wide, count: Value): Wide {
  const [distance, withinWord] = [b.and(count, 31), b.lt(count, 32)];
  // The bits that cross between the words move by 32 - distance, which one shift cannot do for a distance of 0.
  const cross = (move: (x: Value, by: ValueOrLiteral) => Value, word: Value): Value =>
    constantOf(distance) ? move(word, b.sub(32, distance)) : move(move(word, 1), b.sub(31, distance));
  if (opcode === "shl") {
    const moved = b.shl(low, distance);
    return select(b, withinWord, [moved, b.or(b.shl(high, distance), cross(b.ushr, low))], [b.word(0), moved]);
  }
  const moved = b.arithmetic(opcode, high, distance);
  const far = opcode === "shr" ? extendSigned(b, moved) : extendUnsigned(b, moved);
  return select(b, withinWord, [b.or(b.ushr(low, distance), cross(b.shl, high)), moved], far);
}

/** Most 64-bit integers are sizes and positions, which one machine division serves. */
export function divideUnsigned(b: SsaBuilder, opcode: "udiv" | "urem", x: Wide, y: Wide): Wide {
  const long = (): Wide => {
    const [zero, one] = [b.word(0), b.word(1)];
    // The dividend's bits leave at the top as the quotient's come in below. The rest is never more than the bits
    // that have left, so it cannot overflow.
    const words = b.for(0, 64, 1, [...x, zero, zero], (_, carried) => {
      const [bits, rest] = [carried.slice(0, 2), carried.slice(2)].map((pair) => shift(b, "shl", pair, one));
      const trial = [b.or(rest[0], b.ushr(carried[1], 31)), rest[1]];
      const short = less(b, "ult", trial, y);
      return [b.or(bits[0], bit(b, b.not(short))), bits[1], ...select(b, short, trial, subtract(b, trial, y))];
    });
    return opcode === "udiv" ? words.slice(0, 2) : words.slice(2);
  };
  return b.if(b.eq(b.or(x[1], y[1]), 0), () => extendUnsigned(b, b.arithmetic(opcode, x[0], y[0])), long);
}

export function divideSigned(b: SsaBuilder, opcode: "div" | "rem", x: Wide, y: Wide): Wide {
  const magnitude = divideUnsigned(b, `u${opcode}`, timesSign(b, x, x[1]), timesSign(b, y, y[1]));
  return timesSign(b, magnitude, opcode === "div" ? b.xor(x[1], y[1]) : x[1]);
}

const exponentField = (b: SsaBuilder, x: Value): Value => b.and(b.ushr(b.bitcast(x, "i32"), 23), 0xff);

/**
 * Keeps about 29 leading bits, with the lowest set if any that are dropped are. That many round to an `f32` as the whole
 * number would. A rough conversion says how many to drop.
 */
export function toFloat(b: SsaBuilder, x: Wide): Value {
  const rough = b.fma(b.convert(x[1], "f32"), 2 ** 31, b.convert(b.ushr(x[0], 1), "f32"));
  const dropped = b.max(b.sub(exponentField(b, rough), 127 + 27), 0);
  const kept = shift(b, "shr", x, dropped);
  const inexact = b.not(equal(b, shift(b, "shl", kept, dropped), x));
  const scale = b.bitcast(b.shl(b.add(dropped, 127), 23), "f32");
  return b.mul(b.convert(b.or(kept[0], bit(b, inexact)), "f32"), scale);
}

/** The significand goes at the top of 64 bits, where its leading bit stands for 2⁶³, and is shifted down from there. */
export function fromFloat(b: SsaBuilder, x: Value): Wide {
  const [bits, zero] = [b.bitcast(x, "i32"), b.word(0)];
  const count = b.sub(127 + 63, exponentField(b, x));
  const whole = shift(b, "ushr", [zero, b.or(b.shl(bits, 8), 1 << 31)], b.and(count, 63));
  return timesSign(b, select(b, b.lt(count, 64), whole, [zero, zero]), bits);
}
