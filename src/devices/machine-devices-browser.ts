/** A browser keeps a page from the machine itself, so its build has none of these devices' code. */

import { TensorkilnError } from "../error.ts";
import type { Device } from "../runtime/device.ts";
import type { Gpu } from "../runtime/gpu/gpu.ts";

export const hasNative: boolean = false;

export function openNative(): Device {
  throw new TensorkilnError("device", 'a browser cannot run native code; use "wasm"');
}

export async function requestVulkan(): Promise<Gpu> {
  throw new TensorkilnError("device", 'a browser cannot reach Vulkan; use "webgpu"');
}
