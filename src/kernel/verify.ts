/** Checks that a kernel's variables are in scope and that its dtypes agree. */

import { invariant } from "../error.ts";
import { bytesOf, isInteger } from "../graph/dtype.ts";
import * as sz from "../graph/size.ts";
import { type Expr, expressionsOf, freeIn, type Kernel, productOf, rootsOfProduct, signatureOf } from "./kernel.ts";

export function verifyKernel(kernel: Kernel): void {
  const { axes, store } = kernel;
  const product = productOf(kernel);
  const keys = kernel.kind === "attention" ? [kernel.keys] : [];
  const outer = [...[...axes, ...keys].map(({ name }) => name), ...signatureOf(kernel).symbols];
  const inScope = (names: Iterable<string>, more: readonly string[]): void => {
    for (const name of names) invariant(outer.includes(name) || more.includes(name), `${name} is not in scope`);
  };
  inScope(freeIn(store.value), kernel.kind === "contraction" ? ["*"] : []);
  inScope(sz.namesOf(store.offset), kernel.kind === "scatter" ? [kernel.position.name] : []);
  if (kernel.kind === "attention") inScope(freeIn(kernel.score), ["*"]);
  for (const operand of product ? rootsOfProduct(product) : [])
    inScope(freeIn(operand), product?.axes.map(({ name }) => name) ?? []);
  invariant(store.value.dtype === store.buffer.dtype, "a store changes the dtype");
  for (const expr of expressionsOf(kernel)) {
    const alike = sameTyped(expr);
    invariant(
      alike.every(({ dtype }) => dtype === alike[0].dtype),
      `the dtypes in a ${expr.kind} differ`,
    );
  }
}

function sameTyped(expr: Expr): readonly Pick<Expr, "dtype">[] {
  if (expr.kind === "load")
    return bytesOf(expr.buffer.dtype) === 1 && isInteger(expr.dtype) && bytesOf(expr.dtype) > 1
      ? []
      : [expr, expr.buffer];
  if (expr.kind === "compare") return expr.operands;
  if (expr.kind === "select" || expr.kind === "lookup") return [expr, ...expr.operands.slice(1)];
  return expr.kind === "cast" || expr.kind === "bitcast" ? [] : [expr, ...expr.operands];
}
