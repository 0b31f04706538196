/** Where the elements of a strided view lie in a row-major tensor. */

import { countOf } from "../../graph/data.ts";

export const stridesOf = (shape: readonly number[]): number[] => shape.map((_, axis) => countOf(shape.slice(axis + 1)));

/** `start + Σ index[axis]·strides[axis]` for each index of `shape`, in row-major order. */
export function offsetsOf(shape: readonly number[], strides: readonly number[], start = 0): Uint32Array {
  const offsets = new Uint32Array(countOf(shape));
  if (offsets.length === 0) return offsets;
  offsets[0] = start;
  let filled = 1;
  // Each step along an axis repeats the block that the axes after it have filled, one stride further on.
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    const [end, stride] = [filled * shape[axis], strides[axis]];
    for (let i = filled; i < end; i++) offsets[i] = offsets[i - filled] + stride;
    filled = end;
  }
  return offsets;
}
