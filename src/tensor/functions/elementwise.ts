/** Elementwise arithmetic, maths, comparisons and logic. Operands broadcast, and promote to one dtype. */

import type { Builder } from "../../graph/builder.ts";
import { type DType, isFloat } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { BinaryFunction, UnaryFunction } from "../../graph/primitives.ts";
import * as ops from "../../ops/index.ts";
import { lift } from "../lift.ts";
import { checkDType } from "../literal.ts";
import {
  asFloat,
  cast,
  type DTypeRule,
  deviceAmong,
  promote,
  promoteOptional,
  type TensorLike,
  toTensor,
} from "../operands.ts";
import type { Tensor } from "../tensor.ts";

export type Unary = (x: TensorLike) => Tensor;
export type Binary = (a: TensorLike, b: TensorLike) => Tensor;

function unary(name: string, build: ops.UnaryOperation, rule?: DTypeRule): Unary {
  const step = lift(name, build);
  return (x) => step(promote(name, [x], rule)[0]);
}

function binary(name: string, build: (g: Builder, a: Value, b: Value) => Value, rule?: DTypeRule): Binary {
  const step = lift(name, (g: Builder, a: Value, b: Value) => {
    const [left, right] = ops.broadcastAll(g, name, [a, b]);
    return build(g, left, right);
  });
  return (a, b) => {
    const [left, right] = promote(name, [a, b], rule);
    return step(left, right);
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
export const astype = (x: TensorLike, dtype: DType): Tensor => cast(toTensor("astype", x), checkDType("astype", dtype));

export const add: Binary = primitive("add", "add", "or");
export const subtract: Binary = primitive("subtract", "sub");
export const multiply: Binary = primitive("multiply", "mul", "and");
/** True division: integers become float32. */
export const divide: Binary = binary("divide", ops.div, asFloat);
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
const power: Binary = primitive("pow", "pow");
/** A square is by far the commonest power, and the general function costs tens of multiplications. */
export const pow: Binary = (a, b) => (b === 2 ? square(promote("pow", [a, b])[0]) : power(a, b));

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

const clipStep = lift("clip", (g: Builder, x: Value, low?: Value, high?: Value) => ops.clip(g, x, low, high));

/** Either bound may be `null`. */
export function clip(x: TensorLike, low?: TensorLike | null, high?: TensorLike | null): Tensor {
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
  return (a, b) => {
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
export function where(condition: TensorLike, whenTrue: TensorLike, whenFalse: TensorLike): Tensor {
  const device = deviceAmong("where", [condition, whenTrue, whenFalse]);
  const [first, second] = promote("where", [whenTrue, whenFalse], undefined, device);
  return select(toTensor("where", condition, undefined, device), first, second);
}

export const maskedFill = (x: TensorLike, mask: TensorLike, value: TensorLike): Tensor => where(mask, value, x);
