/** Sorting. It is stable, NaN counts as the greatest value, and positions are int32. */

import type { Builder } from "../graph/builder.ts";
import { atLeast, atMost } from "../graph/condition.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { axisOf } from "./checks.ts";
import { gather } from "./indexing.ts";
import { moveAxis, narrow } from "./layout.ts";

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
