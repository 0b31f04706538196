/** The elementwise primitives as ONNX nodes, with our results where ONNX leaves them open. */

import { CUBE_FACES, type CubePart } from "../../graph/cube.ts";
import { bytesOf, type DType, integerRange, isFloat, isHalf, kindOf } from "../../graph/dtype.ts";
import type { BinaryFunction, Comparison, UnaryFunction } from "../../graph/primitives.ts";
import type { Writer } from "./writer.ts";

/** What a dtype computes in. Runtimes have few kernels for the others. `uint64` keeps its bits, and so not its order. */
export const workingType = (dtype: DType): DType =>
  isHalf(dtype) ? "float32" : isFloat(dtype) ? dtype : dtype === "uint32" || bytesOf(dtype) === 8 ? "int64" : "int32";

/** Between a `uint64` in its working type and an `int64` in the same order, either way. */
export const reordered = (w: Writer, x: string, dtype: DType): string =>
  dtype === "uint64" ? w.op("BitwiseXor", x, w.scalar("int64", -(2n ** 63n))) : x;

const where = (w: Writer, condition: string, a: string, b: string): string => w.op("Where", condition, a, b);

const capitalized = (name: string): string => name[0].toUpperCase() + name.slice(1);

/** The operand and the result are in the working type. */
export function unary(w: Writer, fn: UnaryFunction, x: string, dtype: DType): string {
  const { op } = w;
  const k = (value: number): string => w.scalar(workingType(dtype), value);
  switch (fn) {
    case "not":
      return dtype === "bool" ? op("Sub", k(1), x) : op("BitwiseNot", x);
    case "abs":
      return kindOf(dtype) === "unsigned" ? x : op("Abs", x);
    case "trunc":
      return where(w, op("Less", x, k(0)), op("Ceil", x), op("Floor", x));
    case "expm1":
    case "log1p": {
      // Kahan's trick: the rounding of 1 + x cancels between the logarithm and the difference.
      const u = fn === "expm1" ? op("Exp", x) : op("Add", x, k(1));
      const [log, less] = [op("Log", u), op("Sub", u, k(1))];
      const [plain, other] = fn === "expm1" ? [less, log] : [log, less];
      const isFar = op("Greater", op("Abs", x), k(0.5));
      return where(w, isFar, plain, where(w, op("Equal", u, k(1)), x, op("Mul", plain, op("Div", x, other))));
    }
    case "sigmoid":
      // Runtimes approximate theirs to an absolute error.
      return op("Reciprocal", op("Add", op("Exp", op("Neg", x)), k(1)));
    default:
      return op(capitalized(fn), x);
  }
}

export function binary(w: Writer, fn: BinaryFunction, a: string, b: string, dtype: DType): string {
  const { op } = w;
  const work = workingType(dtype);
  const k = (value: number): string => w.scalar(work, value);
  switch (fn) {
    case "and":
    case "or":
    case "xor":
      return op(`Bitwise${capitalized(fn)}`, a, b);
    case "max":
    case "min":
      if (work !== "int64") return op(capitalized(fn), a, b);
      // ONNX Runtime's own compares the low halves of two int64 as if they had signs.
      return where(w, op(fn === "max" ? "Greater" : "Less", reordered(w, a, dtype), reordered(w, b, dtype)), a, b);
    case "div":
    case "rem":
      if (isFloat(dtype)) return fn === "div" ? op("Div", a, b) : op("Mod", a, b, { fmod: 1 });
      return divide(w, fn, a, b, dtype);
    case "pow":
      return isFloat(dtype) ? op("Pow", a, b) : integerPower(w, a, b, dtype);
    case "shiftLeft":
    case "shiftRight": {
      const fits = op("And", op("GreaterOrEqual", b, k(0)), op("Less", b, k(8 * bytesOf(dtype))));
      // Only unsigned integers shift. To the right, a negative one shifts as its complement does.
      const sign =
        fn === "shiftRight" && kindOf(dtype) === "signed" ? where(w, op("Less", a, k(0)), k(-1), k(0)) : k(0);
      const [x, count] = [op("BitwiseXor", a, sign), where(w, fits, b, k(0))].map((each) =>
        w.cast(each, work, `u${work}` as DType),
      );
      const shifted = w.cast(
        op("BitShift", x, count, { direction: fn === "shiftLeft" ? "LEFT" : "RIGHT" }),
        `u${work}` as DType,
        work,
      );
      return op("BitwiseXor", where(w, fits, shifted, k(0)), sign);
    }
    default:
      return op(capitalized(fn), a, b);
  }
}

/** The two divisors that can trap, 0 and -1, are answered directly. */
function divide(w: Writer, fn: "div" | "rem", a: string, b: string, dtype: DType): string {
  const { op } = w;
  const k = (value: number): string => w.scalar(workingType(dtype), value);
  const isZero = op("Equal", b, k(0));
  const isAwkward = kindOf(dtype) === "signed" ? op("Or", isZero, op("Equal", b, k(-1))) : isZero;
  const divisor = where(w, isAwkward, k(1), b);
  const quotient =
    dtype === "uint64"
      ? w.cast(op("Div", w.cast(a, "int64", dtype), w.cast(divisor, "int64", dtype)), dtype, "int64")
      : op("Div", a, divisor);
  return fn === "div" ? where(w, isAwkward, op("Mul", a, b), quotient) : op("Sub", a, op("Mul", quotient, divisor));
}

/** By squaring, since runtimes go through floats. */
function integerPower(w: Writer, base: string, exponent: string, dtype: DType): string {
  const { op } = w;
  const work = workingType(dtype);
  const k = (value: number | bigint): string => w.scalar(work, value);
  let [power, square] = [k(1), base];
  for (let bit = 0n; bit < 8 * bytesOf(dtype); bit++, square = op("Mul", square, square)) {
    power = where(
      w,
      op("Equal", op("BitwiseAnd", exponent, k(BigInt.asIntN(8 * bytesOf(work), 1n << bit))), k(0)),
      power,
      op("Mul", power, square),
    );
  }
  if (kindOf(dtype) !== "signed") return power;
  return where(w, op("And", op("Less", exponent, k(0)), op("Not", op("Equal", op("Abs", base), k(1)))), k(0), power);
}

/** The result is a real bool. */
export function compare(w: Writer, fn: Comparison, a: string, b: string, dtype: DType): string {
  const [x, y] = [a, b].map((operand) => reordered(w, operand, dtype));
  if (fn === "notEqual") return w.op("Not", w.op("Equal", x, y));
  return w.op({ equal: "Equal", less: "Less", lessEqual: "LessOrEqual" }[fn], x, y);
}

/** Between the dtypes themselves. A float saturates, and NaN gives 0. */
export function cast(w: Writer, given: string, from: DType, to: DType): string {
  const { op } = w;
  if (isHalf(to) && from !== "float32") return w.cast(w.cast(given, from, "float32"), "float32", to);
  if (!isFloat(from) || isFloat(to) || to === "bool") return w.cast(given, from, to);
  const [source, work, [least, greatest]] = [workingType(from), workingType(to), integerRange(to)];
  const x = w.cast(given, from, source);
  const [isHigh, isLow] = [
    op("GreaterOrEqual", x, w.scalar(source, Number(greatest + 1n))),
    op("LessOrEqual", x, w.scalar(source, Number(least))),
  ];
  const within = where(w, op("Or", op("Or", isHigh, isLow), op("IsNaN", x)), w.scalar(source, 0), x);
  const whole = w.cast(w.cast(within, source, to), to, work);
  return w.cast(where(w, isHigh, w.scalar(work, greatest), where(w, isLow, w.scalar(work, least), whole)), work, to);
}

export function cube(w: Writer, part: CubePart, direction: readonly string[], dtype: DType): string {
  const { op } = w;
  const k = (value: number): string => w.scalar(workingType(dtype), value);
  const sizes = direction.map((component) => op("Abs", component));
  const onFace = (face: number): string => {
    if (part === "face") return k(face);
    const {
      major,
      [part]: [axis, sign],
    } = CUBE_FACES[face];
    return op("Add", op("Div", op("Mul", direction[axis], k(sign)), op("Mul", sizes[major[0]], k(2))), k(0.5));
  };
  const [x, y, z] = direction.map((component, axis) =>
    where(w, op("Less", component, k(0)), onFace(2 * axis + 1), onFace(2 * axis)),
  );
  const isAtLeast = (a: number, b: number): string => op("GreaterOrEqual", sizes[a], sizes[b]);
  return where(w, op("And", isAtLeast(2, 0), isAtLeast(2, 1)), z, where(w, isAtLeast(1, 0), y, x));
}
