/**
 * Fusion lets a kernel reduce each row that it then normalises, before any layout is known. If the rows turn out to lie
 * across memory, as an instance norm's do after a convolution, that kernel would take one element from each cache line.
 * So its statistics get kernels of their own, and all of them run vectors along what is contiguous.
 */

import {
  boundBy,
  dependsOn,
  type Expr,
  expressionsOf,
  expressionsUnder,
  type MapKernel,
  mapUnder,
} from "../kernel/kernel.ts";
import { byStride } from "../kernel/strides.ts";
import { materialize } from "./materialize.ts";
import type { Packer } from "./packing.ts";

export function withoutStridedReductions(kernel: MapKernel, packer: Packer): MapKernel {
  const { store } = kernel;
  const expressions = expressionsOf(kernel);
  if (!expressions.some(isReduction)) return kernel;
  const nest = byStride(kernel.axes, store.offset);
  const isStrided = (expr: Expr): boolean => {
    const moves = nest.map(({ name }) => dependsOn(expr, name));
    return moves.some((moving, i) => moving && moves.slice(0, i).includes(false));
  };
  const inner = expressions.flatMap(boundBy);
  const isStatistic = (expr: Expr): boolean =>
    expr.kind !== "position" &&
    isStrided(expr) &&
    !inner.some((name) => dependsOn(expr, name)) &&
    expressionsUnder([expr]).some(isReduction);

  // The largest ones, so that a root or a division is not repeated for each element.
  const [seen, statistics] = [new Set<Expr>(), new Set<Expr>()];
  const visit = (expr: Expr): void => {
    if (seen.has(expr)) return;
    seen.add(expr);
    if (isStatistic(expr)) statistics.add(expr);
    else if (!isReduction(expr)) expr.operands.forEach(visit);
  };
  visit(store.value);
  const [value] = mapUnder([store.value], (expr, original) =>
    statistics.has(original) ? materialize(packer, expr, { ...kernel, axes: nest }) : expr,
  );
  return { ...kernel, store: { ...store, value } };
}

const isReduction = ({ kind }: Expr): boolean => kind === "reduce";
