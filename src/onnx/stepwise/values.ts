/** What a name can stand for between the steps of a run. */

import { TensorkilnError } from "../../error.ts";
import { countOf, elementsOf, fromElements, type TensorData } from "../../graph/data.ts";
import { bytesOf, type DType, isHalf } from "../../graph/dtype.ts";
import { formatType } from "../../graph/graph.ts";
import { sameShape } from "../../graph/size.ts";

/** Its keys and its values are vectors of one length. */
export interface HostMap {
  readonly keys: TensorData;
  readonly values: TensorData;
}

/** A tensor of strings holds their numbers: see `strings.ts`. An optional is its content, or undefined. */
export type HostValue = TensorData | HostMap | HostList | undefined;

export const isData = (value: HostValue): value is TensorData => value !== undefined && "dtype" in value;

/** More than the engine spends on a tensor, beside its elements. */
const BYTES_OF_A_VALUE = 512;

export function bytesIn(value: HostValue): number {
  if (value === undefined || value instanceof HostList) return value?.bytes ?? 0;
  return isData(value) ? BYTES_OF_A_VALUE + value.bytes.length : bytesIn(value.keys) + bytesIn(value.values);
}

/** A sequence. It never changes, but a longer one may share its array, so that appending in a loop takes linear time. */
export class HostList {
  readonly length: number;
  readonly bytes: number;
  private readonly shared: HostValue[];

  constructor(items: HostValue[], bytes: number = items.reduce((sum, item) => sum + bytesIn(item), 0)) {
    this.shared = items;
    this.length = items.length;
    this.bytes = bytes;
  }

  get items(): HostValue[] {
    return this.shared.slice(0, this.length);
  }

  at(position: number): HostValue {
    return this.shared[position];
  }

  appended(item: HostValue): HostList {
    const items = this.shared.length === this.length ? this.shared : this.items;
    items.push(item);
    return new HostList(items, this.bytes + bytesIn(item));
  }
}

export const converted = (x: TensorData, dtype: DType): TensorData =>
  x.dtype === dtype ? x : fromElements(dtype, x.shape, elementsOf(x));

export const reshaped = (x: TensorData, shape: readonly number[]): TensorData => ({ ...x, shape });

/** `length` positions of an axis, from `start`. */
export function narrowed({ dtype, shape, bytes }: TensorData, axis: number, start: number, length: number): TensorData {
  const [rows, width] = [countOf(shape.slice(0, axis)), countOf(shape.slice(axis + 1)) * bytesOf(dtype)];
  const rowAt = (row: number): Uint8Array =>
    bytes.subarray((row * shape[axis] + start) * width).subarray(0, length * width);
  const part = {
    dtype,
    shape: shape.with(axis, length),
    bytes: rows === 1 ? rowAt(0) : new Uint8Array(rows * length * width),
  };
  if (rows > 1 && part.bytes.length > 0)
    for (let row = 0; row < rows; row++) part.bytes.set(rowAt(row), row * length * width);
  return part;
}

/** The tensor at one position of an axis, without that axis. */
export const picked = (x: TensorData, axis: number, position: number): TensorData =>
  reshaped(narrowed(x, axis, position, 1), x.shape.toSpliced(axis, 1));

export function joined(given: readonly TensorData[], axis: number): TensorData {
  // A 16-bit float is held in float32 once it has been computed with: see `precision.ts`.
  const dtype = given.find((part) => !isHalf(part.dtype))?.dtype ?? given[0].dtype;
  const parts = given.map((part) => (isHalf(part.dtype) && dtype === "float32" ? converted(part, dtype) : part));
  const others = parts[0].shape.with(axis, 0);
  const stranger =
    parts.find(({ shape }) => !sameShape(shape.toSpliced(axis, 1, 0), others) || shape.length !== others.length) ??
    parts.find((part) => part.dtype !== dtype);
  if (stranger)
    throw new TensorkilnError(
      "shape",
      `${formatType(parts[0])} and ${formatType(stranger)} cannot be joined on axis ${axis}`,
    );
  const bytes = new Uint8Array(parts.reduce((sum, part) => sum + part.bytes.length, 0));
  const rows = countOf(others.slice(0, axis));
  for (let [row, end] = [0, 0]; end < bytes.length; row++) {
    for (const part of parts) {
      const width = part.bytes.length / rows;
      bytes.set(part.bytes.subarray(row * width, (row + 1) * width), end);
      end += width;
    }
  }
  return {
    dtype,
    shape: others.with(
      axis,
      parts.reduce((sum, part) => sum + part.shape[axis], 0),
    ),
    bytes,
  };
}

export const stacked = (parts: readonly TensorData[], axis: number): TensorData =>
  joined(
    parts.map((part) => reshaped(part, part.shape.toSpliced(axis, 0, 1))),
    axis,
  );
