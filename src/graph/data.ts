/** Concrete tensors, on the host or a GPU, and the conversions between their bytes and JavaScript values. */

import { bytesOf, type DType, isBigInt, isHalf, isInteger } from "./dtype.ts";
import { narrow, widen } from "./half.ts";

/**
 * Row-major, little-endian elements, never changed once made. The bytes may be unaligned, so that weights can stay
 * where a model file has them. A boolean is a byte that is exactly 0 or 1.
 */
export interface TensorData {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly bytes: Uint8Array;
  readonly remote?: undefined;
}

/** A tensor whose bytes are made on demand: a GPU holds or is computing its elements, or they lie in a larger buffer. */
export interface RemoteTensor {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly remote: Remote;
}

/** What a run takes and gives. `fetchData` and `fetchDataSync` get at the elements, wherever they are. */
export type TensorHandle = TensorData | RemoteTensor;

/** The memory of a `RemoteTensor`. */
export interface Remote {
  /** The name of the device. */
  readonly device: string;
  /** Whether the host has the bytes too, so that fetching them costs nothing. */
  readonly fetched: boolean;
  /** On a GPU, the API's own handle of the buffer. */
  readonly gpuBuffer?: unknown;
  /** Downloads the bytes, once. Rejects with the error of any run that the tensor depends on. */
  fetch(): Promise<Uint8Array>;
  /** The same, with the thread waiting. Where it cannot wait, this throws `WouldBlock`. */
  fetchSync(): Uint8Array;
  /** Frees the GPU's memory. Unless the bytes have been fetched, a later use is a `disposed` error. */
  dispose(): void;
}

/** One element: a bigint for the 64-bit integers, 0 or 1 for a boolean, and otherwise a number. */
export type Scalar = number | bigint;

const STORAGE = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
} as const;

export type TypedArray =
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

export const countOf = (shape: readonly number[]): number => shape.reduce((count, size) => count * size, 1);

export const byteLengthOf = (dtype: DType, shape: readonly number[]): number => countOf(shape) * bytesOf(dtype);

export function zeros(dtype: DType, shape: readonly number[]): TensorData {
  return { dtype, shape, bytes: new Uint8Array(byteLengthOf(dtype, shape)) };
}

/** Whether the elements can be had with no download. */
export const isOnHost = ({ remote }: TensorHandle): boolean => remote?.fetched !== false;

/** Whether an integer tensor is known, with no download, to hold nothing but ones. A mask with no padding does. */
export const isAllOnes = (tensor: TensorHandle): boolean =>
  isInteger(tensor.dtype) && isOnHost(tensor) && !storageOf(fetchDataSync(tensor)).some((x: Scalar) => Number(x) !== 1);

/** The tensor on the host, with no tie to a GPU. */
export const fetchData = async (tensor: TensorHandle): Promise<TensorData> =>
  tensor.remote ? { dtype: tensor.dtype, shape: tensor.shape, bytes: await tensor.remote.fetch() } : tensor;

/** Brings tensors to the host, and frees their memory on a GPU. */
export async function fetchAll(tensors: readonly TensorHandle[]): Promise<TensorData[]> {
  try {
    return await Promise.all(tensors.map(fetchData));
  } finally {
    for (const { remote } of tensors) remote?.dispose();
  }
}

/** `fetchData`, with the thread waiting for any download. */
export const fetchDataSync = (tensor: TensorHandle): TensorData =>
  tensor.remote ? { dtype: tensor.dtype, shape: tensor.shape, bytes: tensor.remote.fetchSync() } : tensor;

/** Wraps an array of the dtype's storage type without a copy. */
export function fromStorage(dtype: DType, shape: readonly number[], storage: ArrayBufferView): TensorData {
  return { dtype, shape, bytes: new Uint8Array(storage.buffer, storage.byteOffset, storage.byteLength) };
}

/** The elements as they are stored, so 16-bit floats come as their bits. A view, unless the bytes are unaligned. */
export function storageOf({ dtype, bytes }: TensorData): TypedArray {
  const aligned = bytes.byteOffset % bytesOf(dtype) === 0 ? bytes : new Uint8Array(bytes);
  return new STORAGE[dtype](aligned.buffer as ArrayBuffer, aligned.byteOffset, aligned.length / bytesOf(dtype));
}

/** The elements as values: like `storageOf`, but 16-bit floats are widened into a new `Float32Array`. */
export function elementsOf(data: TensorData): TypedArray {
  const storage = storageOf(data);
  return isHalf(data.dtype) ? Float32Array.from(storage as Uint16Array, (bits) => widen(data.dtype, bits)) : storage;
}

/** Stores values, rounding floats to nearest and wrapping integers. Values for an integer dtype must be whole. */
export function fromElements(dtype: DType, shape: readonly number[], elements: ArrayLike<Scalar>): TensorData {
  const data = zeros(dtype, shape);
  const storage = storageOf(data);
  const store = storer(dtype);
  for (let i = 0; i < storage.length; i++) storage[i] = store(elements[i]);
  return data;
}

export const scalarData = (dtype: DType, value: Scalar): TensorData => fromElements(dtype, [], [value]);

function storer(dtype: DType): (value: Scalar) => Scalar {
  if (dtype === "bool") return (value) => (Number(value) === 0 ? 0 : 1);
  if (isHalf(dtype)) return (value) => narrow(dtype, Number(value));
  return isBigInt(dtype) ? BigInt : Number;
}
