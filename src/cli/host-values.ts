/** Strings, sequences, maps and optionals on the command line, where they are JSON. */

import { TensorkilnError } from "../error.ts";
import { isRecord } from "../formats/bytes.ts";
import { numberToJson, tensorFromJson, tensorToJson } from "../formats/json-tensor.ts";
import { fetchDataSync, type Scalar } from "../graph/data.ts";
import type { SourceValue } from "../graph/source.ts";
import { type EdgeType, edgeTypeOf } from "../onnx/edge-types.ts";
import { flattened, nested } from "../program/model-values.ts";
import { isHandle, isSequence, type Operand, Strings } from "../program/operands.ts";

export function operandFromJson(json: unknown, input: SourceValue): Operand {
  const refuse = (): never => {
    throw new TensorkilnError("argument", `input "${input.name}" must be a ${input.foreign}`);
  };
  const convert = (type: EdgeType, given: unknown): Operand => {
    switch (type.kind) {
      case "optional":
        return given === null ? null : convert(type.content, given);
      case "sequence":
        return Array.isArray(given) ? given.map((item) => convert(type.content, item)) : refuse();
      case "map": {
        const keyOf = (key: string): string | bigint =>
          type.key === "string" ? key : /^-?\d+$/.test(key) ? BigInt(key) : refuse();
        return isRecord(given)
          ? new Map(Object.entries(given).map(([key, value]) => [keyOf(key), value as string | Scalar]))
          : refuse();
      }
      case "tensor":
        return type.element === "string" ? (flattened(given) ?? refuse()) : tensorFromJson(given, type.element);
    }
  };
  return convert(edgeTypeOf(input) ?? refuse(), json);
}

export function operandToJson(operand: Operand): unknown {
  if (isHandle(operand)) return tensorToJson(fetchDataSync(operand));
  if (isSequence(operand)) return operand.map(operandToJson);
  if (operand === null || operand instanceof Strings) return operand && nested(operand);
  const spelt = (value: string | Scalar): unknown => (typeof value === "number" ? numberToJson(value) : String(value));
  return Object.fromEntries([...operand].map(([key, value]) => [String(key), spelt(value)]));
}
