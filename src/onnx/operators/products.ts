/** Matrix products, and determinants. */

import { isFloat } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";

/** `x` times an attribute that is 1 by default. */
export function scaledBy(n: OnnxNode, name: string, x: Value): Value {
  const [{ g }, factor] = [n, n.float(name, 1)];
  if (factor === 1) return x;
  return isFloat(x.dtype) ? ops.mul(g, x, factor) : g.cast(ops.mul(g, g.cast(x, "float64"), factor), x.dtype);
}

export const transposition = (n: OnnxNode): ops.MatmulOptions => ({
  transposeA: n.flag("transA"),
  transposeB: n.flag("transB"),
});

export function gemm(n: OnnxNode): Value {
  const product = scaledBy(n, "alpha", ops.matmul(n.g, n.input(0, 2), n.input(1, 2), transposition(n)));
  const bias = n.float("beta", 1) === 0 ? undefined : n.optional(2);
  return bias ? ops.add(n.g, product, ops.broadcastTo(n.g, scaledBy(n, "beta", bias), product.shape)) : product;
}

export const PRODUCTS: OperatorTable = {
  Det: (n) => {
    const x = n.batched(0, 2);
    const square = n.g.conform(x, x.shape.with(-1, x.shape[x.shape.length - 2]), () => "the matrices are not square");
    ops.requireDomain("a determinant", x, "float");
    return n.g.emit({ kind: "routine", routine: { name: "determinant" } }, [square]);
  },
  Einsum: (n) => ops.einsum(n.g, n.string("equation"), n.inputs()),
  Gemm: gemm,
  MatMul: (n) => ops.matmul(n.g, n.input(0), n.input(1)),
};
