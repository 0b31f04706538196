/**
 * Quotients and square roots. A GPU gives them only within a few ulps, so that ⌊6 / 3⌋ could be 1. Its answer is mended
 * from the residual, which is small, and so exact in integers however the products that make it wrap.
 */

import type { SsaBuilder } from "../../ssa/builder.ts";
import { isGpu } from "../../ssa/shader.ts";
import { constantOf, type Value } from "../../ssa/ssa.ts";
import { SINGLE } from "./format.ts";
import { bitsOf, equal, isNan } from "./strict.ts";

const { fractionBits, bias } = SINGLE;
const ONE = 2 ** fractionBits;

const isRough = (b: SsaBuilder, x: Value): boolean => isGpu(b.target) && x.type === "f32";

/** A normal number's biased exponent, and its 24 bits as an integer. */
function fieldsOf(b: SsaBuilder, x: Value): readonly [exponent: Value, significand: Value] {
  const bits = bitsOf(b, x);
  return [b.and(b.shr(bits, fractionBits), 0xff), b.or(b.and(bits, ONE - 1), ONE)];
}

const isNormal = (b: SsaBuilder, exponent: Value): Value => b.compare("ult", b.sub(exponent, 1), 2 * bias);

/** The significand's leading bit adds one to the exponent, or two if rounding has carried. */
const assemble = (b: SsaBuilder, exponent: Value, significand: Value): Value =>
  b.add(b.shl(b.sub(exponent, 1), fractionBits), significand);

const nearestInteger = (b: SsaBuilder, x: Value): Value => b.convert(b.unary("round", x), "i32");

/** A quotient of which an operand is 0. Where it knows that, lavapipe folds 0 / NaN to 0, and x / 0 to nothing at all. */
function withZero(b: SsaBuilder, x: Value, y: Value): Value {
  const bits = (value: number): Value => bitsOf(b, b.constant(x.type, value));
  const sign = b.and(b.xor(bitsOf(b, x), bitsOf(b, y)), bits(-0));
  const hasNoValue = b.or(b.or(isNan(b, x), isNan(b, y)), equal(b, x, y));
  return b.bitcast(b.select(hasNoValue, bits(NaN), b.or(sign, bits(constantOf(y) === 0 ? Infinity : 0))), x.type);
}

/** Correctly rounded where the operands and the result are normal numbers. */
export function divide(b: SsaBuilder, x: Value, y: Value): Value {
  if (isGpu(b.target) && [x, y].map(constantOf).includes(0)) return withZero(b, x, y);
  const rough = b.div(x, y);
  if (!isRough(b, x)) return rough;
  const [[xExponent, xSignificand], [yExponent, divisor]] = [fieldsOf(b, x), fieldsOf(b, y)];
  // -1 where the dividend must be doubled for the quotient to lie in [1, 2).
  const short = b.shr(b.sub(xSignificand, divisor), 31);
  const dividend = b.add(xSignificand, b.and(xSignificand, short));
  const reciprocal = b.div(1, b.convert(divisor, "f32"));
  const guess = b.convert(b.mul(b.convert(dividend, "f32"), b.mul(reciprocal, ONE)), "i32");
  // A quotient is never a tie, so half the divisor more makes rounding a floor. The step is that floor or one above it.
  const residual = b.sub(b.add(b.shl(dividend, fractionBits), b.shr(divisor, 1)), b.mul(guess, divisor));
  const step = nearestInteger(b, b.mul(b.convert(residual, "f32"), reciprocal));
  const quotient = b.add(b.add(guess, step), b.shr(b.sub(residual, b.mul(step, divisor)), 31));

  const exponent = b.add(b.add(xExponent, short), b.sub(bias, yExponent));
  const sign = b.and(b.xor(bitsOf(b, x), bitsOf(b, y)), 1 << 31);
  const ordinary = [xExponent, yExponent, exponent].map((field) => isNormal(b, field)).reduce(b.and);
  // The hardware's reciprocal of a huge number is 0, which would turn an infinity into NaN.
  const special = b.select(b.and(b.eq(xExponent, 0xff), isNormal(b, yExponent)), b.mul(x, y), rough);
  return b.select(ordinary, b.bitcast(b.or(sign, assemble(b, exponent, quotient)), "f32"), special);
}

/** Correctly rounded for a normal number. */
export function squareRoot(b: SsaBuilder, x: Value): Value {
  const rough = b.unary("sqrt", x);
  if (!isRough(b, x)) return rough;
  const [field, significand] = fieldsOf(b, x);
  // With an even exponent left over, the root of what remains lies in [1, 2).
  const twice = b.add(field, bias);
  const radicand = b.shl(significand, b.and(twice, 1));
  const root = b.unary("sqrt", b.mul(b.convert(radicand, "f32"), ONE));
  const guess = b.convert(root, "i32");
  // The nearest integer to √n is the greatest g with g·(g - 1) < n.
  const residualOf = (g: Value): Value => b.sub(b.sub(b.shl(radicand, fractionBits), 1), b.mul(g, b.sub(g, 1)));
  const near = b.add(guess, nearestInteger(b, b.div(b.convert(residualOf(guess), "f32"), b.add(root, root))));
  const exact = assemble(b, b.shr(twice, 1), b.add(near, b.shr(residualOf(near), 31)));
  // The sign bit makes this exponent negative.
  return b.select(isNormal(b, b.shr(bitsOf(b, x), fractionBits)), b.bitcast(exact, "f32"), rough);
}

/** From here on, adding 1 changes no `f32`. */
const ABSORBS_ONE = 2 * ONE;

/** g / (g + 1) for g ≥ 0. It ends at exactly 1 and never passes it, which is all that needs mending. */
export function share(b: SsaBuilder, g: Value): Value {
  const rough = b.div(g, b.add(g, 1));
  return isRough(b, g) ? b.select(b.lt(g, ABSORBS_ONE), b.min(rough, 1), 1) : rough;
}
