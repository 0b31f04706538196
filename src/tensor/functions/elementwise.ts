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

/** `a + b`. Operands broadcast, and their dtypes promote. */
export const add: Binary = arithmetic("add", primitive("add", "add", "or"), "add");
/** `a - b`. */
export const subtract: Binary = arithmetic("subtract", primitive("subtract", "sub"), "sub");
/** `a · b`, element by element. `matmul` multiplies matrices. */
export const multiply: Binary = arithmetic("multiply", primitive("multiply", "mul", "and"), "mul");
/** True division: integers become float32. */
export const divide: Binary = arithmetic("divide", binary("divide", ops.div, asFloat), "div");
/** Rounds toward -∞. An integer divided by zero gives 0. */
export const floorDivide: Binary = binary("floorDivide", ops.floorDivide);
/** Has the sign of the divisor, as Python's `%`. */
export const remainder: Binary = binary("remainder", ops.floorMod);
/** Has the sign of the dividend, as JavaScript's `%`. */
export const fmod: Binary = primitive("fmod", "rem");
/** The greater of each pair of elements. NaN propagates. */
export const maximum: Binary = primitive("maximum", "max");
/** The lesser of each pair of elements. NaN propagates. */
export const minimum: Binary = primitive("minimum", "min");
/** The angle of the point whose y is the first operand and whose x is the second, from -π to π. */
export const atan2: Binary = binary("atan2", ops.atan2, asFloat);
/** `log(exp(a) + exp(b))`, with no overflow. */
export const logaddexp: Binary = binary("logaddexp", ops.logAddExp, asFloat);
/** `-x`. */
export const negative: Unary = unary("negative", (g, x) => g.unary("neg", x));
export { divide as div, multiply as mul, negative as neg, subtract as sub };

/** `x²`. */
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

/** The magnitude. */
export const abs: Unary = unary("abs", (g, x) => (x.dtype === "bool" ? x : g.unary("abs", x)));
/** -1, 0 or 1. */
export const sign: Unary = unary("sign", ops.sign);
/** Rounds down. */
export const floor: Unary = rounding("floor");
/** Rounds up. */
export const ceil: Unary = rounding("ceil");
/** Rounds toward zero. */
export const trunc: Unary = rounding("trunc");
/** Ties go to even. */
export const round: Unary = rounding("round");
/** `1 / x`. */
export const reciprocal: Unary = floating("reciprocal", ops.reciprocal);
/** The square root. */
export const sqrt: Unary = floatPrimitive("sqrt");
/** `1 / √x`. */
export const rsqrt: Unary = floating("rsqrt", ops.rsqrt);
/** `eˣ`. */
export const exp: Unary = floatPrimitive("exp");
/** `eˣ - 1`, which stays accurate near 0. */
export const expm1: Unary = floatPrimitive("expm1");
/** The natural logarithm. */
export const log: Unary = floatPrimitive("log");
/** `log(1 + x)`, which stays accurate near 0. */
export const log1p: Unary = floatPrimitive("log1p");
/** The logarithm to the base 2. */
export const log2: Unary = floating("log2", ops.log2);
/** The logarithm to the base 10. */
export const log10: Unary = floating("log10", ops.log10);
/** The sine of an angle in radians. */
export const sin: Unary = floatPrimitive("sin");
/** The cosine of an angle in radians. */
export const cos: Unary = floatPrimitive("cos");
/** The tangent of an angle in radians. */
export const tan: Unary = floating("tan", ops.tan);
/** The inverse sine, from -π/2 to π/2. */
export const asin: Unary = floating("asin", ops.asin);
/** The inverse cosine, from 0 to π. */
export const acos: Unary = floating("acos", ops.acos);
/** The inverse tangent, from -π/2 to π/2. */
export const atan: Unary = floatPrimitive("atan");
/** The hyperbolic sine. */
export const sinh: Unary = floating("sinh", ops.sinh);
/** The hyperbolic cosine. */
export const cosh: Unary = floating("cosh", ops.cosh);
/** The hyperbolic tangent. */
export const tanh: Unary = floatPrimitive("tanh");
/** The inverse hyperbolic sine. */
export const asinh: Unary = floating("asinh", ops.asinh);
/** The inverse hyperbolic cosine. */
export const acosh: Unary = floating("acosh", ops.acosh);
/** The inverse hyperbolic tangent. */
export const atanh: Unary = floating("atanh", ops.atanh);
/** The error function. */
export const erf: Unary = floatPrimitive("erf");
/** `1 / (1 + e⁻ˣ)`. */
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

/** A mask of `a = b`. NaN equals nothing. */
export const equal: Binary = binary("equal", ops.equal);
/** A mask of `a ≠ b`. */
export const notEqual: Binary = binary("notEqual", ops.notEqual);
/** A mask of `a < b`. */
export const less: Binary = binary("less", ops.less);
/** A mask of `a ≤ b`. */
export const lessEqual: Binary = binary("lessEqual", ops.lessEqual);
/** A mask of `a > b`. */
export const greater: Binary = binary("greater", ops.greater);
/** A mask of `a ≥ b`. */
export const greaterEqual: Binary = binary("greaterEqual", ops.greaterEqual);
/** A mask of the NaNs. */
export const isnan: Unary = unary("isnan", ops.isNan);
/** A mask of the infinities, of either sign. */
export const isinf: Unary = unary("isinf", ops.isInf);
/** A mask of what is neither NaN nor infinite. */
export const isfinite: Unary = unary("isfinite", ops.isBounded);
/** A mask of the negative elements, -0 included. */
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

/** True where `x` is zero or false. */
export const logicalNot: Unary = unary("logicalNot", (g, x) => g.unary("not", g.cast(x, "bool")));
/** True where both are. Anything but zero is true. */
export const logicalAnd: Binary = logical("logicalAnd", "and");
/** True where either is. Anything but zero is true. */
export const logicalOr: Binary = logical("logicalOr", "or");
/** True where just one is. Anything but zero is true. */
export const logicalXor: Binary = logical("logicalXor", "xor");

/** Flips every bit of an integer or a mask. */
export const bitwiseInvert: Unary = unary("bitwiseInvert", (g, x) => g.unary("not", x));
/** `a & b`, of integers or masks. */
export const bitwiseAnd: Binary = primitive("bitwiseAnd", "and");
/** `a | b`, of integers or masks. */
export const bitwiseOr: Binary = primitive("bitwiseOr", "or");
/** `a ^ b`, of integers or masks. */
export const bitwiseXor: Binary = primitive("bitwiseXor", "xor");
/** `a << b`. */
export const bitwiseLeftShift: Binary = primitive("bitwiseLeftShift", "shiftLeft");
/** `a >> b`, which keeps the sign of a signed integer. */
export const bitwiseRightShift: Binary = primitive("bitwiseRightShift", "shiftRight");

const select = lift("where", (g: Builder, mask: Value, a: Value, b: Value) => ops.where(g, mask, a, b));

/** `condition` is bool. */
export function where(condition: TensorLike, whenTrue: TensorLike, whenFalse: TensorLike, ...extra: []): Tensor {
  requireNoMore("where", extra);
  const device = deviceAmong("where", [condition, whenTrue, whenFalse]);
  const [first, second] = promote("where", [whenTrue, whenFalse], undefined, device);
  return select(toTensor("where", condition, undefined, device), first, second);
}

/** `x` with `value` wherever the mask is true. */
export function maskedFill(x: TensorLike, mask: TensorLike, value: TensorLike, ...extra: []): Tensor {
  requireNoMore("maskedFill", extra);
  return where(mask, value, x);
}
