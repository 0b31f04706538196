/**
 * Prepares a contraction's operands, mostly for a CPU. Matrix products and dense, grouped, depthwise and transposed convolutions
 * differ only in which axes each operand moves with, and that is all this file looks at.
 */

import * as sz from "../graph/size.ts";
import {
  type Axis,
  axis,
  type ContractionKernel,
  dependsOn,
  type Expr,
  loadsUnder,
  type MapKernel,
  mapUnder,
  type Product,
  substituteIn,
  withReduction,
} from "../kernel/kernel.ts";
import { byStride, dominant, mentions, nominalPoints, strideAlong } from "../kernel/strides.ts";
import { inGroups } from "./integer-dot-products.ts";
import { isWeight, type Packer, pack } from "./packing.ts";
import type { Panel } from "./tiling.ts";
import type { Processor } from "./tuning.ts";

/** A contiguous operand is packed only if it is read for at least this many rows. */
const MIN_ROWS_TO_PACK = 32;

/** Replaces a kernel's accumulator by a plain reduction of products, with weights in the other operand's order. */
export function asReduction(kernel: ContractionKernel, packer: Packer): MapKernel {
  const axes = inMemoryOrder(kernel.product, (load) => !isWeight(load));
  return withReduction(kernel, { operands: withContiguousWeights(kernel, axes, packer), axes });
}

/** The product's operands, with the weights that `pay` for it copied so as to run along the last of the `summed` axes. */
export function withContiguousWeights(
  { axes, product }: ContractionKernel,
  summed: readonly Axis[],
  packer: Packer,
  pay: (weights: Expr<"load">, stride: sz.Size | undefined) => boolean = () => true,
): Expr[] {
  const packing = { outer: axes, columns: { ...axis("none$", 1), index: 0 }, width: 1, summed, inner: [] };
  return mapUnder(product.operands, (expr) => {
    if (expr.kind !== "load" || !isWeight(expr)) return expr;
    const stride = strideAlong(expr.offset, summed.at(-1)?.name ?? "");
    return stride !== 0 && stride !== 1 && pay(expr, stride) ? pack(expr, packing, packer) : expr;
  });
}

/** The summed axes, in the order that suits the loads that stay where they are. */
function inMemoryOrder({ operands, axes }: Product, stays: (load: Expr<"load">) => boolean): Axis[] {
  const offsets = loadsUnder(operands)
    .filter(stays)
    .map(({ offset }) => offset);
  return byStride(axes, dominant(offsets, axes));
}

/** Orders the summed axes, and packs the loads that need it into panels of `vectors` vectors. */
export function packOperands(
  { axes, product }: ContractionKernel,
  columns: Axis,
  vectors: number,
  processor: Processor,
  packer: Packer,
): { product: Product; panel: Panel } {
  const isElementwise = product.operands.every((operand) => dependsOn(operand, columns.name));
  const width = vectors * processor.lanes;
  const moves = ({ offset }: Expr<"load">): boolean => mentions(offset, columns.name);
  const needsPacking = (load: Expr<"load">): boolean => {
    if (!moves(load)) return false;
    if (isWeight(load) || strideAlong(load.offset, columns.name) !== 1) return true;
    const rows = nominalPoints(axes.filter(({ name }) => !mentions(load.offset, name)));
    const isMatrix = !isElementwise && product.axes.length === 1;
    return isMatrix && rows >= MIN_ROWS_TO_PACK && sz.interval(columns.extent)[1] > 2 * width;
  };

  const ordered = inMemoryOrder(product, (load) => !needsPacking(load));
  const grouped = inGroups({ operands: product.operands, axes: ordered }, columns, processor, packer);
  const { operands, axes: summed } = grouped ?? { operands: product.operands, axes: ordered };
  const outer = axes.filter((each) => each !== columns);
  const packing = { outer, columns, width, summed, inner: grouped ? [grouped.group] : [] };
  const packs = (expr: Expr): expr is Expr<"load"> =>
    expr.kind === "load" && (grouped ? moves(expr) : needsPacking(expr));
  const packed = mapUnder(operands, (expr) => (packs(expr) ? pack(expr, packing, packer) : expr));
  // Beyond the last column, packed weights are zeros. Anything else there could be slow to multiply, if a float.
  const isPadded = (load: Expr<"load">): boolean => packs(load) && (isWeight(load) || grouped !== undefined);
  return {
    product: { operands: grouped ? substituteIn(packed, grouped.group.name, 0) : packed, axes: summed },
    panel: {
      columns: columns.name,
      vectors,
      group: grouped ? (grouped.group.extent as 2 | 4 | 8) : 1,
      padded: operands.map((operand) => loadsUnder([operand]).filter(moves).every(isPadded)),
    },
  };
}
