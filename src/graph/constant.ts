/**
 * The constants of a graph. A large one may be sealed: the compiler then has its number and type and none of its
 * elements, so the code that it writes suits any weights of that type, and can be cached or written on another thread.
 */

import type { TensorData } from "./data.ts";
import type { DType } from "./dtype.ts";

export type Constant = TensorData | Weight;

/** A sealed constant. It may have another shape than the tensor that it stands for, with the same elements. */
export interface Weight {
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Its position among the program's weights. */
  readonly number: number;
  /** The one fact about its elements that the compiler may use: see `hasReducedRange`. */
  readonly reducedRange: boolean;
}

/** Constants up to this size stay readable: enough for the per-channel arithmetic of any layer. */
export const MAX_READABLE_ELEMENTS = 4096;

export const isSealed = (constant: Constant): constant is Weight => "number" in constant;

/** Compiling cannot go on without the elements of this weight, as when a shape is looked up in a large table. */
export class WeightNeeded extends Error {
  readonly number: number;

  constructor(number: number) {
    super(`the elements of weight ${number} are needed to compile`);
    this.number = number;
  }
}

export function unsealed(constant: Constant): TensorData {
  if (isSealed(constant)) throw new WeightNeeded(constant.number);
  return constant;
}

export const seal = (data: TensorData, number: number): Weight => ({
  dtype: data.dtype,
  shape: data.shape,
  number,
  reducedRange: hasReducedRange(data),
});

/** Whether it is `int8` from -64 to 64. Two products of such weights with unsigned bytes then add up within 16 bits. */
export function hasReducedRange(constant: Constant): boolean {
  if (isSealed(constant)) return constant.reducedRange;
  if (constant.dtype !== "int8") return false;
  const { buffer, byteOffset, length } = constant.bytes;
  const elements = new Int8Array(buffer, byteOffset, length);
  const isWithin = (start: number, end: number): boolean =>
    elements.subarray(start, end).every((x) => Math.abs(x) <= 64);
  // Most are tested four at a time, from the first whole word on.
  const first = Math.min(length, -byteOffset & 3);
  const count = (length - first) >> 2;
  const words = count > 0 ? new Int32Array(buffer, byteOffset + first, count) : new Int32Array();
  for (let i = 0; i < count; i++) {
    // A byte whose two highest bits agree is from -64 to 63.
    if (((words[i] ^ (words[i] << 1)) & 0x80808080) === 0) continue;
    for (let at = first + 4 * i; at < first + 4 * i + 4; at++) if (Math.abs(elements[at]) > 64) return false;
  }
  return isWithin(0, first) && isWithin(first + 4 * count, length);
}
