/** The x86-64 back end, as the compiler uses it. */

import { AVX2, AVX512, AVX512_VNNI, compileX64, listX64 } from "../backends/x64/x64.ts";
import type { CpuImage } from "../image/image.ts";
import type { Isa } from "../image/target.ts";
import { TUNINGS } from "../schedule/tuning.ts";
import type { Target } from "../ssa/ssa.ts";
import type { CpuBackEnd } from "./cpu.ts";

const X64_TARGETS: Readonly<Record<Isa, Target>> = { avx2: AVX2, avx512: AVX512, "avx512-vnni": AVX512_VNNI };

export function x64BackEnd(isa: Isa): CpuBackEnd {
  const target = X64_TARGETS[isa];
  return {
    target,
    tuning: isa === "avx2" ? TUNINGS.avx2 : TUNINGS.avx512,
    emit(module): Pick<CpuImage, "code" | "entry"> {
      const { bytes, entries } = compileX64(module, target);
      return { code: bytes.slice(), entry: entries[0] };
    },
    list: (module) => listX64(module, target),
  };
}
