/** C's `pow`, for scalars. A power that the format can hold comes out exactly. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import { isGpu } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { LOG_TAIL } from "./coefficients.ts";
import { exactSum, type Pair, pairProduct, pairQuotient } from "./double-word.ts";
import { exp } from "./exponential.ts";
import { formatOf, polynomial, powerOfTwo, roundProduct, timesSignOf } from "./format.ts";
import { decompose, log } from "./logarithm.ts";
import { abs, equal, keepNan, less, opaque, toWhole } from "./strict.ts";

/** Up to here the two halves of the scale are normal numbers, and the result is long since 0 or infinite. */
const GREATEST_LOGARITHM = { f32: 150, f64: 1000 } as const;

/**
 * eᵗ turns the absolute error of t = y·ln|x| into a relative one, so t needs more precision than the result has: a wider
 * format, or else a pair. A GPU's doubles are slow or absent.
 */
export function pow(b: SsaBuilder, x: Value, y: Value): Value {
  const working = isGpu(b.target) ? formatOf(x).float : "f64";
  const [base, exponent] = [b.convert(abs(b, x), working), b.convert(y, working)];
  const rough = b.mul(exponent, log(b, base));
  const ordinary = b.and(b.ne(base, 1), less(b, abs(b, rough), GREATEST_LOGARITHM[working]));
  const roughPower = (): Value[] => [keepNan(b, rough, exp(b, rough))];
  const pairPower = (): Value[] => [pairExp(b, pairProduct(b, pairLog(b, base), [y, b.constant(working, 0)]))];
  const [wide] = x.type === working ? b.if(ordinary, pairPower, roughPower) : roughPower();
  const magnitude = b.convert(b.select(equal(b, base, 1), 1, wide), x.type);

  const isWhole = (value: Value): Value => equal(b, toWhole(b, "trunc", value), value);
  const odd = b.and(isWhole(y), b.not(isWhole(b.mul(y, 0.5))));
  const complex = b.and(b.and(less(b, x, 0), less(b, -Infinity, x)), b.not(isWhole(y)));
  const signed = b.select(odd, timesSignOf(b, magnitude, x), magnitude);
  return b.select(equal(b, y, 0), 1, b.select(complex, NaN, signed));
}

/** ln x = exponent·ln 2 + 2s + ⅔s³ + s⁵·P(s²), where s = f / (2 + f). */
function pairLog(b: SsaBuilder, x: Value): Pair {
  const { float, fractionBits, ln2 } = formatOf(x);
  const [ln2High, ln2Low] = ln2;
  const { exponent, f } = decompose(b, x);
  const s = pairQuotient(b, f, exactSum(b, 2, f));
  const square = pairProduct(b, s, s);
  const cube = pairProduct(b, square, s);
  // The float nearest to ⅔ misses it by a third of an ulp: a double falls short, and a single goes over.
  const missed = (-0.5) ** fractionBits / 6;
  const cubic = pairProduct(b, cube, [b.constant(float, 2 / 3), b.constant(float, missed)]);
  const tail = b.mul(b.mul(b.add(cube[0], cube[1]), b.add(square[0], square[1])), polynomial(b, square[0], LOG_TAIL));

  const [first, firstLost] = exactSum(b, b.mul(exponent, ln2High), b.mul(s[0], 2));
  const [second, secondLost] = exactSum(b, first, cubic[0]);
  const small = [firstLost, secondLost, cubic[1], b.mul(exponent, ln2Low), tail];
  return exactSum(b, second, small.reduce(b.add, b.mul(s[1], 2)));
}

/** The error before the last rounding is well under half an ulp. */
function pairExp(b: SsaBuilder, [high, low]: Pair): Value {
  const format = formatOf(high);
  const [ln2High, ln2Low] = format.ln2;
  const { n, biased } = roundProduct(b, high, Math.LOG2E, 2 * format.bias);
  const [r, rLow] = exactSum(b, opaque(b, b.fma(n, -ln2High, high)), b.fma(n, -ln2Low, low));
  const [leading, lost] = exactSum(b, 1, r);
  const rest = b.fma(b.mul(r, r), polynomial(b, r, format.expm1), b.fma(rLow, leading, lost));
  const half = b.ushr(biased, 1);
  const scaled = opaque(b, b.mul(b.add(leading, opaque(b, rest)), powerOfTwo(b, format, half)));
  return b.mul(scaled, powerOfTwo(b, format, b.sub(biased, half)));
}
