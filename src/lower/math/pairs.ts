/** Doubles in pairs, whose sum has twice the precision. These are the exact steps of Dekker and Knuth, with no fusing. */

import type { Operand, SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";

export type Pair = readonly [high: Value, low: Value];

/** x + y, and what rounding it lost. */
export function exactSum(b: SsaBuilder, x: Operand, y: Value): Pair {
  const sum = b.add(x, y);
  const taken = b.sub(sum, x);
  return [sum, b.add(b.sub(x, b.sub(sum, taken)), b.sub(y, taken))];
}

/** x·y, and what rounding it lost. Neither may be near overflow. */
function exactProduct(b: SsaBuilder, x: Value, y: Value): Pair {
  const [[xHigh, xLow], [yHigh, yLow], product] = [halves(b, x), halves(b, y), b.mul(x, y)];
  const missed = b.sub(b.mul(xHigh, yHigh), product);
  return [product, b.fma(xLow, yLow, b.fma(xLow, yHigh, b.fma(xHigh, yLow, missed)))];
}

/** Two numbers of 26 bits each, so that their products are exact. */
function halves(b: SsaBuilder, x: Value): Pair {
  const spread = b.mul(x, 2 ** 27 + 1);
  const high = b.sub(spread, b.sub(spread, x));
  return [high, b.sub(x, high)];
}

export function pairProduct(b: SsaBuilder, [xHigh, xLow]: Pair, [yHigh, yLow]: Pair): Pair {
  const [high, low] = exactProduct(b, xHigh, yHigh);
  return [high, b.fma(xHigh, yLow, b.fma(xLow, yHigh, low))];
}

export function pairQuotient(b: SsaBuilder, x: Value, [yHigh, yLow]: Pair): Pair {
  const quotient = b.div(x, yHigh);
  const [high, low] = exactProduct(b, quotient, yHigh);
  return [quotient, b.div(b.sub(b.sub(x, high), b.fma(quotient, yLow, low)), yHigh)];
}
