/** Compares a device's tensors with the reference's. */

import { elementsOf, type Scalar, type TensorData } from "../../src/graph/data.ts";
import { type DType, isFloat } from "../../src/graph/dtype.ts";
import { formatType } from "../../src/graph/graph.ts";

/** Whether an element is good enough. `position` is row-major. */
export type Agreement = (actual: Scalar, expected: Scalar, position: number) => boolean;

/** For each float dtype, its significant bits and the exponent of its least normal number. */
const FORMATS = { float16: [11, -14], bfloat16: [8, -126], float32: [24, -126], float64: [53, -1022] };

export const precisionOf = (dtype: DType): number => FORMATS[dtype as keyof typeof FORMATS][0];

/** In the type that computes for the dtype, which for a 16-bit float is float32. */
export const isSubnormal = (value: Scalar, dtype: DType): boolean =>
  value !== 0 && isFloat(dtype) && Math.abs(Number(value)) < 2 ** FORMATS[dtype === "float64" ? dtype : "float32"][1];

export const identical: Agreement = (actual, expected) => Object.is(actual, expected);

/** NaN agrees with NaN, and the sign of a zero is free. */
export const within =
  (tolerance: number): Agreement =>
  (actual, expected) =>
    actual === expected ||
    Object.is(actual, expected) ||
    (tolerance > 0 && Math.abs(Number(actual) - Number(expected)) <= tolerance);

/** Signs must agree too, even those of zeros. */
export const withinUlps =
  (ulps: number, dtype: DType): Agreement =>
  (actual, expected) => {
    const [precision, leastExponent] = FORMATS[dtype as keyof typeof FORMATS];
    const [a, b] = [Number(actual), Number(expected)];
    const ulp = 2 ** (Math.max(Math.floor(Math.log2(Math.abs(b))), leastExponent) + 1 - precision);
    return (
      Object.is(a, b) || (Number.isFinite(b) && Math.sign(1 / a) === Math.sign(1 / b) && Math.abs(a - b) <= ulps * ulp)
    );
  };

/** Describes how two tensors differ, if they do. Elementwise `operands` are shown beside the first wrong element. */
export function difference(
  actual: TensorData,
  expected: TensorData,
  agree: Agreement,
  operands: readonly TensorData[] = [],
): string | undefined {
  if (formatType(actual) !== formatType(expected)) return `${formatType(actual)} should be ${formatType(expected)}`;
  const [a, b] = [elementsOf(actual), elementsOf(expected)];
  if (a.length !== b.length) return `${formatType(actual)} holds ${a.length} elements`;
  const wrong: number[] = [];
  for (let i = 0; i < a.length; i++) if (!agree(a[i], b[i], i)) wrong.push(i);
  if (wrong.length === 0) return undefined;
  const [first] = wrong;
  const show = (value: Scalar): string => (Object.is(value, -0) ? "-0" : String(value));
  const given = operands.length > 0 ? ` for (${operands.map((x) => show(elementsOf(x)[first])).join(", ")})` : "";
  return `element ${first} of ${formatType(actual)} is ${show(a[first])}, not ${show(b[first])}${given}; ${wrong.length} differ`;
}
