/** Reads the values in a `test_data_set` folder of ONNX's test layout. Their fields are those of `onnx-data.proto`. */

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ValueInfo } from "../src/index.ts";
import { type EdgeType, edgeTypeOf } from "../src/onnx/edge-types.ts";
import { readTensor } from "../src/onnx/tensor.ts";
import { Message } from "../src/onnx/wire.ts";
import { type Operand, Strings } from "../src/program/operands.ts";

/** A sequence and an optional keep their contents in the same fields. */
const FIELDS = { tensor: 3, sequence: 5, map: 6, optional: 7 } as const;

function operandIn(message: Message, type: EdgeType): Operand {
  if (type.kind === "map") throw new Error("maps in test data are not read");
  if (type.kind === "tensor") {
    const { data } = readTensor(message, undefined);
    return "dtype" in data ? data : new Strings(data.shape, data.packed as string[]);
  }
  const items = message.messages(FIELDS[type.content.kind]).map((item) => operandIn(item, type.content));
  return type.kind === "sequence" ? items : (items[0] ?? null);
}

export function readTestData(folder: string, side: "input" | "output", declared: readonly ValueInfo[]): Operand[] {
  const count = readdirSync(folder).filter((name) => name.startsWith(side)).length;
  return declared.slice(0, count).map((value, i) => {
    const type = edgeTypeOf({ ...value, foreign: value.type }) as EdgeType;
    return operandIn(Message.of(readFileSync(join(folder, `${side}_${i}.pb`))), type);
  });
}
