/** Opens the machine's best Vulkan device for this thread, until the thread exits or a lost device is replaced. */

import { isMainThread } from "node:worker_threads";
import * as spirv from "../backends/spirv/translate.ts";
import { provideSpirv } from "../compile/shaders.ts";
import { NATIVE_SUPPORT } from "../compile/support/native-node.ts";
import { openSystem } from "../runtime/native/system-node.ts";
import { chooseAdapter, createInstance } from "../runtime/vulkan/adapter.ts";
import type { Vulkan } from "../runtime/vulkan/binding.ts";
import { VulkanGpu } from "../runtime/vulkan/driver.ts";
import { loadVulkan } from "../runtime/vulkan/loader-node.ts";
import { freeingAtThreadExit } from "../runtime/vulkan/worker-exit-node.ts";
import { cubeFacesAgree } from "./cube-probe.ts";
import { matrixUnitsAgree } from "./matrix-probe.ts";
import { hasBeenRun, requireTrust } from "./trust-node.ts";

/** Each device that has been opened, and what destroys it. */
const closers = new Map<VulkanGpu, () => void>();

let own: Vulkan | undefined;

/** The loader as this thread uses it. */
function threadVulkan(): Vulkan {
  const vk = loadVulkan();
  // We have never run MoltenVK.
  if (process.platform === "darwin") requireTrust("vulkan");
  try {
    const system = isMainThread || own || !hasBeenRun() ? undefined : openSystem();
    own ??= system && freeingAtThreadExit(vk, system, NATIVE_SUPPORT[system.abi]);
  } catch {
    // The system refuses executable pages. The GPU needs none.
  }
  return own ?? vk;
}

/** Throws a `device` error that says why there is none. */
export function openVulkan(vk: Vulkan = threadVulkan()): VulkanGpu {
  provideSpirv(spirv);
  // A lost device keeps its memory until it is destroyed, and its successor will want that.
  for (const [earlier, close] of closers) if (earlier.closed) close();
  const instance = createInstance(vk);
  let gpu: VulkanGpu | undefined;
  const close = (): void => {
    process.off("exit", close);
    if (gpu) closers.delete(gpu);
    gpu?.close();
    vk.vkDestroyInstance(instance, null);
  };
  try {
    gpu = new VulkanGpu(vk, chooseAdapter(vk, instance, process.env.TENSORKILN_VULKAN_DEVICE));
    if (gpu.features.cubeFaces) gpu.features = { ...gpu.features, cubeFaces: cubeFacesAgree(gpu) };
    if (gpu.features.matrixUnits && !matrixUnitsAgree(gpu)) gpu.features = { ...gpu.features, matrixUnits: undefined };
  } catch (error) {
    close();
    throw error;
  }
  // A driver's threads must not be at work while the process unloads it, and a worker's memory outlives the worker.
  process.once("exit", close);
  closers.set(gpu, close);
  return gpu;
}
