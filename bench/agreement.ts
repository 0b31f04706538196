/** How far one runtime's outputs are from another's. */

import type { Tensors } from "./models.ts";

/** Relative to the expected vector's length. It is infinite for a NaN. */
export function l2Error(actual: ArrayLike<number | bigint>, expected: ArrayLike<number | bigint>): number {
  let [difference, magnitude] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    difference += (Number(actual[i]) - Number(expected[i])) ** 2;
    magnitude += Number(expected[i]) ** 2;
  }
  return difference === 0 ? 0 : Math.sqrt(difference / magnitude) || Infinity;
}

/** The greatest `l2Error` of any output. It is infinite if names, dtypes or shapes differ. */
export function relativeError(actual: Tensors, expected: Tensors): number {
  const errors = Object.entries(expected).map(([name, { type, dims, data }]) => {
    const found = actual[name];
    return found?.type === type && String(found.dims) === String(dims) ? l2Error(found.data, data) : Infinity;
  });
  return Math.max(...errors);
}
