/** C's `pow`, for scalars. A power that the format can hold comes out exactly. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { LOG_TAIL } from "./coefficients.ts";
import { exp } from "./exponential.ts";
import { DOUBLE, polynomial, powerOfTwo, roundProduct, timesSignOf } from "./format.ts";
import { decompose, log } from "./logarithm.ts";
import { exactSum, type Pair, pairProduct, pairQuotient } from "./pairs.ts";

/** Up to here the two halves of the scale are normal numbers, and the result is long since 0 or infinite. */
const GREATEST_LOGARITHM = 1000;

/** eᵗ turns the absolute error of t = y·ln|x| into a relative one, so t needs more precision than the result has. */
export function pow(b: SsaBuilder, x: Value, y: Value): Value {
  const [base, exponent] = [b.convert(b.unary("abs", x), "f64"), b.convert(y, "f64")];
  const rough = b.mul(exponent, log(b, base));
  const ordinary = b.and(b.ne(base, 1), b.lt(b.unary("abs", rough), GREATEST_LOGARITHM));
  const [wide] =
    x.type === "f32"
      ? [exp(b, rough)]
      : b.if(
          ordinary,
          () => [pairExp(b, pairProduct(b, pairLog(b, base), [y, b.constant("f64", 0)]))],
          () => [exp(b, rough)],
        );
  const magnitude = b.convert(b.select(b.eq(base, 1), 1, wide), x.type);

  const isWhole = (value: Value): Value => b.eq(b.unary("trunc", value), value);
  const odd = b.and(isWhole(y), b.not(isWhole(b.mul(y, 0.5))));
  const complex = b.and(b.and(b.lt(x, 0), b.lt(-Infinity, x)), b.not(isWhole(y)));
  const signed = b.select(odd, timesSignOf(b, magnitude, x), magnitude);
  return b.select(b.eq(y, 0), 1, b.select(complex, NaN, signed));
}

/** ln x = exponent·ln 2 + 2s + ⅔s³ + s⁵·P(s²), where s = f / (2 + f). */
function pairLog(b: SsaBuilder, x: Value): Pair {
  const [ln2High, ln2Low] = DOUBLE.ln2;
  const { exponent, f } = decompose(b, x);
  const s = pairQuotient(b, f, exactSum(b, 2, f));
  const square = pairProduct(b, s, s);
  const cube = pairProduct(b, square, s);
  // The double nearest to ⅔ falls short of it by 2⁻⁵³/3.
  const cubic = pairProduct(b, cube, [b.constant("f64", 2 / 3), b.constant("f64", 2 ** -53 / 3)]);
  const tail = b.mul(b.mul(b.add(cube[0], cube[1]), b.add(square[0], square[1])), polynomial(b, square[0], LOG_TAIL));

  const [first, firstLost] = exactSum(b, b.mul(exponent, ln2High), b.mul(s[0], 2));
  const [second, secondLost] = exactSum(b, first, cubic[0]);
  const small = [firstLost, secondLost, cubic[1], b.mul(exponent, ln2Low), tail];
  return exactSum(b, second, small.reduce(b.add, b.mul(s[1], 2)));
}

/** The error before the last rounding is well under half an ulp. */
function pairExp(b: SsaBuilder, [high, low]: Pair): Value {
  const [ln2High, ln2Low] = DOUBLE.ln2;
  const { n, biased } = roundProduct(b, high, Math.LOG2E, 2 * DOUBLE.bias);
  const [r, rLow] = exactSum(b, b.fma(n, -ln2High, high), b.fma(n, -ln2Low, low));
  const [leading, lost] = exactSum(b, 1, r);
  const rest = b.fma(b.mul(r, r), polynomial(b, r, DOUBLE.expm1), b.fma(rLow, leading, lost));
  const half = b.ushr(biased, 1);
  return b.mul(b.mul(b.add(leading, rest), powerOfTwo(b, DOUBLE, half)), powerOfTwo(b, DOUBLE, b.sub(biased, half)));
}
