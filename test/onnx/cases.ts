/** Tables of single operators to compare with ONNX Runtime, and operands for them. */

import { test } from "vitest";
import type { Scalar, TensorData } from "../../src/graph/data.ts";
import type { DType } from "../../src/graph/dtype.ts";
import { expectLikePeer } from "./run.ts";
import { type AttributeSpec, node, type TensorSpec, tensor } from "./write.ts";

interface Extras {
  opset?: number;
  outputs?: number | string[];
}

/** The first operand is an input, and the others are weights unless `fed` wraps them. */
export type Case = [
  operator: string,
  operands: (TensorSpec | undefined)[],
  attributes?: Record<string, AttributeSpec>,
  extras?: Extras,
];

const fedOperands = new WeakSet<TensorSpec>();
export const fed = (data: TensorData): TensorData => {
  fedOperands.add(data);
  return data;
};

export function check(cases: Case[]): void {
  test.each(cases.map((entry, i) => [`${entry[0]} ${i}`, entry] as const))(
    "%s",
    (_, [operator, operands, attributes, extras]) => {
      const names = operands.map((operand, i) => (operand ? `x${i}` : ""));
      const entries = (inputs: boolean) =>
        Object.fromEntries(
          operands.flatMap((data, i) =>
            data && (i === 0 || fedOperands.has(data)) === inputs ? [[names[i], data]] : [],
          ),
        );
      const wanted = extras?.outputs ?? 1;
      const outputs = Array.isArray(wanted) ? wanted : Array.from({ length: wanted }, (_, i) => `y${i}`);
      const nodes = [node(operator, names, outputs, attributes)];
      return expectLikePeer(
        { opset: extras?.opset ?? 21, outputs: outputs.filter(Boolean), constants: entries(false), nodes },
        entries(true),
      );
    },
  );
}

export const scalar = (dtype: DType, value: Scalar) => tensor(dtype, [], [value]);
export const floats = (...elements: number[]) => tensor("float32", [elements.length], elements);
export const int32s = (...elements: number[]) => tensor("int32", [elements.length], elements);
export const bytes = (dtype: DType, ...shape: number[]) =>
  tensor(dtype, shape, (i) => (i * 89 + 17 * shape.length + (i >> 3)) % 251);
/** Small enough that the peer's 16-bit sums of pairs of products do not saturate. */
export const weights8 = (...shape: number[]) => tensor("int8", shape, (i) => ((i * 37) % 101) - 50);
export const positive = (...shape: number[]) => tensor("float32", shape, (i) => 0.01 + ((i * 7) % 11) / 97);
export const four = (dtype: "int4" | "uint4", ...shape: number[]): TensorSpec => ({
  dtype,
  shape,
  bytes: bytes("uint8", Math.ceil(shape.reduce((a, b) => a * b, 1) / 2)).bytes,
});
