/** Sorting. It is stable, NaN counts as the greatest value, and positions are int32. */

import type { Builder } from "../graph/builder.ts";
import { atLeast, atMost } from "../graph/condition.ts";
import { bytesOf, integerRange, isFloat } from "../graph/dtype.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { axisOf } from "./checks.ts";
import { add, and, binary, less, mul, where, widen } from "./elementwise.ts";
import { gather, take } from "./indexing.ts";
import { moveAxis, narrow } from "./layout.ts";
import { bitcast, isNan } from "./math.ts";

/**
 * Signed integers in the order in which `x` sorts: int64 for 64 bits, and otherwise int32. The two zeros have one key, and
 * so have all NaNs.
 */
export function orderKeys(g: Builder, given: Value): Value {
  const x = widen(g, given);
  const dtype = bytesOf(x.dtype) === 8 ? "int64" : "int32";
  const [least, greatest] = integerRange(dtype);
  if (x.dtype === "uint32" || x.dtype === "uint64") return binary(g, "xor", bitcast(g, x, dtype), least);
  if (!isFloat(x.dtype)) return g.cast(x, dtype);
  // Apart from its sign, a float's bits grow with its magnitude.
  const bits = bitcast(g, x, dtype);
  const magnitudes = and(g, bits, greatest);
  return where(g, isNan(g, x), greatest, where(g, less(g, bits, 0), g.unary("neg", magnitudes), magnitudes));
}

/** For each element of `x`, how many elements of an ascending vector are less, by halving. Both are integers. */
export function countLess(g: Builder, sorted: Value, x: Value): Value {
  let [count, remaining] = [g.full("int32", x.shape, 0), sorted.shape[0] as number];
  // The answer is from `count` to `count + remaining`.
  while (remaining > 0) {
    const half = Math.ceil(remaining / 2);
    const isLess = less(g, take(g, sorted, 0, add(g, count, half - 1), "search"), x);
    count = add(g, count, mul(g, g.cast(isLess, "int32"), half));
    remaining -= half;
  }
  return count;
}

export function argsort(g: Builder, x: Value, axis: number, descending: boolean): Value {
  const along = axisOf("argsort", x, axis);
  const [order] = g.emit({ kind: "routine", routine: { name: "argsort", descending } }, [moveAxis(g, x, along, -1)]);
  return moveAxis(g, order, -1, along);
}

export const sort = (g: Builder, x: Value, axis: number, descending: boolean): Value =>
  gather(g, x, axis, argsort(g, x, axisOf("sort", x, axis), descending), "sort");

/** The `k` largest or smallest elements, best first. */
export function topk(g: Builder, x: Value, k: Size, axis: number, largest: boolean): [values: Value, indices: Value] {
  const along = axisOf("topk", x, axis);
  const message = (): string => `topk: axis ${axis} of ${formatType(x)} cannot give ${sz.keyOf(k)} elements`;
  for (const condition of [atLeast(k, 0), atMost(k, x.shape[along])]) g.require(condition, message);
  const indices = narrow(g, argsort(g, x, along, largest), along, 0, k);
  return [gather(g, x, along, indices, "topk"), indices];
}
