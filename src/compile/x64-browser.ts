/** A browser cannot run machine code, so its build has no x86-64 back end. */

import { TensorkilnError } from "../error.ts";
import type { Isa } from "../image/target.ts";
import type { CpuBackEnd } from "./cpu.ts";

export function x64BackEnd(isa: Isa): CpuBackEnd {
  throw new TensorkilnError("unsupported", `a browser cannot compile for ${isa}`);
}
