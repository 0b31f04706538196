/**
 * The float operations that a GPU may get wrong. Its compiler assumes that there is no NaN, no infinity and one zero, and
 * rearranges sums as if they were exact; its hardware may read a subnormal number as 0. It does none of that to integers,
 * so there these work on bits. On a CPU each is the plain operation.
 */

import type { SsaBuilder, ValueOrLiteral } from "../../ssa/builder.ts";
import { isGpu } from "../../ssa/shader.ts";
import { constantOf, isFloat, type Value } from "../../ssa/ssa.ts";

const isDoubtful = (b: SsaBuilder, x: Value): boolean => isGpu(b.target) && isFloat(x.type);

/** The bits of a constant are a constant, so that the tests on them fold. */
export function bitsOf(b: SsaBuilder, x: Value): Value {
  const [single, known] = [x.type === "f32", constantOf(x)];
  if (known === undefined || !isGpu(b.target)) return b.bitcast(x, single ? "i32" : "i64");
  if (single) return b.constant("i32", new Int32Array(Float32Array.of(Number(known)).buffer)[0]);
  return b.constant("i64", new BigInt64Array(Float64Array.of(Number(known)).buffer)[0]);
}

const signBit = (x: Value): bigint => 1n << (x.type === "f32" ? 31n : 63n);
const magnitudeBits = (b: SsaBuilder, x: Value): Value => b.and(bitsOf(b, x), ~signBit(x));

/** A result that is rounded here and now, for arithmetic that counts on that rounding. */
export const opaque = (b: SsaBuilder, x: Value): Value =>
  isDoubtful(b, x) ? b.operation("opaque", x.type, false, [x]) : x;

export const abs = (b: SsaBuilder, x: Value): Value =>
  isDoubtful(b, x) ? b.bitcast(magnitudeBits(b, x), x.type) : b.unary("abs", x);

export const negate = (b: SsaBuilder, x: Value): Value =>
  isDoubtful(b, x) ? b.bitcast(b.xor(bitsOf(b, x), signBit(x)), x.type) : b.unary("neg", x);

/** Without AVX-512, lavapipe's own forms take a double's tie toward zero, and leave the fraction of one above 2²⁴. */
export function toWhole(b: SsaBuilder, opcode: "trunc" | "round", x: Value): Value {
  if (!isGpu(b.target) || x.type !== "f64") return b.unary(opcode, x);
  const magnitude = abs(b, x);
  const below = b.unary("floor", magnitude);
  const fraction = b.sub(magnitude, below);
  const isOdd = b.ne(b.mul(b.unary("floor", b.mul(below, 0.5)), 2), below);
  const goesUp = b.or(b.lt(0.5, fraction), b.and(b.eq(fraction, 0.5), isOdd));
  const whole = opcode === "trunc" ? below : b.select(goesUp, b.add(below, 1), below);
  return b.bitcast(b.or(bitsOf(b, whole), b.and(bitsOf(b, x), signBit(x))), x.type);
}

export const isNan = (b: SsaBuilder, x: Value): Value =>
  isGpu(b.target) ? b.lt(bitsOf(b, b.constant(x.type, Infinity)), magnitudeBits(b, x)) : b.ne(x, x);

/** For a `result` that a CPU makes NaN by itself wherever `x` is. */
export const keepNan = (b: SsaBuilder, x: Value, result: Value): Value =>
  isDoubtful(b, x) ? b.select(isNan(b, x), x, result) : result;

/** Floats that are not NaN are in the order of their magnitudes' bits, with the sign applied. */
export function compare(
  b: SsaBuilder,
  opcode: "eq" | "ne" | "lt" | "le",
  left: ValueOrLiteral,
  right: ValueOrLiteral,
): Value {
  const model = (typeof left === "object" ? left : right) as Value;
  if (!isDoubtful(b, model)) return b.compare(opcode, left, right);
  if (opcode === "ne") return b.not(compare(b, "eq", left, right));
  const both = [left, right].map((x) => (typeof x === "object" ? x : b.constant(model.type, x)));
  const [x, y] = both.map((it) => b.select(b.lt(bitsOf(b, it), 0), b.sub(0, magnitudeBits(b, it)), bitsOf(b, it)));
  return b.and(b.compare(opcode, x, y), b.not(b.or(isNan(b, both[0]), isNan(b, both[1]))));
}

export const equal = (b: SsaBuilder, x: ValueOrLiteral, y: ValueOrLiteral): Value => compare(b, "eq", x, y);
export const less = (b: SsaBuilder, x: ValueOrLiteral, y: ValueOrLiteral): Value => compare(b, "lt", x, y);
