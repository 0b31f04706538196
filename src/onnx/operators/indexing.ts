/** Every form of gather and scatter, onto the indexing primitives. */

import { atMost } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import type { Combiner } from "../../graph/primitives.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, Operator, OperatorTable } from "../node.ts";

function combinerOf(n: OnnxNode): Combiner | "replace" {
  const reduction = n.choice("reduction", "none", "add", "mul", "max", "min");
  if (reduction === "none") return "replace";
  return n.input(0).dtype === "bool"
    ? ({ add: "max", mul: "min", max: "max", min: "min" } as const)[reduction]
    : reduction;
}

/** Indices whose last axis holds a coordinate for each of several axes of `x`, as one index into those axes merged. */
function mergeCoordinates(
  n: OnnxNode,
  x: Value,
  indices: Value,
  first: number,
): { merged: Value; flat: Value; rest: Size[] } {
  const { g } = n;
  const depth = g.facts.concrete(indices.shape[indices.shape.length - 1]);
  if (depth === undefined || first + depth > x.shape.length || first >= indices.shape.length) {
    return n.fail(`the indices ${sz.formatShape(indices.shape)} do not fit ${sz.formatShape(x.shape)}`, "shape");
  }
  const [sizes, rest] = [x.shape.slice(first, first + depth), x.shape.slice(first + depth)];
  const merged = g.reshape(x, [...x.shape.slice(0, first), sz.product(sizes), ...rest]);
  const coordinates = sizes.map((_, i) => ops.squeeze(g, ops.narrow(g, indices, -1, i, 1), -1));
  if (depth === 1) return { merged, flat: coordinates[0], rest };
  // A coordinate out of range could still give a merged index in range. A gather from an iota checks it, and wraps it.
  const flat = sizes.reduce<Value>(
    (outer, size, i) => {
      const checked = ops.take(g, g.iota("int32", size), 0, coordinates[i], n.name);
      return i === 0 ? checked : ops.add(g, ops.mul(g, outer, g.size(size, "int32")), checked);
    },
    g.full("int32", indices.shape.slice(0, -1), 0),
  );
  return { merged, flat, rest };
}

function gatherNd(n: OnnxNode): Value {
  const [{ g }, batchRank] = [n, Math.max(n.int("batch_dims", 0), 0)];
  const { merged, flat, rest } = mergeCoordinates(n, n.input(0), n.batched(1, 1), batchRank);
  const [batch, count] = [flat.shape.slice(0, batchRank), sz.product(flat.shape.slice(batchRank))];
  const upright = g.reshape(flat, [...batch, count, ...ops.ones(rest.length)]);
  const indices = ops.broadcastTo(g, upright, merged.shape.with(batchRank, count));
  return g.reshape(ops.gather(g, merged, batchRank, indices, n.name), [...flat.shape, ...rest]);
}

function scatterNd(n: OnnxNode): Value {
  const [{ g }, x] = [n, n.input(0)];
  const { merged, flat, rest } = mergeCoordinates(n, x, n.batched(1, 1), 0);
  const shape = [...flat.shape, ...rest];
  const updates = g.conform(n.input(2), shape, () => `the updates must have the shape ${sz.formatShape(shape)}`);
  const rows = g.reshape(updates, [sz.product(flat.shape), ...rest]);
  return g.reshape(ops.indexPut(g, merged, 0, ops.flatten(g, flat), rows, combinerOf(n), n.name), x.shape);
}

const scatterElements: Operator = (n) =>
  ops.scatter(n.g, n.input(0), n.int("axis", 0), n.input(1), n.input(2), combinerOf(n), n.name);

function oneHot(n: OnnxNode): Value {
  const { g } = n;
  const [indices, values] = [g.cast(n.input(0), "int64"), n.input(2, 1)];
  const [depth] = n.folder.sizes(g.cast(n.scalar(1), "int64"));
  const axis = n.axis(indices.shape.length + 1, -1);
  const wrapped = ops.where(g, ops.less(g, indices, 0), ops.add(g, indices, g.size(depth, "int64")), indices);
  const classes = g.cast(ops.positions(g, indices.shape.toSpliced(axis, 0, depth), axis), "int64");
  const [off, on] = ops.split(g, values, [1, 1], 0);
  return ops.where(g, ops.equal(g, ops.unsqueeze(g, wrapped, axis), classes), on, off);
}

/**
 * Indices that never count from the end, so that a negative one is an `index` error. The message names the operator and
 * not the node, which lets the layers of a model share one check.
 */
export const fromStart = ({ g, source }: OnnxNode, what: string, indices: Value): Value =>
  ops.failWhere(g, ops.less(g, indices, 0), indices, source.operator, {
    code: "index",
    problem: `${what} is negative`,
  });

/** Lengths as `int32`, or an `index` error in the run if one is negative or beyond `most`. */
export function lengthsWithin(n: OnnxNode, lengths: Value, most: Size): Value {
  const { g } = n;
  const unsigned = g.cast(lengths, lengths.dtype === "int64" ? "uint64" : "uint32");
  return ops.indexSelect(g, g.iota("int32", sz.add(most, 1)), 0, unsigned, `the lengths of ${n.name}`);
}

function reverseSequence(n: OnnxNode): Value {
  const [{ g }, x] = [n, n.batched(0, 2)];
  const [time, batch] = n.axes([n.int("time_axis", 0), n.int("batch_axis", 1)], x.shape.length);
  const lengths = ops.alongAxis(
    g,
    g.cast(lengthsWithin(n, n.input(1, 1), x.shape[time]), "int64"),
    x.shape,
    batch,
    "the lengths",
  );
  const step = g.cast(ops.positions(g, x.shape, time), "int64");
  const source = ops.where(g, ops.less(g, step, lengths), ops.sub(g, ops.sub(g, lengths, 1), step), step);
  return ops.gather(g, x, time, source, n.name);
}

/** Writes `update` into each batch entry of `cache` along `axis`, from that entry's start. */
export function writeAt(
  n: OnnxNode,
  cache: Value,
  update: Value,
  axis: number,
  starts: Value,
  circular: boolean,
): Value {
  const { g } = n;
  const capacity = cache.shape[axis];
  g.require(
    atMost(update.shape[axis], capacity),
    () => `the update ${sz.formatShape(update.shape)} is longer than the cache ${sz.formatShape(cache.shape)}`,
  );
  const grid = update.shape.map((size, i) => (i === 0 || i === axis ? size : 1));
  const offsets = ops.alongAxis(g, g.cast(starts, "int64"), grid, 0, "the write indices");
  const slots = ops.add(g, offsets, g.cast(ops.positions(g, grid, axis), "int64"));
  const indices = circular ? ops.floorMod(g, slots, g.size(capacity, "int64")) : slots;
  return ops.scatter(g, cache, axis, g.broadcast(indices, update.shape), update, "replace", n.name);
}

export const INDEXING: OperatorTable = {
  Compress: (n) => {
    const x = n.has("axis") ? n.input(0) : ops.flatten(n.g, n.input(0));
    return ops.indexSelect(n.g, x, n.int("axis", 0), ops.flatNonzero(n.g, n.input(1, 1)), n.name);
  },
  Gather: (n) => ops.take(n.g, n.input(0), n.int("axis", 0), n.input(1), n.name),
  GatherElements: (n) => ops.gather(n.g, n.input(0), n.int("axis", 0), n.input(1), n.name),
  GatherND: gatherNd,
  NonZero: (n) => n.g.cast(ops.transpose(n.g, ops.nonzero(n.g, n.input(0))), "int64"),
  OneHot: oneHot,
  ReverseSequence: reverseSequence,
  Scatter: scatterElements,
  ScatterElements: scatterElements,
  ScatterND: scatterNd,
  TensorScatter: (n) => {
    const cache = n.batched(0, 2);
    const [update, axis] = [n.input(1, cache.shape.length), n.axis(cache.shape.length, -2)];
    const starts = n.optional(2) ? fromStart(n, "a write index", n.input(2)) : n.g.full("int64", [cache.shape[0]], 0);
    return writeAt(n, cache, update, axis, starts, n.choice("mode", "linear", "circular") === "circular");
  },
};
