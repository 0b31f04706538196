/** Shaders written by hand, on the WebGPU driver. */

import { openWebGpu } from "../../../src/runtime/webgpu/open.ts";
import { buildFunction } from "../../../src/ssa/builder.ts";
import type { Shader } from "../../../src/ssa/shader.ts";
import { splitWideIntegers } from "../../../src/ssa/wide-integers.ts";

export const gpu = await openWebGpu().catch((error) => {
  if (process.env.CI === "true") throw error;
  console.warn(`SKIPPING the WebGPU driver: ${error.message}`);
});

export const builtin = (b, name) =>
  b.intrinsic({ name: "builtin", builtin: name }, [], [name === "elected" ? "bool" : "i32"])[0];
export const parameter = (b, position) => b.intrinsic({ name: "parameter", position }, [], ["i32"])[0];
export const read = (b, memory, index, words = 1) =>
  b.intrinsic({ name: "read", memory }, [index], Array(words).fill("i32"));
export const write = (b, memory, index, ...words) => void b.intrinsic({ name: "write", memory }, [index, ...words], []);
export const update = (b, memory, action, ...operands) =>
  b.intrinsic({ name: "update", memory, action }, operands, ["i32"])[0];

export function shaderOf(build, options: Partial<Shader> = {}): Shader {
  const fn = buildFunction("test", gpu.target, 0, (b) => {
    build(b);
    return 0;
  });
  return {
    fn: splitWideIntegers(fn, gpu.target),
    threads: 1,
    sharedWords: 0,
    parameters: 0,
    writable: [true],
    ...options,
  };
}

/** Gives the arrays as one dispatch leaves them. */
export async function dispatch(shader: Shader, arrays: Int32Array[], parameters = [], groups = [1, 1]) {
  const buffers = arrays.map((array) => gpu.allocate(16 * Math.ceil(array.length / 4)));
  for (const [i, array] of arrays.entries()) gpu.write(buffers[i], new Uint8Array(array.buffer));
  const recording = gpu.record([{ kind: "dispatch", pipeline: gpu.compile(shader), buffers, parameters, groups }]);
  recording.submit();
  const results = gpu.read(buffers.map((buffer, i) => ({ buffer, bytes: arrays[i].byteLength })));
  for (const resource of [recording, ...buffers]) resource.free();
  return (await results).map(({ buffer }) => new Int32Array(buffer));
}

/** Maps columns of 32-bit words to one, by `compute(b, words)`. */
export async function mapOnGpu(compute, columns: Int32Array[]): Promise<Int32Array> {
  const [threads, { length }] = [64, columns[0]];
  const build = (b) => {
    const i = b.fma(builtin(b, "groupX"), threads, builtin(b, "thread"));
    const words = () => columns.flatMap((_, column) => read(b, column, i));
    b.if(b.lt(i, length), () => write(b, 0, i, compute(b, words())));
  };
  const shader = shaderOf(build, { threads, writable: columns.map((_, column) => column === 0) });
  return (await dispatch(shader, columns, [], [Math.ceil(length / threads), 1]))[0];
}
