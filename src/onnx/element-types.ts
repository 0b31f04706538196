/** ONNX's codes for element types. */

import { TensorkilnError } from "../error.ts";
import { DTYPES, type DType } from "../graph/dtype.ts";

/** By code, as in `TensorProto.DataType`. */
const ELEMENT_TYPES: readonly string[] = [
  ...["undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16"],
  ...["float64", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn", "float8e4m3fnuz"],
  ...["float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2"],
];

export const elementTypeName = (code: number): string => ELEMENT_TYPES[code] ?? `type ${code}`;

export const elementTypeCode = (name: string): number => ELEMENT_TYPES.indexOf(name);

/** From a name of `TensorProto.DataType`, such as "FLOAT". */
export const codeOfSpelling = (name: string): number =>
  elementTypeCode(name === "FLOAT" ? "float32" : name === "DOUBLE" ? "float64" : name.toLowerCase());

const DTYPE_OF_CODE = ELEMENT_TYPES.map((name) => DTYPES.find((dtype) => dtype === name));

export const findDType = (code: number): DType | undefined => DTYPE_OF_CODE[code];

export function dtypeOf(code: number): DType {
  const dtype = findDType(code);
  if (dtype === undefined) throw new TensorkilnError("unsupported", `${elementTypeName(code)} is not supported`);
  return dtype;
}

/** An integer of less than a byte. Files pack them, lowest bits first, and graphs widen each to `dtype`. */
export interface PackedType {
  readonly bits: number;
  readonly dtype: "int8" | "uint8";
}

export function findPackedType(code: number): PackedType | undefined {
  const match = /^(u?int)([24])$/.exec(elementTypeName(code));
  return match ? { bits: Number(match[2]), dtype: match[1] === "int" ? "int8" : "uint8" } : undefined;
}

export const STRING: number = elementTypeCode("string");

/** A float of one byte. Graphs widen each to float32. */
export interface Float8 {
  readonly fractionBits: number;
  readonly bias: number;
  /** Which bytes are no finite number: those of the greatest exponent as in IEEE 754, of the greatest magnitude, or of -0. */
  readonly reserved: "exponent" | "magnitude" | "negative zero";
}

const FLOAT8: Readonly<Record<string, Float8>> = {
  float8e4m3fn: { fractionBits: 3, bias: 7, reserved: "magnitude" },
  float8e4m3fnuz: { fractionBits: 3, bias: 8, reserved: "negative zero" },
  float8e5m2: { fractionBits: 2, bias: 15, reserved: "exponent" },
  float8e5m2fnuz: { fractionBits: 2, bias: 16, reserved: "negative zero" },
};

export const findFloat8 = (code: number): Float8 | undefined => FLOAT8[elementTypeName(code)];
