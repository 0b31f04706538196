/** The natural logarithm. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import { isGpu } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { formatOf, polynomial } from "./format.ts";
import { bitsOf, equal, less, opaque } from "./strict.ts";

/** The bits of √½. */
const ROOT_HALF = { f32: 0x3f3504f3n, f64: 0x3fe6a09e667f3bcdn } as const;

/** A positive, finite x as 2^exponent·(1 + f), with 1 + f between √½ and √2. Both are exact. */
export function decompose(b: SsaBuilder, x: Value): { readonly exponent: Value; readonly f: Value } {
  const { float, fractionBits, bias } = formatOf(x);
  const subnormal = b.lt(x, 2 ** (1 - bias));
  // A GPU might multiply a subnormal number as 0, so there it is read as a count of the least one.
  const scaled = isGpu(b.target) ? b.mul(b.convert(bitsOf(b, x), float), 2 ** (1 - bias)) : b.mul(x, 2 ** fractionBits);
  const bits = bitsOf(b, b.select(subnormal, scaled, x));
  const shift = b.shr(b.sub(bits, ROOT_HALF[float]), fractionBits);
  return {
    exponent: b.convert(b.select(subnormal, b.sub(shift, fractionBits), shift), float),
    f: opaque(b, b.sub(b.bitcast(b.sub(bits, b.shl(shift, fractionBits)), float), 1)),
  };
}

/** ln x + correction, for a correction that is tiny beside 1. */
function correctedLog(b: SsaBuilder, x: Value, correction: Value | undefined): Value {
  const format = formatOf(x);
  const [ln2High, ln2Low] = format.ln2;
  const { exponent, f } = decompose(b, x);
  // With s = f / (2 + f), ln(1 + f) = 2s + s³·P(s²), and 2s = f - s·f. The exact f leads, so the rest may be rough.
  const s = b.div(f, b.add(f, 2));
  const square = b.mul(s, s);
  const low = correction ? b.fma(exponent, ln2Low, correction) : b.mul(exponent, ln2Low);
  const rest = b.fma(s, b.sub(b.mul(square, polynomial(b, square, format.log)), f), low);
  const finite = b.fma(exponent, ln2High, b.add(f, rest));
  const outside = b.select(equal(b, x, 0), -Infinity, b.select(less(b, x, 0), NaN, x));
  return b.select(b.and(less(b, 0, x), less(b, x, Infinity)), finite, outside);
}

export const log = (b: SsaBuilder, x: Value): Value => correctedLog(b, x, undefined);

/** 1 + x rounds to u and loses d, and ln(u + d) = ln u + d/u. */
export function log1p(b: SsaBuilder, x: Value): Value {
  const u = opaque(b, b.add(x, 1));
  const lost = b.sub(x, opaque(b, b.sub(u, 1)));
  return b.select(b.eq(u, 1), x, correctedLog(b, u, b.div(lost, u)));
}
