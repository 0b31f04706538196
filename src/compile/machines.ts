/** Each instruction set that we write machine code for, with the tile sizes that suit it. */

import { arm64, NEON, NEON_DOT, NEON_I8MM } from "../backends/arm64/arm64.ts";
import type { Isa } from "../backends/machine/module.ts";
import { AVX2, AVX512, AVX512_VNNI, x64 } from "../backends/x64/x64.ts";
import type { IsaName } from "../image/target.ts";
import { TUNINGS, type Tuning } from "../schedule/tuning.ts";

export const MACHINES: Readonly<Record<IsaName, readonly [Isa, Tuning]>> = {
  avx2: [x64(AVX2), TUNINGS.avx2],
  avx512: [x64(AVX512), TUNINGS.avx512],
  "avx512-vnni": [x64(AVX512_VNNI), TUNINGS.avx512],
  neon: [arm64(NEON), TUNINGS.neon],
  "neon-dot": [arm64(NEON_DOT), TUNINGS.neon],
  "neon-i8mm": [arm64(NEON_I8MM), TUNINGS.neon],
};
