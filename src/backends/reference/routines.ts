/** The operations that are no kernels. Every device runs them here. */

import { elementsOf, fromStorage, type Scalar, type TensorData } from "../../graph/data.ts";
import type { Routine } from "../../graph/routines.ts";

export function runRoutine(routine: Routine, inputs: readonly TensorData[]): TensorData[] {
  switch (routine.name) {
    case "argsort":
      return [argsort(inputs[0], routine.descending)];
  }
}

/** Orders numbers upwards, with NaN last. */
function ascending(a: Scalar, b: Scalar): number {
  if (a < b) return -1;
  return a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
}

function argsort(x: TensorData, descending: boolean): TensorData {
  const [elements, length, direction] = [elementsOf(x), x.shape.at(-1) ?? 1, descending ? -1 : 1];
  const positions = new Int32Array(elements.length).map((_, i) => i % length);
  for (let start = 0; start < positions.length; start += length) {
    const row = positions.subarray(start, start + length);
    row.sort((i, j) => direction * ascending(elements[start + i], elements[start + j]) || i - j);
  }
  return fromStorage("int32", x.shape, positions);
}
