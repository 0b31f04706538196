/** Frees a worker's GPU memory when its thread exits. A terminated worker runs no more JavaScript, so it is done by C calls. */

import type { NativeSupport } from "../../image/support.ts";
import type { System } from "../native/system-node.ts";
import { ExitTable } from "../native/thread-exit.ts";
import { VK } from "./api.ts";
import type { Handle, Vulkan } from "./binding.ts";

/** Wraps `vk`. The device itself stays, since all its objects would have to be destroyed first, and they are small. */
export function freeingAtThreadExit(vk: Vulkan, system: System, support: NativeSupport): Vulkan {
  const table = ExitTable.open(system, support);
  if (!table) return vk;
  const [waitIdle, freeMemory] = (["vkDeviceWaitIdle", "vkFreeMemory"] as const).map(vk.addressOf);
  /** What takes each device's or allocation's call out of the table. */
  const removers = new Map<Handle, () => void>();
  return {
    ...vk,
    vkCreateDevice(physical, info, allocator, created): number {
      const result = vk.vkCreateDevice(physical, info, allocator, created);
      const [device] = created as BigUint64Array;
      if (result === VK.SUCCESS) removers.set(device, table.first([waitIdle, device]));
      return result;
    },
    vkDestroyDevice(device, allocator): number {
      removers.get(device)?.();
      removers.delete(device);
      return vk.vkDestroyDevice(device, allocator);
    },
    vkAllocateMemory(device, info, allocator, created): number {
      const result = vk.vkAllocateMemory(device, info, allocator, created);
      const [memory] = created as BigUint64Array;
      if (result === VK.SUCCESS) removers.set(memory, table.add([freeMemory, device, memory, 0]));
      return result;
    },
    vkFreeMemory(device, memory, allocator): number {
      removers.get(memory)?.();
      removers.delete(memory);
      return vk.vkFreeMemory(device, memory, allocator);
    },
  };
}
