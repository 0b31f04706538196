/** Between JavaScript values and tensor data. Both directions copy. */

import { TensorkilnError } from "../error.ts";
import {
  countOf,
  elementsOf,
  fromElements,
  fromStorage,
  type Scalar,
  type TensorData,
  type TypedArray,
} from "../graph/data.ts";
import { DTYPES, type DType, integerRange, isHalf, isInteger } from "../graph/dtype.ts";
import { formatShape } from "../graph/size.ts";
import { spell } from "./plain-data.ts";

/** One element as JavaScript has it: a boolean for `bool`, a bigint for the 64-bit integers, and otherwise a number. */
export type Element = number | bigint | boolean;
export type NestedArray = Element | NestedArray[];
export type Literal = Element | TypedArray | Uint8ClampedArray | readonly Literal[];

const ARRAY_DTYPES: Readonly<Record<string, DType>> = {
  Int8Array: "int8",
  Int16Array: "int16",
  Int32Array: "int32",
  BigInt64Array: "int64",
  Uint8Array: "uint8",
  Uint8ClampedArray: "uint8",
  Uint16Array: "uint16",
  Uint32Array: "uint32",
  BigUint64Array: "uint64",
  Float16Array: "float16",
  Float32Array: "float32",
  Float64Array: "float64",
};

const dtypeOfArray = (value: unknown): DType | undefined =>
  ArrayBuffer.isView(value) ? ARRAY_DTYPES[(value as TypedArray)[Symbol.toStringTag]] : undefined;

export const isElement = (value: unknown): value is Element =>
  typeof value === "number" || typeof value === "bigint" || typeof value === "boolean";

export function checkDType(operation: string, dtype: DType): DType {
  if (DTYPES.includes(dtype)) return dtype;
  throw new TensorkilnError("dtype", `${operation}: ${spell(dtype)} is not a dtype; they are ${DTYPES.join(", ")}`);
}

/** A typed array that already has `dtype`, or for which none is asked, is copied as it is. */
export function parseLiteral(operation: string, literal: Literal, dtype: DType | undefined): TensorData {
  const own = dtypeOfArray(literal);
  if (own !== undefined && (dtype ?? own) === own) {
    const { bytes, shape } = fromStorage(own, [(literal as TypedArray).length], literal as TypedArray);
    return { dtype: own, shape, bytes: new Uint8Array(bytes) };
  }
  const { shape, elements, natural } = flattenLiteral(operation, literal);
  const target = checkDType(operation, dtype ?? natural);
  if (!isInteger(target)) return fromElements(target, shape, elements as Scalar[]);
  const range = integerRange(target);
  return fromElements(
    target,
    shape,
    elements.map((element) => toInteger(operation, element, target, range)),
  );
}

/** `natural` is the dtype that the elements have when none is asked for. */
function flattenLiteral(operation: string, literal: Literal): { shape: number[]; elements: Element[]; natural: DType } {
  const isList = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || !!dtypeOfArray(value);
  const shape: number[] = [];
  for (let first: unknown = literal; isList(first); first = first[0]) shape.push(first.length);

  const elements: Element[] = [];
  const dtypes = new Set<DType>();
  const visit = (value: unknown, depth: number, dtype: DType | undefined): void => {
    if (!isList(value) && !isElement(value)) {
      throw new TensorkilnError(
        "argument",
        `${operation}: ${spell(value)} is not a tensor, a number or an array of numbers`,
      );
    }
    if ((isList(value) ? value.length : undefined) !== shape[depth]) {
      const found = isList(value) ? `an array of ${value.length}` : spell(value);
      throw new TensorkilnError("shape", `${operation}: ${found} at depth ${depth} does not fit ${formatShape(shape)}`);
    }
    if (isList(value)) {
      const own = dtypeOfArray(value);
      for (let i = 0; i < value.length; i++) visit(value[i], depth + 1, own);
    } else {
      elements.push(value);
      dtypes.add(dtype ?? naturalDType(value));
    }
  };
  visit(literal, 0, undefined);
  if (dtypes.size > 1) dtypes.delete("bool");
  if (dtypes.size === 1) return { shape, elements, natural: [...dtypes][0] };
  const whole = dtypes.has("int64") && elements.every((item) => typeof item !== "number" || Number.isInteger(item));
  return { shape, elements, natural: whole ? "int64" : dtypes.has("float64") ? "float64" : "float32" };
}

export const naturalDType = (element: Element): DType =>
  typeof element === "number" ? "float32" : typeof element === "bigint" ? "int64" : "bool";

/** An integer must fit. Any other number is cast: it truncates and saturates, and NaN gives 0. */
function toInteger(operation: string, element: Element, dtype: DType, [least, greatest]: readonly bigint[]): Scalar {
  const value = typeof element === "boolean" ? Number(element) : element;
  const whole = typeof value === "bigint" || Number.isInteger(value);
  if (value >= least && value <= greatest) return whole ? value : Math.trunc(value);
  if (whole) throw new TensorkilnError("dtype", `${operation}: ${value} does not fit in ${dtype}`);
  return Number.isNaN(value) ? 0 : value < least ? least : greatest;
}

/** 16-bit floats come as a `Float32Array`, and booleans as a `Uint8Array`. */
export const toTypedArray = (data: TensorData): TypedArray =>
  isHalf(data.dtype) ? elementsOf(data) : elementsOf(data).slice();

export function toNestedArray(data: TensorData): NestedArray {
  const elements = elementsOf(data);
  const nest = (axis: number, start: number): NestedArray => {
    if (axis === data.shape.length) return data.dtype === "bool" ? elements[start] !== 0 : elements[start];
    const stride = countOf(data.shape.slice(axis + 1));
    return Array.from({ length: data.shape[axis] }, (_, i) => nest(axis + 1, start + i * stride));
  };
  return nest(0, 0);
}
