/** Reshaping, slicing, joining and padding. None of them copies anything until a result is read. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { atLeast, atMost, type Condition, less } from "../../graph/condition.ts";
import { elementsOf } from "../../graph/data.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf, requireNoMore } from "../arguments.ts";
import { lift } from "../lift.ts";
import { type Element, parseLiteral } from "../literal.ts";
import { promote, type TensorLike, toTensor } from "../operands.ts";
import { isPlainObject, spell } from "../plain-data.ts";
import { type ShapeLike, type SizeLike, type SymbolicSize, toShape, toSize } from "../size.ts";
import { isTensor, type Tensor, typeOf } from "../tensor.ts";

/** One axis or several. Negative ones count from the end. */
export type AxisList = number | readonly number[];

/** Defines a function whose `count` arguments after the tensor are compiled in. */
function withAxes<Rest extends (AxisList | undefined)[]>(
  name: string,
  count: number,
  build: (g: Builder, x: Value, ...rest: Rest) => Value,
): (x: TensorLike, ...rest: Rest) => Tensor {
  const step = lift(name, (g: Builder, x: Value, rest: (AxisList | undefined)[]) => build(g, x, ...(rest as Rest)));
  return (x, ...rest) => {
    requireNoMore(name, rest.slice(count));
    return step(toTensor(name, x), rest.slice(0, count));
  };
}

/**
 * Refuses a list that is spread out, as in PyTorch's `reshape(-1, 2)`, which would otherwise be read as `reshape(-1)`.
 */
function takingList<Rest extends [list?: ShapeLike]>(
  name: string,
  f: (x: TensorLike, ...rest: Rest) => Tensor,
): (x: TensorLike, ...rest: Rest) => Tensor {
  return (x, ...rest) => {
    if (rest.length <= 1) return f(x, ...rest);
    requireNoMore(name, rest.slice(1).filter(isPlainObject));
    throw new TensorkilnError("argument", `${name}: give the list as one array, as in ${name}([${rest.join(", ")}])`);
  };
}

function withShape(name: string, build: typeof ops.reshape): (x: TensorLike, shape: ShapeLike) => Tensor {
  const step = lift(name, build);
  return takingList(name, (x, shape: ShapeLike) => step(toTensor(name, x), toShape(name, shape)));
}

const withAxisList = (
  name: string,
  build: (g: Builder, x: Value, axes?: AxisList) => Value,
): ((x: TensorLike, axes?: AxisList) => Tensor) => takingList(name, withAxes(name, 1, build));

/** One size may be -1, which stands for what the others leave. */
export const reshape: (x: TensorLike, shape: ShapeLike) => Tensor = withShape("reshape", ops.reshape);
/** Repeats along new first axes, and along those of size 1. It stores nothing. */
export const broadcastTo: (x: TensorLike, shape: ShapeLike) => Tensor = withShape("broadcastTo", ops.broadcastTo);
/** Repeats the whole tensor along each axis. */
export const tile: (x: TensorLike, repeats: ShapeLike) => Tensor = withShape("tile", ops.tile);

/** Merges the axes from `first` to `last`, inclusive: by default all. */
export const flatten: (x: TensorLike, first?: number, last?: number) => Tensor = withAxes("flatten", 2, ops.flatten);
/** Removes axes of size 1: those given, or else all. */
export const squeeze: (x: TensorLike, axis?: AxisList) => Tensor = withAxisList("squeeze", ops.squeeze);
/** Inserts an axis of size 1. */
export const expandDims: (x: TensorLike, axis?: AxisList) => Tensor = withAxisList("expandDims", (g, x, axis) =>
  ops.unsqueeze(g, x, axis ?? 0),
);
/** Reverses the order along some axes. */
export const flip: (x: TensorLike, axis?: AxisList) => Tensor = withAxisList("flip", ops.flip);
/** Axis `i` of the result is axis `axes[i]` of `x`. */
export const permuteDims: (x: TensorLike, axes: readonly number[]) => Tensor = takingList(
  "permuteDims",
  withAxes("permuteDims", 1, ops.transpose),
);
/** Exchanges two axes. */
export const swapaxes: (x: TensorLike, first: number, second: number) => Tensor = withAxes("swapaxes", 2, ops.swapAxes);
/** Moves one axis to another place, and keeps the others in order. */
export const moveaxis: (x: TensorLike, source: number, destination: number) => Tensor = withAxes(
  "moveaxis",
  2,
  ops.moveAxis,
);
/** Exchanges the last two axes. */
export const matrixTranspose: (x: TensorLike) => Tensor = withAxes("matrixTranspose", 0, (g, x) =>
  ops.swapAxes(g, x, -2, -1),
);
export { expandDims as unsqueeze, permuteDims as permute };

/** Reverses the axes, or puts them in the order of a list, or swaps two. */
export const transpose: (x: TensorLike, axes?: AxisList, other?: number) => Tensor = withAxes(
  "transpose",
  2,
  (g, x, axes?: AxisList, other?: number) => {
    if (typeof axes === "number") return ops.swapAxes(g, x, axes, other as number);
    requireNoMore("transpose", [other]);
    return ops.transpose(g, x, axes);
  },
);

/** The diagonal of the last two axes, which are of one size. */
export const diagonal: (x: TensorLike) => Tensor = withAxes("diagonal", 0, (g, x) => ops.diagonal(g, x, -2, -1));

function triangle(name: string, keep: "lower" | "upper"): (x: TensorLike, offset?: SizeLike) => Tensor {
  const step = lift(name, (g: Builder, x: Value, offset: Size) => ops.triangle(g, x, keep, g.size(offset, "int32")));
  return (x, offset = 0, ...extra) => {
    requireNoMore(name, extra);
    return step(toTensor(name, x), toSize(name, offset));
  };
}

/** Zeroes each matrix above the diagonal that is `offset` right of the main one. */
export const tril: (x: TensorLike, offset?: SizeLike) => Tensor = triangle("tril", "lower");
/** Zeroes what is below a diagonal of the last two axes. */
export const triu: (x: TensorLike, offset?: SizeLike) => Tensor = triangle("triu", "upper");

/** For one axis: Python's `start:stop:step`, or one position, which drops the axis, or `null` for all of it. */
export type Slice = SizeLike | null | readonly [start?: SizeLike | null, stop?: SizeLike | null, step?: number];

/** A position that cannot be on the axis is an `index` error. One that only the run will tell is checked then. */
function requirePosition(g: Builder, conditions: readonly Condition[], message: () => string): void {
  if (conditions.some((condition) => g.facts.decide(condition) === false))
    throw new TensorkilnError("index", message());
  for (const condition of conditions) g.require(condition, message);
}

const sliceStep = lift("slice", (g: Builder, x: Value, slices: (ops.Range & { at?: Size })[]) => {
  const sliced = ops.slice(g, x, slices);
  return slices.reduceRight((value, { at }, axis) => {
    if (at === undefined) return value;
    const size = x.shape[axis];
    const position = ops.fromEnd(g, at, size);
    const message = (): string => `slice: index ${sz.keyOf(at)} is out of range for an axis of size ${sz.keyOf(size)}`;
    requirePosition(g, [atLeast(position, 0), less(position, size)], message);
    return ops.squeeze(g, ops.narrow(g, value, axis, position, 1), axis);
  }, sliced);
});

/** Takes one slice for each leading axis: `x.slice([1, 3], null, -1)` is NumPy's `x[1:3, :, -1]`. */
export function slice(x: TensorLike, ...slices: Slice[]): Tensor {
  const bound = (size: SizeLike | null | undefined): SymbolicSize | undefined =>
    size === undefined || size === null ? undefined : toSize("slice", size);
  const ranges = slices.map((item) => {
    if (!Array.isArray(item)) return { at: bound(item as SizeLike | null) };
    if (item.length > 3) throw new TensorkilnError("argument", `slice: ${spell(item)} is not [start, stop, step]`);
    return { start: bound(item[0]), stop: bound(item[1]), step: item[2] ?? 1 };
  });
  return sliceStep(toTensor("slice", x), ranges);
}

const narrowStep = lift("narrow", (g: Builder, x: Value, axis: number, start: Size, length: Size) => {
  const size = x.shape[ops.axisOf("narrow", x, axis)];
  const first = ops.fromEnd(g, start, size);
  const message = (): string =>
    `narrow: ${sz.keyOf(length)} elements from ${sz.keyOf(start)} do not lie on axis ${axis} of ${formatType(x)}`;
  for (const condition of [atLeast(first, 0), atLeast(length, 0), atMost(sz.add(first, length), size)]) {
    g.require(condition, message);
  }
  return ops.narrow(g, x, axis, first, length);
});

const narrowFromStep = lift("narrow", (g: Builder, x: Value, axis: number, start: Value, length: Size) => {
  ops.requireRank("narrow", "the start", start, 0);
  ops.requireDomain("narrow", start, "integer");
  const [given, size] = [g.cast(start, "int64"), g.size(x.shape[ops.axisOf("narrow", x, axis)], "int64")];
  const first = ops.where(g, ops.less(g, given, 0), ops.add(g, given, size), given);
  // What is still negative must not count from the end again.
  const positions = ops.add(g, ops.where(g, ops.less(g, first, 0), size, first), g.iota("int64", length));
  return ops.indexSelect(g, x, axis, positions, "narrow");
});

/** `length` elements of an axis, from `start`, which may be an integer scalar tensor. */
export function narrow(x: TensorLike, axis: number, start: SizeLike | Tensor, length: SizeLike, ...extra: []): Tensor {
  requireNoMore("narrow", extra);
  if (isTensor(start)) return narrowFromStep(toTensor("narrow", x), axis, start, toSize("narrow", length));
  return narrowStep(toTensor("narrow", x), axis, toSize("narrow", start), toSize("narrow", length));
}

const partStep = lift(
  "split",
  (g: Builder, x: Value, sizes: Size[], axis: number, part: number) => ops.split(g, x, sizes, axis)[part],
);

/** Cuts an axis into parts of the given sizes, or, as PyTorch does, into parts of one size and a shorter last one. */
export function split(x: TensorLike, sizes: number | readonly SizeLike[], axis = 0, ...extra: []): Tensor[] {
  requireNoMore("split", extra);
  const whole = toTensor("split", x);
  if (typeof sizes !== "number") {
    const shape = toShape("split", sizes);
    return shape.map((_, part) => partStep(whole, shape, axis, part));
  }
  ops.requireWhole("split", "the size", sizes, 1);
  const total = whole.shape[ops.axisOf("split", typeOf("split", whole), axis)];
  const starts = Array.from({ length: Math.max(1, Math.ceil(total / sizes)) }, (_, part) => part * sizes);
  return starts.map((start) => narrow(whole, axis, start, Math.min(sizes, total - start)));
}

/** Cuts an axis into `count` parts. If they cannot be equal, the last ones are shorter. */
export function chunk(x: TensorLike, count: number, axis = 0, ...extra: []): Tensor[] {
  requireNoMore("chunk", extra);
  ops.requireWhole("chunk", "the count", count, 1);
  const whole = toTensor("chunk", x);
  return Array.from({ length: count }, (_, part) => chunkStep(whole, count, axis, part));
}

const chunkStep = lift("chunk", (g: Builder, x: Value, count: number, axis: number, part: number) => {
  const size = x.shape[ops.axisOf("chunk", x, axis)];
  const each = sz.ceilDiv(size, count);
  const [start, stop] = [part, part + 1].map((cut) => ops.lesserSize(g, sz.mul(each, cut), size));
  // Where the axis divides evenly, the last part gets the same size formula as the others, so combining them needs no
  // check.
  const even = g.facts.decide(atMost(sz.mul(each, count), size));
  return ops.narrow(g, x, axis, start, even ? each : sz.sub(stop, start));
});

/** The slices of an axis, each without it. */
export function unstack(x: TensorLike, axis = 0, ...extra: []): Tensor[] {
  requireNoMore("unstack", extra);
  const whole = toTensor("unstack", x);
  const along = ops.axisOf("unstack", typeOf("unstack", whole), axis);
  return Array.from({ length: whole.shape[along] }, (_, i) => slice(whole, ...Array(along).fill(null), i));
}

function joining(
  name: string,
  build: (g: Builder, values: Value[], axis: number) => Value,
): (tensors: readonly TensorLike[], axis?: number) => Tensor {
  const step = lift(name, build);
  return (tensors, axis = 0, ...extra) => {
    requireNoMore(name, extra);
    if (Array.isArray(tensors)) return step(promote(name, tensors), axis);
    throw new TensorkilnError("argument", `${name}: the first argument must be an array of tensors`);
  };
}

/** Joins tensors along an axis that they have. */
export const concat: (tensors: readonly TensorLike[], axis?: number) => Tensor = joining("concat", ops.concat);
/** Joins tensors of one shape along a new axis. */
export const stack: (tensors: readonly TensorLike[], axis?: number) => Tensor = joining("stack", ops.stack);

const repeatStep = lift("repeat", ops.repeat);

/** Repeats each element next to itself. With no axis, in the flattened tensor. */
export function repeat(x: TensorLike, times: SizeLike, axis?: number, ...extra: []): Tensor {
  requireNoMore("repeat", extra);
  return repeatStep(axis === undefined ? flatten(x) : toTensor("repeat", x), toSize("repeat", times), axis ?? 0);
}

const rollStep = lift("roll", (g: Builder, input: Value, shift: Size, axis: number | undefined) => {
  const x = axis === undefined ? ops.flatten(g, input) : input;
  const along = ops.axisOf("roll", x, axis ?? 0);
  const length = x.shape[along];
  const moved = sz.min(sz.max(sz.mod(shift, sz.max(length, 1)), 0), length);
  return g.reshape(ops.concat(g, ops.split(g, x, [sz.sub(length, moved), moved], along).reverse(), along), input.shape);
});

/** Moves elements toward the end of an axis, and round to its start. With no axis, in the flattened tensor. */
export function roll(x: TensorLike, shift: SizeLike, axis?: number, ...extra: []): Tensor {
  requireNoMore("roll", extra);
  return rollStep(toTensor("roll", x), toSize("roll", shift), axis);
}

export interface PadOptions {
  readonly mode?: "constant" | "edge" | "reflect" | "wrap";
  /** For the constant mode, which is the default. */
  readonly value?: Element;
}

const padStep = lift("pad", ops.pad);

/** One `[before, after]` for each axis. A negative amount crops. */
export function pad(
  x: TensorLike,
  margins: readonly (readonly [before: SizeLike, after: SizeLike])[],
  options?: PadOptions,
): Tensor {
  const { mode = "constant", value = false } = optionsOf("pad", options, { mode: ops.PAD_MODES, value: "any" });
  if (!Array.isArray(margins) || !margins.every((margin) => margin?.length === 2)) {
    throw new TensorkilnError("argument", `pad: ${spell(margins)} is not one [before, after] for each axis`);
  }
  const [padded] = promote("pad", [x, value]);
  const sizes = margins.map(([before, after]) => [toSize("pad", before), toSize("pad", after)] as const);
  return padStep(padded, sizes, { mode, value: elementsOf(parseLiteral("pad", value, padded.dtype))[0] });
}
