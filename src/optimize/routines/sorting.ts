/**
 * Sorting on a CPU. Each element becomes a *record*: an int64 with its 32-bit key above its position. No two records are equal,
 * so any sort of them is stable. They are merged in a loop of passes, each of which threads share.
 */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import { CHUNK_KEYS } from "../../graph/routines.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";

/** The positions in each row of records, once it is sorted. */
function sortRecords(g: Builder, records: Value): Value {
  // In 64 bits, since the last width is twice one that may be 2³⁰.
  const [length, one] = [records.shape[1], 1].map((size) => g.size(size, "int64"));
  const { final } = g.loop({ condition: ops.less(g, one, length), state: [records, one] }, (_, [runs, width]) => {
    const [merged] = g.emit({ kind: "procedure", procedure: { name: "mergeRuns" } }, [runs, width]);
    const doubled = ops.mul(g, width, 2);
    return { proceed: ops.less(g, doubled, length), state: [merged, doubled] };
  });
  return g.cast(final[0], "int32");
}

function sortKeys(g: Builder, keys: Value): Value {
  if (keys.dtype === "int32") {
    const [high, low] = [keys, ops.positions(g, keys.shape, 1)].map((half) => g.cast(half, "int64"));
    return sortRecords(g, ops.or(g, ops.binary(g, "shiftLeft", high, 32), low));
  }
  // By the low halves, and then by the high ones.
  const order = sortKeys(g, ops.orderKeys(g, g.cast(keys, "uint32")));
  const high = g.cast(ops.binary(g, "shiftRight", ops.gather(g, keys, 1, order), 32), "int32");
  return ops.gather(g, order, 1, sortKeys(g, high));
}

/** As a matrix, with a row for each line of the last axis. */
function keysOf(g: Builder, x: Value, descending: boolean): Value {
  const keys = ops.orderKeys(g, x);
  const length = x.shape[x.shape.length - 1];
  return g.reshape(descending ? g.unary("not", keys) : keys, [sz.product(x.shape.slice(0, -1)), length]);
}

export const argsort = (g: Builder, x: Value, descending: boolean): Value =>
  g.reshape(sortKeys(g, keysOf(g, x, descending)), x.shape);

/** The first `count` of `argsort`, or undefined if sorting all is no slower. Only the best of each chunk are sorted. */
export function firstOfArgsort(g: Builder, x: Value, descending: boolean, count: Size): Value | undefined {
  const keys = keysOf(g, x, descending);
  const [rows, length] = keys.shape;
  if (keys.dtype !== "int32" || sz.provesNonNegative(sz.sub(sz.mul(count, 2), length))) return undefined;
  const kept = g.iota("int32", sz.min(count, CHUNK_KEYS));
  const [best] = g.emit({ kind: "procedure", procedure: { name: "leastKeys" } }, [keys, kept]);
  const order = sortRecords(g, g.reshape(best, [rows, sz.product(best.shape.slice(1))]));
  return g.reshape(ops.narrow(g, order, 1, 0, count), x.shape.with(-1, count));
}

/** The rows are sorted by each column in turn, from the last. Equal rows are then neighbours, with the first copy first. */
export function uniqueRows(g: Builder, matrix: Value, sorted: boolean): Value[] {
  const keys = ops.orderKeys(g, matrix);
  const numbers = g.iota("int32", keys.shape[0]);
  const at = (x: Value, indices: Value): Value => ops.indexSelect(g, x, 0, indices);
  const placed = (x: Value, indices: Value): Value => ops.indexPut(g, g.full("int32", x.shape, 0), 0, indices, x);
  const columns = ops.flip(g, ops.transpose(g, keys), 0);
  const [order] = g.loop({ state: [numbers], scanned: [columns] }, (_, [before], [column]) => ({
    state: [at(before, argsort(g, at(column, before), false))],
  })).final;

  const previous = at(order, ops.maximum(g, ops.sub(g, numbers, 1), 0));
  const differs = ops.max(g, ops.notEqual(g, at(keys, order), at(keys, previous)), 1);
  const isFirst = ops.or(g, ops.equal(g, numbers, 0), differs);
  const firsts = at(order, ops.flatNonzero(g, isFirst));
  const inverse = placed(ops.sub(g, ops.cumulate(g, "add", g.cast(isFirst, "int32"), 0), 1), order);
  if (sorted) return [firsts, inverse];
  const byPosition = argsort(g, firsts, false);
  return [at(firsts, byPosition), at(placed(g.iota("int32", firsts.shape[0]), byPosition), inverse)];
}
