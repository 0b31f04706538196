/** NumPy's default dtypes are seldom a model's, so a file's tensor is converted where that is safe. */

import { TensorkilnError } from "../error.ts";
import { elementsOf, fromElements, type Scalar, type TensorData } from "../graph/data.ts";
import { type DType, isBigInt, isFloat } from "../graph/dtype.ts";
import { printable } from "./report.ts";

/** Whether a number and a bigint, or two of either, are the same value. */
const same = (a: Scalar, b: Scalar): boolean => (a >= b && a <= b) || (Number.isNaN(a) && Number.isNaN(b));

/** No value may change, except that `float64` rounds to `float32`, with a note. */
export function converted(name: string, data: TensorData, dtype: DType): TensorData {
  if (data.dtype === dtype) return data;
  const before: ArrayLike<Scalar> = elementsOf(data);
  const storable = (x: Scalar): Scalar => {
    if (isFloat(dtype)) return Number(x);
    const whole = typeof x === "bigint" || Number.isInteger(x) ? x : 0;
    return isBigInt(dtype) ? BigInt(whole) : Number(whole);
  };
  const result = fromElements(dtype, data.shape, Array.from(before, storable));
  const after = elementsOf(result);
  const mayRound = data.dtype === "float64" && dtype === "float32";
  const changed = after.findIndex((x, i) => !same(x, before[i]) && !(mayRound && Number.isFinite(x)));
  if (changed >= 0) {
    const problem = `expected ${dtype}, which cannot hold the ${data.dtype} ${before[changed]} at position ${changed}`;
    throw new TensorkilnError("dtype", `input "${name}" has the wrong dtype: ${problem}`);
  }
  if (mayRound) console.warn(printable(`note: input "${name}" was rounded from float64 to float32`));
  return result;
}
