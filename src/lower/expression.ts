/** Kernel expressions as SSA, as far as targets agree. A context adds how its own reaches memory and reduces. */

import { present } from "../error.ts";
import { isHalf, kindOf } from "../graph/dtype.ts";
import type { BinaryFunction } from "../graph/primitives.ts";
import { boundBy, type Expr, type ExprKind, freeIn, hasPoint } from "../kernel/kernel.ts";
import type { Value } from "../ssa/ssa.ts";
import { binary, compare, unary } from "./arithmetic.ts";
import type { Context } from "./context.ts";
import { cube } from "./cube.ts";
import { bitcast, cast, registerType, settle } from "./numbers.ts";

export function lowerExpression(c: Context, expr: Expr): Value {
  const known = c.recall(expr);
  if (known) return known;
  const value = c.compute(expr);
  c.remember(expr, value);
  return value;
}

/** Computes, before a loop opens, the parts of an expression that do not depend on the variables inside it. */
export function hoist(c: Context, root: Expr, inner: readonly string[]): void {
  const seen = new Set<Expr>();
  const visit = (expr: Expr, bound: readonly string[]): void => {
    if (seen.has(expr)) return;
    seen.add(expr);
    const isInvariant = (x: Expr): boolean => !freeIn(x).has("*") && !bound.some((name) => freeIn(x).has(name));
    if (isInvariant(expr)) {
      lowerExpression(c, expr);
    } else if (!mayBeEmpty(expr) && c.isOpen(expr)) {
      // A position that is invariant has its variable from here on.
      const settled = expr.kind === "lookup" && isInvariant(expr.operands[0]);
      for (const operand of expr.operands) visit(operand, settled ? bound : [...bound, ...boundBy(expr)]);
    }
  };
  visit(root, inner);
}

/** The indices in a reduction are in range only if it has a point, even those that do not mention its axes. */
export const mayBeEmpty = (expr: Expr): boolean => expr.kind === "reduce" && !expr.axes.every(hasPoint);

/** From integers of a narrow dtype, these give another, which needs no wrapping. */
const STAY_IN_RANGE: readonly BinaryFunction[] = ["shiftRight", "and", "or", "xor"];

/** An expression that is a function of its operands' values. */
export function lowerOperation(
  c: Context,
  expr: Expr<Exclude<ExprKind, "index" | "load" | "position" | "reduce">>,
): Value {
  const { b } = c;
  const { dtype } = expr;
  const [x, y, z] = expr.operands.map((operand) => lowerExpression(c, operand));
  const from = expr.operands[0]?.dtype;
  switch (expr.kind) {
    case "constant":
      return b.constant(registerType(dtype), expr.value);
    case "accumulator":
      return settle(b, present(c.accumulator, "accumulator")(), dtype);
    case "unary":
      return settle(b, unary(b, expr.fn, x, dtype), dtype);
    case "binary": {
      const result = binary(b, expr.fn, x, y, dtype);
      return STAY_IN_RANGE.includes(expr.fn) ? result : settle(b, result, dtype);
    }
    case "compare":
      return compare(b, expr.fn, x, y, from);
    case "fma":
      return b.fma(x, y, z);
    case "select":
      return b.select(x, y, z);
    case "cast":
      return cast(b, x, from, dtype);
    case "bitcast":
      return bitcast(b, x, from, dtype);
    case "cube":
      return settle(b, cube(b, expr.part, x, y, z), dtype);
    case "lookup":
      return y;
  }
}

/** An index from data as an `i64`, counted from the end if it is negative. It may be out of range. */
export function wrapPosition(c: Context, { dtype, size }: Expr<"position">, given: Value): Value {
  const { b } = c;
  const index = cast(b, given, dtype, "int64");
  return kindOf(dtype) === "signed" ? b.add(index, b.and(b.shr(index, 63), b.convert(c.size(size), "i64"))) : index;
}

/** Combines a reduction's body, at the current point, with the total so far. */
export function absorb(c: Context, { fn, dtype, operands: [body] }: Expr<"reduce">, total: Value): Value {
  // Vectors of 64-bit integers can add, but cannot multiply.
  const isDot = fn === "add" && body.kind === "binary" && body.fn === "mul" && !isHalf(dtype) && total.type !== "i64";
  if (!isDot) return binary(c.b, fn, total, lowerExpression(c, body), dtype);
  return c.b.fma(lowerExpression(c, body.operands[0]), lowerExpression(c, body.operands[1]), total);
}
