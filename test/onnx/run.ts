/** Runs models from `write.ts` on our devices and on ONNX Runtime, and compares the results. */

import { InferenceSession, Tensor } from "onnxruntime-node";
import { expect } from "vitest";
import { openDevice } from "../../src/devices/devices.ts";
import { elementsOf, fetchDataSync, fromStorage, storageOf, type TensorData } from "../../src/graph/data.ts";
import { type DType, isFloat, isHalf } from "../../src/graph/dtype.ts";
import { formatType } from "../../src/graph/graph.ts";
import { modelOf } from "../../src/program/describe.ts";
import { Runner } from "../../src/program/runner.ts";
import { atOnce } from "../../src/stages.ts";
import { DEVICES } from "../devices.ts";
import { parseOnnx } from "./parse.ts";
import { type ModelSpec, tensor, writeModel } from "./write.ts";

export type Feeds = Record<string, TensorData>;

/** Values in (-1, 1) with no pattern. Tensors of different shapes or seeds differ. */
export function noise(shape: readonly number[], seed = 0, dtype: DType = "float32"): TensorData {
  const offset = shape.reduce((hash, size) => (hash * 31 + size) % 1009, seed);
  return tensor(dtype, shape, (i) => (Math.sin(1 + offset + i * 12.9898) * 43758.5453) % 1);
}

export const valuesOf = (data: TensorData): (number | bigint)[] => [...elementsOf(data)];

/** A model whose inputs have the feeds' dtypes and ranks, and any sizes. */
export const taking = (feeds: Feeds, model: ModelSpec): ModelSpec => ({
  inputs: Object.fromEntries(
    Object.entries(feeds).map(([name, { dtype, shape }]) => [name, [dtype, shape.map(() => null)]]),
  ),
  ...model,
});

export function load(model: ModelSpec, device = "reference") {
  const source = parseOnnx(writeModel(model));
  const runner = new Runner(atOnce(modelOf(source, false)), openDevice(device), 1, undefined, 0);
  const { compiled } = runner;
  const args = (feeds: Feeds) => [
    ...source.inputs.map(({ name }) => feeds[name]),
    ...(runner.keys ? [runner.keys.next()] : []),
  ];
  const run = (feeds: Feeds) => runner.runSync(source.inputs.map(({ name }) => feeds[name])).map(fetchDataSync);
  return { runner, compiled, args, run };
}

export function run(model: ModelSpec, feeds: Feeds, device = "reference"): TensorData[] {
  const loaded = load(taking(feeds, model), device);
  try {
    return loaded.run(feeds);
  } finally {
    loaded.runner.dispose();
  }
}

export async function runOnPeer(model: ModelSpec, feeds: Feeds): Promise<TensorData[]> {
  const options = { intraOpNumThreads: 1, graphOptimizationLevel: "disabled", logSeverityLevel: 4 } as const;
  const session = await InferenceSession.create(writeModel(taking(feeds, model)), options);
  const tensors = Object.entries(feeds).map(([name, data]) => [
    name,
    new Tensor(data.dtype as "uint8", storageOf(data) as Uint8Array, data.shape),
  ]);
  const results = await session.run(Object.fromEntries(tensors));
  const outputs = session.outputNames.map((name) => results[name]);
  await session.release();
  return outputs.map(({ type, dims, data }) => fromStorage(type as DType, dims, data as Uint8Array));
}

/** Floats agree to a few roundings of the largest of them, and all else exactly. */
export function expectClose(actual: readonly TensorData[], expected: readonly TensorData[], label = ""): void {
  expect(actual.map(formatType), label).toEqual(expected.map(formatType));
  for (const [i, data] of expected.entries()) {
    const [got, wanted] = [valuesOf(actual[i]), valuesOf(data)];
    const scale = Math.max(0, ...wanted.map((x) => Math.abs(Number(x))).filter(Number.isFinite));
    const tolerance = isFloat(data.dtype) ? scale * (isHalf(data.dtype) ? 2e-3 : 2e-5) : -1;
    const snapped = got.map((x, k) => (Math.abs(Number(x) - Number(wanted[k])) <= tolerance ? wanted[k] : x));
    expect(snapped, `${label} output ${i}`).toEqual(wanted);
  }
}

export function expectOnEveryDevice(model: ModelSpec, feeds: Feeds, expected: readonly TensorData[]): void {
  for (const device of DEVICES) expectClose(run(model, feeds, device), expected, device);
}

export async function expectLikePeer(model: ModelSpec, feeds: Feeds): Promise<void> {
  expectOnEveryDevice(model, feeds, await runOnPeer(model, feeds));
}
