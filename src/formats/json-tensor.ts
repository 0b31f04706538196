/**
 * Tensors in JSON: nested arrays, or `{ "dtype", "shape", "data" }`. What JSON has no number for is a string: "NaN",
 * "Infinity", "-Infinity", "-0", and integers beyond 2^53.
 */

import { TensorkilnError } from "../error.ts";
import { countOf, elementsOf, fromElements, type Scalar, type TensorData } from "../graph/data.ts";
import { DTYPES, type DType, integerRange, isFloat } from "../graph/dtype.ts";
import { decodeText, isRecord, isShape } from "./bytes.ts";

export interface JsonTensor {
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Flat, in row-major order. */
  readonly data: readonly (number | boolean | string)[];
}

export const TENSOR_FIELDS: readonly string[] = ["dtype", "shape", "data"];

const isWholeText = (item: unknown): boolean => typeof item === "string" && /^-?\d+$/.test(item);

/** A string, which is passed over, or else a bare value that `JSON.parse` would refuse or round. */
const STRING_OR_FRAGILE = /"[^"\\]*(?:\\.[^"\\]*)*"|(NaN|-?Infinity|(?<![\d.eE+-])-?\d{16,}(?![\d.eE]))/g;

/** Python writes NaN, infinities and 64-bit integers bare, so they are quoted before the text is parsed. */
export function parseTensorJson(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(decodeText(bytes).replace(STRING_OR_FRAGILE, (match, bare) => (bare ? `"${bare}"` : match)));
  } catch (cause) {
    throw new TensorkilnError("io", `not valid JSON: ${(cause as Error).message}`, { cause });
  }
}

export function tensorToJson(tensor: TensorData): JsonTensor {
  const spell = (element: Scalar): number | boolean | string => {
    if (tensor.dtype === "bool") return element === 1;
    if (typeof element === "bigint") return Number.isSafeInteger(Number(element)) ? Number(element) : String(element);
    return numberToJson(element);
  };
  return { dtype: tensor.dtype, shape: tensor.shape, data: Array.from(elementsOf(tensor) as ArrayLike<Scalar>, spell) };
}

export function numberToJson(value: number): number | string {
  if (Object.is(value, -0)) return "-0";
  return Number.isFinite(value) ? value : String(value);
}

/** The number for one of `numberToJson`'s strings. */
export const spelledNumber = (text: unknown): number | undefined =>
  typeof text === "string" && ["NaN", "Infinity", "-Infinity", "-0"].includes(text) ? Number(text) : undefined;

/** `expected` is the dtype of a tensor that states none. With neither, booleans are `bool` and numbers `float32`. */
export function tensorFromJson(json: unknown, expected?: DType): TensorData {
  const fields: Record<string, unknown> = isRecord(json) ? json : { data: json };
  const stray = Object.keys(fields).find((key) => !TENSOR_FIELDS.includes(key));
  if (stray !== undefined || fields.data === undefined) {
    const problem = stray === undefined ? 'has no "data"' : `has the unknown field ${JSON.stringify(stray)}`;
    throw new TensorkilnError("io", `a tensor is nested arrays or { "dtype", "shape", "data" }, and this ${problem}`);
  }
  const nested = flatten(fields.data);
  const shape = fields.shape ?? nested.shape;
  if (!isShape(shape)) throw new TensorkilnError("shape", `${JSON.stringify(shape)} is not a shape`);
  const fits =
    nested.shape.length > 1 ? String(nested.shape) === String(shape) : countOf(shape) === nested.items.length;
  if (!fits) {
    throw new TensorkilnError(
      "shape",
      `the shape is [${shape.join(", ")}], but the data is [${nested.shape.join(", ")}]`,
    );
  }
  const named = fields.dtype ?? expected ?? (typeof nested.items[0] === "boolean" ? "bool" : "float32");
  const dtype = DTYPES.find((candidate) => candidate === named);
  if (dtype === undefined) {
    throw new TensorkilnError("dtype", `${JSON.stringify(named)} is not a dtype; they are ${DTYPES.join(", ")}`);
  }
  return fromElements(dtype, shape, nested.items.map(isFloat(dtype) ? floatReader(dtype) : integerReader(dtype)));
}

function flatten(data: unknown): { shape: number[]; items: unknown[] } {
  const shape: number[] = [];
  let items = [data];
  while (items.some(Array.isArray)) {
    const lengths = new Set(items.map((item) => (Array.isArray(item) ? item.length : "no array")));
    if (lengths.size > 1) {
      const [first, second] = lengths;
      throw new TensorkilnError("shape", `the arrays along axis ${shape.length} differ in length: ${first}, ${second}`);
    }
    shape.push((items[0] as unknown[]).length);
    items = items.flat();
  }
  return { shape, items };
}

type ElementReader = (item: unknown, position: number) => Scalar;

const misfit = (item: unknown, position: number, problem: string): TensorkilnError =>
  new TensorkilnError("dtype", `element ${position}, ${JSON.stringify(item)}, ${problem}`);

function floatReader(dtype: DType): ElementReader {
  return (item, position) => {
    const value = typeof item === "number" || isWholeText(item) ? Number(item) : spelledNumber(item);
    if (value === undefined) throw misfit(item, position, `is not a number, as ${dtype} needs`);
    return value;
  };
}

function integerReader(dtype: DType): ElementReader {
  const [least, greatest] = integerRange(dtype);
  return (item, position) => {
    if (Number.isInteger(item) && !Number.isSafeInteger(item)) {
      throw misfit(item, position, "is too large for a JSON number to keep every digit; write it as a string");
    }
    const whole = Number.isInteger(item) || typeof item === "boolean" || isWholeText(item);
    if (!whole) throw misfit(item, position, `is not a whole number, as ${dtype} needs`);
    const value = BigInt(item as number | boolean | string);
    if (value < least || value > greatest) throw misfit(item, position, `is outside the range of ${dtype}`);
    return value;
  };
}
