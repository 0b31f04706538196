/** What ONNX Runtime's session options mean here. Those that only tune ONNX Runtime have no effect. */

import type { InferenceSession } from "onnxruntime-common";
import { requestDevice, resolveThreads } from "../devices/devices.ts";
import { TensorkilnError } from "../error.ts";
import type { DownloadOptions } from "../formats/download.ts";
import type { Resource } from "../formats/resource.ts";
import type { SourceValue } from "../graph/source.ts";
import { declarationsOf, type Model, type SpeedOptions } from "../program/model.ts";
import type { ExternalData } from "../program/read.ts";
import type { Device } from "../runtime/device.ts";
import { env } from "./env.ts";

/** ONNX Runtime's, and those of `tk.load` that it lacks. */
export interface SessionOptions extends InferenceSession.SessionOptions, DownloadOptions, SpeedOptions {
  /** The most bytes that one run may allocate. A run that needs more is a `limit` error. */
  memoryLimit?: number;
  /** An integer that makes the model's random draws repeatable. */
  seed?: number | bigint;
}

export const nameOfProvider = (provider: InferenceSession.ExecutionProviderConfig): string =>
  typeof provider === "string" ? provider : provider?.name;

/** The providers are in order of preference. Passing over one is said aloud, as ONNX Runtime says it. */
export async function chooseDevice({ executionProviders = [] }: SessionOptions): Promise<Device> {
  if (!Array.isArray(executionProviders)) throw new TensorkilnError("argument", "executionProviders must be an array");
  const names = executionProviders.map(nameOfProvider);
  const refusals: string[] = [];
  for (const name of names.length === 0 ? ["cpu"] : names) {
    try {
      const device = await requestDevice(name);
      for (const refusal of refusals) console.warn(`tensorkiln: using "${name}", because ${refusal}`);
      return device;
    } catch (error) {
      if (!(error instanceof TensorkilnError)) throw error;
      refusals.push(error.message);
    }
  }
  throw new TensorkilnError("device", refusals.join("\n"));
}

/** 0 asks for the default. Clients of onnxruntime-web give their count in `env`. */
export function chooseThreads({ intraOpNumThreads }: SessionOptions, device: Device): number {
  const counts = [intraOpNumThreads, device.name === "wasm" ? env.wasm.numThreads : undefined];
  return resolveThreads(counts.find((count) => count !== undefined && count !== 0));
}

/** The outputs that are to stay on a GPU. ONNX Runtime's other locations mean the host here. */
export function residentOutputs(
  { preferredOutputLocation: preferred }: SessionOptions,
  { outputs }: Model,
  device: Device,
): Set<string> {
  const stays = (name: string): boolean =>
    (typeof preferred === "string" ? preferred : preferred?.[name]) === "gpu-buffer";
  return new Set(device.upload ? outputs.map(({ name }) => name).filter(stays) : []);
}

export function externalDataOf({ externalData = [] }: SessionOptions): ExternalData {
  const entry = (file: (typeof externalData)[number]): [string, Resource] =>
    typeof file === "string" ? [file.replace(/^.*[/\\]/, ""), file] : [file.path, file.data];
  return Object.fromEntries(externalData.map(entry));
}

/** Fixes the named axes that `freeDimensionOverrides` lists. */
export function overrideSizes(model: Model, { freeDimensionOverrides = {} }: SessionOptions): Model {
  const sizes = new Map<unknown, number>(Object.entries(freeDimensionOverrides));
  for (const [name, size] of sizes) {
    if (Number.isSafeInteger(size) && size >= 0) continue;
    throw new TensorkilnError("argument", `freeDimensionOverrides: "${name}" must be a whole number, not ${size}`);
  }
  const fix = (value: SourceValue): SourceValue => ({
    ...value,
    shape: value.shape?.map((size) => sizes.get(size) ?? size),
  });
  const fixed = { ...model, inputs: model.inputs.map(fix), outputs: model.outputs.map(fix) };
  return { ...fixed, outline: { ...model.outline, declared: declarationsOf(fixed) } };
}
