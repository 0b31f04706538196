/** Has the driver compile the cube map's shaders, with clocks. RADV without a GPU has no memory, and can do no more. */

import { translateShader } from "../../../src/backends/spirv/translate.ts";
import { gpuTargetOf } from "../../../src/compile/shaders.ts";
import { amdPreview } from "../../../src/devices/amd-preview.ts";
import { fromElements } from "../../../src/graph/data.ts";
import { launchesOf } from "../../../src/image/plan.ts";
import { gridsOf, lowerShader } from "../../../src/lower/gpu/shader.ts";
import { chooseAdapter, createDevice, createInstance } from "../../../src/runtime/vulkan/adapter.ts";
import { loadVulkan } from "../../../src/runtime/vulkan/loader-node.ts";
import { Pipelines } from "../../../src/runtime/vulkan/pipelines.ts";
import { cubeMapOn } from "./cube-map.ts";

const vk = loadVulkan();
const adapter = chooseAdapter(vk, createInstance(vk), undefined);
const pipelines = new Pipelines(vk, createDevice(vk, adapter));
const directions = fromElements("float32", [2, 3], [1, 2, 3, 4, 5, 6]);
const { plan } = cubeMapOn(amdPreview()).inspect([directions]).blueprint();
const target = gpuTargetOf(adapter.target);
for (const { kernel } of launchesOf(plan)) {
  for (const grid of gridsOf(kernel, target)) {
    const { shader } = lowerShader(kernel, grid, target, { clocked: true });
    pipelines.create(shader.fn.name, translateShader(shader, adapter.spirv), shader.writable.length);
  }
}
console.log(JSON.stringify(adapter.target));
