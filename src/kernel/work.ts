/** How much a kernel does, to within a small factor. The unit is a multiply-add of a tiled product. */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { dependsOn, expressionsOf, expressionsUnder, type Kernel } from "./kernel.ts";
import { pointsOf } from "./strides.ts";

/** Outside a tile, an operation comes with its share of loads and index arithmetic. */
const OPERATION = 8;

export function workOf(kernel: Kernel): Size {
  const expressions = expressionsOf(kernel);
  const points = pointsOf(kernel.axes);
  if (kernel.kind === "attention") {
    const scores = sz.mul(pointsOf(kernel.axes.slice(0, -1)), kernel.keys.extent);
    const terms = sz.add(pointsOf(kernel.product.axes), pointsOf(kernel.axes.slice(-1)));
    return sz.mul(scores, sz.add(sz.mul(terms, 2), OPERATION * expressions.length));
  }
  const sums = expressions.flatMap((expr) => {
    if (expr.kind !== "reduce") return [];
    const rows = kernel.axes.filter(({ name }) => dependsOn(expr, name));
    return [sz.mul(pointsOf([...rows, ...expr.axes]), OPERATION * expressionsUnder([expr]).length)];
  });
  const terms = kernel.kind === "contraction" ? pointsOf(kernel.product.axes) : 0;
  return sums.reduce(sz.add, sz.mul(points, sz.add(terms, OPERATION * expressions.length)));
}
