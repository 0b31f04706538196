/** Our side of the GPU benchmark, in a process of its own. `gpu_peer.py` reads the same job and gives the same answer. */

import { text } from "node:stream/consumers";
import * as tk from "tensorkiln";
import { requestDevice } from "../src/devices/devices.ts";

export interface GpuJob {
  readonly workload: string;
  readonly device: string;
  /** An ONNX file. */
  readonly model: string;
  /** The safetensors files to read and to write. */
  readonly inputs: string;
  readonly outputs: string;
  readonly warmUpMs: number;
  readonly measuringMs: number;
}

export interface GpuTiming {
  readonly description: string;
  /** Whether it ran on a real GPU. */
  readonly hardware: boolean;
  /** In milliseconds. */
  readonly times: readonly number[];
}

const LEAST_RUNS = 3;

const { device, model, inputs, outputs, warmUpMs, measuringMs }: GpuJob = JSON.parse(await text(process.stdin));
using program = await tk.load(model, { device });
const feeds = await tk.loadSafetensors(inputs);
for (const [name, tensor] of Object.entries(feeds)) feeds[name] = await tensor.to(device);
await tk.saveSafetensors(outputs, await program.run(feeds));

/** A run resolves once the GPU has finished it. Its results stay there. */
async function timeRuns(duration: number): Promise<number[]> {
  const times: number[] = [];
  for (const end = performance.now() + duration; times.length < LEAST_RUNS || performance.now() < end; ) {
    const start = performance.now();
    const results = await program.run(feeds);
    times.push(performance.now() - start);
    for (const result of Object.values(results)) result.dispose();
  }
  return times;
}

await timeRuns(warmUpMs);
const times = await timeRuns(measuringMs);
const { description } = await requestDevice(device);
const timing: GpuTiming = {
  description,
  hardware: !/software|llvmpipe|swiftshader|basic render/i.test(description),
  times,
};
console.log(JSON.stringify(timing));
