/**
 * The primitives of the graph IR, each a plain record. Their comments are the specification that the reference
 * interpreter and every back end follow.
 *
 * Nothing is implicit: the operands of an elementwise primitive have one shape and one dtype. Integers wrap. A 16-bit
 * float is widened to float32 for each primitive and its result is rounded.
 */

import type { Assertion } from "../error.ts";
import type { Condition } from "./condition.ts";
import type { Constant } from "./constant.ts";
import type { CubePart } from "./cube.ts";
import type { Scalar } from "./data.ts";
import type { DType } from "./dtype.ts";
import type { Graph } from "./graph.ts";
import type { Renaming } from "./layer.ts";
import type { Procedure, Routine } from "./routines.ts";
import type { Size } from "./size.ts";

/** The dtypes that a function accepts: floats, floats and integers, integers, integers and bool, or all. */
export type Domain = "float" | "number" | "integer" | "bits" | "all";

export const UNARY_DOMAINS = {
  neg: "number",
  abs: "number",
  /** Logical for bool, bitwise for integers. */
  not: "bits",
  floor: "float",
  ceil: "float",
  trunc: "float",
  /** Ties go to even. */
  round: "float",
  sqrt: "float",
  exp: "float",
  expm1: "float",
  log: "float",
  log1p: "float",
  sin: "float",
  cos: "float",
  atan: "float",
  tanh: "float",
  sigmoid: "float",
  erf: "float",
} as const satisfies Record<string, Domain>;

export const BINARY_DOMAINS = {
  add: "number",
  sub: "number",
  mul: "number",
  /** Integers truncate toward zero, and give 0 for a divisor of 0. */
  div: "number",
  /** Exact, with the sign of the dividend, as C's `%` and `fmod`. Integers give 0 for a divisor of 0. */
  rem: "number",
  /** C's `pow`. An integer to a negative power is 0, unless the base is 1 or -1. */
  pow: "number",
  /** NaN propagates. Between zeros of opposite sign either may come back. */
  max: "all",
  min: "all",
  and: "bits",
  or: "bits",
  xor: "bits",
  /** The count is read as unsigned, and one of the dtype's width or more shifts every bit out. */
  shiftLeft: "integer",
  /** Arithmetic for signed dtypes. */
  shiftRight: "integer",
} as const satisfies Record<string, Domain>;

export type UnaryFunction = keyof typeof UNARY_DOMAINS;
export type BinaryFunction = keyof typeof BINARY_DOMAINS;
export type Comparison = "equal" | "notEqual" | "less" | "lessEqual";
/** How reductions and scatters combine two values. On bool, `max` is "any" and `min` is "all". */
export type Combiner = "add" | "mul" | "max" | "min";

const CHEAP_FUNCTIONS: readonly UnaryFunction[] = ["neg", "abs", "not", "floor", "ceil", "trunc", "round"];
/** About the length of a range reduction and a polynomial. */
const TRANSCENDENTAL_COST = 15;

/** What one element of a primitive, or of the kernel expression that it becomes, costs in additions. */
export function costOf({ kind, fn }: { readonly kind: string; readonly fn?: string }): number {
  const isLong = kind === "unary" ? !CHEAP_FUNCTIONS.includes(fn as UnaryFunction) : kind === "cube" || fn === "pow";
  return isLong ? TRANSCENDENTAL_COST : 1;
}

export enum LoopOutput {
  /** The state after the last trip. */
  LastValue = 0,
  /** The values that the trips emitted, along a new first axis, first trip first. */
  Concatenate = 1,
  /** The same, last trip first. */
  Reverse = 2,
}

interface Primitives {
  constant: { data: Constant };
  /** A small tensor of static shape whose elements are sizes, converted to `dtype`. */
  sizes: { dtype: DType; shape: readonly number[]; values: readonly Size[] };
  /** 0, 1, … along one axis, converted to `dtype`. */
  iota: { dtype: DType; length: Size };

  unary: { fn: UnaryFunction };
  binary: { fn: BinaryFunction };
  compare: { fn: Comparison };
  /** (condition, whenTrue, whenFalse). */
  select: unknown;
  /**
   * Float to integer truncates and saturates, and NaN gives 0. Integer to integer wraps. To bool, all but zero is true.
   * A 16-bit float is reached through float32.
   */
  cast: { dtype: DType };
  /** The same bits as another dtype of the same width. Neither is bool. */
  bitcast: { dtype: DType };
  /**
   * (x, y, z), floats. The major axis is z if |z| ≥ |x| and |z| ≥ |y|, else y if |y| ≥ |x|, else x, and its face is the
   * negative one if that component is < 0. A coordinate is the component that `CUBE_FACES` names, over 2·|major|, plus
   * 0.5. A direction with a NaN may meet any face.
   */
  cube: { part: CubePart };

  /** Removes `axes`, which ascend. An empty reduction gives the combiner's identity. Any order of combining is right. */
  reduce: { fn: Combiner; axes: readonly number[] };
  /** The inclusive running reduction along an axis. */
  cumulate: { fn: Combiner; axis: number };
  /**
   * A sum of products, in einsum's manner. `left` and `right` label the axes of the two operands. Labels below `rank`
   * are the result's axes, and the rest are summed. A summed label is in both operands, and none repeats in one.
   * With `mayQuantize`, a device may round each block of the operand that meets block-quantised weights to 8 bits.
   * With `mayRound`, it may round each element of both operands to float16, if that is within its range.
   */
  contract: {
    left: readonly number[];
    right: readonly number[];
    rank: number;
    mayQuantize?: boolean;
    mayRound?: boolean;
  };

  /** Repeats axes of size 1. The rank stays. */
  broadcast: { shape: readonly Size[] };
  reshape: { shape: readonly Size[] };
  /** Axis `i` of the result is axis `axes[i]` of the operand. */
  transpose: { axes: readonly number[] };
  /** On each axis, element `i` is the operand's `start + i·step`. A negative step flips. */
  slice: { starts: readonly Size[]; steps: readonly number[]; shape: readonly Size[] };
  /**
   * Sliding windows. `axis` becomes `count` positions, and a new last axis holds `taps` elements of each:
   * `result[…, i, …, t] = operand[…, i·stride + t·dilation, …]`. Convolution and pooling start from it.
   */
  window: { axis: number; count: Size; taps: Size; stride: number; dilation: number };
  /** Amounts are not negative. */
  pad: { before: readonly Size[]; after: readonly Size[]; value: Scalar };
  concat: { axis: number };

  /**
   * (x, indices), alike in shape but for `axis`. A negative index counts from the end. One out of range is an `index`
   * error that names `operation`, or the error of `assertion` if there is one. Whole slices are chosen by broadcasting
   * the indices.
   */
  gather: { axis: number; operation: string; assertion?: Assertion };
  /** (x, indices, updates), with indices as for `gather` and of the updates' shape. The last `replace` wins. */
  scatter: { axis: number; fn: Combiner | "replace"; operation: string };

  /**
   * Inputs: (condition, ...state, ...scanned). The body maps (trip, ...state, ...slices) to (condition, ...state,
   * ...emitted), where `trip` is int32 and the slices are that row of each scanned input. Trips run while the condition
   * is true, `limit` times at most. Results: the int32 trip numbers, whose length is the trip count, then one for each
   * of `outputs`, where every LastValue comes first. `loopParts` takes a loop apart.
   */
  loop: { body: Graph; limit: Size | undefined; outputs: readonly LoopOutput[] };
  /** (condition). Runs one of two regions that have no inputs. */
  branch: { whenTrue: Graph; whenFalse: Graph };
  /** Runs nothing. Its result is a handle by which calls name the region, which binds no symbol. See `layer.ts`. */
  layer: { body: Graph };
  /** (handle, ...arguments). The results of the layer's region, with `weights` for its parameters. */
  call: { weights: readonly Constant[]; renaming: Renaming };

  /**
   * (integer scalar). Turns data into a size: a new symbol takes the scalar's value, or 0 if that is negative, and the
   * result is the int32 iota of that length. A value over 2³¹ - 1 is a `limit` error.
   */
  extent: unknown;
  /** No operands and no results. Fails the run with a `shape` error unless the condition holds. */
  check: { condition: Condition; message: string };
  /** A whole algorithm, such as a sort. */
  routine: { routine: Routine };
  /** Only a graph that has been optimised for a CPU has these. */
  procedure: { procedure: Procedure };
}

export type Kind = keyof Primitives;

/** One primitive, or with no argument the union of all. */
export type Op<K extends Kind = Kind> = { [P in K]: Readonly<{ kind: P } & Primitives[P]> }[K];

/** Primitives that neither hold nor run a region, which `Builder.emit` takes as they are. */
export type PlainKind = Exclude<Kind, "loop" | "branch" | "layer" | "call">;

export const isPlain = ({ kind }: Op): boolean =>
  kind !== "loop" && kind !== "branch" && kind !== "layer" && kind !== "call";

/** Rebuilds a primitive with each of its sizes replaced. The sizes inside regions are left alone. */
export function mapSizes<K extends Kind>(primitive: Op<K>, replace: (size: Size) => Size): Op<K>;
export function mapSizes(op: Op, replace: (size: Size) => Size): Op {
  const all = (sizes: readonly Size[]): Size[] => sizes.map((size) => replace(size));
  switch (op.kind) {
    case "sizes":
      return { ...op, values: all(op.values) };
    case "iota":
      return { ...op, length: replace(op.length) };
    case "broadcast":
    case "reshape":
      return { ...op, shape: all(op.shape) };
    case "slice":
      return { ...op, starts: all(op.starts), shape: all(op.shape) };
    case "window":
      return { ...op, count: replace(op.count), taps: replace(op.taps) };
    case "pad":
      return { ...op, before: all(op.before), after: all(op.after) };
    case "loop":
      return op.limit === undefined ? op : { ...op, limit: replace(op.limit) };
    case "check":
      return { ...op, condition: { ...op.condition, size: replace(op.condition.size) } };
    case "constant":
    case "unary":
    case "binary":
    case "compare":
    case "select":
    case "cast":
    case "bitcast":
    case "cube":
    case "reduce":
    case "cumulate":
    case "contract":
    case "transpose":
    case "concat":
    case "gather":
    case "scatter":
    case "branch":
    case "layer":
    case "call":
    case "extent":
    case "routine":
    case "procedure":
      return op;
  }
}

export function sizesOf(op: Op): Size[] {
  const sizes: Size[] = [];
  mapSizes(op, (size) => {
    sizes.push(size);
    return size;
  });
  return sizes;
}

export function regionsOf(op: Op): readonly Graph[] {
  if (op.kind === "loop" || op.kind === "layer") return [op.body];
  return op.kind === "branch" ? [op.whenTrue, op.whenFalse] : [];
}
