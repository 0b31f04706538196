/** What `run`, `bench` and `explain` begin with: a model on a device, and arguments for it. */

import { requestDevice, resolveThreads } from "../devices/devices.ts";
import { TensorkilnError } from "../error.ts";
import { formatDeclared } from "../formats/source-text.ts";
import type { TensorData } from "../graph/data.ts";
import type { SourceValue } from "../graph/source.ts";
import { loadModel } from "../program/read.ts";
import { Runner } from "../program/runner.ts";
import { sampleTensor } from "../program/samples.ts";
import { completeShapes } from "../program/signature.ts";
import { section, table } from "./report.ts";
import { numeric, readInputs, splitAssignment } from "./tensor-files.ts";

export interface Setup {
  readonly device: string;
  /** In place of the device, one that only compiles. */
  readonly amd?: boolean;
  readonly threads?: number;
  readonly input?: readonly string[];
  readonly shape?: readonly string[];
}

export async function openRunner(model: string, setup: Setup): Promise<Runner> {
  const device = setup.amd
    ? (await import("../devices/amd-preview.ts")).amdPreview()
    : await requestDevice(setup.device);
  return new Runner(await loadModel(model), device, resolveThreads(setup.threads));
}

/** The inputs that `--input` gives, and generated ones for the rest. */
export async function sampleArguments(inputs: readonly SourceValue[], setup: Setup): Promise<TensorData[]> {
  const given = numeric(await readInputs(setup.input ?? [], inputs));
  const shapes = new Map((setup.shape ?? []).map((argument) => parseShape(argument, inputs)));
  for (const [name, { shape }] of given) shapes.set(name, shape);
  return completeShapes(inputs, shapes, 1).map(
    (shape, i) => given.get(inputs[i].name) ?? sampleTensor(inputs[i].dtype ?? "float32", shape),
  );
}

function parseShape(argument: string, inputs: readonly SourceValue[]): [string, readonly number[]] {
  const [name = inputs.length === 1 ? inputs[0].name : undefined, text] = splitAssignment(argument, inputs);
  if (name === undefined || !/^(\d{1,15}([x×,]\d{1,15})*)?$/.test(text)) {
    throw new TensorkilnError("argument", `--shape takes an input's name and sizes, as in name=1x128, not ${argument}`);
  }
  return [name, (text.match(/\d+/g) ?? []).map(Number)];
}

/** Runs something on sample arguments. A failure may be the sample's fault, so its error says what the sample was. */
export async function trying<T>(inputs: readonly SourceValue[], args: readonly TensorData[], act: () => T): Promise<T> {
  try {
    return await act();
  } catch (error) {
    if (!(error instanceof TensorkilnError) || (error.code !== "shape" && error.code !== "index")) throw error;
    const advice = section("Set the inputs with --shape or --input. They were:", describeArguments(inputs, args));
    throw new TensorkilnError(error.code, `${error.message}\n${advice}`);
  }
}

export const describeArguments = (inputs: readonly SourceValue[], args: readonly TensorData[]): string =>
  table(inputs.map(({ name }, i) => [name, formatDeclared(args[i])]));

export const argumentsToJson = (inputs: readonly SourceValue[], args: readonly TensorData[]): unknown =>
  inputs.map(({ name }, i) => ({ name, dtype: args[i].dtype, shape: args[i].shape }));
