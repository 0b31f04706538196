/** Opens the machine's best Vulkan device for this thread, until the thread exits or a lost device is replaced. */

import * as spirv from "../backends/spirv/translate.ts";
import { provideSpirv } from "../compile/shaders.ts";
import { chooseAdapter, createInstance } from "../runtime/vulkan/adapter.ts";
import type { Vulkan } from "../runtime/vulkan/binding.ts";
import { VulkanGpu } from "../runtime/vulkan/driver.ts";
import { loadVulkan } from "../runtime/vulkan/loader-node.ts";
import { cubeFacesAgree } from "./cube-probe.ts";

/** Each device that has been opened, and what destroys it. */
const closers = new Map<VulkanGpu, () => void>();

/** Throws a `device` error that says why there is none. */
export function openVulkan(vk: Vulkan = loadVulkan()): VulkanGpu {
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
  } catch (error) {
    close();
    throw error;
  }
  // A driver's threads must not be at work while the process unloads it, and a worker's memory outlives the worker.
  process.once("exit", close);
  closers.set(gpu, close);
  return gpu;
}
