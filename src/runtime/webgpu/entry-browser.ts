/** The browser's own WebGPU. */

import { TensorkilnError } from "../../error.ts";

export const NO_ADAPTER = "the browser offers no GPU; it may have blocked this machine's driver";

export async function webGpuEntry(): Promise<GPU> {
  if (navigator.gpu) return navigator.gpu;
  const reason = isSecureContext
    ? "this browser lacks WebGPU"
    : "WebGPU needs a page served by HTTPS or from localhost";
  throw new TensorkilnError("device", reason);
}
