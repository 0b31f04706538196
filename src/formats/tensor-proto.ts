/** Writes ONNX's `TensorProto`, the form of a .pb tensor file. `onnx/tensor.ts` reads it. */

import { PbfWriter } from "pbf";
import type { TensorData } from "../graph/data.ts";
import { elementTypeCode } from "../onnx/element-types.ts";

const FIELD = { dims: 1, dataType: 2, name: 8, rawData: 9 } as const;

export function encodeTensorProto(name: string, { dtype, shape, bytes }: TensorData): Uint8Array {
  const writer = new PbfWriter();
  for (const size of shape) writer.writeVarintField(FIELD.dims, size);
  writer.writeVarintField(FIELD.dataType, elementTypeCode(dtype));
  writer.writeStringField(FIELD.name, name);
  writer.writeBytesField(FIELD.rawData, bytes);
  return writer.finish();
}
