/** Finds a WebGPU adapter, and what lowering may use of it. */

import { NO_ADAPTER, webGpuEntry } from "#host/runtime/webgpu/entry";
import { TensorkilnError } from "../../error.ts";
import { buildFunction } from "../../ssa/builder.ts";
import { type GpuTarget, MINIMAL_GPU } from "../../ssa/shader.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { WebGpu } from "./driver.ts";

/** WebGPU's default limits. Shaders keep within them, so they are the same on every adapter. */
export const DEFAULT_TARGET: GpuTarget = { ...MINIMAL_GPU, threads: 256, sharedWords: 4096, bindings: 8 };

const OPTIONAL_FEATURES: readonly GPUFeatureName[] = ["shader-f16", "subgroups", "timestamp-query"];

/** A shader's indices are signed 32-bit integers, and may count bytes. */
const MAX_BUFFER_BYTES = 2 ** 31 - 256;

export async function openWebGpu(): Promise<Gpu> {
  const entry = await webGpuEntry();
  const adapter = await entry.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new TensorkilnError("device", NO_ADAPTER);
  const { limits, features, info } = adapter;
  const bytes = Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize, MAX_BUFFER_BYTES);
  const device = await adapter
    .requestDevice({
      requiredFeatures: OPTIONAL_FEATURES.filter((feature) => features.has(feature)),
      requiredLimits: { maxStorageBufferBindingSize: bytes, maxBufferSize: bytes },
    })
    .catch((cause: Error) => {
      throw new TensorkilnError("device", `the WebGPU adapter gave no device: ${cause.message}`, { cause });
    });

  const description = info.description || `${info.vendor} ${info.architecture}`.trim() || "an unnamed adapter";
  const subgroups = features.has("subgroups") && entry.wgslLanguageFeatures.has("subgroup_id");
  const gpu = new WebGpu(device, description, { ...DEFAULT_TARGET, subgroups });
  if (features.has("shader-f16")) gpu.target = { ...gpu.target, widensHalves: await widensExactly(gpu) };
  return gpu;
}

/** The float16 values, by their bits, that WGSL lets a driver get wrong. */
const DOUBTFUL_HALVES: ReadonlyMap<number, number> = new Map([
  [0x0001, 2 ** -24],
  [0x8000, -0],
  [0xfc00, -Infinity],
  [0x7e00, NaN],
]);

/** `shader-f16` serves only to widen. WGSL lets narrowing round either way, and 16-bit floats compute in float32. */
async function widensExactly(gpu: Gpu): Promise<boolean> {
  const fn = buildFunction("probe", gpu.target, 0, (b) => {
    const [thread] = b.intrinsic({ name: "builtin", builtin: "thread" }, [], ["i32"]);
    const wide = b.operation("widenHalf", "f32", false, [
      ...b.intrinsic({ name: "read", memory: 0 }, [thread], ["i32"]),
    ]);
    b.intrinsic({ name: "write", memory: 0 }, [thread, b.bitcast(wide, "i32")], []);
    return 0;
  });
  const halves = new Uint8Array(Int32Array.from(DOUBTFUL_HALVES.keys()).buffer);
  const pipeline = gpu.compile({ fn, threads: DOUBTFUL_HALVES.size, sharedWords: 0, parameters: 0, writable: [true] });
  const buffer = gpu.allocate(halves.length);
  const recording = gpu.record([{ kind: "dispatch", pipeline, buffers: [buffer], parameters: [], groups: [1, 1] }]);
  gpu.write(buffer, halves);
  recording.submit();
  const read = gpu.read([{ buffer, bytes: halves.length }]);
  for (const resource of [recording, buffer, pipeline]) resource.free();
  const widened = new Float32Array((await read)[0].buffer);
  return [...DOUBTFUL_HALVES.values()].every((value, i) => Object.is(widened[i], value));
}
