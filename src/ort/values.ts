/** Converts between ONNX Runtime's tensors and ours. */

import { type InferenceSession, Tensor } from "onnxruntime-common";
import { TensorkilnError } from "../error.ts";
import { fromForeignBytes, isShape } from "../formats/bytes.ts";
import { formatDeclared } from "../formats/source-text.ts";
import { byteLengthOf, countOf, fetchDataSync, storageOf, type TensorData, type TensorHandle } from "../graph/data.ts";
import { DTYPES, type DType } from "../graph/dtype.ts";
import type { SourceValue } from "../graph/source.ts";
import { isHandle, isSequence, type Operand, Strings } from "../program/operands.ts";
import { gpuTensor, handleIn, lazyTensor } from "./lazy-tensor.ts";

/** ONNX Runtime's `Tensor` has no bfloat16. */
const SHARED_DTYPES: ReadonlySet<unknown> = new Set(DTYPES.filter((dtype) => dtype !== "bfloat16"));

/** By form and not by class, since a client often has its own copy of onnxruntime-common. */
export const isTensorLike = (value: unknown): value is Tensor =>
  typeof value === "object" && value !== null && "type" in value && "dims" in value;

/** A view of the tensor's elements. `role` and `name` are for messages. */
function viewOf(tensor: unknown, role: "input" | "output", name: string): TensorData {
  if (!isTensorLike(tensor)) throw new TensorkilnError("argument", `${role} "${name}" is not an ONNX Runtime Tensor`);
  if (tensor.location === "none") throw new TensorkilnError("disposed", `${role} "${name}" has been disposed`);
  if (tensor.location === "gpu-buffer") {
    throw new TensorkilnError(
      "argument",
      `${role} "${name}" is in a GPU buffer that no session here gave; await its getData() first`,
    );
  }
  const { type, dims, data } = tensor;
  if (!SHARED_DTYPES.has(type)) {
    throw new TensorkilnError("dtype", `${role} "${name}" has the dtype ${type}, which is not supported`);
  }
  // Clients assign to `dims`, and a buffer can be transferred away, so the constructor's own check is not enough.
  if (!ArrayBuffer.isView(data) || !isShape(dims) || data.byteLength !== byteLengthOf(type as DType, dims)) {
    throw new TensorkilnError("shape", `${role} "${name}" has dims [${dims}], but ${data?.length} elements of data`);
  }
  return fromForeignBytes(type as DType, dims.slice(), new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
}

export function borrow(feed: unknown, input: SourceValue): Operand {
  const { name, foreign } = input;
  if (foreign !== undefined) {
    if (Array.isArray(feed)) return feed.map((item) => borrow(item, input));
    if (feed === null || feed instanceof Map) return feed && new Map(feed);
    if (isTensorLike(feed) && feed.type === "string") {
      const { dims, data } = feed;
      if (isShape(dims) && Array.isArray(data) && data.length === countOf(dims))
        return new Strings(dims.slice(), data.slice());
      throw new TensorkilnError("shape", `input "${name}" has dims [${dims}], but ${data?.length} elements of data`);
    }
  }
  return handleIn(feed as Tensor) ?? viewOf(feed, "input", name);
}

/** onnxruntime-node has only tensors, and so do its types. Here a sequence is an array, a map a `Map`, and an empty optional null. */
export function toOrtValue(result: Operand, name: string): Tensor {
  if (isHandle(result)) return toOrtTensor(result, name);
  if (result instanceof Strings) return new Tensor("string", result.elements, result.shape.slice());
  return (isSequence(result) ? result.map((item) => toOrtValue(item, name)) : result) as unknown as Tensor;
}

function toOrtTensor(result: TensorHandle, name: string): Tensor {
  const { dtype, shape } = result;
  if (dtype === "bfloat16") {
    throw new TensorkilnError("dtype", `output "${name}" is bfloat16, which only the main tensorkiln API can return`);
  }
  if (result.remote) return (result.remote.gpuBuffer ? gpuTensor : lazyTensor)(dtype, result);
  const { bytes } = result;
  // Clients reach for `data.buffer`, and expect it to hold that tensor alone.
  const alone = bytes.length === bytes.buffer.byteLength ? result : { dtype, shape, bytes: bytes.slice() };
  return new Tensor(dtype, storageOf(alone), shape.slice());
}

/** Fills a tensor that the caller made ready for an output. */
export function copyInto(target: Tensor, result: Operand, name: string): Tensor {
  if (!isHandle(result))
    throw new TensorkilnError("dtype", `output "${name}" has no bytes to put in a tensor; fetch it with null`);
  const ready = viewOf(target, "output", name);
  if (formatDeclared(ready) !== formatDeclared(result)) {
    const message = `output "${name}" is ${formatDeclared(result)}, but the tensor given for it is ${formatDeclared(ready)}`;
    throw new TensorkilnError(ready.dtype === result.dtype ? "shape" : "dtype", message);
  }
  const { buffer, byteOffset } = target.data as Uint8Array;
  new Uint8Array(buffer, byteOffset).set(fetchDataSync(result).bytes);
  return target;
}

/** As in onnxruntime-node, a free axis has an empty name, and an unknown rank an empty shape. */
export function toMetadata({ name, dtype, shape = [], foreign }: SourceValue): InferenceSession.ValueMetadata {
  const type = foreign === "string tensor" ? "string" : dtype;
  if (type === undefined) return { name, isTensor: false };
  return { name, isTensor: true, type: type as Tensor.Type, shape: shape.map((size) => size ?? "") };
}
