/** Shaders written straight against the SSA builder. */

import { buildFunction, type Operand, type SsaBuilder } from "../../../src/ssa/builder.ts";
import { type Memory, MINIMAL_GPU, type Shader } from "../../../src/ssa/shader.ts";
import type { Value } from "../../../src/ssa/ssa.ts";

export const THREADS = 64;

/** Buffer 0 is its input, and buffer 1 its output. */
export function shaderOf(build: (b: SsaBuilder, thread: Value) => void): Shader {
  const fn = buildFunction("sample", MINIMAL_GPU, 0, (b) => {
    build(b, b.intrinsic({ name: "builtin", builtin: "thread" }, [], ["i32"])[0]);
    return 0;
  });
  return { fn, threads: THREADS, sharedWords: 4 * THREADS + 8, parameters: 6, writable: [false, true] };
}

export const read = (b: SsaBuilder, memory: Memory, index: Operand, words = 1): readonly Value[] =>
  b.intrinsic({ name: "read", memory }, [index], Array(words).fill("i32"));

export function write(b: SsaBuilder, memory: Memory, index: Operand, ...words: Operand[]): void {
  b.intrinsic({ name: "write", memory }, [index, ...words], []);
}
