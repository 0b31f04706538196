/** The elementwise primitives with broadcasting, and with JavaScript scalars as operands. */

import { present } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import type { Scalar } from "../graph/data.ts";
import { isHalf } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";
import type { BinaryFunction, Comparison } from "../graph/primitives.ts";
import { broadcastAll } from "./broadcast.ts";
import { requireDomain } from "./checks.ts";

/** A scalar takes the dtype of its partner, which must be a value. */
export type ValueOrScalar = Value | Scalar;
export type BinaryOperation = (g: Builder, a: ValueOrScalar, b: ValueOrScalar) => Value;

const isValue = (operand: ValueOrScalar): operand is Value => typeof operand === "object";

function align(g: Builder, operation: string, operands: readonly ValueOrScalar[]): Value[] {
  const values = broadcastAll(g, operation, operands.filter(isValue));
  const { dtype, shape } = present(values.at(-1), `tensor operand of ${operation}`);
  let next = 0;
  return operands.map((operand) => (isValue(operand) ? values[next++] : g.full(dtype, shape, operand)));
}

export function binary(g: Builder, fn: BinaryFunction, a: ValueOrScalar, b: ValueOrScalar): Value {
  const [left, right] = align(g, fn, [a, b]);
  return g.binary(fn, left, right);
}

export function compare(g: Builder, fn: Comparison, a: ValueOrScalar, b: ValueOrScalar): Value {
  const [left, right] = align(g, fn, [a, b]);
  return g.compare(fn, left, right);
}

/** At least one of the choices is a value. */
export function where(g: Builder, condition: Value, whenTrue: ValueOrScalar, whenFalse: ValueOrScalar): Value {
  const [mask, first, second] = align(g, "where", [condition, whenTrue, whenFalse]);
  return g.select(mask, first, second);
}

export const add: BinaryOperation = (g, a, b) => binary(g, "add", a, b);
export const sub: BinaryOperation = (g, a, b) => binary(g, "sub", a, b);
export const mul: BinaryOperation = (g, a, b) => binary(g, "mul", a, b);
/** Integers truncate toward zero. */
export const div: BinaryOperation = (g, a, b) => binary(g, "div", a, b);
export const maximum: BinaryOperation = (g, a, b) => binary(g, "max", a, b);
export const minimum: BinaryOperation = (g, a, b) => binary(g, "min", a, b);
export const and: BinaryOperation = (g, a, b) => binary(g, "and", a, b);
export const or: BinaryOperation = (g, a, b) => binary(g, "or", a, b);
export const equal: BinaryOperation = (g, a, b) => compare(g, "equal", a, b);
export const notEqual: BinaryOperation = (g, a, b) => compare(g, "notEqual", a, b);
export const less: BinaryOperation = (g, a, b) => compare(g, "less", a, b);
export const lessEqual: BinaryOperation = (g, a, b) => compare(g, "lessEqual", a, b);
export const greater: BinaryOperation = (g, a, b) => compare(g, "less", b, a);
export const greaterEqual: BinaryOperation = (g, a, b) => compare(g, "lessEqual", b, a);

/** `x` in the dtype that it is computed in: float32 for a 16-bit float. */
export const widen = (g: Builder, x: Value): Value => (isHalf(x.dtype) ? g.cast(x, "float32") : x);

/** Applies a formula of several steps to a float, so that a 16-bit one is rounded once and not at every step. */
export function floatFormula(g: Builder, operation: string, x: Value, formula: (wide: Value) => Value): Value {
  requireDomain(operation, x, "float");
  return g.cast(formula(widen(g, x)), x.dtype);
}
