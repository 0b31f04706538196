/** The primitives that compute. Each works in wide elements, and rounds or wraps once, when its result is stored. */

import {
  countOf,
  elementsOf,
  fromElements,
  fromStorage,
  type Scalar,
  type TensorData,
  type TypedArray,
} from "../../graph/data.ts";
import { type DType, isBigInt, isFloat } from "../../graph/dtype.ts";
import { identityOf } from "../../graph/graph.ts";
import type { Combiner, Op } from "../../graph/primitives.ts";
import { type Binary, binaryFunction, type Unary } from "./scalars.ts";
import { offsetsOf, stridesOf } from "./strides.ts";

/** Holds any element of the dtype exactly, and its intermediate results. */
function wide(dtype: DType, length: number): TypedArray {
  if (isBigInt(dtype)) return dtype === "int64" ? new BigInt64Array(length) : new BigUint64Array(length);
  return new Float64Array(length);
}

function widen(x: TensorData): TypedArray {
  const elements = wide(x.dtype, countOf(x.shape));
  elements.set(elementsOf(x) as never);
  return elements;
}

function narrow(dtype: DType, shape: readonly number[], elements: TypedArray): TensorData {
  if (dtype === "float32") return fromStorage(dtype, shape, new Float32Array(elements as Float64Array));
  return isBigInt(dtype) ? fromStorage(dtype, shape, elements) : fromElements(dtype, shape, elements);
}

export function map(dtype: DType, x: TensorData, apply: Unary): TensorData {
  const [elements, result] = [elementsOf(x), wide(dtype, countOf(x.shape))];
  for (let i = 0; i < result.length; i++) result[i] = apply(elements[i]);
  return narrow(dtype, x.shape, result);
}

export function zip(dtype: DType, a: TensorData, b: TensorData, apply: Binary): TensorData {
  const [left, right, result] = [elementsOf(a), elementsOf(b), wide(dtype, countOf(a.shape))];
  for (let i = 0; i < result.length; i++) result[i] = apply(left[i], right[i]);
  return narrow(dtype, a.shape, result);
}

/**
 * A sum of doubles that keeps what each addition rounds off, by Neumaier's method. Narrower floats need none of it, since
 * they are summed in doubles.
 */
class CompensatedSums {
  private readonly totals: Float64Array;
  private readonly errors: Float64Array;

  constructor(initial: Float64Array) {
    this.totals = initial.slice();
    this.errors = new Float64Array(initial.length);
  }

  /** Gives the sum so far at that offset. */
  add(offset: number, term: number): number {
    const before = this.totals[offset];
    const total = before + term;
    this.totals[offset] = total;
    if (!Number.isFinite(total)) return total;
    this.errors[offset] += Math.abs(before) >= Math.abs(term) ? before - total + term : term - total + before;
    return this.errors[offset] === 0 ? total : total + this.errors[offset];
  }
}

/** A function that combines a term into the element of `result` at an offset, and gives that element. */
function combinerInto(result: TypedArray, fn: Combiner, dtype: DType): (offset: number, term: Scalar) => Scalar {
  const combine = binaryFunction(fn, dtype);
  const sums = fn === "add" && dtype === "float64" ? new CompensatedSums(result as Float64Array) : undefined;
  return (offset, term) => {
    result[offset] = sums ? sums.add(offset, term as number) : combine(result[offset], term);
    return result[offset];
  };
}

/** Combines each element of `updates` into the element of `initial` at its offset. */
export function accumulate(fn: Combiner, initial: TensorData, updates: TensorData, offsets: Uint32Array): TensorData {
  const [elements, result] = [elementsOf(updates), widen(initial)];
  const combine = combinerInto(result, fn, initial.dtype);
  for (let i = 0; i < offsets.length; i++) combine(offsets[i], elements[i]);
  return narrow(initial.dtype, initial.shape, result);
}

export function reduce({ fn, axes }: Op<"reduce">, x: TensorData): TensorData {
  const shape = x.shape.filter((_, axis) => !axes.includes(axis));
  const kept = stridesOf(x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size)));
  const strides = kept.map((stride, axis) => (axes.includes(axis) ? 0 : stride));
  const identities = wide(x.dtype, countOf(shape)).fill(identityOf(fn, x.dtype) as never);
  return accumulate(fn, narrow(x.dtype, shape, identities), x, offsetsOf(x.shape, strides));
}

export function cumulate({ fn, axis }: Op<"cumulate">, x: TensorData): TensorData {
  const [result, stride] = [widen(x), stridesOf(x.shape)[axis]];
  // Each line's total is kept at the offset of its first element.
  const combine = combinerInto(widen(x), fn, x.dtype);
  for (let i = 0; i < result.length; i++) {
    const position = Math.floor(i / stride) % x.shape[axis];
    if (position > 0) result[i] = combine(i - position * stride, result[i]);
  }
  return narrow(x.dtype, x.shape, result);
}

export function contract({ left, right, rank }: Op<"contract">, a: TensorData, b: TensorData): TensorData {
  const sizeOf = (label: number): number => a.shape[left.indexOf(label)] ?? b.shape[right.indexOf(label)];
  const kept = Array.from({ length: rank }, (_, label) => label);
  const summed = left.filter((label) => label >= rank);
  const offsets = (x: TensorData, own: readonly number[], labels: readonly number[]): Uint32Array => {
    const strides = stridesOf(x.shape);
    return offsetsOf(
      labels.map(sizeOf),
      labels.map((label) => strides[own.indexOf(label)] ?? 0),
    );
  };
  const [aStarts, aSteps] = [offsets(a, left, kept), offsets(a, left, summed)];
  const [bStarts, bSteps] = [offsets(b, right, kept), offsets(b, right, summed)];
  const [x, y, result] = [widen(a), widen(b), wide(a.dtype, aStarts.length)];

  // Narrower floats have a loop of their own, because nearly all the time of a real model is spent in it.
  const floatDot = (aStart: number, bStart: number): number => {
    let sum = 0;
    for (let k = 0; k < aSteps.length; k++)
      sum += (x[aStart + aSteps[k]] as number) * (y[bStart + bSteps[k]] as number);
    return sum;
  };
  const [mul, add] = [binaryFunction("mul", a.dtype), combinerInto(result, "add", a.dtype)];
  for (let i = 0; i < result.length; i++) {
    if (isFloat(a.dtype) && a.dtype !== "float64") result[i] = floatDot(aStarts[i], bStarts[i]);
    else for (let k = 0; k < aSteps.length; k++) add(i, mul(x[aStarts[i] + aSteps[k]], y[bStarts[i] + bSteps[k]]));
  }
  return narrow(a.dtype, kept.map(sizeOf), result);
}
