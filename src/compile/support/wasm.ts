/** The WebAssembly that the `wasm` device needs besides its programs. */

import { compileWasm, SIMD128 } from "../../backends/wasm/wasm.ts";
import { buildFunction } from "../../ssa/builder.ts";

/** One vector multiplication and addition, which tells whether an engine has the instructions. */
export function trialModule(relaxedSimd: boolean): Uint8Array<ArrayBuffer> {
  const trial = buildFunction("trial", SIMD128, 1, (b, [base]) => {
    const x = b.loadSplat("f32", { base, offset: 0 });
    b.store("f32", { base, offset: 0 }, b.fma(x, x, x));
    return 0;
  });
  return compileWasm({ functions: [trial], exports: [] }, { relaxedSimd, sharedMemory: false });
}
