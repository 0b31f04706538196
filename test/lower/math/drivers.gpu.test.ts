import { describe } from "vitest";
import { openVulkan } from "../../../src/devices/vulkan-node.ts";
import { openWebGpu } from "../../../src/devices/webgpu.ts";
import { shadersOn } from "../../runtime/gpu/shaders.ts";
import { testShaderArithmetic } from "./shader-arithmetic.ts";

for (const gpu of [openVulkan(), await openWebGpu()]) {
  describe(`arithmetic on ${gpu.name}`, () => testShaderArithmetic(shadersOn(gpu).mapOnGpu));
}
