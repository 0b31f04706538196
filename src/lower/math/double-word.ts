/** Floats in pairs, whose sum has twice the precision. These are the exact steps of Dekker and Knuth, with no fusing. */

import type { SsaBuilder, ValueOrLiteral } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { formatOf } from "./format.ts";
import { opaque } from "./strict.ts";

export type Pair = readonly [high: Value, low: Value];

/** Each step counts on the rounding of the one before. */
const plus = (b: SsaBuilder, x: ValueOrLiteral, y: Value): Value => opaque(b, b.add(x, y));
const minus = (b: SsaBuilder, x: ValueOrLiteral, y: ValueOrLiteral): Value => opaque(b, b.sub(x, y));
const times = (b: SsaBuilder, x: Value, y: ValueOrLiteral): Value => opaque(b, b.mul(x, y));
const plusProduct = (b: SsaBuilder, sum: Value, x: Value, y: Value): Value => opaque(b, b.fma(x, y, sum));

/** x + y, and what rounding it lost. */
export function exactSum(b: SsaBuilder, x: ValueOrLiteral, y: Value): Pair {
  const sum = plus(b, x, y);
  const taken = minus(b, sum, x);
  return [sum, b.add(minus(b, x, minus(b, sum, taken)), minus(b, y, taken))];
}

/** x·y, and what rounding it lost. Neither may be near overflow. */
function exactProduct(b: SsaBuilder, x: Value, y: Value): Pair {
  const [[xHigh, xLow], [yHigh, yLow], product] = [halves(b, x), halves(b, y), times(b, x, y)];
  const missed = minus(b, b.mul(xHigh, yHigh), product);
  return [product, b.fma(xLow, yLow, plusProduct(b, plusProduct(b, missed, xHigh, yLow), xLow, yHigh))];
}

/** Two numbers of half as many bits, so that their products are exact. */
function halves(b: SsaBuilder, x: Value): Pair {
  const spread = times(b, x, 2 ** ((formatOf(x).fractionBits + 2) >> 1) + 1);
  const high = minus(b, spread, minus(b, spread, x));
  return [high, minus(b, x, high)];
}

export function pairProduct(b: SsaBuilder, [xHigh, xLow]: Pair, [yHigh, yLow]: Pair): Pair {
  const [high, low] = exactProduct(b, xHigh, yHigh);
  return [high, b.fma(xHigh, yLow, b.fma(xLow, yHigh, low))];
}

export function pairQuotient(b: SsaBuilder, x: Value, [yHigh, yLow]: Pair): Pair {
  const quotient = b.div(x, yHigh);
  const [high, low] = exactProduct(b, quotient, yHigh);
  return [quotient, b.div(b.sub(minus(b, x, high), b.fma(quotient, yLow, low)), yHigh)];
}
