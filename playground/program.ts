/** Runs the text of a program, and finds the line that an error comes from. */

import { parse } from "@babel/parser";
import { transform } from "sucrase";
import { isDataError } from "../src/error.ts";
import type { TensorData } from "../src/graph/data.ts";
import type { SourceGraph } from "../src/graph/source.ts";
import * as tk from "../src/index.ts";
import * as kernel from "../src/kernel-entry.ts";
import { dataOf, isTensor } from "../src/tensor/tensor.ts";
import { traceSource } from "../src/tensor/trace.ts";

const FILE_NAME = "your-program.ts";
/** The lines that the `Function` constructor puts before a body. */
const PREAMBLE_LINES = 2;

const AsyncFunction = (async () => {}).constructor as FunctionConstructor;

export const refuse = (message: string): never => {
  throw new tk.TensorkilnError("argument", message);
};

interface Exports {
  default?(inputs?: object): Record<string, tk.Tensor>;
  inputs?: object;
}

async function evaluate(text: string, library: object): Promise<Exports> {
  // Sucrase only strips types. It blames a whole arrow function for a mistake inside, and the engine gives no line at all.
  parse(text, { sourceType: "module", plugins: ["typescript"] });
  const { code } = transform(text, { transforms: ["typescript", "imports"], disableESTransforms: true });
  const modules = new Map<string, object>(Object.entries({ tensorkiln: library, "tensorkiln/kernel": kernel }));
  const require = (name: string): unknown =>
    modules.get(name) ?? refuse(`a program can import ${[...modules.keys()].join(" and ")}, but not ${name}`);
  const exports: Exports = {};
  await AsyncFunction("exports", "require", `${code}\n//# sourceURL=${FILE_NAME}`)(exports, require);
  return exports;
}

/** A program is a module. Its default export is traced, and is run on the tensors that it exports as `inputs`. */
export async function traceProgram(text: string): Promise<[SourceGraph, TensorData[]]> {
  const exports = await evaluate(text, tk);
  if (typeof exports.default !== "function")
    return refuse("a program needs `export default (inputs) => ({ name: tensor })`");
  const inputs = Object.entries(exports.inputs ?? {}).map(([name, input]): [string, TensorData] =>
    isTensor(input) ? [name, dataOf(input)] : refuse(`inputs.${name} is no tensor; make one with tk.tensor`),
  );
  const types = inputs.map(([name, { dtype, shape }]) => [name, { dtype, shape }]);
  return [traceSource(exports.default, Object.fromEntries(types)), inputs.map(([, data]) => data)];
}

/** Whether the program could not be parsed, threw, or met a bad index when it ran. */
export async function lineOf(error: Error & { loc?: { line: number } }, text: string): Promise<number | undefined> {
  return error.loc?.line ?? (isDataError(error) ? await lineOfBadData(text) : undefined) ?? lineInStack(error);
}

function lineInStack({ stack, cause }: Error): number | undefined {
  const frame = stack?.split(`${FILE_NAME}:`)[1];
  if (frame !== undefined) return Number.parseInt(frame, 10) - PREAMBLE_LINES;
  return cause instanceof Error ? lineInStack(cause) : undefined;
}

/** Compiled code knows no lines. So the program runs again untraced, and each result is read as soon as it is made. */
async function lineOfBadData(text: string): Promise<number | undefined> {
  let line: number | undefined;
  const reading = (operation: (...args: unknown[]) => unknown): unknown =>
    new Proxy(operation, {
      apply(target, self, args): unknown {
        const result = Reflect.apply(target, self, args);
        try {
          const members = typeof result === "object" && !ArrayBuffer.isView(result) ? Object.values(result ?? {}) : [];
          for (const tensor of [result, ...members].filter(isTensor)) dataOf(tensor);
        } catch (error) {
          // Inside a loop's body nothing can be read, and the loop gets the blame.
          if (isDataError(error)) line ??= lineInStack(new Error());
        }
        return typeof result === "function" ? reading(result as typeof operation) : result;
      },
    });
  const withReading = (members: [string, unknown][]): object =>
    Object.fromEntries(
      members.map(([name, member]) => [name, typeof member === "function" ? reading(member as never) : member]),
    );

  const { prototype } = tk.Tensor;
  const methods = Object.entries(Object.getOwnPropertyDescriptors(prototype)).flatMap(
    ([name, { value }]): [string, unknown][] =>
      typeof value === "function" && name !== "constructor" ? [[name, value]] : [],
  );
  Object.assign(prototype, withReading(methods));
  try {
    const exports = await evaluate(text, withReading(Object.entries(tk)));
    exports.default?.(exports.inputs);
  } catch {
    // The error has been reported already.
  } finally {
    Object.assign(prototype, Object.fromEntries(methods));
  }
  return line;
}
