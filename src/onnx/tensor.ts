/** Decodes ONNX's `TensorProto`. Raw and floating-point data stay where the file has them. */

import { TensorkilnError } from "../error.ts";
import { byteLengthOf, countOf, elementsOf, fromElements, type TensorData, zeros } from "../graph/data.ts";
import { bytesOf, type DType, isHalf } from "../graph/dtype.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import { dtypeOf, findDType, findFloat8, findPackedType, STRING } from "./element-types.ts";
import { Message } from "./wire.ts";

enum TensorField {
  Dims = 1,
  DataType = 2,
  Floats = 4,
  Int32s = 5,
  Strings = 6,
  Int64s = 7,
  Name = 8,
  Raw = 9,
  Doubles = 10,
  Uint64s = 11,
  ExternalData = 13,
  DataLocation = 14,
}

enum SparseField {
  Values = 1,
  Indices = 2,
  Dims = 3,
}

/** Where a tensor's bytes are, in a file beside the model. */
export interface ExternalRange {
  readonly location: string;
  readonly offset: number;
  readonly length: number;
}

/** Gives the bytes, or fewer where the file ends sooner. If it gives nothing, as when it only takes notes, the tensor has none. */
export type ExternalReader = (range: ExternalRange) => Uint8Array | undefined;

/** A tensor of an element type that is no dtype. Only strings, packed integers and 8-bit floats keep their contents. */
export interface ForeignTensor {
  readonly elementType: number;
  readonly shape: readonly number[];
  readonly packed: TensorData | readonly string[];
}

export interface NamedTensor<Data = TensorData | ForeignTensor> {
  readonly name: string;
  readonly data: Data;
}

/** Reads a `.pb` file that holds one tensor. */
export function parseTensorProto(bytes: Uint8Array): NamedTensor<TensorData> {
  const message = Message.of(bytes);
  if (!message.has(TensorField.DataType)) throw new TensorkilnError("model", "the file is no ONNX tensor");
  const { name, data } = readTensor(message, undefined);
  return { name, data: native(data) };
}

export function readTensor(message: Message, readExternal: ExternalReader | undefined): NamedTensor {
  const name = message.string(TensorField.Name);
  const shape = checkedShape(name, message.integers(TensorField.Dims));
  const elementType = Number(message.integer(TensorField.DataType));
  const read = (dtype: DType, stored: readonly number[]): TensorData => {
    const length = byteLengthOf(dtype, stored);
    const bytes = isExternal(message) ? externalBytes(message, length, readExternal) : inlineBytes(message, dtype);
    if (bytes === undefined) return { dtype, shape: stored, bytes: new Uint8Array() };
    if (bytes.length !== length) {
      throw new TensorkilnError(
        "model",
        `the tensor "${name}" has ${bytes.length} bytes, and its type needs ${length}`,
      );
    }
    return { dtype, shape: stored, bytes: dtype === "bool" ? bytes.map((byte) => Number(byte !== 0)) : bytes };
  };

  const dtype = findDType(elementType);
  if (dtype !== undefined) return { name, data: read(dtype, shape) };
  if (elementType === STRING) {
    const strings = message.strings(TensorField.Strings);
    if (strings.length === countOf(shape)) return { name, data: { elementType, shape, packed: strings } };
    throw new TensorkilnError(
      "model",
      `the tensor "${name}" has ${strings.length} strings, and its shape needs ${countOf(shape)}`,
    );
  }
  const bits = findFloat8(elementType) ? 8 : findPackedType(elementType)?.bits;
  const packed = bits === undefined ? zeros("uint8", [0]) : read("uint8", [Math.ceil((countOf(shape) * bits) / 8)]);
  return { name, data: { elementType, shape, packed } };
}

/** The dense form of a `SparseTensorProto`. */
export function readSparseTensor(message: Message, readExternal: ExternalReader | undefined): NamedTensor {
  const [values, indices] = [SparseField.Values, SparseField.Indices].map((field) => {
    const part = message.message(field);
    if (part === undefined) throw new TensorkilnError("model", "a sparse tensor lacks its values or its indices");
    return readTensor(part, readExternal);
  });
  const shape = checkedShape(values.name, message.integers(SparseField.Dims));
  const { dtype, bytes } = native(values.data);
  if (byteLengthOf(dtype, shape) > MAX_SYMBOL) {
    throw new TensorkilnError("limit", `the sparse tensor "${values.name}" is too large to make dense`);
  }
  const [dense, width] = [zeros(dtype, shape), bytesOf(dtype)];
  const coordinates = elementsOf(native(indices.data));
  // The indices are external data that has not been read yet, so this pass needs only the tensor's type.
  if (coordinates.length < countOf(indices.data.shape)) return { name: values.name, data: dense };
  const extents = indices.data.shape.length === 1 ? [countOf(shape)] : shape;
  for (let i = 0; i * width < bytes.length; i++) {
    const position = extents.reduce((offset, extent, axis) => {
      const coordinate = Number(coordinates[i * extents.length + axis]);
      if (coordinate >= 0 && coordinate < extent) return offset * extent + coordinate;
      throw new TensorkilnError("model", `the sparse tensor "${values.name}" has an index out of range`);
    }, 0);
    dense.bytes.set(bytes.subarray(i * width, (i + 1) * width), position * width);
  }
  return { name: values.name, data: dense };
}

/** The tensor, or the error that names its element type. */
const native = (data: TensorData | ForeignTensor): TensorData =>
  "dtype" in data ? data : zeros(dtypeOf(data.elementType), []);

function checkedShape(name: string, dims: readonly bigint[]): number[] {
  if (dims.every((size) => size >= 0 && size <= MAX_SYMBOL)) return dims.map(Number);
  throw new TensorkilnError("model", `the tensor "${name}" has the impossible shape [${dims.join(", ")}]`);
}

function inlineBytes(message: Message, dtype: DType): Uint8Array {
  if (message.has(TensorField.Raw)) return message.payload(TensorField.Raw);
  if (dtype === "float32") return message.payload(TensorField.Floats);
  if (dtype === "float64") return message.payload(TensorField.Doubles);
  const wide = dtype === "uint32" || dtype === "uint64" ? TensorField.Uint64s : TensorField.Int32s;
  const integers = message.integers(dtype === "int64" ? TensorField.Int64s : wide);
  // A 16-bit float is listed as its bits.
  return fromElements(isHalf(dtype) ? "uint16" : dtype, [integers.length], integers).bytes;
}

const isExternal = (message: Message): boolean => message.integer(TensorField.DataLocation) === 1n;

/** Whether a location is absolute or climbs, as a path or as a URL, which drops white space and decodes dots. */
function leavesFolder(location: string): boolean {
  const bare = location.replace(/[\0- ]/g, "").replace(/%2e/gi, ".");
  return /^$|^[\\/]|^[a-z][a-z\d+.-]*:/i.test(bare) || bare.split(/[\\/]/).includes("..");
}

function externalBytes(
  message: Message,
  length: number,
  readExternal: ExternalReader | undefined,
): Uint8Array | undefined {
  const name = message.string(TensorField.Name);
  const entries = new Map(message.messages(TensorField.ExternalData).map((pair) => [pair.string(1), pair.string(2)]));
  const location = entries.get("location") ?? "";
  const offset = Number(entries.get("offset") ?? 0);
  if (leavesFolder(location)) {
    throw new TensorkilnError("model", `the tensor "${name}" names "${location}", which is outside the model's folder`);
  }
  if (!Number.isSafeInteger(offset) || offset < 0 || Number(entries.get("length") ?? length) < length) {
    throw new TensorkilnError("model", `the tensor "${name}" has an impossible range in "${location}"`);
  }
  if (readExternal === undefined) {
    const advice = "load the model from its path, with that file beside it";
    throw new TensorkilnError("io", `the model's weights are in the external data file "${location}": ${advice}`);
  }
  const bytes = readExternal({ location, offset, length });
  if (bytes === undefined || bytes.length >= length) return bytes?.subarray(0, length);
  const needs = `the tensor "${name}" ends at byte ${offset + length}`;
  throw new TensorkilnError("io", `the external data file "${location}" is cut off: ${needs}`);
}
