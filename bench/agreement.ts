/** How far one runtime's outputs are from another's. */

import type { Tensors } from "./models.ts";

/** The greatest relative L2 error of any output. It is infinite if names, dtypes or shapes differ, or for a NaN. */
export function relativeError(actual: Tensors, expected: Tensors): number {
  const errors = Object.entries(expected).map(([name, { type, dims, data }]) => {
    const found = actual[name];
    if (found?.type !== type || String(found.dims) !== String(dims)) return Infinity;
    let [difference, magnitude] = [0, 0];
    for (let i = 0; i < data.length; i++) {
      difference += (Number(found.data[i]) - Number(data[i])) ** 2;
      magnitude += Number(data[i]) ** 2;
    }
    return difference === 0 ? 0 : Math.sqrt(difference / magnitude) || Infinity;
  });
  return Math.max(...errors);
}
