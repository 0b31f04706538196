/** From a shader's SSA to the language of a GPU's API. */

import type * as SpirvBackEnd from "../backends/spirv/translate.ts";
import * as wgsl from "../backends/wgsl/translate.ts";
import { present } from "../error.ts";
import type { ShaderCode } from "../image/image.ts";
import type { GpuFeatures, ShaderLanguage } from "../image/target.ts";
import { type GpuTarget, MINIMAL_GPU, type Shader } from "../ssa/shader.ts";

let provided: typeof SpirvBackEnd | undefined;

/** The SPIR-V back end is large and only Vulkan needs it, so whatever opens a Vulkan device brings it along. */
export function provideSpirv(backEnd: typeof SpirvBackEnd): void {
  provided = backEnd;
}

const spirv = (): typeof SpirvBackEnd => present(provided, "SPIR-V back end");

/** What scheduling and lowering know of a GPU. */
export const gpuTargetOf = (features: GpuFeatures): GpuTarget => ({ ...MINIMAL_GPU, ...features });

export function emitShader(shader: Shader, language: ShaderLanguage): ShaderCode {
  const { fn, parameters, writable } = shader;
  return language.name === "wgsl"
    ? { name: fn.name, code: wgsl.translateShader(shader), parameterBytes: wgsl.uniformBytes(parameters), writable }
    : {
        name: fn.name,
        code: spirv().translateShader(shader, language).slice(),
        parameterBytes: 4 * parameters,
        subgroup: shader.matrixUnits?.subgroup,
        writable,
      };
}

export const listShader = (shader: Shader, language: ShaderLanguage): string =>
  language.name === "wgsl" ? wgsl.translateShader(shader) : spirv().listShader(shader, language);
