/** Finds a WebGPU adapter, and what lowering may use of it. */

import { NO_ADAPTER, webGpuEntry } from "#host/runtime/webgpu/entry";
import { TensorkilnError } from "../error.ts";
import { type GpuFeatures, MINIMAL_FEATURES } from "../image/target.ts";
import type { Gpu } from "../runtime/gpu/gpu.ts";
import { WebGpu } from "../runtime/webgpu/driver.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import type { Value } from "../ssa/ssa.ts";
import { probe } from "./gpu-probe.ts";

/** WebGPU's default limits. Shaders keep within them, so they are the same on every adapter. */
export const DEFAULT_FEATURES: GpuFeatures = { ...MINIMAL_FEATURES, threads: 256, sharedWords: 4096, bindings: 8 };

const OPTIONAL_FEATURES: readonly GPUFeatureName[] = ["shader-f16", "subgroups", "timestamp-query"];

export async function openWebGpu(): Promise<Gpu> {
  const entry = await webGpuEntry();
  const adapter = await entry.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new TensorkilnError("device", NO_ADAPTER);
  const { limits, features, info } = adapter;
  const bytes = Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize);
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
  const gpu = new WebGpu(device, description, { ...DEFAULT_FEATURES, subgroups });
  if (features.has("shader-f16")) gpu.features = { ...gpu.features, widensHalves: await widensExactly(gpu) };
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
  const halves = [...DOUBTFUL_HALVES.keys()].map((bits) => Int32Array.of(bits));
  const widen = (b: SsaBuilder, [bits]: readonly Value[]): Value[] => [b.operation("widenHalf", "f32", false, [bits])];
  const [{ buffer }] = await probe(gpu, halves, widen, (wanted) => gpu.read(wanted));
  const widened = new Float32Array(buffer);
  return [...DOUBTFUL_HALVES.values()].every((value, i) => Object.is(widened[i], value));
}
