/** Order statistics, counting and searching. */

import type { Builder } from "../../graph/builder.ts";
import { atLeast } from "../../graph/condition.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf, requireNoMore } from "../arguments.ts";
import type { ReduceOptions } from "../functions/reductions.ts";
import { lift, liftMany } from "../lift.ts";
import { asFloat, cast, deviceAmong, promote, type TensorLike, toIndices, toTensor } from "../operands.ts";
import { type SizeLike, toSize } from "../size.ts";
import type { Tensor } from "../tensor.ts";

/** Applies `pick` to the sorted lines along an axis, or to all the elements. It replaces the last axis by any number of first ones. */
function fromSorted(
  g: Builder,
  name: string,
  x: Value,
  axis: number | undefined,
  keepdims: boolean,
  pick: (sorted: Value, last: Size) => Value,
): Value {
  const axes = ops.axesOf(name, x, axis);
  const lines = axis === undefined ? ops.flatten(g, x) : ops.moveAxis(g, x, axes[0], -1);
  const last = sz.sub(lines.shape[lines.shape.length - 1], 1);
  g.require(atLeast(last, 0), () => `${name}: ${formatType(x)} has no elements to choose from`);
  const sorted = ops.sort(g, lines, -1, false);
  // A NaN sorts last.
  const greatest = ops.take(g, sorted, -1, g.size(last, "int32"));
  const result = ops.where(g, ops.isNan(g, greatest), greatest, pick(sorted, last));
  return keepdims
    ? ops.unsqueeze(
        g,
        result,
        axes.map((each) => each - x.shape.length),
      )
    : result;
}

const medianStep = lift("median", (g: Builder, x: Value, axis: number | undefined, keepdims: boolean) =>
  fromSorted(g, "median", x, axis, keepdims, (sorted, last) =>
    ops.take(g, sorted, -1, g.size(sz.floorDiv(last, 2), "int32")),
  ),
);

/** The middle element, or as in PyTorch the lower of the two. `quantile(x, 0.5)` gives their mean. NaN propagates. */
export const median = (x: TensorLike, axis?: number | null, options?: ReduceOptions): Tensor =>
  medianStep(
    toTensor("median", x),
    axis ?? undefined,
    optionsOf("median", options, { keepdims: "boolean" }).keepdims ?? false,
  );

const quantileStep = lift("quantile", (g: Builder, x: Value, q: Value, axis: number | undefined, keepdims: boolean) => {
  ops.requireRank("quantile", "q", q, 0, 1);
  const isOutside = g.unary("not", ops.and(g, ops.greaterEqual(g, q, 0), ops.lessEqual(g, q, 1)));
  const shares = ops.widen(
    g,
    ops.failWhere(g, isOutside, q, "quantile", { code: "index", problem: "q must be from 0 to 1" }),
  );
  return ops.floatFormula(g, "quantile", x, (wide) =>
    fromSorted(g, "quantile", wide, axis, keepdims, (sorted, last) => {
      const position = ops.mul(g, shares, g.size(last, shares.dtype));
      const [below, above] = (["floor", "ceil"] as const).map((fn) =>
        ops.take(g, sorted, -1, ops.clampedIndex(g, g.unary(fn, position), sz.add(last, 1))),
      );
      const step = ops.mul(g, ops.sub(g, above, below), ops.sub(g, position, g.unary("floor", position)));
      const between = ops.where(
        g,
        ops.or(g, ops.isInf(g, below), ops.equal(g, position, g.unary("floor", position))),
        below,
        ops.add(g, below, step),
      );
      return q.shape.length === 0 ? between : ops.moveAxis(g, between, -1, 0);
    }),
  );
});

/** Interpolates linearly between the sorted elements. `q` is from 0 to 1, and a vector of them gives a new first axis. */
export function quantile(x: TensorLike, q: TensorLike, axis?: number | null, options?: ReduceOptions): Tensor {
  const [values] = promote("quantile", [x], asFloat);
  const shares = cast(toTensor("quantile", q, values.dtype, deviceAmong("quantile", [values])), values.dtype);
  return quantileStep(
    values,
    shares,
    axis ?? undefined,
    optionsOf("quantile", options, { keepdims: "boolean" }).keepdims ?? false,
  );
}

export interface BincountOptions {
  /** What each element adds to its bin, in the place of 1. */
  readonly weights?: TensorLike;
  /** The least number of bins. */
  readonly minlength?: SizeLike;
}

const bincountStep = lift("bincount", (g: Builder, x: Value, weights: Value | undefined, least: Size) => {
  ops.requireRank("bincount", "the tensor", x, 1);
  ops.requireDomain("bincount", x, "integer");
  const bins = ops.failWhere(g, ops.less(g, x, 0), x, "bincount", { code: "index", problem: "an element is negative" });
  const count = g.extent(ops.maximum(g, ops.add(g, ops.max(g, g.cast(x, "int64"), 0), 1), g.size(least, "int64")));
  const terms = weights
    ? g.conform(weights, x.shape, () => `bincount: ${formatType(x)} cannot have the weights ${formatType(weights)}`)
    : g.size(1, "int32");
  return ops.indexPut(g, g.full(terms.dtype, [count], 0), 0, bins, terms, "add", "bincount");
});

/** How often each whole number from 0 to the greatest occurs in a vector, as int32. */
export function bincount(x: TensorLike, options?: BincountOptions): Tensor {
  const { weights, minlength = 0 } = optionsOf("bincount", options, { weights: "any", minlength: "any" });
  const bins = toIndices("bincount", x, x);
  const [terms] = weights === undefined ? [] : promote("bincount", [weights], asFloat, deviceAmong("bincount", [bins]));
  return bincountStep(bins, terms, toSize("bincount", minlength));
}

const searchStep = lift("searchsorted", (g: Builder, sorted: Value, given: Value, side: "left" | "right") => {
  ops.requireRank("searchsorted", "the sorted tensor", sorted, 1, Infinity);
  const message = (): string =>
    `searchsorted: ${formatType(given)} does not have the leading axes of ${formatType(sorted)}`;
  const x =
    sorted.shape.length === 1
      ? ops.flatten(g, given)
      : g.conform(given, sorted.shape.with(-1, given.shape.at(-1) ?? 1), message);
  const precedes = (a: Value, b: Value): Value =>
    ops.or(g, ops.less(g, a, b), ops.and(g, ops.isNan(g, b), ops.equal(g, a, a)));
  const length = g.size(sorted.shape[sorted.shape.length - 1], "int32");
  // The answer is from `count` to `count + remaining`.
  const spec = { condition: ops.greater(g, length, 0), state: [g.full("int32", x.shape, 0), length] };
  const [counts] = g.loop(spec, (_, [count, remaining]) => {
    const rest = ops.div(g, remaining, 2);
    const further = ops.add(g, count, ops.sub(g, remaining, rest));
    const probe = ops.gather(g, sorted, -1, ops.sub(g, further, 1));
    const isPast = side === "left" ? precedes(probe, x) : g.unary("not", precedes(x, probe));
    return { proceed: ops.greater(g, rest, 0), state: [ops.where(g, isPast, further, count), rest] };
  }).final;
  return g.reshape(counts, given.shape);
});

/** The int32 position at which each value would go into an ascending last axis: before its equals, or on the `side` "right" after them. */
export function searchsorted(
  sorted: TensorLike,
  values: TensorLike,
  options?: { readonly side?: "left" | "right" },
): Tensor {
  const [haystack, needles] = promote("searchsorted", [sorted, values]);
  return searchStep(haystack, needles, optionsOf("searchsorted", options, { side: ["left", "right"] }).side ?? "left");
}

const uniqueStep = liftMany("unique", (g: Builder, x: Value) => {
  const flat = ops.flatten(g, x);
  const [first, inverse] = g.emit({ kind: "routine", routine: { name: "uniqueRows", sorted: true } }, [
    ops.unsqueeze(g, flat, 1),
  ]);
  const counts = ops.indexPut(g, g.full("int32", first.shape, 0), 0, inverse, g.size(1, "int32"), "add");
  return [ops.indexSelect(g, flat, 0, first), first, g.reshape(inverse, x.shape), counts];
});

/** The distinct elements, ascending. All NaNs count as one. */
export const unique = (x: TensorLike, ...extra: []): Tensor => uniqueAll(x, ...extra).values;

/** With them: where each first occurs in the flattened tensor, which of them each element is, and how often each occurs. */
export function uniqueAll(
  x: TensorLike,
  ...extra: []
): Record<"values" | "indices" | "inverseIndices" | "counts", Tensor> {
  requireNoMore("unique", extra);
  const [values, indices, inverseIndices, counts] = uniqueStep(toTensor("unique", x));
  return { values, indices, inverseIndices, counts };
}
