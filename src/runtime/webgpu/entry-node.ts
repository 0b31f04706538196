/** WebGPU in Node is Dawn, from the optional peer `webgpu`. */

import { TensorkilnError } from "../../error.ts";

export const NO_ADAPTER = "Dawn found no GPU with a recent enough Vulkan, Metal or Direct3D 12 driver";

/** Dawn's devices do not keep it alive, and crash once it has been collected. */
let dawn: GPU | undefined;

export async function webGpuEntry(): Promise<GPU> {
  const { create } = await import("webgpu").catch((cause: NodeJS.ErrnoException) => {
    const reason =
      cause.code === "ERR_MODULE_NOT_FOUND"
        ? "in Node it needs the package webgpu: run `npm install webgpu`"
        : `the package webgpu did not load: ${cause.message}`;
    throw new TensorkilnError("device", reason, { cause });
  });
  // Coarse timestamps defend a browser from its pages, and would only spoil a profile here.
  dawn ??= create(["disable-dawn-features=timestamp_quantization"]);
  return dawn;
}
