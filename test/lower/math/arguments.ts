/** The arguments at which the math functions are tested. */

import { fromElements, type TensorData } from "../../../src/graph/data.ts";
import type { DType } from "../../../src/graph/dtype.ts";
import { Random } from "../../random.ts";

const SAMPLES = 20_000;
export const vector = (dtype: DType, values: number[]): TensorData => fromElements(dtype, [values.length], values);

/** Every magnitude, the range where the functions bend, where exp ends, and next to the zeros of sin and cos. */
export function argumentsFor(dtype: "float32" | "float64", seed: number): TensorData {
  const random = new Random(seed);
  const [least, greatest] = dtype === "float32" ? [-149, 128] : [-1074, 1024];
  const draws = [
    () => 2 ** random.real(least, greatest),
    () => 2 ** random.real(-30, 30),
    () => random.real(0, 1.5),
    () => random.real(0, 7),
    () => random.real(0, -least * Math.LN2 + 2),
    () => (Math.PI / 2) * Math.round(2 ** random.real(0, 24)),
  ];
  // The numbers of each format that lie closest to a multiple of π/2.
  const hardest = dtype === "float32" ? 16367173 * 2 ** 72 : 6381956970095103 * 2 ** 797;
  return vector(dtype, [
    hardest,
    ...Array.from({ length: SAMPLES }, () => random.pick([1, -1]) * random.pick(draws)()),
  ]);
}
