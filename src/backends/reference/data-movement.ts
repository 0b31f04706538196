/** The primitives that move elements without reading them, so that every bit survives. */

import { type CheckPurpose, failedIndexCheck } from "../../error.ts";
import { elementsOf, storageOf, type TensorData, type TypedArray, zeros } from "../../graph/data.ts";
import { bytesOf, type DType } from "../../graph/dtype.ts";
import { offsetsOf, stridesOf } from "./strides.ts";

const bitsOf = (x: TensorData): TypedArray => storageOf({ ...x, dtype: `uint${8 * bytesOf(x.dtype)}` as DType });

/** A tensor of the elements of `x` at the given offsets. */
export function read(x: TensorData, shape: readonly number[], offsets: Uint32Array): TensorData {
  const result = zeros(x.dtype, shape);
  const [from, to] = [bitsOf(x), bitsOf(result)];
  for (let i = 0; i < offsets.length; i++) to[i] = from[offsets[i]];
  return result;
}

/** Stores the elements of `x` at the given offsets of a tensor that is still being made, first to last. */
export function write(x: TensorData, result: TensorData, offsets: Uint32Array): TensorData {
  const [from, to] = [bitsOf(x), bitsOf(result)];
  for (let i = 0; i < offsets.length; i++) to[offsets[i]] = from[i];
  return result;
}

export const view = (x: TensorData, shape: readonly number[], strides: readonly number[], start = 0): TensorData =>
  read(x, shape, offsetsOf(shape, strides, start));

/** The offset of an index. */
export const offsetOf = (index: readonly number[], strides: readonly number[]): number =>
  index.reduce((offset, position, axis) => offset + position * strides[axis], 0);

/** Stores `x` as the block of `result` whose first element is at `corner`. */
export function place(x: TensorData, result: TensorData, corner: readonly number[]): TensorData {
  const strides = stridesOf(result.shape);
  return write(x, result, offsetsOf(x.shape, strides, offsetOf(corner, strides)));
}

export function concat(parts: readonly TensorData[], axis: number): TensorData {
  const length = parts.reduce((total, { shape }) => total + shape[axis], 0);
  const result = zeros(parts[0].dtype, parts[0].shape.with(axis, length));
  const corner = result.shape.map(() => 0);
  for (const part of parts) {
    place(part, result, corner);
    corner[axis] += part.shape[axis];
  }
  return result;
}

export function select(condition: TensorData, whenTrue: TensorData, whenFalse: TensorData): TensorData {
  const result = zeros(whenTrue.dtype, whenTrue.shape);
  const [a, b, to] = [whenTrue, whenFalse, result].map(bitsOf);
  for (let i = 0; i < to.length; i++) to[i] = condition.bytes[i] ? a[i] : b[i];
  return result;
}

/** The offsets in `x` that the indices of a gather or scatter name. */
export function indexedOffsets(x: TensorData, indices: TensorData, axis: number, purpose: CheckPurpose): Uint32Array {
  const [size, strides, positions] = [x.shape[axis], stridesOf(x.shape), elementsOf(indices)];
  const offsets = offsetsOf(indices.shape, strides.with(axis, 0));
  for (let i = 0; i < offsets.length; i++) {
    const position = Number(positions[i]);
    if (position < -size || position >= size) throw failedIndexCheck(purpose, positions[i], size);
    offsets[i] += (position < 0 ? position + size : position) * strides[axis];
  }
  return offsets;
}

/** A tensor with bytes of its own. */
export const copyOf = (x: TensorData): TensorData => ({ ...x, bytes: new Uint8Array(x.bytes) });
