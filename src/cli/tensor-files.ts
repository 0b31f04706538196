/** The files behind `--input` and `--output`. The extension gives the format. */

import { extname } from "node:path";
import { TensorkilnError } from "../error.ts";
import { type ByteSource, isRecord } from "../formats/bytes.ts";
import { writeAtomically } from "../formats/files-node.ts";
import { parseTensorJson, TENSOR_FIELDS, tensorFromJson } from "../formats/json-tensor.ts";
import { decodeNpy, encodeNpy } from "../formats/npy.ts";
import { readAll, withTensorFile } from "../formats/resource.ts";
import { decodeSafetensors, encodeSafetensors } from "../formats/safetensors.ts";
import { encodeTensorProto } from "../formats/tensor-proto.ts";
import { fetchDataSync, type TensorData } from "../graph/data.ts";
import type { SourceValue } from "../graph/source.ts";
import { parseTensorProto } from "../onnx/tensor.ts";
import { isHandle, type Operand } from "../program/operands.ts";
import { misnamed } from "../program/signature.ts";
import { converted } from "./conversion.ts";
import { operandFromJson, operandToJson } from "./host-values.ts";
import { decodeNpz } from "./npz.ts";

/** Only JSON holds what is no tensor of numbers. */
export type Tensors = ReadonlyMap<string, Operand>;

type InputFinder = (name: string) => SourceValue | undefined;

interface Format {
  readonly holdsMany: boolean;
  /** A tensor that the file does not name has the name "". `inputOf` serves a format that need not state dtypes. */
  read(file: ByteSource, inputOf: InputFinder): Promise<Tensors>;
  write?(tensors: Tensors): Uint8Array[];
}

const FORMATS: Readonly<Record<string, Format>> = {
  ".npy": {
    holdsMany: false,
    read: async (file) => new Map([["", decodeNpy(await readAll(file))]]),
    write: (tensors) => [...numeric(tensors).values()].flatMap(encodeNpy),
  },
  ".npz": { holdsMany: true, read: async (file) => decodeNpz(await readAll(file)) },
  ".safetensors": { holdsMany: true, read: decodeSafetensors, write: (tensors) => encodeSafetensors(numeric(tensors)) },
  ".json": {
    holdsMany: true,
    read: async (file, inputOf) => readJson(await readAll(file), inputOf),
    write: (tensors) => [new TextEncoder().encode(`${JSON.stringify(tensorsToJson(tensors))}\n`)],
  },
  ".pb": {
    holdsMany: false,
    read: async (file) => {
      const { name, data } = parseTensorProto(await readAll(file));
      return new Map([[name, data]]);
    },
    write: (tensors) => [...numeric(tensors)].map(([name, data]) => encodeTensorProto(name, data)),
  },
};

export const numeric = (tensors: Tensors): Map<string, TensorData> =>
  new Map(
    [...tensors].map(([name, operand]) => {
      if (isHandle(operand)) return [name, fetchDataSync(operand)];
      throw new TensorkilnError(
        "argument",
        `"${name}" is no tensor of numbers, so it needs tensorkiln run and a .json file`,
      );
    }),
  );

function formatOf(path: string): Format {
  const format = FORMATS[extname(path).toLowerCase()];
  if (format) return format;
  throw new TensorkilnError("argument", `${path}: a tensor file must end in ${Object.keys(FORMATS).join(", ")}`);
}

export const tensorsToJson = (tensors: Tensors): unknown =>
  Object.fromEntries([...tensors].map(([name, data]) => [name, operandToJson(data)]));

function readJson(bytes: Uint8Array, inputOf: InputFinder): Tensors {
  const json = parseTensorJson(bytes);
  const target = inputOf("");
  if (target?.foreign && !(isRecord(json) && target.name in json))
    return new Map([["", operandFromJson(json, target)]]);
  // Many models call an input "data", so an object is one tensor only if its fields are not all inputs.
  const isTensor = isRecord(json) && "data" in json && TENSOR_FIELDS.some((field) => field in json && !inputOf(field));
  const entries = isRecord(json) && !isTensor ? Object.entries(json) : [["", json] as const];
  // A lone tensor goes to the input that the file was given for, whatever the file calls it.
  const lone = entries.length === 1 ? target : undefined;
  const read = (value: unknown, input: SourceValue | undefined): Operand =>
    input?.foreign ? operandFromJson(value, input) : tensorFromJson(value, input?.dtype);
  return new Map(entries.map(([name, value]) => [name, read(value, lone ?? inputOf(name))]));
}

/** Splits `name=value`. Names and paths may both contain "=", so a known name is tried first. */
export function splitAssignment(
  argument: string,
  known: readonly SourceValue[],
): [name: string | undefined, value: string] {
  const name = known.find((value) => argument.startsWith(`${value.name}=`))?.name ?? /^([^=/\\]*)=/.exec(argument)?.[1];
  return name === undefined ? [undefined, argument] : [name, argument.slice(name.length + 1)];
}

export async function readInputs(args: readonly string[], inputs: readonly SourceValue[]): Promise<Tensors> {
  const find = (name: string | undefined): SourceValue | undefined => inputs.find((input) => input.name === name);
  const feeds = new Map<string, Operand>();
  for (const argument of args) {
    const [given, path] = splitAssignment(argument, inputs);
    if (given !== undefined && !find(given)) throw misnamed(inputs, [given]);
    // The input that a tensor with no fitting name is for.
    const target = given ?? (inputs.length === 1 ? inputs[0].name : undefined);
    const format = formatOf(path);
    const tensors = await withTensorFile(path, (file) => format.read(file, (name) => find(name || target)));
    for (const [name, data] of choose(tensors, given, target, path)) {
      if (feeds.has(name)) throw new TensorkilnError("argument", `input "${name}" is given twice`);
      const dtype = find(name)?.dtype;
      feeds.set(name, dtype && isHandle(data) ? converted(name, fetchDataSync(data), dtype) : data);
    }
  }
  return feeds;
}

function choose(tensors: Tensors, given: string | undefined, target: string | undefined, path: string): Tensors {
  if (tensors.has("") && target === undefined) {
    throw new TensorkilnError("argument", `say which input ${path} is for: --input name=${path}`);
  }
  if (target === undefined || (given === undefined && tensors.size !== 1)) return tensors;
  const data = tensors.size === 1 ? [...tensors.values()][0] : tensors.get(target);
  if (data !== undefined) return new Map([[target, data]]);
  const held = [...tensors.keys()].map((name) => `"${name}"`).join(", ") || "nothing";
  throw new TensorkilnError("argument", `${path} has no tensor named "${target}"; it holds ${held}`);
}

/** Checks the arguments, so that a mistake is found before the model runs, and gives the function that writes. */
export function planOutputs(
  args: readonly string[],
  outputs: readonly SourceValue[],
): (results: Tensors) => Promise<void> {
  const all = outputs.map(({ name }) => name);
  const files = args.map((argument) => {
    const [given, path] = splitAssignment(argument, outputs);
    if (given !== undefined && !all.includes(given)) {
      throw new TensorkilnError(
        "argument",
        `there is no output named "${given}"; the outputs are "${all.join('", "')}"`,
      );
    }
    const [{ holdsMany, write }, names] = [formatOf(path), given === undefined ? all : [given]];
    if (!write) throw new TensorkilnError("argument", `${path}: that format is only read; use .safetensors or .npy`);
    if (names.length > 1 && !holdsMany) {
      const problem = `${path} can hold one tensor, and the model has ${all.length} outputs`;
      throw new TensorkilnError("argument", `${problem}; name one (--output ${all[0]}=${path}), or use .safetensors`);
    }
    return { path, write, names };
  });
  const repeated = files.find(({ path }, i) => files.findIndex((file) => file.path === path) !== i);
  if (repeated) throw new TensorkilnError("argument", `${repeated.path} is given twice as an output`);
  return async (results) => {
    for (const { path, write, names } of files) {
      await writeAtomically(path, write(new Map([...results].filter(([name]) => names.includes(name)))));
    }
  };
}
