/** The exponential, and the functions that are made from it. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { share } from "./division.ts";
import { formatOf, polynomial, powerOfTwo, roundProduct, subtractMultiple, timesSignOf } from "./format.ts";
import { abs, opaque } from "./strict.ts";

/** Beyond this, 1 is less than half an ulp of eˣ and e⁻ˣ less than half an ulp of 1, in either format. */
const NEGLIGIBLE = 40;

/** The least argument of exp: its scale is exactly 0, so masked scores take no slow underflow in the processor. */
const leastArgument = (x: Value): number => -2 * Math.LN2 * formatOf(x).bias;

const clamp = (b: SsaBuilder, x: Value, least: number, greatest: number): Value => b.min(b.max(x, least), greatest);

/** eˣ = eʳ·2ⁿ·2ⁿ, where x = r + 2n·ln 2. With the scale in two halves, overflow and underflow round as they should. */
function clampedExp(b: SsaBuilder, x: Value, greatest: number): Value {
  const format = formatOf(x);
  const clamped = clamp(b, x, leastArgument(x), greatest);
  const { n, biased } = roundProduct(b, clamped, Math.LOG2E / 2, format.bias);
  const ln4 = format.ln2.map((piece) => 2 * piece);
  const reduced = polynomial(b, subtractMultiple(b, clamped, n, ln4), [1, 1, ...format.exp]);
  const scale = powerOfTwo(b, format, biased);
  return b.mul(opaque(b, b.mul(reduced, scale)), scale);
}

export const exp = (b: SsaBuilder, x: Value): Value => clampedExp(b, x, -leastArgument(x));

/** `decay` moves this power of two from its polynomial to its scale, so that only their product can be subnormal. */
const HEADROOM = 64;

/**
 * eˣ for a softmax's `x ≤ 0`, in two thirds of the operations. ln 2 is in one piece, which errs by no more than the
 * subtraction that made `x` did.
 */
export function decay(b: SsaBuilder, x: Value): Value {
  const format = formatOf(x);
  const bias = format.bias + HEADROOM;
  const clamped = b.max(x, -Math.LN2 * bias);
  const { n, biased } = roundProduct(b, clamped, Math.LOG2E, bias);
  const coefficients = [1, 1, ...format.expm1].map((coefficient) => coefficient * 2 ** -HEADROOM);
  return b.mul(polynomial(b, b.fma(n, -Math.LN2, clamped), coefficients), powerOfTwo(b, format, biased));
}

/** In this form a tiny result keeps its precision, and none exceeds 1. */
export const sigmoid = (b: SsaBuilder, x: Value): Value => share(b, clampedExp(b, x, NEGLIGIBLE));

/**
 * (e^(rate·x) - 1) / rate for |rate·x| ≤ NEGLIGIBLE or so. The rate is ± a power of two, so it folds into the constants.
 * `ln2` is one piece where the caller's result is insensitive to this one's error at large arguments.
 */
function growth(b: SsaBuilder, x: Value, rate: number, ln2: readonly number[]): Value {
  const format = formatOf(x);
  const { n, biased } = roundProduct(b, x, rate * Math.LOG2E, format.bias);
  const step = ln2.map((piece) => piece / rate);
  const r = subtractMultiple(b, x, n, step);
  const tail = format.expm1.map((coefficient, k) => coefficient * rate ** (k + 1));
  const reduced = b.fma(b.mul(r, r), polynomial(b, r, tail), r);
  const scale = powerOfTwo(b, format, biased);
  return b.fma(scale, reduced, opaque(b, b.fma(scale, 1 / rate, -1 / rate)));
}

export function expm1(b: SsaBuilder, x: Value): Value {
  const moderate = growth(b, b.max(x, -NEGLIGIBLE), 1, formatOf(x).ln2);
  return b.select(b.lt(NEGLIGIBLE, x), exp(b, x), b.select(b.eq(x, 0), x, moderate));
}

/** tanh a = g / (g + 1), where g = (e²ᵃ - 1) / 2. */
export function tanh(b: SsaBuilder, x: Value): Value {
  const g = growth(b, b.min(abs(b, x), NEGLIGIBLE / 2), 2, [Math.LN2]);
  return timesSignOf(b, share(b, g), x);
}

/** From these on, erf rounds to 1. */
const ERF_SATURATION = { f32: 4, f64: 6 } as const;

/** erf a = 1 - e⁻ᵗ for a polynomial t(a). One formula serves the whole range, with no division, and ends at exactly 1. */
export function erf(b: SsaBuilder, x: Value): Value {
  const format = formatOf(x);
  const a = b.min(abs(b, x), ERF_SATURATION[format.float]);
  const t = b.fma(a, polynomial(b, a, format.erf), a);
  return timesSignOf(b, growth(b, t, -1, [Math.LN2]), x);
}
