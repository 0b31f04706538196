/** Shaders written against the SSA builder, on either driver. */

import * as spirv from "../../../src/backends/spirv/translate.ts";
import { emitShader, gpuTargetOf, provideSpirv } from "../../../src/compile/shaders.ts";
import type { Gpu } from "../../../src/runtime/gpu/gpu.ts";
import { buildFunction } from "../../../src/ssa/builder.ts";
import type { Shader } from "../../../src/ssa/shader.ts";
import { splitWideIntegers } from "../../../src/ssa/wide-integers.ts";
import { read, write } from "../../backends/spirv/shaders.ts";

provideSpirv(spirv);

export { read, write };
export const builtin = (b, name) =>
  b.intrinsic({ name: "builtin", builtin: name }, [], [name === "elected" ? "bool" : "i32"])[0];
export const parameter = (b, position) => b.intrinsic({ name: "parameter", position }, [], ["i32"])[0];

export const pipelineOf = (gpu: Gpu, shader: Shader) => gpu.compile(emitShader(shader, gpu.language));

export function shadersOn(gpu: Gpu) {
  function shaderOf(build, options: Partial<Shader> = {}): Shader {
    const whole = buildFunction("test", gpuTargetOf(gpu.features), 0, (b) => {
      build(b);
      return 0;
    });
    const fn = gpu.features.int64 ? whole : splitWideIntegers(whole, gpuTargetOf(gpu.features));
    return { fn, threads: 1, sharedWords: 0, parameters: 0, writable: [true], ...options };
  }

  /** Gives the arrays as one dispatch leaves them. */
  async function dispatch(shader: Shader, arrays: Int32Array[], parameters = [], groups = [1, 1]) {
    const buffers = arrays.map((array) => gpu.allocate(16 * Math.ceil(array.length / 4)));
    for (const [i, array] of arrays.entries()) gpu.write(buffers[i], new Uint8Array(array.buffer));
    const pipeline = pipelineOf(gpu, shader);
    const recording = gpu.record([{ kind: "dispatch", pipeline, buffers, parameters, groups }]);
    recording.submit();
    const results = gpu.read(buffers.map((buffer, i) => ({ buffer, bytes: arrays[i].byteLength })));
    for (const resource of [recording, pipeline, ...buffers]) resource.free();
    return (await results).map((bytes) => new Int32Array(bytes.slice().buffer));
  }

  /** Maps columns of 32-bit words to one, by `compute(b, words)`. */
  async function mapOnGpu(compute, columns: Int32Array[]): Promise<Int32Array> {
    const [threads, { length }] = [64, columns[0]];
    const build = (b) => {
      const i = b.fma(builtin(b, "groupX"), threads, builtin(b, "thread"));
      const words = () => columns.flatMap((_, column) => read(b, column, i));
      b.if(b.lt(i, length), () => write(b, 0, i, compute(b, words())));
    };
    const shader = shaderOf(build, { threads, writable: columns.map((_, column) => column === 0) });
    return (await dispatch(shader, columns, [], [Math.ceil(length / threads), 1]))[0];
  }

  return { shaderOf, dispatch, mapOnGpu };
}
