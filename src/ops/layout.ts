/** Operations that move elements and compute nothing. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { atLeast, atMost, equal } from "../graph/condition.ts";
import { formatType, type Value } from "../graph/graph.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { ones, positions } from "./broadcast.ts";
import { type Axes, axesOf, axisOf, requireRank } from "./checks.ts";
import { add, lessEqual, where } from "./elementwise.ts";

/** Python's `start:stop:step`. Negative bounds count from the end, and bounds beyond the axis are clamped. */
export interface Range {
  readonly start?: Size;
  readonly stop?: Size;
  readonly step?: number;
}

/**
 * The lesser of two sizes. Where a guard can decide, it is one of the two and not `min(a, b)`, so that later sizes can
 * be proved equal to it.
 */
export function lesserSize(g: Builder, a: Size, b: Size): Size {
  const ordered = g.facts.decide(atMost(a, b));
  return ordered === undefined ? sz.min(a, b) : ordered ? a : b;
}

export function greaterSize(g: Builder, a: Size, b: Size): Size {
  const ordered = g.facts.decide(atLeast(a, b));
  return ordered === undefined ? sz.max(a, b) : ordered ? a : b;
}

/** One size may be -1, which stands for what the others leave. */
export function reshape(g: Builder, x: Value, shape: readonly Size[]): Value {
  const message = (): string => `reshape: ${formatType(x)} cannot become ${sz.formatShape(shape)}`;
  const free = shape.indexOf(-1);
  if (free < 0) return g.reshape(x, shape);
  const [count, rest] = [sz.product(x.shape), sz.product(shape.toSpliced(free, 1))];
  if (shape.lastIndexOf(-1) !== free || rest === 0) throw new TensorkilnError("shape", message());
  const size = sz.floorDiv(count, rest);
  g.require(equal(sz.mul(size, rest), count), message);
  return g.reshape(x, shape.with(free, size));
}

/** Merges the axes from `first` to `last`, inclusive. */
export function flatten(g: Builder, x: Value, first = 0, last = -1): Value {
  const rank = Math.max(x.shape.length, 1);
  const [from, to] = [axisOf("flatten", x, first, rank), axisOf("flatten", x, last, rank) + 1];
  if (from >= to) throw new TensorkilnError("shape", `flatten: axis ${first} is after ${last} in ${formatType(x)}`);
  return g.reshape(x, x.shape.toSpliced(from, to - from, sz.product(x.shape.slice(from, to))));
}

/** Removes axes of size 1: those given, or else all. */
export function squeeze(g: Builder, x: Value, axes?: Axes): Value {
  const message = (axis: number) => (): string => `squeeze: the size of axis ${axis} of ${formatType(x)}`;
  const removed = axesOf("squeeze", x, axes).filter((axis) => {
    const unit = equal(x.shape[axis], 1);
    if (axes === undefined) return g.decide(unit, false, () => `${message(axis)()} is 1 only in some runs`);
    g.require(unit, () => `${message(axis)()} is not 1`);
    return true;
  });
  return g.reshape(
    x,
    x.shape.filter((_, axis) => !removed.includes(axis)),
  );
}

/** Adds axes of size 1. `axes` are their positions in the result. */
export function unsqueeze(g: Builder, x: Value, axes: number | readonly number[]): Value {
  const rank = x.shape.length + [axes].flat().length;
  const added = axesOf("unsqueeze", x, axes, rank);
  let next = 0;
  return g.reshape(
    x,
    Array.from({ length: rank }, (_, axis) => (added.includes(axis) ? 1 : x.shape[next++])),
  );
}

/** With no axes, reverses their order. */
export const transpose = (g: Builder, x: Value, axes?: readonly number[]): Value =>
  g.transpose(x, axes === undefined ? [...x.shape.keys()].reverse() : axesOf("transpose", x, axes));

export function swapAxes(g: Builder, x: Value, first: number, second: number): Value {
  const [a, b] = [axisOf("swapAxes", x, first), axisOf("swapAxes", x, second)];
  return g.transpose(x, [...x.shape.keys()].with(a, b).with(b, a));
}

export function moveAxis(g: Builder, x: Value, source: number, destination: number): Value {
  const [from, to] = [axisOf("moveAxis", x, source), axisOf("moveAxis", x, destination)];
  return g.transpose(x, [...x.shape.keys()].toSpliced(from, 1).toSpliced(to, 0, from));
}

/** `length` elements from `start`, `step` apart, which must all lie on the axis. */
export function narrow(g: Builder, x: Value, axis: number, start: Size, length: Size, step = 1): Value {
  const along = axisOf("narrow", x, axis);
  if (start === 0 && step === 1 && sz.same(length, x.shape[along])) return x;
  const starts = x.shape.map((_, i) => (i === along ? start : 0));
  return g.slice(x, starts, x.shape.with(along, length), ones(starts.length).with(along, step));
}

/** A position that counts from the end when it is negative. */
export function fromEnd(g: Builder, position: Size, size: Size): Size {
  const forward = g.facts.decide(atLeast(position, 0));
  const wraps = forward === undefined ? sz.min(sz.max(sz.mul(position, -1), 0), 1) : Number(!forward);
  return sz.add(position, sz.mul(wraps, size));
}

/** One range for each leading axis. `undefined` keeps an axis whole. */
export function slice(g: Builder, x: Value, ranges: readonly (Range | undefined)[]): Value {
  requireRank("slice", `a tensor with ${ranges.length} ranges`, x, ranges.length, Infinity);
  const spans = x.shape.map((size, axis) => resolveRange(g, ranges[axis] ?? {}, size));
  if (spans.every(({ start, step, length }, axis) => start === 0 && step === 1 && sz.same(length, x.shape[axis]))) {
    return x;
  }
  return g.slice(
    x,
    spans.map(({ start }) => start),
    spans.map(({ length }) => length),
    spans.map(({ step }) => step),
  );
}

function resolveRange(g: Builder, range: Range, size: Size): { start: Size; length: Size; step: number } {
  // No axis is longer than MAX_SYMBOL, so a greater step takes one element too, and stays exact in arithmetic.
  const step = Math.max(-MAX_SYMBOL, Math.min(range.step ?? 1, MAX_SYMBOL));
  if (!Number.isInteger(step) || step === 0) {
    throw new TensorkilnError("argument", `slice: a step must be a whole number other than 0, not ${step}`);
  }
  const [low, high] = step > 0 ? [0, size] : [-1, sz.sub(size, 1)];
  const clamp = (bound: Size | undefined, otherwise: Size): Size => {
    if (bound === undefined) return otherwise;
    if (typeof bound === "number" && Math.abs(bound) >= MAX_SYMBOL) return bound > 0 ? high : low;
    return lesserSize(g, greaterSize(g, fromEnd(g, bound, size), low), high);
  };
  const [start, stop] = [clamp(range.start, step > 0 ? low : high), clamp(range.stop, step > 0 ? high : low)];
  const distance = greaterSize(g, sz.mul(sz.sub(stop, start), Math.sign(step)), 0);
  return { start, length: sz.ceilDiv(distance, Math.abs(step)), step };
}

export function flip(g: Builder, x: Value, axes?: Axes): Value {
  const flipped = axesOf("flip", x, axes);
  const ranges = x.shape.map((size, axis) => (flipped.includes(axis) && size !== 1 ? { step: -1 } : undefined));
  return slice(g, x, ranges);
}

export function concat(g: Builder, values: readonly Value[], axis: number, operation = "concat"): Value {
  if (values.length === 0) throw new TensorkilnError("argument", `${operation}: there are no tensors to join`);
  const [first] = values;
  const along = axisOf(operation, first, axis);
  const parts = values.map((x) =>
    g.conform(
      x,
      first.shape.with(along, x.shape[along] ?? 0),
      () => `${operation}: ${formatType(first)} and ${formatType(x)} differ beside axis ${axis}`,
    ),
  );
  const filled = parts.filter((x) => x.shape[along] !== 0 || x.dtype !== first.dtype);
  return filled.length > 1 ? g.emit({ kind: "concat", axis: along }, filled)[0] : (filled[0] ?? first);
}

export function stack(g: Builder, values: readonly Value[], axis: number): Value {
  const layers = values.map((x) => {
    const alike = g.conform(x, values[0].shape, () => `stack: ${formatType(values[0])} and ${formatType(x)} differ`);
    return unsqueeze(g, alike, axisOf("stack", x, axis, x.shape.length + 1));
  });
  return concat(g, layers, axis, "stack");
}

/** Cuts an axis into parts whose sizes add up to its own. */
export function split(g: Builder, x: Value, sizes: readonly Size[], axis: number): Value[] {
  const along = axisOf("split", x, axis);
  g.require(
    equal(sz.sum(sizes), x.shape[along]),
    () => `split: the sizes ${sz.formatShape(sizes)} do not add up to axis ${axis} of ${formatType(x)}`,
  );
  let end: Size = 0;
  return sizes.map((size) => {
    const start = end;
    end = sz.add(start, size);
    return narrow(g, x, along, start, size);
  });
}

/** Repeats the whole tensor along each axis. The shorter of the shape and `repeats` gets leading ones. */
export function tile(g: Builder, x: Value, repeats: readonly Size[]): Value {
  const rank = Math.max(x.shape.length, repeats.length);
  const [shape, times] = [x.shape, repeats].map((sizes) => [...ones(rank - sizes.length), ...sizes]);
  const spaced = g.reshape(
    x,
    shape.flatMap((size, axis) => (times[axis] === 1 ? [size] : [1, size])),
  );
  const copies = g.broadcast(
    spaced,
    shape.flatMap((size, axis) => (times[axis] === 1 ? [size] : [times[axis], size])),
  );
  return g.reshape(
    copies,
    shape.map((size, axis) => sz.mul(size, times[axis])),
  );
}

/** Repeats each element of an axis, next to itself. */
export function repeat(g: Builder, x: Value, times: Size, axis: number): Value {
  const along = axisOf("repeat", x, axis);
  const copies = g.broadcast(unsqueeze(g, x, along + 1), x.shape.toSpliced(along + 1, 0, times));
  return g.reshape(copies, x.shape.with(along, sz.mul(x.shape[along], times)));
}

/** Follows each element of an axis with `step - 1` zeros. */
export function interleaveZeros(g: Builder, x: Value, axis: number, step: number): Value {
  if (step === 1) return x;
  const column = unsqueeze(g, x, axis + 1);
  const before = column.shape.map(() => 0);
  const [spaced] = g.emit({ kind: "pad", before, after: before.with(axis + 1, step - 1), value: 0 }, [column]);
  return g.reshape(spaced, x.shape.with(axis, sz.mul(x.shape[axis], step)));
}

/** Replaces two axes of one size with a last axis that holds their diagonal. */
export function diagonal(g: Builder, x: Value, first: number, second: number, operation = "diagonal"): Value {
  const pair = axesOf(operation, x, [first, second]);
  const others = [...x.shape.keys()].filter((axis) => !pair.includes(axis));
  const [batch, size] = [others.map((axis) => x.shape[axis]), x.shape[pair[0]]];
  const message = (): string => `${operation}: axes ${first} and ${second} of ${formatType(x)} differ in size`;
  const flat = flatten(g, g.conform(g.transpose(x, [...others, ...pair]), [...batch, size, size], message), -2);
  // In rows that are one longer, the diagonal is the first column.
  const before = flat.shape.map(() => 0 as Size);
  const [padded] = g.emit({ kind: "pad", before, after: before.with(-1, size), value: 0 }, [flat]);
  return squeeze(g, narrow(g, g.reshape(padded, [...batch, size, sz.add(size, 1)]), -1, 0, 1), -1);
}

/** Zeroes each matrix above (`lower`) or below (`upper`) the diagonal that is `offset`, an int32, right of the main. */
export function triangle(g: Builder, x: Value, keep: "lower" | "upper", offset: Value): Value {
  requireRank(keep === "lower" ? "tril" : "triu", "the tensor", x, 2, Infinity);
  const matrix = x.shape.slice(-2);
  const [edge, column] = [add(g, positions(g, matrix, 0), offset), positions(g, matrix, 1)];
  return where(g, keep === "lower" ? lessEqual(g, column, edge) : lessEqual(g, edge, column), x, 0);
}
