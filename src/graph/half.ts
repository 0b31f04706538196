/** Between numbers and the bits of the 16-bit floats. bfloat16 is the upper half of a float32, and float16 is IEEE's binary16. */

import type { DType } from "./dtype.ts";

const SIGN = 0x8000;
/** In float16, whose exponent has 5 bits and a bias of 15, and whose fraction has 10. */
const [INFINITY, QUIET_NAN, LEAST_NORMAL] = [0x7c00, 0x7e00, 0x400];
/** The step between float16's subnormal numbers. */
const STEP = 2 ** -24;
/** What float32 has more of than float16: bits of fraction, and bias, in the place of its exponent. */
const [MORE_BITS, MORE_BIAS] = [13, (127 - 15) << 23];

const scratch = new DataView(new ArrayBuffer(4));

function float32Of(bits: number): number {
  scratch.setUint32(0, bits);
  return scratch.getFloat32(0);
}

function bitsOf(value: number): number {
  scratch.setFloat32(0, value);
  return scratch.getUint32(0);
}

/** Drops the low bits, rounding to nearest and ties to even. A carry out of the fraction rightly goes into the exponent. */
const roundOff = (bits: number, count: number): number =>
  (bits + (1 << (count - 1)) - 1 + ((bits >>> count) & 1)) >>> count;

export function widen(dtype: DType, bits: number): number {
  if (dtype !== "float16") return float32Of(bits << 16);
  const magnitude = bits & ~SIGN;
  if (magnitude < LEAST_NORMAL) return magnitude * (bits & SIGN ? -STEP : STEP);
  // The greatest exponent, of infinity and NaN, stays the greatest.
  const bias = magnitude < INFINITY ? MORE_BIAS : 2 * MORE_BIAS;
  return float32Of(((bits & SIGN) << 16) | ((magnitude << MORE_BITS) + bias));
}

/** Rounds through float32, as generated code and PyTorch do. */
export function narrow(dtype: DType, value: number): number {
  if (dtype !== "float16") return Number.isNaN(value) ? 0x7fc0 : roundOff(bitsOf(value), 16);
  if (Number.isNaN(value)) return QUIET_NAN;
  const [sign, size] = [(bitsOf(value) >>> 16) & SIGN, Math.abs(Math.fround(value))];
  // From ½ to 1, float32 has the same step as those subnormals, so the sum rounds as they do.
  if (size < LEAST_NORMAL * STEP) return sign | (bitsOf(size + 0.5) - bitsOf(0.5));
  return sign | Math.min(roundOff(bitsOf(size) - MORE_BIAS, MORE_BITS), INFINITY);
}
