import { describe } from "vitest";
import { openVulkan } from "../../../src/runtime/vulkan/open-node.ts";
import { openWebGpu } from "../../../src/runtime/webgpu/open.ts";
import { shadersOn } from "../../runtime/gpu/shaders.ts";
import { testShaderArithmetic } from "./shader-arithmetic.ts";

for (const gpu of [openVulkan(), await openWebGpu()]) {
  describe(`arithmetic on ${gpu.name}`, () => testShaderArithmetic(shadersOn(gpu).mapOnGpu));
}
