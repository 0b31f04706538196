/** Exporters build masks by comparing positions in 64 bits, which a CPU does lane by lane. Most of them fit in 32. */

import { MAX_SYMBOL } from "../graph/limits.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { index } from "../kernel/expressions.ts";
import { type Expr, type Kernel, mapExpressions } from "../kernel/kernel.ts";

const RANGES = { int32: [-(2 ** 31), 2 ** 31 - 1], uint32: [0, 2 ** 32 - 1] } as const;

/** Intervals take a symbol to have no bound, but no run gives one more than `MAX_SYMBOL`. */
const rangeOf = (size: Size): readonly [number, number] =>
  sz.interval(
    sz.substitute(size, ({ key, below }) =>
      sz.index(`${key}$`, below === undefined ? MAX_SYMBOL + 1 : rangeOf(below)[1]),
    ),
  );

function fits(size: Size, dtype: keyof typeof RANGES): boolean {
  const [least, greatest] = rangeOf(size);
  return least >= RANGES[dtype][0] && greatest <= RANGES[dtype][1];
}

/** An integer expression as a size, if it is made of indices and small constants. */
function asSize(expr: Expr): Size | undefined {
  if (expr.dtype === "int32") return expr.kind === "index" && fits(expr.size, "int32") ? expr.size : undefined;
  if (expr.dtype !== "int64") return undefined;
  if (expr.kind === "index") return expr.size;
  if (expr.kind === "constant") return fits(Number(expr.value), "int32") ? Number(expr.value) : undefined;
  if (expr.kind === "cast") return asSize(expr.operands[0]);
  if (expr.kind !== "binary" || (expr.fn !== "add" && expr.fn !== "sub")) return undefined;
  const [left, right] = expr.operands.map(asSize);
  return left === undefined || right === undefined
    ? undefined
    : sz.add(left, sz.mul(right, expr.fn === "add" ? 1 : -1));
}

export const withNarrowComparisons = <K extends Kernel>(kernel: K): K =>
  mapExpressions(kernel, (expr) => {
    if (expr.kind !== "compare" || expr.operands[0].dtype !== "int64") return expr;
    const sizes = expr.operands.map(asSize).filter((size) => size !== undefined);
    const dtype = (["int32", "uint32"] as const).find((each) => sizes.every((size) => fits(size, each)));
    if (sizes.length < 2 || !dtype) return expr;
    const operands = sizes.map((size): Expr => {
      const signed = index(size, "int32");
      return dtype === "int32" ? signed : { kind: "bitcast", dtype, operands: [signed] };
    });
    return { ...expr, operands };
  });
