/** A browser cannot run machine code, so its build has no back end for it. */

import { TensorkilnError } from "../error.ts";
import type { IsaName } from "../image/target.ts";
import type { CpuBackEnd } from "./cpu.ts";

export function nativeBackEnd(isa: IsaName): CpuBackEnd {
  throw new TensorkilnError("unsupported", `a browser cannot compile for ${isa}`);
}
