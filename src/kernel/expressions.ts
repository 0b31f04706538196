/** Constructors for the expressions that scheduling writes itself. */

import type { DType } from "../graph/dtype.ts";
import type { BinaryFunction, UnaryFunction } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import type { Expr } from "./kernel.ts";

export const constant = (value: number, dtype: DType): Expr => ({ kind: "constant", dtype, operands: [], value });
export const index = (size: Size, dtype: DType): Expr => ({ kind: "index", dtype, operands: [], size });
export const cast = (x: Expr, dtype: DType): Expr => ({ kind: "cast", dtype, operands: [x] });
export const unary = (fn: UnaryFunction, x: Expr): Expr => ({ kind: "unary", fn, dtype: x.dtype, operands: [x] });
export const binary = (fn: BinaryFunction, x: Expr, y: Expr): Expr => ({
  kind: "binary",
  fn,
  dtype: x.dtype,
  operands: [x, y],
});
