/** `tensorkiln run`. */

import { formatDeclared } from "../formats/source-text.ts";
import { countOf, elementsOf, fetchDataSync, type Scalar, type TensorData } from "../graph/data.ts";
import { bytesOf } from "../graph/dtype.ts";
import { isHandle, type Operand } from "../program/operands.ts";
import { inOrder } from "../program/signature.ts";
import { printElement } from "../tensor/print.ts";
import { operandToJson } from "./host-values.ts";
import { type Report, table } from "./report.ts";
import { openRunner, type Setup } from "./setup.ts";
import { planOutputs, readInputs, tensorsToJson } from "./tensor-files.ts";

/** About a line's worth. `--json` and `--output` give every element. */
const MAX_SHOWN_ELEMENTS = 8;
const MAX_SHOWN_CHARACTERS = 80;

const shortened = (text: string): string =>
  text.length > MAX_SHOWN_CHARACTERS ? `${text.slice(0, MAX_SHOWN_CHARACTERS)}...` : text;

export async function run(model: string, options: Setup & { readonly output?: readonly string[] }): Promise<Report> {
  const runner = await openRunner(model, options);
  const { inputs, outputs } = runner.model;
  const write = planOutputs(options.output ?? [], outputs);
  const feeds = await readInputs(options.input ?? [], inputs);
  const values = await runner.runToHost(inOrder(inputs, Object.fromEntries(feeds)));
  runner.dispose();
  const results = new Map(outputs.map(({ name }, i) => [name, values[i]]));
  await write(results);
  const types = (): unknown =>
    Object.fromEntries(
      values.map((value, i) => [
        outputs[i].name,
        isHandle(value) ? { dtype: value.dtype, shape: value.shape } : { type: outputs[i].foreign },
      ]),
    );
  const summary = (value: Operand, i: number): string[] =>
    isHandle(value)
      ? [formatDeclared(value), preview(fetchDataSync(value))]
      : [formatDeclared(outputs[i]), shortened(JSON.stringify(operandToJson(value)))];
  return {
    json: () => ({ device: runner.compiled.device.name, outputs: options.output ? types() : tensorsToJson(results) }),
    text: () => table(values.map((value, i) => [outputs[i].name, ...summary(value, i)])),
  };
}

function preview({ dtype, shape, bytes }: TensorData): string {
  const count = Math.min(countOf(shape), MAX_SHOWN_ELEMENTS);
  const first = elementsOf({ dtype, shape: [count], bytes: bytes.subarray(0, count * bytesOf(dtype)) });
  const shown = Array.from(first as ArrayLike<Scalar>, (element) => printElement(dtype, element));
  return [...shown, ...(count < countOf(shape) ? ["..."] : [])].join(", ");
}
