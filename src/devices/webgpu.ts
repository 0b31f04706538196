/** Finds a WebGPU adapter, and what lowering may use of it. */

import { NO_ADAPTER, webGpuEntry } from "#host/runtime/webgpu/entry";
import { TensorkilnError } from "../error.ts";
import { type GpuFeatures, MINIMAL_FEATURES } from "../image/target.ts";
import type { Gpu } from "../runtime/gpu/gpu.ts";
import { WebGpu } from "../runtime/webgpu/driver.ts";

/** WebGPU's default limits. Shaders keep within them, so they are the same on every adapter. */
export const DEFAULT_FEATURES: GpuFeatures = { ...MINIMAL_FEATURES, threads: 256, sharedWords: 4096, bindings: 8 };

const OPTIONAL_FEATURES: readonly GPUFeatureName[] = ["subgroups", "timestamp-query"];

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
  const dotsBytes = entry.wgslLanguageFeatures.has("packed_4x8_integer_dot_product");
  return new WebGpu(device, description, { ...DEFAULT_FEATURES, subgroups, dotsBytes, widensHalves: true });
}
