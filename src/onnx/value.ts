/** What an ONNX name can stand for while a model is expanded. */

import { TensorkilnError } from "../error.ts";
import { type DType, isHalf } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";

/** A sequence whose length is known while compiling. */
export interface Listed {
  readonly dtype: DType;
  readonly items: readonly Value[];
}

/**
 * A sequence whose length only the run will tell. Its items are joined along `axis`, and `lengths` holds the int32 size
 * of each along it. With no `lengths` the items are stacked, and lack that axis.
 */
export interface Joined {
  readonly joined: Value;
  readonly axis: number;
  readonly lengths: Value | undefined;
}

export type Sequence = Listed | Joined;

/** An optional is its content, or undefined when it has none, as is an input that is left out. */
export type OnnxValue = Value | Sequence | undefined;

export const isValue = (operand: OnnxValue): operand is Value => operand !== undefined && "shape" in operand;

/** The dtype of the tensors that hold an operand. */
export const heldType = (operand: OnnxValue): DType | undefined =>
  operand && ("joined" in operand ? operand.joined : operand).dtype;

/** An operand with its stated type, which is narrower than the held one for a 16-bit float: see `precision.ts`. */
export interface Typed {
  readonly operand: OnnxValue;
  readonly stated: DType | undefined;
}

/** `stated` counts only where it can differ from the held type. */
export function typed(operand: OnnxValue, stated?: DType): Typed {
  const held = heldType(operand);
  return { operand, stated: held === "float32" && stated && isHalf(stated) ? stated : held };
}

export function asValue(operand: OnnxValue, what: string): Value {
  if (isValue(operand)) return operand;
  throw new TensorkilnError("model", `${what} is ${operand === undefined ? "missing" : "a sequence, not a tensor"}`);
}
