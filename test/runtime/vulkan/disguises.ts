/** A real driver that is made to look like another kind, or to fail. */

import { VK } from "../../../src/runtime/vulkan/api.ts";
import type { Vulkan } from "../../../src/runtime/vulkan/binding.ts";

/** Changes what the driver is seen to have written into one kind of structure. */
export const reporting = (vk: Vulkan, structure: string, change: (members) => object): Vulkan => ({
  ...vk,
  decode: (name, bytes) => {
    const members = vk.decode(name, bytes);
    return name === structure ? { ...members, ...change(members) } : members;
  },
});

export const withLimits = (vk: Vulkan, changed: object): Vulkan =>
  reporting(vk, "VkPhysicalDeviceProperties", ({ limits }) => ({ limits: { ...limits, ...changed } }));

export const discrete = (vk: Vulkan): Vulkan =>
  reporting(vk, "VkPhysicalDeviceProperties", () => ({ deviceType: VK.PHYSICAL_DEVICE_TYPE_DISCRETE_GPU }));

/** The host sees a copy of each mapping, which only a flush or an invalidation brings into step. */
export function incoherent(vk: Vulkan): Vulkan {
  const mappings = new Map<bigint, { real: Uint8Array; seen: Uint8Array }>();
  let mapped: bigint;
  const move = (from: "real" | "seen", to: "real" | "seen", command: string) => (device, count, range) => {
    const { [from]: source, [to]: target } = mappings.get(range.memory);
    target.set(source.subarray(range.offset, range.offset + range.size), range.offset);
    return vk[command](device, count, range);
  };
  return {
    ...reporting(vk, "VkPhysicalDeviceMemoryProperties", ({ memoryTypes }) => ({
      memoryTypes: memoryTypes.map((type) => ({
        ...type,
        propertyFlags: type.propertyFlags & ~VK.MEMORY_PROPERTY_HOST_COHERENT_BIT,
      })),
    })),
    vkMapMemory(device, memory, ...rest) {
      mapped = memory;
      return vk.vkMapMemory(device, memory, ...rest);
    },
    view(address, length) {
      const seen = new Uint8Array(length).fill(0xee);
      mappings.set(mapped, { real: vk.view(address, length), seen });
      return seen;
    },
    vkFlushMappedMemoryRanges: move("seen", "real", "vkFlushMappedMemoryRanges"),
    vkInvalidateMappedMemoryRanges: move("real", "seen", "vkInvalidateMappedMemoryRanges"),
  };
}

/** Work seems unfinished to a poll for as long as `stall.on`. */
export const stalling = (vk: Vulkan, stall: { on: boolean }): Vulkan => ({
  ...vk,
  vkGetFenceStatus: (device, fence) => (stall.on ? 1 : vk.vkGetFenceStatus(device, fence)),
});

/** Gives no more than `bytes` of memory in all. `held` has the size of each allocation. */
export function rationed(vk: Vulkan, bytes: number, held = new Map<bigint, number>()): Vulkan {
  return {
    ...vk,
    vkAllocateMemory(device, info, allocator, memory: BigUint64Array) {
      const size = Number(info.allocationSize);
      if ([...held.values()].reduce((sum, one) => sum + one, size) > bytes) return VK.ERROR_OUT_OF_DEVICE_MEMORY;
      const result = vk.vkAllocateMemory(device, info, allocator, memory);
      held.set(memory[0], size);
      return result;
    },
    vkFreeMemory(device, memory, allocator) {
      held.delete(memory);
      return vk.vkFreeMemory(device, memory, allocator);
    },
  };
}
