/** ONNX Runtime tensors whose `data` is made only if someone reads it. Most of a key-value cache is only ever fed back. */

import { Tensor } from "onnxruntime-common";
import { countOf, fetchDataSync, type RemoteTensor, storageOf } from "../graph/data.ts";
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

/** What a lazy tensor stands for, unless the client has read it or given it another form. */
export function handleIn(tensor: Tensor): RemoteTensor | undefined {
  const handle = handles.get(tensor);
  return handle && handle.dtype === tensor.type && sameShape(handle.shape, tensor.dims) ? handle : undefined;
}
