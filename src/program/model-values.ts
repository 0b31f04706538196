/** What `Program` takes and gives beside tensors: strings, sequences, maps and optionals, as JavaScript has them. */

import { TensorkilnError } from "../error.ts";
import { countOf, type TensorHandle } from "../graph/data.ts";
import { MAX_RANK } from "../graph/limits.ts";
import type { SourceValue } from "../graph/source.ts";
import { type EdgeType, edgeTypeOf } from "../onnx/edge-types.ts";
import { isTensor, type Tensor } from "../tensor/tensor.ts";
import { isHandle, isSequence, type Operand, Strings } from "./operands.ts";

/**
 * An input or output of a model. A tensor of strings is nested arrays, or one string if it has no axes. A sequence is an array,
 * and an optional with no content is null.
 */
export type ModelValue =
  Tensor | string | readonly ModelValue[] | ReadonlyMap<string | number | bigint, string | number | bigint> | null;

/** A call's arguments, but for their tensors, which it is given in the order of `tensors`. */
export interface Arguments {
  readonly tensors: readonly Tensor[];
  fill(handles: readonly TensorHandle[]): readonly Operand[];
}

/** All but the tensors is copied. */
export function argumentsOf(
  operation: string,
  inputs: readonly SourceValue[],
  values: readonly ModelValue[],
): Arguments {
  if (values.every((value, i): value is Tensor => isTensor(value) && !inputs[i].foreign))
    return { tensors: values, fill: (handles) => handles };
  const tensors: Tensor[] = [];
  type Filler = (handles: readonly TensorHandle[]) => Operand;
  const fillers = values.map((whole, i): Filler => {
    const { name, foreign } = inputs[i];
    const refuse = (): never => {
      const problem = foreign ? `must be a ${foreign}: ${ADVICE}` : "is no Tensor; make one with tk.tensor";
      throw new TensorkilnError("argument", `${operation}: input "${name}" ${problem}`);
    };
    const constant =
      (operand: Operand): Filler =>
      () =>
        operand;
    const take = (type: EdgeType | undefined, value: ModelValue): Filler => {
      if (type?.kind === "optional") return value === null ? constant(null) : take(type.content, value);
      if (type?.kind === "map") return value instanceof Map ? constant(new Map(value)) : refuse();
      if (type?.kind === "sequence") {
        const items = Array.isArray(value) ? Array.from(value, (item) => take(type.content, item)) : refuse();
        return (handles) => items.map((item) => item(handles));
      }
      if (type?.kind === "tensor" && type.element === "string") return constant(flattened(value) ?? refuse());
      const position = tensors.push(isTensor(value) ? value : refuse()) - 1;
      return (handles) => handles[position];
    };
    return take(edgeTypeOf(inputs[i]), whole);
  });
  return { tensors, fill: (handles) => fillers.map((filler) => filler(handles)) };
}

const ADVICE = "give strings as nested arrays of even lengths, a sequence as an array, and a map as a Map";

/** Undefined unless the value is strings in arrays that nest evenly. */
export function flattened(value: unknown): Strings | undefined {
  const shape: number[] = [];
  let level: unknown[] = [value];
  while (Array.isArray(level[0]) && shape.length < MAX_RANK) {
    const { length } = level[0];
    if (!level.every((item) => Array.isArray(item) && item.length === length)) return undefined;
    shape.push(length);
    level = level.flat();
  }
  return level.length === countOf(shape) && level.every((item) => typeof item === "string")
    ? new Strings(shape, level)
    : undefined;
}

export function nested({ shape, elements }: Strings): ModelValue {
  let next = 0;
  const build = (axis: number): ModelValue =>
    axis === shape.length ? elements[next++] : Array.from({ length: shape[axis] }, () => build(axis + 1));
  return build(0);
}

export function modelValueOf(operand: Operand, toTensor: (handle: TensorHandle) => Tensor): ModelValue {
  if (isHandle(operand)) return toTensor(operand);
  if (isSequence(operand)) return operand.map((item) => modelValueOf(item, toTensor));
  return operand instanceof Strings ? nested(operand) : operand;
}
