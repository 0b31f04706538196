/** Conversions between `f32` and the bits of a 16-bit float, held in an `i32`. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import { isGpu } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { abs, isNan } from "./strict.ts";

export type HalfType = "float16" | "bfloat16";

/** float16 has this many fewer fraction bits than float32. */
const DROPPED_BITS = 13;
/** The difference of the two formats' biases, in float32's exponent field. */
const REBIAS = (127 - 15) << 23;
const FLOAT16_INFINITY = 0x7c00;
const FLOAT16_LEAST_NORMAL = 0x0400;

/** Reads only the low 16 bits. */
export function widenHalf(b: SsaBuilder, bits: Value, dtype: HalfType): Value {
  if (dtype === "bfloat16") return b.bitcast(b.shl(bits, 16), "f32");
  if (isGpu(b.target) && b.target.widensHalves) return b.operation("widenHalf", "f32", false, [bits]);
  const magnitude = b.and(bits, 0x7fff);
  const normal = b.add(b.shl(magnitude, DROPPED_BITS), REBIAS);
  // A second rebias takes the greatest exponent of one format to that of the other.
  const large = b.select(b.lt(magnitude, FLOAT16_INFINITY), normal, b.add(normal, REBIAS));
  const subnormal = b.bitcast(b.mul(b.convert(magnitude, "f32"), 2 ** -24), "i32");
  const unsigned = b.select(b.lt(magnitude, FLOAT16_LEAST_NORMAL), subnormal, large);
  return b.bitcast(b.or(unsigned, b.shl(b.and(bits, 0x8000), 16)), "f32");
}

/** Rounds to nearest, with ties to even. The high 16 bits of the result are 0. */
export function narrowHalf(b: SsaBuilder, x: Value, dtype: HalfType): Value {
  const [bits, nan] = [b.bitcast(x, "i32"), isNan(b, x)];
  if (dtype === "bfloat16") return b.select(nan, 0x7fc0, roundOff(b, bits, 16));
  const magnitude = abs(b, x);
  const normal = b.min(roundOff(b, b.sub(b.bitcast(magnitude, "i32"), REBIAS), DROPPED_BITS), FLOAT16_INFINITY);
  // An ulp of ½ is float16's least subnormal, so the addition rounds, and leaves the count of them in the low bits.
  const subnormal = b.and(b.bitcast(b.add(magnitude, 0.5), "i32"), 0x7fff);
  const unsigned = b.select(b.lt(magnitude, 2 ** -14), subnormal, normal);
  return b.select(nan, 0x7e00, b.or(unsigned, b.and(b.ushr(bits, 16), 0x8000)));
}

/** Drops the low bits, to nearest even. A carry out of the fraction rightly raises the exponent. */
function roundOff(b: SsaBuilder, bits: Value, dropped: number): Value {
  const odd = b.and(b.ushr(bits, dropped), 1);
  return b.ushr(b.add(b.add(bits, 2 ** (dropped - 1) - 1), odd), dropped);
}
