/** Elementwise arithmetic, maths, comparisons and logic. Operands broadcast, and promote to one dtype. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { bytesOf, type DType, isFloat, isHalf } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { BinaryFunction, UnaryFunction } from "../../graph/primitives.ts";
import * as ops from "../../ops/index.ts";
import { requireNoMore } from "../arguments.ts";
import { lift } from "../lift.ts";
import { checkDType, isElement } from "../literal.ts";
import {
  asFloat,
  cast,
  type DTypeRule,
  deviceAmong,
  isScalar,
  promote,
  promoteOptional,
  type TensorLike,
  toTensor,
} from "../operands.ts";
import { isTensor, type Tensor } from "../tensor.ts";

export type Unary = (x: TensorLike) => Tensor;
export type Binary = (a: TensorLike, b: TensorLike) => Tensor;

function unary(name: string, build: ops.UnaryOperation, rule?: DTypeRule): Unary {
  const step = lift(name, build);
  return (x, ...extra) => {
    requireNoMore(name, extra);
    return step(promote(name, [x], rule)[0]);
  };
}

function binary(name: string, build: (g: Builder, a: Value, b: Value) => Value, rule?: DTypeRule): Binary {
  const step = lift(name, (g: Builder, a: Value, b: Value) => {
    const [left, right] = ops.broadcastAll(g, name, [a, b]);
    return build(g, left, right);
  });
  return (a, b, ...extra) => {
    requireNoMore(name, extra);
    const [left, right] = promote(name, [a, b], rule);
    return step(left, right);
  };
}

/**
 * Arithmetic takes a scalar at the precision that it computes in, which for a 16-bit float is float32. In float16 a
 * scale of 1e-8 would be 0, and a count of 70,000 infinite.
 */
function arithmetic(name: string, general: Binary, fn: BinaryFunction): Binary {
  const step = lift(name, (g: Builder, x: Value, scalar: Value, scalarFirst: boolean) => {
    const [a, b] = scalarFirst ? [scalar, ops.widen(g, x)] : [ops.widen(g, x), scalar];
    return g.cast(ops.binary(g, fn, a, b), x.dtype);
  });
  return (a, b, ...extra) => {
    const [x, scalar] = isTensor(a) ? [a, b] : [b, a];
    if (!isTensor(x) || !isHalf(x.dtype) || !isScalar(scalar)) return general(a, b, ...extra);
    requireNoMore(name, extra);
    return step(x, toTensor(name, scalar, "float32", deviceAmong(name, [x])), x === b);
  };
}

/** Integers and bools become float32. */
const floating = (name: string, build: ops.UnaryOperation): Unary => unary(name, build, asFloat);
const floatPrimitive = (fn: UnaryFunction): Unary => floating(fn, (g, x) => g.unary(fn, x));
const rounding = (fn: UnaryFunction): Unary => unary(fn, (g, x) => (isFloat(x.dtype) ? g.unary(fn, x) : x));

/** On bools, as in PyTorch, adding is "or" and multiplying is "and". */
const primitive = (name: string, fn: BinaryFunction, onBool: BinaryFunction = fn): Binary =>
  binary(name, (g, a, b) => g.binary(a.dtype === "bool" ? onBool : fn, a, b));

/** Converts to another dtype. Float to integer truncates and saturates, and anything but zero becomes true. */
export function astype(x: TensorLike, dtype: DType, ...extra: []): Tensor {
  requireNoMore("astype", extra);
  // Plain numbers go straight to a wide dtype, since becoming float32 first would lose digits.
  const isDirect = bytesOf(checkDType("astype", dtype)) >= 4 && !ArrayBuffer.isView(x);
  return cast(toTensor("astype", x, isDirect ? dtype : undefined), dtype);
}

export const add: Binary = arithmetic("add", primitive("add", "add", "or"), "add");
export const subtract: Binary = arithmetic("subtract", primitive("subtract", "sub"), "sub");
export const multiply: Binary = arithmetic("multiply", primitive("multiply", "mul", "and"), "mul");
/** True division: integers become float32. */
export const divide: Binary = arithmetic("divide", binary("divide", ops.div, asFloat), "div");
/** Rounds toward -∞. An integer divided by zero gives 0. */
export const floorDivide: Binary = binary("floorDivide", ops.floorDivide);
/** Has the sign of the divisor, as Python's `%`. */
export const remainder: Binary = binary("remainder", ops.floorMod);
/** Has the sign of the dividend, as JavaScript's `%`. */
export const fmod: Binary = primitive("fmod", "rem");
export const maximum: Binary = primitive("maximum", "max");
export const minimum: Binary = primitive("minimum", "min");
export const atan2: Binary = binary("atan2", ops.atan2, asFloat);
export const logaddexp: Binary = binary("logaddexp", ops.logAddExp, asFloat);
export const negative: Unary = unary("negative", (g, x) => g.unary("neg", x));
export { divide as div, multiply as mul, negative as neg, subtract as sub };

export const square: Unary = unary("square", ops.square);
const power: Binary = arithmetic("pow", primitive("pow", "pow"), "pow");
/** A square is by far the commonest power, and the general function costs tens of multiplications. */
export const pow: Binary = (a, b, ...extra) => {
  requireNoMore("pow", extra);
  if (b === 2) return square(promote("pow", [a, b])[0]);
  const result = power(a, b);
  if (isFloat(result.dtype) || !isElement(b) || Number(b) >= 0) return result;
  throw new TensorkilnError("dtype", `pow: ${result.dtype} to the power ${b} is a fraction. Cast it to a float first`);
};

export const abs: Unary = unary("abs", (g, x) => (x.dtype === "bool" ? x : g.unary("abs", x)));
export const sign: Unary = unary("sign", ops.sign);
export const floor: Unary = rounding("floor");
export const ceil: Unary = rounding("ceil");
export const trunc: Unary = rounding("trunc");
/** Ties go to even. */
export const round: Unary = rounding("round");
export const reciprocal: Unary = floating("reciprocal", ops.reciprocal);
export const sqrt: Unary = floatPrimitive("sqrt");
export const rsqrt: Unary = floating("rsqrt", ops.rsqrt);
export const exp: Unary = floatPrimitive("exp");
export const expm1: Unary = floatPrimitive("expm1");
export const log: Unary = floatPrimitive("log");
export const log1p: Unary = floatPrimitive("log1p");
export const log2: Unary = floating("log2", ops.log2);
export const log10: Unary = floating("log10", ops.log10);
export const sin: Unary = floatPrimitive("sin");
export const cos: Unary = floatPrimitive("cos");
export const tan: Unary = floating("tan", ops.tan);
export const asin: Unary = floating("asin", ops.asin);
export const acos: Unary = floating("acos", ops.acos);
export const atan: Unary = floatPrimitive("atan");
export const sinh: Unary = floating("sinh", ops.sinh);
export const cosh: Unary = floating("cosh", ops.cosh);
export const tanh: Unary = floatPrimitive("tanh");
export const asinh: Unary = floating("asinh", ops.asinh);
export const acosh: Unary = floating("acosh", ops.acosh);
export const atanh: Unary = floating("atanh", ops.atanh);
export const erf: Unary = floatPrimitive("erf");
export const sigmoid: Unary = floatPrimitive("sigmoid");

/** The same values, through which no gradient passes. */
export const stopGradient: Unary = unary("stopGradient", ops.stopGradient);
export { clip as clamp, stopGradient as detach };

// It selects, as PyTorch does, so a value on its bound gets the whole gradient. `maximum` would see a tie, and give it
// half.
const clipStep = lift("clip", (g: Builder, x: Value, low?: Value, high?: Value) => {
  if (!isFloat(x.dtype)) return ops.clip(g, x, low, high);
  const limit = (value: Value, bound: Value | undefined, beyond: ops.BinaryOperation): Value =>
    bound ? ops.where(g, ops.or(g, beyond(g, value, bound), ops.isNan(g, bound)), bound, value) : value;
  return limit(limit(x, low, ops.less), high, ops.greater);
});

/** Either bound may be `null`. */
export function clip(x: TensorLike, low?: TensorLike | null, high?: TensorLike | null, ...extra: []): Tensor {
  requireNoMore("clip", extra);
  const [[values], [least, greatest]] = promoteOptional("clip", [x], [low, high]);
  return clipStep(values, least, greatest);
}

export const equal: Binary = binary("equal", ops.equal);
export const notEqual: Binary = binary("notEqual", ops.notEqual);
export const less: Binary = binary("less", ops.less);
export const lessEqual: Binary = binary("lessEqual", ops.lessEqual);
export const greater: Binary = binary("greater", ops.greater);
export const greaterEqual: Binary = binary("greaterEqual", ops.greaterEqual);
export const isnan: Unary = unary("isnan", ops.isNan);
export const isinf: Unary = unary("isinf", ops.isInf);
export const isfinite: Unary = unary("isfinite", ops.isBounded);
export const signbit: Unary = unary("signbit", ops.signBit);

/** Each operand is true where it is not zero, so their dtypes need have nothing in common. */
function logical(name: string, fn: BinaryFunction): Binary {
  const combine = primitive(name, fn);
  return (a, b, ...extra) => {
    requireNoMore(name, extra);
    const [left, right] = [a, b].map((x) => cast(toTensor(name, x, "bool", deviceAmong(name, [a, b])), "bool"));
    return combine(left, right);
  };
}

export const logicalNot: Unary = unary("logicalNot", (g, x) => g.unary("not", g.cast(x, "bool")));
export const logicalAnd: Binary = logical("logicalAnd", "and");
export const logicalOr: Binary = logical("logicalOr", "or");
export const logicalXor: Binary = logical("logicalXor", "xor");

export const bitwiseInvert: Unary = unary("bitwiseInvert", (g, x) => g.unary("not", x));
export const bitwiseAnd: Binary = primitive("bitwiseAnd", "and");
export const bitwiseOr: Binary = primitive("bitwiseOr", "or");
export const bitwiseXor: Binary = primitive("bitwiseXor", "xor");
export const bitwiseLeftShift: Binary = primitive("bitwiseLeftShift", "shiftLeft");
export const bitwiseRightShift: Binary = primitive("bitwiseRightShift", "shiftRight");

const select = lift("where", (g: Builder, mask: Value, a: Value, b: Value) => ops.where(g, mask, a, b));

/** `condition` is bool. */
export function where(condition: TensorLike, whenTrue: TensorLike, whenFalse: TensorLike, ...extra: []): Tensor {
  requireNoMore("where", extra);
  const device = deviceAmong("where", [condition, whenTrue, whenFalse]);
  const [first, second] = promote("where", [whenTrue, whenFalse], undefined, device);
  return select(toTensor("where", condition, undefined, device), first, second);
}

export function maskedFill(x: TensorLike, mask: TensorLike, value: TensorLike, ...extra: []): Tensor {
  requireNoMore("maskedFill", extra);
  return where(mask, value, x);
}
