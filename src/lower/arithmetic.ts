/** The elementwise primitives as SSA, for every dtype, on scalars and on vectors. */

import { bytesOf, type DType, isFloat, kindOf } from "../graph/dtype.ts";
import type { BinaryFunction, Comparison, UnaryFunction } from "../graph/primitives.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import { constantOf, type Value } from "../ssa/ssa.ts";
import { divide, floatRemainder, MATH, pow, squareRoot } from "./math/index.ts";
import * as strict from "./math/strict.ts";
import { toMemory } from "./numbers.ts";

/** Results are in the register type, and not yet wrapped or rounded to the dtype. */
export function unary(b: SsaBuilder, fn: UnaryFunction, x: Value, dtype: DType): Value {
  switch (fn) {
    case "not":
      return b.not(x);
    case "abs":
      return kindOf(dtype) === "unsigned" ? x : strict.abs(b, x);
    case "neg":
      return strict.negate(b, x);
    case "sqrt":
      return squareRoot(b, x);
    case "floor":
    case "ceil":
      return b.unary(fn, x);
    case "trunc":
    case "round":
      return strict.toWhole(b, fn, x);
    default:
      return strict.keepNan(b, x, MATH[fn](b, x));
  }
}

export function binary(b: SsaBuilder, fn: BinaryFunction, x: Value, y: Value, dtype: DType): Value {
  switch (fn) {
    case "sub":
      // The difference of an infinity and itself is not 0.
      return b.sub(x, x === y ? strict.opaque(b, y) : y);
    case "add":
    case "mul":
    case "and":
    case "or":
    case "xor":
      return b.arithmetic(fn, x, y);
    case "div":
      return isFloat(dtype) ? divide(b, x, y) : divideIntegers(b, fn, x, y, dtype);
    case "rem":
      return isFloat(dtype) ? floatRemainder(b, x, y) : divideIntegers(b, fn, x, y, dtype);
    case "pow":
      return isFloat(dtype) ? pow(b, x, y) : integerPower(b, x, y, dtype);
    case "max":
    case "min":
      return extremum(b, fn, x, y, dtype);
    case "shiftLeft":
    case "shiftRight":
      return shift(b, fn, x, y, dtype);
  }
}

/** Whether `binary` takes vectors. A shift does so only by the same count in every lane. */
export function hasVectorForm(fn: BinaryFunction, dtype: DType, uniformRight: boolean): boolean {
  if (fn === "shiftLeft" || fn === "shiftRight") return uniformRight;
  return fn === "div" ? isFloat(dtype) : fn !== "rem" && fn !== "pow";
}

export function compare(b: SsaBuilder, fn: Comparison, x: Value, y: Value, dtype: DType): Value {
  if (dtype === "bool") return compare(b, fn, toMemory(b, x, dtype), toMemory(b, y, dtype), "uint8");
  const opcode = ({ equal: "eq", notEqual: "ne", less: "lt", lessEqual: "le" } as const)[fn];
  const isUnsignedOrder = usesTopBit(dtype) && (opcode === "lt" || opcode === "le");
  return isUnsignedOrder ? b.compare(`u${opcode}`, x, y) : strict.compare(b, opcode, x, y);
}

const usesTopBit = (dtype: DType): boolean => dtype === "uint32" || dtype === "uint64";

function extremum(b: SsaBuilder, fn: "max" | "min", x: Value, y: Value, dtype: DType): Value {
  if (dtype === "bool") return fn === "max" ? b.or(x, y) : b.and(x, y);
  if (usesTopBit(dtype))
    return fn === "max" ? b.select(b.compare("ult", x, y), y, x) : b.select(b.compare("ult", y, x), y, x);
  // The machine's form lets a NaN through from its first operand only, which is enough beside a number.
  const isNumber = (value: Value): boolean => !isFloat(dtype) || !Number.isNaN(Number(constantOf(value)));
  const machine = (first: Value, second: Value): Value => strict.keepNan(b, first, b.arithmetic(fn, first, second));
  if (isNumber(y)) return machine(x, y);
  return isNumber(x) ? machine(y, x) : b.select(strict.isNan(b, y), y, machine(x, y));
}

/** The two divisors that can trap, 0 and -1, are replaced by 1 and answered directly. */
function divideIntegers(b: SsaBuilder, fn: "div" | "rem", x: Value, y: Value, dtype: DType): Value {
  const isZero = b.eq(y, 0);
  if (kindOf(dtype) === "unsigned") return b.select(isZero, 0, b.arithmetic(`u${fn}`, x, b.select(isZero, 1, y)));
  const awkward = b.or(isZero, b.eq(y, -1));
  const result = b.arithmetic(fn, x, b.select(awkward, 1, y));
  return fn === "rem" ? result : b.select(awkward, b.mul(x, y), result);
}

function integerPower(b: SsaBuilder, base: Value, exponent: Value, dtype: DType): Value {
  const [power] = b.loop([b.constant(base.type, 1), base, exponent], ([product, square, bits]) => {
    const rest = b.ushr(bits, 1);
    const next = [b.select(b.ne(b.and(bits, 1), 0), b.mul(product, square), product), b.mul(square, square), rest];
    return { next, repeat: b.ne(rest, 0) };
  });
  // For 1 and -1 only the exponent's lowest bit matters, so the loop is right for a negative one too.
  return kindOf(dtype) === "signed"
    ? b.select(b.and(b.lt(exponent, 0), b.ne(b.unary("abs", base), 1)), 0, power)
    : power;
}

function shift(b: SsaBuilder, fn: "shiftLeft" | "shiftRight", x: Value, count: Value, dtype: DType): Value {
  const width = 8 * bytesOf(dtype);
  const known = constantOf(count);
  const fits =
    known === undefined ? b.compare("ult", count, width) : b.constant("bool", Number(known >= 0 && known < width));
  // A register has room to shift every bit out of a narrow integer.
  const isNarrow = width < 32;
  const distance = b.select(fits, count, isNarrow ? width : width - 1);
  if (fn === "shiftRight" && kindOf(dtype) === "signed") return b.shr(x, distance);
  const shifted = fn === "shiftLeft" ? b.shl(x, distance) : b.ushr(x, distance);
  return isNarrow ? shifted : b.select(fits, shifted, 0);
}
