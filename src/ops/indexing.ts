/** The seven indexing operations. `operation` is the name that an index error will carry. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { atMost, equal } from "../graph/condition.ts";
import { isInteger } from "../graph/dtype.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Combiner } from "../graph/primitives.ts";
import * as sz from "../graph/size.ts";
import { alongAxis, broadcastTo } from "./broadcast.ts";
import { axisOf, requireRank } from "./checks.ts";
import { concat, flatten, narrow, split } from "./layout.ts";
import { clip } from "./math.ts";

/** The slices of `x` that a vector of indices chooses. */
export function indexSelect(g: Builder, x: Value, axis: number, indices: Value, operation = "indexSelect"): Value {
  const along = checkIndices(operation, x, axis, indices, 1);
  const spread = alongAxis(g, indices, x.shape.with(along, indices.shape[0]), along, operation);
  return g.emit({ kind: "gather", axis: along, operation }, [x, spread])[0];
}

/** `indexSelect` for indices of any rank, whose axes take the place of `axis`. */
export function take(g: Builder, x: Value, axis: number, indices: Value, operation = "take"): Value {
  const along = checkIndices(operation, x, axis, indices, indices.shape.length);
  const slices = indexSelect(g, x, along, flatten(g, indices), operation);
  return g.reshape(slices, x.shape.toSpliced(along, 1, ...indices.shape));
}

/** `x` with the chosen slices replaced by `values`, which broadcast to them, or combined with those. */
export function indexPut(
  g: Builder,
  x: Value,
  axis: number,
  indices: Value,
  values: Value,
  fn: Combiner | "replace" = "replace",
  operation = "indexPut",
): Value {
  const along = checkIndices(operation, x, axis, indices, 1);
  const shape = x.shape.with(along, indices.shape[0]);
  const operands = [x, alongAxis(g, indices, shape, along, operation), broadcastTo(g, values, shape, operation)];
  return g.emit({ kind: "scatter", axis: along, fn, operation }, operands)[0];
}

/** The indices have the rank of `x`. On the other axes they may be shorter, and then address its first elements. */
export function gather(g: Builder, x: Value, axis: number, indices: Value, operation = "gather"): Value {
  const along = checkIndices(operation, x, axis, indices, x.shape.length);
  const addressed = otherAxes(g, operation, x, along, indices).reduce(
    (value, other) => narrow(g, value, other, 0, indices.shape[other]),
    x,
  );
  return g.emit({ kind: "gather", axis: along, operation }, [addressed, indices])[0];
}

/** The indices are as for `gather`, and have the shape of `updates`. */
export function scatter(
  g: Builder,
  x: Value,
  axis: number,
  indices: Value,
  updates: Value,
  fn: Combiner | "replace" = "replace",
  operation = "scatter",
): Value {
  const along = checkIndices(operation, x, axis, indices, x.shape.length);
  const message = (): string =>
    `${operation}: the indices ${formatType(indices)} and the values ${formatType(updates)} differ in shape`;
  const values = g.conform(updates, indices.shape, message);
  const update = (base: Value, [other, ...rest]: readonly number[]): Value => {
    if (other === undefined) return g.emit({ kind: "scatter", axis: along, fn, operation }, [base, indices, values])[0];
    const [size, addressed] = [base.shape[other], indices.shape[other]];
    const whole = g.facts.decide(equal(size, addressed));
    const [head, tail] = split(g, base, [addressed, whole ? 0 : sz.sub(size, addressed)], other);
    return concat(g, [update(head, rest), tail], other, operation);
  };
  return g.conform(update(x, otherAxes(g, operation, x, along, indices)), x.shape, message);
}

/** A whole position as an index that is on the axis. */
export const clampedIndex = (g: Builder, position: Value, size: sz.Size): Value =>
  clip(g, g.cast(position, "int32"), 0, g.size(sz.sub(size, 1), "int32"));

/** Gives the axis, counted from the front. */
function checkIndices(operation: string, x: Value, axis: number, indices: Value, rank: number): number {
  const along = axisOf(operation, x, axis);
  if (!isInteger(indices.dtype)) {
    throw new TensorkilnError("dtype", `${operation}: the indices must be integers, not ${formatType(indices)}`);
  }
  requireRank(operation, `the indices into ${formatType(x)}`, indices, rank);
  return along;
}

/** The other axes on which the indices and `x` have different size formulas. The indices must not be longer there. */
function otherAxes(g: Builder, operation: string, x: Value, along: number, indices: Value): number[] {
  const axes = [...x.shape.keys()].filter((axis) => axis !== along && !sz.same(x.shape[axis], indices.shape[axis]));
  for (const axis of axes) {
    g.require(
      atMost(indices.shape[axis], x.shape[axis]),
      () => `${operation}: the indices ${formatType(indices)} are longer than ${formatType(x)} on axis ${axis}`,
    );
  }
  return axes;
}
