/** Arithmetic, comparison, logic and casts. */

import type { Builder } from "../../graph/builder.ts";
import { type DType, isFloat } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { BinaryFunction, UnaryFunction } from "../../graph/primitives.ts";
import * as ops from "../../ops/index.ts";
import { findFloat8 } from "../element-types.ts";
import { roundToFloat8 } from "../float8.ts";
import { family, type OnnxNode, type Operator, type OperatorTable } from "../node.ts";

const UNARY_PRIMITIVES: Readonly<Record<string, UnaryFunction>> = {
  Abs: "abs",
  Atan: "atan",
  BitwiseNot: "not",
  Ceil: "ceil",
  Cos: "cos",
  Erf: "erf",
  Exp: "exp",
  Floor: "floor",
  Log: "log",
  Neg: "neg",
  Not: "not",
  Round: "round",
  Sigmoid: "sigmoid",
  Sin: "sin",
  Sqrt: "sqrt",
  Tanh: "tanh",
};

const UNARY_FORMULAS: Readonly<Record<string, ops.UnaryOperation>> = {
  Acos: ops.acos,
  Acosh: ops.acosh,
  Asin: ops.asin,
  Asinh: ops.asinh,
  Atanh: ops.atanh,
  Cosh: ops.cosh,
  IsNaN: ops.isNan,
  Reciprocal: ops.reciprocal,
  Sign: ops.sign,
  Sinh: ops.sinh,
  Tan: ops.tan,
};

/** Each takes any number of inputs, and combines them from the left. */
const COMBINING_PRIMITIVES: Readonly<Record<string, BinaryFunction>> = {
  Add: "add",
  And: "and",
  BitwiseAnd: "and",
  BitwiseOr: "or",
  BitwiseXor: "xor",
  Div: "div",
  Max: "max",
  Min: "min",
  Mul: "mul",
  Or: "or",
  Sub: "sub",
  Xor: "xor",
};

const COMPARISONS: Readonly<Record<string, ops.BinaryOperation>> = {
  Equal: ops.equal,
  Greater: ops.greater,
  GreaterOrEqual: ops.greaterEqual,
  Less: ops.less,
  LessOrEqual: ops.lessEqual,
};

/** Before opset 7, the attribute `axis` said where the second operand's axes lie among the first's. */
function operandsOf(n: OnnxNode): Value[] {
  if (n.version >= 7 || !n.flag("broadcast") || !n.has("axis")) return n.inputs();
  const [a, b] = [n.input(0), n.input(1)];
  return [
    a,
    n.g.reshape(b, [...b.shape, ...ops.ones(Math.max(a.shape.length - n.axis(a.shape.length) - b.shape.length, 0))]),
  ];
}

const secondOf = (n: OnnxNode): Value => operandsOf(n)[1] ?? n.input(1);

const combine =
  (fn: BinaryFunction): Operator =>
  (n) =>
    operandsOf(n).reduce((a, b) => ops.binary(n.g, fn, a, b));

/** The exponent may have any dtype, and the result has that of the base. */
function power(g: Builder, base: Value, exponent: Value): Value {
  const wide = isFloat(base.dtype) ? base : g.cast(base, isFloat(exponent.dtype) ? "float64" : "int64");
  const x = base.dtype === exponent.dtype ? base : wide;
  const rounded = g.cast(exponent, x.dtype);
  const result = ops.binary(g, "pow", x, rounded);
  if (isFloat(exponent.dtype) || !isFloat(x.dtype)) return g.cast(result, base.dtype);
  // Whether the exponent is odd is read from the integer, since a large odd one rounds to an even float.
  const isOdd = (y: Value): Value => ops.notEqual(g, ops.binary(g, "rem", y, 2), 0);
  const signed = ops.where(g, ops.less(g, x, 0), g.unary("neg", result), result);
  return g.cast(ops.where(g, ops.notEqual(g, isOdd(exponent), isOdd(rounded)), signed, result), base.dtype);
}

/** A cast to the type that the input has already does nothing, so it does not round a 16-bit float either. */
const cast = (n: OnnxNode, dtype: DType): Value =>
  dtype === n.statedType(0) ? n.input(0) : n.g.cast(n.input(0), dtype);

export const ELEMENTWISE: OperatorTable = {
  ...family(UNARY_PRIMITIVES, (fn) => (n) => n.g.unary(fn, n.input(0))),
  ...family(UNARY_FORMULAS, (formula) => (n) => formula(n.g, n.input(0))),
  ...family(COMBINING_PRIMITIVES, combine),
  ...family(COMPARISONS, (compare) => (n) => compare(n.g, n.input(0), secondOf(n))),

  BitCast: (n) => {
    const [x, dtype] = [n.g.cast(n.input(0), n.statedType(0)), n.dtype("to")];
    // A bool is the byte 0 or 1, so its bits are its value.
    return [x.dtype, dtype].includes("bool") ? n.g.cast(x, dtype) : ops.bitcast(n.g, x, dtype);
  },
  BitShift: (n) => combine(n.choice("direction", "LEFT", "RIGHT") === "LEFT" ? "shiftLeft" : "shiftRight")(n),
  Cast: (n) => {
    const float = n.version >= 19 && findFloat8(n.int("to"));
    return float ? roundToFloat8(n.g, n.input(0), float, n.flag("saturate", true)) : cast(n, n.dtype("to"));
  },
  CastLike: (n) => {
    const bits = n.surroundings.expansion.packedBits.get(n.input(1));
    if (bits !== undefined) n.fail(`a cast to ${bits}-bit integers is not supported`, "unsupported");
    const float = n.surroundings.expansion.float8s.get(n.input(1));
    return float ? roundToFloat8(n.g, n.input(0), float, n.flag("saturate", true)) : cast(n, n.statedType(1));
  },
  Clip: (n) => {
    const [low, high] = ["min", "max"].map((name, i) =>
      n.has(name) ? n.float(name) : n.optional(1 + i) && n.scalar(1 + i),
    );
    return ops.clip(n.g, n.input(0), low, high);
  },
  IsInf: (n) => {
    const [x, positive, negative] = [n.input(0), n.flag("detect_positive", true), n.flag("detect_negative", true)];
    if (positive !== negative) return ops.equal(n.g, x, positive ? Infinity : -Infinity);
    return positive ? ops.isInf(n.g, x) : n.g.full("bool", x.shape, 0);
  },
  Mean: (n) => ops.div(n.g, combine("add")(n) as Value, n.operands.length),
  Mod: (n) => {
    // Where the two kinds agree, the plain remainder of sizes needs no guard on whether it is 0.
    const plain = n.flag("fmod") || n.inputs().every((x) => n.folder.isNonNegative(x));
    return plain ? combine("rem")(n) : ops.floorMod(n.g, n.input(0), n.input(1));
  },
  Pow: (n) => power(n.g, n.input(0), secondOf(n)),
  Sum: combine("add"),
  Where: (n) => ops.where(n.g, n.input(0), n.input(1), n.input(2)),
};
