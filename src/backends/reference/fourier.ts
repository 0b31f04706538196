/** The discrete Fourier transform of any length, in float64, by Cooley and Tukey's splitting on each prime factor. */

import { elementsOf, fromElements, type TensorData } from "../../graph/data.ts";

function leastFactor(count: number): number {
  for (let factor = 2; factor * factor <= count; factor++) if (count % factor === 0) return factor;
  return count;
}

/** `x` is [..., length, 2]. Arrays hold each real part before its imaginary part, and positions count pairs. */
export function fourier(x: TensorData, inverse: boolean): TensorData {
  const length = x.shape[x.shape.length - 2];
  const input = Float64Array.from(elementsOf(x) as ArrayLike<number>);
  const [output, terms] = [new Float64Array(input.length), new Float64Array(2 * length)];
  const turn = ((inverse ? 2 : -2) * Math.PI) / length;
  const roots = terms.map((_, i) => (i % 2 === 0 ? Math.cos : Math.sin)(turn * (i >> 1)));

  /** Transforms the elements of the row that lie `stride` apart, from `from`, into a run at `to`. */
  const transform = (from: number, stride: number, to: number): void => {
    const count = length / stride;
    if (count === 1) {
      output[2 * to] = input[2 * from];
      output[2 * to + 1] = input[2 * from + 1];
      return;
    }
    const radix = leastFactor(count);
    const part = count / radix;
    for (let j = 0; j < radix; j++) transform(from + j * stride, stride * radix, to + j * part);
    for (let i = 0; i < 2 * count; i++) terms[i] = output[2 * to + i];
    for (let k = 0; k < count; k++) {
      let [real, imaginary] = [0, 0];
      for (let j = 0; j < radix; j++) {
        const [term, root] = [2 * (j * part + (k % part)), 2 * ((j * k) % count) * stride];
        real += terms[term] * roots[root] - terms[term + 1] * roots[root + 1];
        imaginary += terms[term] * roots[root + 1] + terms[term + 1] * roots[root];
      }
      output[2 * (to + k)] = real;
      output[2 * (to + k) + 1] = imaginary;
    }
  };
  for (let row = 0; 2 * row < input.length; row += length) transform(row, 1, row);
  return fromElements(x.dtype, x.shape, inverse ? output.map((part) => part / length) : output);
}
