/** Finds the instruction sets that this processor has, and whose registers its operating system preserves. */

import { TensorkilnError } from "../../error.ts";
import type { NativeSupport } from "../../image/support.ts";
import { ISAS, type IsaName } from "../../image/target.ts";
import { mapCode } from "./executable-pages.ts";
import type { System } from "./system-node.ts";

const bits = (...positions: number[]): number => positions.reduce((mask, position) => mask | (1 << position), 0);
const has = (register: number, mask: number): boolean => (register & mask) === mask;

/** CPUID leaf 1, ecx: FMA, OSXSAVE, AVX and F16C. */
const BASIC = bits(12, 27, 28, 29);
/** CPUID leaf 7, ebx: AVX2 and BMI2; then AVX-512 F, DQ, BW and VL. */
const [YMM_FEATURES, ZMM_FEATURES] = [bits(5, 8), bits(16, 17, 30, 31)];
/** CPUID leaf 7, ecx. */
const VNNI = bits(11);
/** XCR0: the xmm and ymm registers are saved; then the mask and zmm registers too. */
const [YMM_STATE, ZMM_STATE] = [bits(1, 2), bits(5, 6, 7)];

/** From the least to the richest. */
export function detectInstructionSets(system: System, { probes }: NativeSupport): IsaName[] {
  if (!probes) {
    const { hasExtension } = system.os;
    return ISAS.arm64.slice(0, !hasExtension("DotProd") ? 1 : hasExtension("I8MM") ? 3 : 2);
  }
  const {
    bytes,
    entries: { cpuid, xgetbv },
  } = probes;
  const pages = mapCode(system, bytes);
  const ask = (entry: number, eax: number): Int32Array => {
    const registers = Int32Array.of(eax, 0, 0, 0);
    const call = system.callable(pages.address + entry);
    call(system.addressOf(new Uint8Array(registers.buffer)), 0);
    return registers;
  };
  const usable = ask(cpuid, 0)[0] >= 7 && has(ask(cpuid, 1)[2], BASIC);
  const [, features, extensions] = usable ? ask(cpuid, 7) : [0, 0, 0];
  const [saved] = usable ? ask(xgetbv, 0) : [0];
  pages.free();
  if (!has(features, YMM_FEATURES) || !has(saved, YMM_STATE)) {
    throw new TensorkilnError("device", "native code needs a processor with AVX2, FMA, F16C and BMI2");
  }
  const isWide = has(features, ZMM_FEATURES) && has(saved, ZMM_STATE);
  const supported = [true, isWide, isWide && has(extensions, VNNI)];
  return ISAS.x64.filter((_, i) => supported[i]);
}
