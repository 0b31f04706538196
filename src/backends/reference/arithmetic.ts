/** The primitives that compute. Each works in wide elements, and rounds or wraps once, when its result is stored. */

import { countOf, elementsOf, fromElements, fromStorage, type TensorData, type TypedArray } from "../../graph/data.ts";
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

/** Combines each element of `updates` into the element of `initial` at its offset. */
export function accumulate(fn: Combiner, initial: TensorData, updates: TensorData, offsets: Uint32Array): TensorData {
  const [combine, elements, result] = [binaryFunction(fn, initial.dtype), elementsOf(updates), widen(initial)];
  for (let i = 0; i < offsets.length; i++) result[offsets[i]] = combine(result[offsets[i]], elements[i]);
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
  const [combine, result, stride] = [binaryFunction(fn, x.dtype), widen(x), stridesOf(x.shape)[axis]];
  for (let i = 0; i < result.length; i++) {
    if (Math.floor(i / stride) % x.shape[axis] > 0) result[i] = combine(result[i - stride], result[i]);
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

  // Floats have a loop of their own, because nearly all the time of a real model is spent in it.
  const floatDot = (aStart: number, bStart: number): number => {
    let sum = 0;
    for (let k = 0; k < aSteps.length; k++)
      sum += (x[aStart + aSteps[k]] as number) * (y[bStart + bSteps[k]] as number);
    return sum;
  };
  const [add, mul] = [binaryFunction("add", a.dtype), binaryFunction("mul", a.dtype)];
  const integerDot = (aStart: number, bStart: number): number | bigint => {
    let sum = isBigInt(a.dtype) ? 0n : 0;
    for (let k = 0; k < aSteps.length; k++) sum = add(sum, mul(x[aStart + aSteps[k]], y[bStart + bSteps[k]]));
    return sum;
  };
  const dot = isFloat(a.dtype) ? floatDot : integerDot;
  for (let i = 0; i < result.length; i++) result[i] = dot(aStarts[i], bStarts[i]);
  return narrow(a.dtype, kept.map(sizeOf), result);
}
