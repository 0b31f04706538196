/** The WebAssembly that the `wasm` device needs besides its programs. The build puts the values in this file's place. */

import { compileWasm, SIMD128 } from "../../backends/wasm/wasm.ts";
import type { TrialModules } from "../../image/support.ts";
import { buildFunction } from "../../ssa/builder.ts";

/** One vector multiplication and addition, which tells whether an engine has the instructions. */
function trialModule(relaxedSimd: boolean): Uint8Array<ArrayBuffer> {
  const trial = buildFunction("trial", SIMD128, 1, (b, [base]) => {
    const x = b.loadSplat("f32", { base, offset: 0 });
    b.store("f32", { base, offset: 0 }, b.fma(x, x, x));
    return 0;
  });
  return compileWasm({ functions: [trial], exports: [] }, { relaxedSimd, sharedMemory: false });
}

export const TRIAL_MODULES: TrialModules = { simd: trialModule(false), relaxedSimd: trialModule(true) };
