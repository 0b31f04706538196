/**
 * The dtypes in registers. A narrow integer is an `i32` that is always within its range, a 16-bit float is an `f32`
 * that it can hold exactly, and an unsigned type shares its bits with the signed one.
 */

import { bytesOf, type DType, integerRange, isFloat, isHalf, kindOf } from "../graph/dtype.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import type { Element, ScalarType, Value } from "../ssa/ssa.ts";
import { narrowHalf, widenHalf } from "./math/index.ts";
import { compare, isNan } from "./math/strict.ts";

type Half = "float16" | "bfloat16";

export function registerType(dtype: DType): ScalarType {
  if (dtype === "bool") return "bool";
  return `${isFloat(dtype) ? "f" : "i"}${bytesOf(dtype) === 8 ? 64 : 32}`;
}

export function elementOf(dtype: DType): Element {
  const bits = 8 * bytesOf(dtype);
  return (bits >= 32 ? registerType(dtype) : `${kindOf(dtype) === "signed" ? "i" : "u"}${bits}`) as Element;
}

export function fromMemory(b: SsaBuilder, stored: Value, dtype: DType): Value {
  if (dtype === "bool") return b.ne(stored, 0);
  return isHalf(dtype) ? widenHalf(b, stored, dtype as Half) : stored;
}

export function toMemory(b: SsaBuilder, x: Value, dtype: DType): Value {
  if (dtype === "bool") return b.select(x, b.constant("i32", 1), 0);
  return isHalf(dtype) ? narrowHalf(b, x, dtype as Half) : x;
}

/** Wraps or rounds a result that was computed in the register type. */
export function settle(b: SsaBuilder, x: Value, dtype: DType): Value {
  const spare = 32 - 8 * bytesOf(dtype);
  if (spare <= 0 || dtype === "bool") return x;
  if (isHalf(dtype)) return fromMemory(b, toMemory(b, x, dtype), dtype);
  return kindOf(dtype) === "signed" ? b.shr(b.shl(x, spare), spare) : b.and(x, -1 >>> spare);
}

export function cast(b: SsaBuilder, x: Value, from: DType, to: DType): Value {
  const type = registerType(to);
  if (from === to) return x;
  if (to === "bool") return compare(b, "ne", x, 0);
  if (from === "bool") return b.select(x, b.constant(type, 1), 0);
  if (isFloat(from) && !isFloat(to)) return saturate(b, x, to);
  if (from === "uint64" && isFloat(to)) {
    // Halving with the lowest bit kept as a sticky bit rounds as the whole number would.
    const halved = b.convert(b.or(b.ushr(x, 1), b.and(x, 1)), type);
    return settle(b, b.select(b.lt(x, 0), b.add(halved, halved), b.convert(x, type)), to);
  }
  return settle(b, b.convert(from === "uint32" && type !== "i32" ? b.extendUnsigned(x) : x, type), to);
}

/** Truncates toward zero, clamps to the dtype's range, and takes NaN to 0. */
function saturate(b: SsaBuilder, x: Value, to: DType): Value {
  const [least, greatest] = integerRange(to);
  const type = registerType(to);
  let whole = to === "uint32" ? b.convert(b.convert(x, "i64"), type) : b.convert(x, type);
  if (to === "uint64") whole = b.select(b.lt(x, 2 ** 63), whole, b.xor(b.convert(b.sub(x, 2 ** 63), type), 1n << 63n));
  const clamped = b.select(b.lt(x, Number(greatest + 1n)), b.select(b.le(x, Number(least)), least, whole), greatest);
  return b.select(isNan(b, x), 0, clamped);
}

export function bitcast(b: SsaBuilder, x: Value, from: DType, to: DType): Value {
  const bits = toMemory(b, x, from);
  if (isHalf(to)) return fromMemory(b, settle(b, bits, "uint16"), to);
  return settle(b, b.bitcast(bits, registerType(to)), to);
}
