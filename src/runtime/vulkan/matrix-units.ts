/** The matrix units of VK_KHR_cooperative_matrix: the shape that we use, of those that a driver lists. */

import type { MatrixUnits } from "../../image/target.ts";
import { VK } from "./api.ts";
import { check, type Handle, type Structure, type Vulkan } from "./binding.ts";

/** All must be there. */
export const MATRIX_EXTENSIONS: readonly string[] = [
  "VK_KHR_cooperative_matrix",
  "VK_KHR_vulkan_memory_model",
  "VK_KHR_shader_float16_int8",
  "VK_EXT_subgroup_size_control",
];

/** Likewise. */
export const MATRIX_FEATURES: readonly (readonly [Structure, Readonly<Record<string, 1>>])[] = [
  ["VkPhysicalDeviceCooperativeMatrixFeaturesKHR", { cooperativeMatrix: 1 }],
  ["VkPhysicalDeviceVulkanMemoryModelFeatures", { vulkanMemoryModel: 1, vulkanMemoryModelDeviceScope: 1 }],
  ["VkPhysicalDeviceShaderFloat16Int8Features", { shaderFloat16: 1 }],
  ["VkPhysicalDeviceSubgroupSizeControlFeatures", { subgroupSizeControl: 1, computeFullSubgroups: 1 }],
];

/** A side of a matrix fills whole quads of float16, and a few of them still fit the registers. */
const SIDES: readonly number[] = [8, 16, 32];

/** The largest product of float16 matrices with sums in float32. */
export function findMatrixUnits(
  vk: Vulkan,
  instance: Handle,
  device: Handle,
  subgroup: number,
): MatrixUnits | undefined {
  const list = vk.extension(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  const count = new Uint32Array(1);
  check(list(device, count, null), "list its matrix units");
  const blank = vk.blank("VkCooperativeMatrixPropertiesKHR");
  const items = new Uint8Array(count[0] * blank.length).map((_, i) => blank[i % blank.length]);
  if (items.length > 0) check(list(device, count, items), "list its matrix units");
  const [best] = Array.from({ length: count[0] }, (_, at) =>
    vk.decode("VkCooperativeMatrixPropertiesKHR", items.slice(at * blank.length, (at + 1) * blank.length)),
  )
    .filter(({ AType, BType }) => [AType, BType].every((type) => type === VK.COMPONENT_TYPE_FLOAT16_KHR))
    .filter(({ CType, ResultType }) => [CType, ResultType].every((type) => type === VK.COMPONENT_TYPE_FLOAT32_KHR))
    .filter(
      ({ scope, MSize, NSize, KSize }) =>
        scope === VK.SCOPE_SUBGROUP_KHR && [MSize, NSize, KSize].every((side) => SIDES.includes(side)),
    )
    .sort((a, b) => b.MSize * b.NSize * b.KSize - a.MSize * a.NSize * a.KSize);
  return best && { rows: best.MSize, columns: best.NSize, depth: best.KSize, subgroup };
}
