/** The two ways to make a program. */

import { openDevice, resolveThreads } from "../devices/devices.ts";
import type { DownloadOptions } from "../formats/download.ts";
import type { Resource } from "../formats/resource.ts";
import { atOnce } from "../stages.ts";
import { optionsOf } from "../tensor/arguments.ts";
import { defaultDevice, defaultThreads } from "../tensor/defaults.ts";
import type { Tensor } from "../tensor/tensor.ts";
import { type TensorSpec, traceSource } from "../tensor/trace.ts";
import { modelOf } from "./describe.ts";
import { memoryLimitOf } from "./memory-limit.ts";
import { type SpeedOptions, withSpeedOptions } from "./model.ts";
import { createProgram, type NamedTensors, type Program } from "./program.ts";
import { loadModel, withDevice } from "./read.ts";
import { Runner } from "./runner.ts";
import { type DeviceOptions, deviceFor, READ_OPTIONS } from "./tensor-files.ts";

export interface ProgramOptions extends DeviceOptions {
  /** The most threads that a run uses. By default, the number that `useDevice` set, or else every core. */
  readonly threads?: number;
  /** The most bytes that one run may allocate. A run that needs more is a `limit` error. */
  readonly memoryLimit?: number;
}

export interface LoadOptions extends ProgramOptions, DownloadOptions, SpeedOptions {
  /** An ONNX model's external data files, by the names that the model gives them, if they are not beside it. */
  readonly externalData?: Readonly<Record<string, Resource>>;
  /** An integer that makes the model's random draws repeatable: each run draws afresh, and each load draws the same runs. */
  readonly seed?: number | bigint;
}

const PROGRAM_OPTIONS = { device: "any", threads: "any", memoryLimit: "any" } as const;
const LOAD_OPTIONS = {
  ...PROGRAM_OPTIONS,
  ...READ_OPTIONS,
  externalData: "any",
  seed: "any",
  tune: "any",
  roundProducts: "any",
} as const;

const threadsFor = ({ threads }: ProgramOptions): number =>
  threads === undefined ? defaultThreads() : resolveThreads(threads);

/**
 * Loads an ONNX model, a .tkp file, or the text that `Program.toJSON` gives. A model that needs anything unsupported is
 * refused with the whole list.
 */
export async function load(source: Resource, options: LoadOptions = {}): Promise<Program> {
  const { externalData, seed } = optionsOf("load", options, LOAD_OPTIONS);
  const [threads, memoryLimit] = [threadsFor(options), memoryLimitOf(options)];
  const [device, model] = await withDevice(deviceFor(options), loadModel(source, externalData, options));
  return createProgram(new Runner(withSpeedOptions(model, options), device, threads, memoryLimit, seed));
}

/** Calls `f` once, on tensors of the given types, and gives a program that does the same for any tensors of those types. */
export function trace<Name extends string>(
  f: (inputs: Record<Name, Tensor>) => NamedTensors,
  inputs: Readonly<Record<Name, TensorSpec>>,
  options: ProgramOptions = {},
): Program {
  const { device: name } = optionsOf("trace", options, PROGRAM_OPTIONS);
  const device = name === undefined ? defaultDevice() : openDevice(name);
  const [threads, memoryLimit] = [threadsFor(options), memoryLimitOf(options)];
  return createProgram(new Runner(atOnce(modelOf(traceSource(f, inputs), false)), device, threads, memoryLimit));
}
