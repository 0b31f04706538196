/** ONNX Runtime tensors whose `data` is made only if someone reads it. Most of a key-value cache is only ever fed back. */

import { Tensor } from "onnxruntime-common";
import { countOf, fetchData, fetchDataSync, type RemoteTensor, storageOf } from "../graph/data.ts";
import { sameShape } from "../graph/size.ts";

/** Until its `data` is read or set. After that the client may have changed it. */
const handles = new WeakMap<Tensor, RemoteTensor>();

/** onnxruntime-common keeps the elements in this field, and all its methods read them there. */
const FIELD = "cpuData";

function settle(this: Tensor, value: unknown): void {
  handles.delete(this);
  Object.defineProperty(this, FIELD, { value, writable: true });
}

function make(this: Tensor): unknown {
  // A copy, since a run that is waiting for its code may yet read the handle.
  const elements = storageOf(fetchDataSync(handles.get(this) as RemoteTensor)).slice();
  // The constructor chooses the kind of array, which for float16 depends on the engine.
  settle.call(this, new Tensor(this.type, elements).data);
  return Reflect.get(this, FIELD);
}

export function lazyTensor(type: Tensor.Type, handle: RemoteTensor): Tensor {
  const { dtype, shape } = handle;
  const tensor = new Tensor(type, storageOf({ dtype, shape: [0], bytes: new Uint8Array() }), [0]);
  handles.set(tensor, handle);
  Object.assign(tensor, { dims: shape.slice(), size: countOf(shape) });
  return Object.defineProperty(tensor, FIELD, { get: make, set: settle });
}

/** Those that ONNX Runtime's `Tensor` can have on a GPU. */
export const GPU_DTYPES: ReadonlySet<unknown> = new Set([
  "float32",
  "float16",
  "int32",
  "int64",
  "uint32",
  "uint8",
  "bool",
]);

/** A tensor at the location `gpu-buffer`. Its `getData` downloads it, and its `dispose` frees it. */
export function gpuTensor(type: Tensor.Type, handle: RemoteTensor): Tensor {
  const { remote, shape } = handle;
  const tensor: Tensor = Tensor.fromGpuBuffer(remote.gpuBuffer as Tensor.GpuBufferType, {
    dataType: type as Tensor.GpuBufferDataTypes,
    dims: shape.slice(),
    async download() {
      const { data } = new Tensor(type, storageOf(await fetchData(handle)).slice());
      handles.delete(tensor);
      return data as Float32Array;
    },
    dispose(): void {
      handles.delete(tensor);
      remote.dispose();
    },
  });
  handles.set(tensor, handle);
  return tensor;
}

/** What a lazy tensor stands for, unless the client has read it or given it another form. */
export function handleIn(tensor: Tensor): RemoteTensor | undefined {
  const handle = handles.get(tensor);
  return handle && handle.dtype === tensor.type && sameShape(handle.shape, tensor.dims) ? handle : undefined;
}
