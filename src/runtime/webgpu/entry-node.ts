/** WebGPU in Node is Dawn, from the optional peer `webgpu`. Deno has its own. */

import { TensorkilnError } from "../../error.ts";
import { requireOptional } from "../optional-node.ts";

export const NO_ADAPTER = "Dawn found no GPU with a recent enough Vulkan, Metal or Direct3D 12 driver";

/** Dawn's devices do not keep it alive, and crash once it has been collected. */
let dawn: GPU | undefined;

function loadDawn(): typeof import("webgpu") {
  try {
    return requireOptional("webgpu") as typeof import("webgpu");
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const reason =
      code === "MODULE_NOT_FOUND"
        ? "in Node it needs the package webgpu: run `npm install webgpu`"
        : `the package webgpu did not load: ${message}`;
    throw new TensorkilnError("device", reason, { cause });
  }
}

export async function webGpuEntry(): Promise<GPU> {
  if (globalThis.navigator?.gpu) return navigator.gpu;
  // Coarse timestamps defend a browser from its pages, and would only spoil a profile here.
  dawn ??= loadDawn().create(["disable-dawn-features=timestamp_quantization"]);
  return dawn;
}
