/** Looking values up among a model's constants. */

import type { Builder } from "../../graph/builder.ts";
import { fromElements } from "../../graph/data.ts";
import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";

/** The int32 position of each element of `x` among `keys`, or -1. Of equal keys the last counts. */
export function positionsAmong(g: Builder, keys: readonly bigint[], x: Value): Value {
  const sorted = [...new Map(keys.map((key, position) => [key, position]))].sort(([a], [b]) => (a < b ? -1 : 1));
  if (sorted.length === 0) return g.full("int32", x.shape, -1);
  const table = g.constant(
    fromElements(
      "int64",
      [sorted.length],
      sorted.map(([key]) => key),
    ),
  );
  const positions = g.constant(
    fromElements(
      "int32",
      [sorted.length],
      sorted.map(([, position]) => position),
    ),
  );
  const wanted = g.cast(x, "int64");
  const place = ops.minimum(g, ops.countLess(g, table, wanted), sorted.length - 1);
  return ops.where(g, ops.equal(g, ops.take(g, table, 0, place), wanted), ops.take(g, positions, 0, place), -1);
}
