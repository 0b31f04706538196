/** What a runner takes and gives. Most models have only tensors at their edge. */

import type { Scalar, TensorHandle } from "../graph/data.ts";

export class Strings {
  readonly shape: readonly number[];
  /** In row-major order. */
  readonly elements: readonly string[];

  constructor(shape: readonly number[], elements: readonly string[]) {
    this.shape = shape;
    this.elements = elements;
  }
}

export type ModelMap = ReadonlyMap<string | Scalar, string | Scalar>;

/** An array is a sequence, and null an optional with no content. */
export type Operand = TensorHandle | Strings | ModelMap | readonly Operand[] | null;

export const isHandle = (operand: Operand): operand is TensorHandle => operand !== null && "dtype" in operand;

export const isSequence = (operand: Operand): operand is readonly Operand[] => Array.isArray(operand);

/** The same with each tensor replaced, in sequences too. */
export const mapHandles = (operand: Operand, replace: (tensor: TensorHandle) => TensorHandle): Operand =>
  isHandle(operand)
    ? replace(operand)
    : isSequence(operand)
      ? operand.map((item) => mapHandles(item, replace))
      : operand;

export const handlesIn = (operand: Operand): TensorHandle[] =>
  isHandle(operand) ? [operand] : isSequence(operand) ? operand.flatMap(handlesIn) : [];
