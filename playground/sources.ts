/** Turns what the user typed or dropped into a source graph and arguments for it. */

import { transform } from "sucrase";
import { fromElements, type TensorData } from "../src/graph/data.ts";
import { integerRange, isBigInt, isFloat } from "../src/graph/dtype.ts";
import type { SourceGraph, SourceValue } from "../src/graph/source.ts";
import * as tk from "../src/index.ts";
import * as kernel from "../src/kernel-entry.ts";
import { sampleTensor } from "../src/program/samples.ts";
import { completeShapes } from "../src/program/signature.ts";
import { dataOf, isTensor } from "../src/tensor/tensor.ts";
import { traceSource } from "../src/tensor/trace.ts";
import type { ModelSource } from "./messages.ts";

const MODULES: ReadonlyMap<string, unknown> = new Map<string, unknown>([
  ["tensorkiln", tk],
  ["tensorkiln/kernel", kernel],
]);
const FILE_NAME = "your-program.ts";
/** The lines that the `Function` constructor puts before a body. */
const PREAMBLE_LINES = 2;

const AsyncFunction = (async () => {}).constructor as FunctionConstructor;

const refuse = (message: string): never => {
  throw new tk.TensorkilnError("argument", message);
};

/** A program is a module. Its default export is traced, and is run on the tensors that it exports as `inputs`. */
export async function traceProgram(text: string): Promise<[SourceGraph, TensorData[]]> {
  const { code } = transform(text, { transforms: ["typescript", "imports"], disableESTransforms: true });
  const exports: { default?: unknown; inputs?: object } = {};
  const require = (name: string): unknown =>
    MODULES.get(name) ?? refuse(`a program can import ${[...MODULES.keys()].join(" and ")}, but not ${name}`);
  await AsyncFunction("exports", "require", `${code}\n//# sourceURL=${FILE_NAME}`)(exports, require);

  if (typeof exports.default !== "function") refuse("a program needs `export default (inputs) => ({ name: tensor })`");
  const inputs = Object.entries(exports.inputs ?? {}).map(([name, input]): [string, TensorData] =>
    isTensor(input) ? [name, dataOf(input)] : refuse(`inputs.${name} is no tensor; make one with tk.tensor`),
  );
  const types = inputs.map(([name, { dtype, shape }]) => [name, { dtype, shape }]);
  const graph = traceSource(exports.default as () => Record<string, tk.Tensor>, Object.fromEntries(types));
  return [graph, inputs.map(([, data]) => data)];
}

/** The line of the program that an error comes from, whether it could not be parsed or threw. */
export function lineOf(error: Error & { loc?: { line: number } }): number | undefined {
  const frame = error.stack?.split(`${FILE_NAME}:`)[1];
  return error.loc?.line ?? (frame === undefined ? undefined : Number.parseInt(frame, 10) - PREAMBLE_LINES);
}

/** An axis that no setting gives has size 1, as on the command line. */
export function argumentsFor(inputs: readonly SourceValue[], settings: ModelSource["settings"]): TensorData[] {
  const shapes = new Map<string, number[]>();
  for (const { name } of inputs) {
    const text = settings.get(name)?.shape.trim();
    if (!text) continue;
    if (!/^\[?[\d\sx×,]*\]?$/i.test(text)) refuse(`the shape of "${name}" must be sizes, as in 1×128, and not ${text}`);
    shapes.set(name, (text.match(/\d+/g) ?? []).map(Number));
  }
  return completeShapes(inputs, shapes, 1).map((shape, i) => {
    const { name, dtype = "float32" } = inputs[i];
    const sample = sampleTensor(dtype, shape);
    const text = settings.get(name)?.fill.trim();
    if (!text) return sample;
    const value = Number(text);
    const [least, greatest] = isFloat(dtype) ? [-Infinity, Infinity] : integerRange(dtype);
    const fits = value >= least && value <= greatest && (isFloat(dtype) || Number.isSafeInteger(value));
    if (!fits) refuse(`the value of "${name}" must be a number that ${dtype} can hold, and not ${text}`);
    const element = fromElements(dtype, [], [isBigInt(dtype) ? BigInt(value) : value]).bytes;
    return { dtype, shape, bytes: sample.bytes.map((_, at) => element[at % element.length]) };
  });
}
