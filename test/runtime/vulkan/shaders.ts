/** A shader for the driver's tests, and buffers of words. */

import type { Command, Gpu, GpuBuffer, Pipeline } from "../../../src/runtime/gpu/gpu.ts";
import { read, shaderOf, THREADS, write } from "../../backends/spirv/shaders.ts";

/** Each thread adds the sixth parameter to its word of buffer 0, into buffer 1. */
export const ADD = shaderOf((b, thread) => {
  const [term] = b.intrinsic({ name: "parameter", position: 5 }, [], ["i32"]);
  write(b, 1, thread, b.add(read(b, 0, thread)[0], term));
});

export const BYTES = 4 * THREADS;
export const BARRIER: Command = { kind: "barrier" };

export const add = (pipeline: Pipeline, from: GpuBuffer, to: GpuBuffer, term: number): Command => ({
  kind: "dispatch",
  pipeline,
  buffers: [from, to],
  parameters: [0, 0, 0, 0, 0, term],
  groups: [1, 1],
});

/** One word for each thread, counting up. */
export const ramp = (start: number): Uint8Array =>
  new Uint8Array(Int32Array.from({ length: THREADS }, (_, i) => start + i).buffer);

export function filledBuffer(gpu: Gpu, bytes: Uint8Array): GpuBuffer {
  const buffer = gpu.allocate(16 * Math.ceil(bytes.length / 16));
  gpu.write(buffer, bytes);
  return buffer;
}
