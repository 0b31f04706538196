import { describe } from "vitest";
import { gpu, mapOnGpu } from "../../runtime/webgpu/shaders.ts";
import { testShaderArithmetic } from "./shader-arithmetic.ts";

describe.skipIf(!gpu)("arithmetic on WebGPU", () => testShaderArithmetic(mapOnGpu));
