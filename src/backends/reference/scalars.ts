/**
 * What the elementwise primitives do to one element. Floats are computed in double precision, and an integer result
 * need only be right modulo its width: storing it rounds or wraps.
 */

import { present } from "../../error.ts";
import type { Scalar } from "../../graph/data.ts";
import { bytesOf, type DType, integerRange, isBigInt, isFloat } from "../../graph/dtype.ts";
import type { BinaryFunction, Comparison, UnaryFunction } from "../../graph/primitives.ts";
import { erf } from "./erf.ts";

export type Unary<T = Scalar> = (x: T) => T;
export type Binary<T = Scalar> = (a: T, b: T) => T;

const FLOAT_UNARY: Record<UnaryFunction, Unary<number> | undefined> = {
  neg: (x) => -x,
  abs: Math.abs,
  not: undefined,
  floor: Math.floor,
  ceil: Math.ceil,
  trunc: Math.trunc,
  round: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
  sqrt: Math.sqrt,
  exp: Math.exp,
  expm1: Math.expm1,
  log: Math.log,
  log1p: Math.log1p,
  sin: Math.sin,
  cos: Math.cos,
  atan: Math.atan,
  tanh: Math.tanh,
  sigmoid: (x) => (x < 0 ? Math.exp(x) / (1 + Math.exp(x)) : 1 / (1 + Math.exp(-x))),
  erf,
};

const INTEGER_UNARY: Partial<Record<UnaryFunction, Unary>> = {
  neg: (x) => -x,
  abs: (x) => (x < 0 ? -x : x),
  not: (x) => ~x,
};

export function unaryFunction(fn: UnaryFunction, dtype: DType): Unary {
  if (dtype === "bool") return (x) => (x ? 0 : 1);
  return present((isFloat(dtype) ? FLOAT_UNARY : INTEGER_UNARY)[fn] as Unary | undefined, `${fn} of ${dtype}`);
}

const FLOAT_BINARY: Partial<Record<BinaryFunction, Binary<number>>> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => a % b,
  // JavaScript gives NaN in the two cases in which C gives 1.
  pow: (a, b) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b),
  max: Math.max,
  min: Math.min,
};

const INTEGER_BINARY: Record<BinaryFunction, (a: bigint, b: bigint, width: bigint) => bigint> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0n ? 0n : a / b),
  rem: (a, b) => (b === 0n ? 0n : a % b),
  pow: integerPower,
  max: (a, b) => (a - b > 0n ? a : b),
  min: (a, b) => (a - b < 0n ? a : b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shiftLeft: (a, count, width) => a << (count < 0n || count > width ? width : count),
  shiftRight: (a, count, width) => a >> (count < 0n || count > width ? width : count),
};

/** Up to 32 bits, the functions that quantised models lean on need no bigint. */
const NARROW_BINARY: Partial<Record<BinaryFunction, Binary<number>>> = {
  add: (a, b) => (a + b) | 0,
  sub: (a, b) => (a - b) | 0,
  mul: Math.imul,
  max: Math.max,
  min: Math.min,
};

export function binaryFunction(fn: BinaryFunction, dtype: DType): Binary {
  if (isFloat(dtype)) return present(FLOAT_BINARY[fn], `${fn} of ${dtype}`) as Binary;
  const [exact, width] = [INTEGER_BINARY[fn], BigInt(8 * bytesOf(dtype))];
  if (isBigInt(dtype)) return (a, b) => exact(a as bigint, b as bigint, width);
  const throughBigInt: Binary = (a, b) => Number(BigInt.asIntN(32, exact(BigInt(a), BigInt(b), width)));
  return (NARROW_BINARY[fn] as Binary | undefined) ?? throughBigInt;
}

function integerPower(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n) return base === 1n || base === -1n ? integerPower(base, -exponent) : 0n;
  if (exponent === 0n) return 1n;
  const root = integerPower(base, exponent / 2n);
  return BigInt.asIntN(64, root * root * (exponent % 2n === 1n ? base : 1n));
}

export const COMPARISONS: Record<Comparison, Binary> = {
  equal: (a, b) => Number(a === b),
  notEqual: (a, b) => Number(a !== b),
  less: (a, b) => Number(a < b),
  lessEqual: (a, b) => Number(a <= b),
};

export function castFunction(from: DType, to: DType): Unary {
  if (to === "bool") return (x) => Number(Number(x) !== 0);
  if (isFloat(to)) return isBigInt(from) && to !== "float64" ? (x) => roundToFloat32(x as bigint) : Number;
  if (isFloat(from)) return saturating(to);
  if (isBigInt(to)) return BigInt;
  return isBigInt(from) ? (x) => Number(BigInt.asIntN(32, x as bigint)) : Number;
}

function saturating(to: DType): Unary {
  const convert = isBigInt(to) ? BigInt : Number;
  const [least, greatest] = integerRange(to).map((bound) => convert(bound));
  return (x) => {
    if (x <= least) return least;
    if (x >= greatest) return greatest;
    return convert(Number.isNaN(x) ? 0 : Math.trunc(x as number));
  };
}

/**
 * Rounding to a double first could turn a value just beside a tie into a tie. So the dropped bits are kept as a sticky
 * bit.
 */
function roundToFloat32(x: bigint): number {
  if (x < 0n) return -roundToFloat32(-x);
  const dropped = x < 2n ** 53n ? 0n : x & 0x7ffn;
  return Math.fround(Number(dropped === 0n ? x : (x - dropped) | 0x800n));
}
