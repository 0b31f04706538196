/** The x86-64 back end, for AVX2 or AVX-512. */

import type { Target } from "../../ssa/ssa.ts";
import type { Isa } from "../machine/module.ts";
import { entryPoint } from "./abi.ts";
import { printInstruction, RAX, RDX, RSP } from "./assembly.ts";
import { X64Assembler } from "./encode.ts";
import { writeFunction } from "./frame.ts";
import { X64Selector } from "./select.ts";

/** With FMA, F16C and BMI2. */
export const AVX2: Target = {
  lanes: 8,
  registers: 16,
  wide: { lanes: 4, registers: 16 },
  word: "i64",
  partialNarrowAccess: false,
  quadSumBits: 16,
  quadsAreSigned: false,
  dotsOctets: false,
  dotsBytePairs: true,
  loadsHalves: true,
  accumulatesDots: false,
  prefetches: true,
  waits: false,
};
/** The F, DQ, BW and VL subsets. */
export const AVX512: Target = {
  lanes: 16,
  registers: 32,
  // Wide functions use AVX2.
  wide: AVX2.wide,
  word: "i64",
  partialNarrowAccess: true,
  quadSumBits: 16,
  quadsAreSigned: false,
  dotsOctets: false,
  dotsBytePairs: true,
  loadsHalves: true,
  accumulatesDots: false,
  prefetches: true,
  waits: false,
};
/** VNNI multiplies narrow integers and adds them to 32-bit sums in one instruction. */
export const AVX512_VNNI: Target = { ...AVX512, quadSumBits: 32, accumulatesDots: true };

const GENERAL_REGISTERS: readonly number[] = [...Array(16).keys()].filter((n) => ![RAX, RDX, RSP].includes(n));

export const x64 = (target: Target): Isa => ({
  target,
  usable: [GENERAL_REGISTERS, [...Array(target.registers).keys()]],
  wide: target === AVX2 ? undefined : x64(AVX2),
  select: (fn, linkage) => new X64Selector(fn, target, linkage).selectFunction("mov"),
  write: writeFunction,
  entryPoint,
  newAssembler: () => new X64Assembler(),
  print: printInstruction,
});
