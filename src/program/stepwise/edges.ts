/** Converts between what a model's callers see and what its steps do. */

import { TensorkilnError } from "../../error.ts";
import { countOf, elementsOf, fetchDataSync, fromElements, type Scalar, type TensorData } from "../../graph/data.ts";
import { isHalf, isInteger } from "../../graph/dtype.ts";
import type { SourceValue } from "../../graph/source.ts";
import { type EdgeType, type ElementType, edgeTypeOf } from "../../onnx/edge-types.ts";
import type { StringTable } from "../../onnx/stepwise/string-table.ts";
import { converted, HostList, type HostValue, isData } from "../../onnx/stepwise/values.ts";
import { copyBytes } from "../../runtime/out-of-memory.ts";
import { mapInStages, type Stages } from "../../stages.ts";
import { isHandle, isSequence, type Operand, Strings } from "../operands.ts";
import { checkArgument } from "../signature.ts";

const ANY_TENSOR: EdgeType = { kind: "tensor", element: undefined };

/** The caller's tensors must be on the host, or on a device that can be waited for. */
export function importInput(input: SourceValue, operand: Operand, table: StringTable): HostValue {
  const refuse = (problem: string): never => {
    throw new TensorkilnError("dtype", `input "${input.name}" must be a ${input.foreign ?? "tensor"}, and ${problem}`);
  };
  const column = (type: ElementType, elements: readonly (string | Scalar)[]): TensorData => {
    const fits = (x: string | Scalar): boolean =>
      type === "string"
        ? typeof x === "string"
        : typeof x === "bigint" || (isInteger(type) ? Number.isInteger(x) : typeof x === "number");
    if (!elements.every(fits)) refuse(`it holds what is no ${type}`);
    return type === "string"
      ? table.encode([elements.length], elements as string[])
      : fromElements(type, [elements.length], elements as Scalar[]);
  };
  const convert = (type: EdgeType, given: Operand): HostValue => {
    switch (type.kind) {
      case "optional":
        return given === null ? undefined : convert(type.content, given);
      case "sequence":
        return isSequence(given)
          ? new HostList(given.map((item) => convert(type.content, item)))
          : refuse("it is no array");
      case "map":
        if (!(given instanceof Map)) return refuse("it is no Map");
        return { keys: column(type.key, [...given.keys()]), values: column(type.value, [...given.values()]) };
      case "tensor":
        if (type.element !== "string") {
          return isHandle(given) && given.dtype === (type.element ?? given.dtype)
            ? fetchDataSync(given)
            : refuse("it holds something else");
        }
        if (!(given instanceof Strings)) return refuse("it holds no strings");
        checkArgument(input, "string", given.shape);
        return { ...column("string", given.elements), shape: given.shape };
    }
  };
  return convert(edgeTypeOf(input) ?? ANY_TENSOR, operand);
}

/** The result owns its bytes: a tensor is copied unless it `isOwn`. */
export function exportOutput(
  output: SourceValue,
  value: HostValue,
  table: StringTable,
  isOwn: (data: TensorData) => boolean,
): Stages<Operand> {
  const column = (type: ElementType, data: TensorData): (string | Scalar)[] =>
    type === "string" ? table.decode(data) : [...elementsOf(data)];
  function* convert(type: EdgeType, held: HostValue): Stages<Operand> {
    if (held === undefined) return null;
    if (type.kind === "optional") return yield* convert(type.content, held);
    if (held instanceof HostList)
      return yield* mapInStages(held.items, (item) =>
        convert(type.kind === "sequence" ? type.content : ANY_TENSOR, item),
      );
    if (type.kind === "map" && !isData(held)) {
      const values = column(type.value, held.values);
      return new Map(column(type.key, held.keys).map((key, i) => [key, values[i]]));
    }
    if (type.kind !== "tensor" || !isData(held))
      throw new TensorkilnError("model", `the output "${output.name}" is not of the type that the model declares`);
    const { element = held.dtype } = type;
    if (element === "string") return new Strings(held.shape, table.decode(held));
    // A loop with no trips cannot tell the type of what it would have given.
    if (element !== held.dtype && (isHalf(element) || isHalf(held.dtype) || countOf(held.shape) === 0))
      return converted(held, element);
    return isOwn(held) ? held : { ...held, bytes: copyBytes(held.bytes) };
  }
  return convert(edgeTypeOf(output) ?? ANY_TENSOR, value);
}
