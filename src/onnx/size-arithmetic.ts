/** The elementwise primitives on symbolic sizes. Each rule gives the primitive's exact result, or else undefined. */

import { atLeast, atMost, type Condition, equal, less, negate } from "../graph/condition.ts";
import type { Scalar } from "../graph/data.ts";
import { bytesOf, type DType, integerRange, isFloat, isHalf, kindOf } from "../graph/dtype.ts";
import type { Facts } from "../graph/facts.ts";
import type { BinaryFunction, Comparison, Op, UnaryFunction } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

/**
 * Exporters compute some sizes in floating point, as `floor(width * 0.5)`. Such a value is exact while its denominator
 * is a power of two and its numerator fits a significand. Any other quotient is fit only to be rounded to an integer.
 */
export interface Ratio {
  readonly numerator: Size;
  readonly denominator: number;
}

const MAX_EXACT_FLOAT: number = 2 ** 24;
/** The finest fraction that a constant may have and still be read as a ratio. */
const MAX_DENOMINATOR = 256;

export const whole = (numerator: Size): Ratio => ({ numerator, denominator: 1 });

export function ratioOf(scalar: Scalar): Ratio | undefined {
  for (let denominator = 1; denominator <= MAX_DENOMINATOR; denominator *= 2) {
    const numerator = Number(scalar) * denominator;
    if (Number.isInteger(numerator)) return { numerator, denominator };
  }
  return undefined;
}

export type Elementwise = Op<"unary" | "binary" | "compare" | "cast">;

/** `dtype` is that of the operands. */
export function applyToSizes(facts: Facts, op: Elementwise, dtype: DType, [a, b]: readonly Ratio[]): Ratio | undefined {
  if (op.kind === "compare") return compare(facts, op.fn, a, b);
  if (op.kind === "cast") return cast(facts, a, op.dtype);
  const result = op.kind === "unary" ? unary(facts, op.fn, a) : binary(facts, op.fn, dtype, a, b);
  return result && fits(facts, result.numerator, dtype) ? result : undefined;
}

const isExact = ({ denominator }: Ratio): boolean => Number.isInteger(Math.log2(denominator));

/** Whether arithmetic in `dtype` reaches this value without wrapping or rounding. */
function fits(facts: Facts, size: Size, dtype: DType): boolean {
  if (isHalf(dtype) || (typeof size === "number" && !Number.isSafeInteger(size))) return false;
  if (sz.termsOf(size).some(({ coefficient }) => !Number.isSafeInteger(coefficient))) return false;
  if (dtype === "int64") return true;
  const [least, greatest] = isFloat(dtype) ? [-MAX_EXACT_FLOAT, MAX_EXACT_FLOAT] : integerRange(dtype).map(Number);
  const answers = [atLeast(size, least), atMost(size, Math.min(greatest, Number.MAX_SAFE_INTEGER))].map((condition) =>
    facts.decide(condition),
  );
  // A size that depends on data is that of a real axis, which an int32 holds.
  const roomy = kindOf(dtype) === "signed" && bytesOf(dtype) >= 4;
  return answers.every((answer) => answer ?? roomy);
}

function cast(facts: Facts, x: Ratio, dtype: DType): Ratio | undefined {
  if (dtype === "bool") return compare(facts, "notEqual", x, whole(0));
  const result = isFloat(dtype) ? x : unary(facts, "trunc", x);
  return result && isExact(result) && fits(facts, result.numerator, dtype) ? result : undefined;
}

function unary(facts: Facts, fn: UnaryFunction, x: Ratio): Ratio | undefined {
  const { numerator, denominator } = x;
  const bySign = (positive: Ratio | undefined, negative: UnaryFunction): Ratio | undefined => {
    const answer = facts.decide(atLeast(numerator, 0));
    if (answer === undefined) return undefined;
    return answer ? positive : unary(facts, negative, x);
  };
  switch (fn) {
    case "neg":
      return { numerator: sz.mul(numerator, -1), denominator };
    case "abs":
      return bySign(x, "neg");
    case "floor":
      return whole(sz.floorDiv(numerator, denominator));
    case "ceil":
      return whole(sz.ceilDiv(numerator, denominator));
    case "trunc":
      return denominator === 1 ? x : bySign(unary(facts, "floor", x), "ceil");
    default:
      return undefined;
  }
}

/** Both numerators over one denominator. */
function align(a: Ratio, b: Ratio): readonly [Size, Size, number] {
  const denominator = Math.max(a.denominator, b.denominator);
  const [left, right] = [a, b].map((x) => sz.mul(x.numerator, denominator / x.denominator));
  return [left, right, denominator];
}

function binary(facts: Facts, fn: BinaryFunction, dtype: DType, a: Ratio, b: Ratio): Ratio | undefined {
  if (!isExact(a) || !isExact(b)) return undefined;
  const [left, right, denominator] = align(a, b);
  switch (fn) {
    case "add":
    case "sub":
      return { numerator: (fn === "add" ? sz.add : sz.sub)(left, right), denominator };
    case "mul":
      return { numerator: sz.mul(a.numerator, b.numerator), denominator: a.denominator * b.denominator };
    case "min":
    case "max": {
      const ascending = facts.decide(atMost(left, right));
      if (ascending === undefined) return { numerator: (fn === "min" ? sz.min : sz.max)(left, right), denominator };
      return ascending === (fn === "min") ? a : b;
    }
    case "div":
    case "rem": {
      if (isFloat(dtype)) {
        const byConstant = fn === "div" && typeof right === "number" && right > 0;
        return byConstant ? { numerator: left, denominator: right } : undefined;
      }
      const [up, positive] = [facts.decide(atLeast(left, 0)), facts.decide(atLeast(right, 1))];
      if (up === undefined || !positive) return undefined;
      const quotient = up ? sz.floorDiv(left, right) : sz.ceilDiv(left, right);
      return whole(fn === "div" ? quotient : sz.sub(left, sz.mul(quotient, right)));
    }
    default:
      return undefined;
  }
}

const CONDITIONS: Readonly<Record<Comparison, (a: Size, b: Size) => Condition>> = {
  equal,
  notEqual: (a, b) => negate(equal(a, b)),
  less,
  lessEqual: atMost,
};

function compare(facts: Facts, fn: Comparison, a: Ratio, b: Ratio): Ratio | undefined {
  if (!isExact(a) || !isExact(b)) return undefined;
  const [left, right] = align(a, b);
  const answer = facts.decide(CONDITIONS[fn](left, right));
  return answer === undefined ? undefined : whole(Number(answer));
}
