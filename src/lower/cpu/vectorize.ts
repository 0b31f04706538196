/** Which expressions have a vector form along an axis, and whether running vectors along it pays. */

import { bytesOf, isFloat } from "../../graph/dtype.ts";
import { costOf } from "../../graph/primitives.ts";
import { type Axis, dependsOn, type Expr, expressionsOf, expressionsUnder, type Kernel } from "../../kernel/kernel.ts";
import { nominal, nominalPoints, strideAlong } from "../../kernel/strides.ts";
import type { Target } from "../../ssa/ssa.ts";
import { hasVectorForm } from "../arithmetic.ts";

export type Vectors = Pick<Target, "lanes" | "isWide">;

const fitsWide = ({ dtype }: Pick<Expr, "dtype">): boolean => ["float64", "int64", "bool"].includes(dtype);

/** Whether a kernel's vectors have 64-bit lanes. It must then give up narrower ones, which matter most in products and reductions. */
export function isWideKernel(kernel: Kernel): boolean {
  if (kernel.kind === "contraction") return kernel.product.operands[0].dtype === "float64";
  if (kernel.kind === "attention" || kernel.kind === "procedure" || bytesOf(kernel.store.value.dtype) < 8) return false;
  return expressionsOf(kernel).every(({ kind, dtype }) => kind !== "reduce" || bytesOf(dtype) === 8);
}

function hasWideForm(expr: Expr, name: string): boolean {
  if (![expr, ...expr.operands.filter((operand) => dependsOn(operand, name))].every(fitsWide)) return false;
  switch (expr.kind) {
    case "load":
      return expr.dtype !== "bool" && strideAlong(expr.offset, name) === 1;
    case "unary":
      return costOf(expr) === 1 || expr.fn === "sqrt";
    case "binary":
    case "reduce":
      return hasVectorForm(expr.fn, expr.dtype, false) && (expr.fn !== "mul" || isFloat(expr.dtype));
    case "cast":
      return expr.dtype === "bool" || expr.operands[0].dtype === "bool";
    case "compare":
      return expr.operands[0].dtype !== "bool";
    case "lookup":
      return !dependsOn(expr.operands[0], name);
    default:
      return ["select", "bitcast", "accumulator"].includes(expr.kind) || (expr.kind === "fma" && isFloat(expr.dtype));
  }
}

/** Whether the operation at the root of `expr`, which varies along the axis, can be done on whole vectors. */
export function isVectorizable(expr: Expr, name: string, { isWide }: Vectors): boolean {
  if (isWide) return hasWideForm(expr, name);
  if (expr.operands.some((operand) => bytesOf(operand.dtype) > 4 && dependsOn(operand, name))) return false;
  switch (expr.kind) {
    case "load":
      return strideAlong(expr.offset, name) === 1;
    case "index":
      return expr.dtype === "int32" && typeof strideAlong(expr.size, name) === "number";
    case "binary":
      return hasVectorForm(expr.fn, expr.dtype, !dependsOn(expr.operands[1], name));
    case "cast": {
      const dtypes = [expr.dtype, expr.operands[0].dtype];
      return !(dtypes.includes("uint32") && dtypes.some(isFloat));
    }
    case "lookup":
      return !dependsOn(expr.operands[0], name);
    default:
      return true;
  }
}

/** In plain operations: gathering lanes that were computed one at a time stalls on store forwarding. */
const GATHER_COST = 12;

/** Whether vectors along an axis beat scalars. `contiguous` says whether the result is taken as a whole vector. */
export function paysToVectorize(root: Expr, along: Axis, vectors: Vectors, contiguous: boolean): boolean {
  const { lanes, isWide } = vectors;
  if (isWide ? !fitsWide(root) || root.dtype === "bool" : bytesOf(root.dtype) > 4) return false;
  const width = Math.min(lanes, nominal(along.extent));
  const varying = (expr: Expr): boolean => dependsOn(expr, along.name);

  const scalarCost = (expr: Expr, seen: Set<Expr>): number => {
    if (!varying(expr) || seen.has(expr)) return 0;
    seen.add(expr);
    const inner = expr.operands.reduce((sum, operand) => sum + scalarCost(operand, seen), costOf(expr));
    if (expr.kind !== "reduce") return inner;
    // A reduction that is done for one point at a time may run vectors along its own axis.
    const last = expr.axes[expr.axes.length - 1];
    const rowWise = expressionsUnder(expr.operands).every(
      (x) => !dependsOn(x, last.name) || isVectorizable(x, last.name, vectors),
    );
    const trips = nominalPoints(expr.axes);
    return rowWise
      ? Math.min(inner * trips, (inner * trips) / Math.min(lanes, nominal(last.extent)) + GATHER_COST)
      : inner * trips;
  };
  const vectorCost = (expr: Expr, seen: Set<Expr>): number => {
    if (!varying(expr) || seen.has(expr)) return 0;
    if (!isVectorizable(expr, along.name, vectors)) return width * (scalarCost(expr, seen) + 1) + GATHER_COST;
    seen.add(expr);
    const inner = expr.operands.reduce((sum, operand) => sum + vectorCost(operand, seen), costOf(expr));
    return expr.kind === "reduce" ? inner * nominalPoints(expr.axes) : inner;
  };
  return vectorCost(root, new Set()) + (contiguous ? 1 : 2 * width) < width * (scalarCost(root, new Set()) + 1);
}

/** Roughly the instructions that evaluating some expressions once takes. */
export function operationsIn(roots: readonly Expr[]): number {
  return expressionsUnder(roots).reduce((sum, expr) => sum + (expr.kind === "constant" ? 0 : costOf(expr)), 1);
}
