/** The x86-64 back end: a module of SSA functions becomes position-independent code for AVX2 or AVX-512. */

import { present } from "../../error.ts";
import type { Module, SsaFunction, Target } from "../../ssa/ssa.ts";
import { entryPoint, runtimeRoutines } from "./abi.ts";
import { allocateRegisters } from "./allocate.ts";
import { type Label, type Line, label, printLine, RAX, RDX, RSP } from "./assembly.ts";
import { ConstantPool } from "./constant-pool.ts";
import { Assembler } from "./encode.ts";
import { writeFunction } from "./frame.ts";
import { type Linkage, selectInstructions } from "./select.ts";

/** With FMA, F16C and BMI2. */
export const AVX2: Target = {
  lanes: 8,
  registers: 16,
  word: "i64",
  partialNarrowAccess: false,
  quadSumBits: 16,
  dotsBytePairs: true,
  loadsHalves: true,
  accumulatesDots: false,
  prefetches: true,
};
/** The F, DQ, BW and VL subsets. */
export const AVX512: Target = {
  lanes: 16,
  registers: 32,
  word: "i64",
  partialNarrowAccess: true,
  quadSumBits: 16,
  dotsBytePairs: true,
  loadsHalves: true,
  accumulatesDots: false,
  prefetches: true,
};
/** VNNI multiplies narrow integers and adds them to 32-bit sums in one instruction. */
export const AVX512_VNNI: Target = { ...AVX512, quadSumBits: 32, accumulatesDots: true };

export interface NativeCode {
  readonly bytes: Uint8Array;
  /** Where each of the module's exports starts. */
  readonly entries: readonly number[];
}

const FUNCTION_ALIGNMENT = 16;
const GENERAL_REGISTERS: readonly number[] = [...Array(16).keys()].filter((n) => ![RAX, RDX, RSP].includes(n));

export function compileX64(module: Module, target: Target): NativeCode {
  const assembler = new Assembler();
  const entries = translate(module, target, (lines) => assembler.append(lines));
  const { bytes, offsets } = assembler.finish();
  return { bytes, entries: entries.map((entry) => present(offsets.get(entry), "entry point")) };
}

export function listX64(module: Module, target: Target): string {
  const parts: string[] = [];
  translate(module, target, (lines) => parts.push(lines.map(printLine).join("\n")));
  return parts.join("\n");
}

/** Gives the exports' entry points. Each function is handed to `emit` at once, so that its assembly is soon garbage. */
function translate({ functions, exports }: Module, target: Target, emit: (lines: readonly Line[]) => void): Label[] {
  const labels = new Map<SsaFunction, Label>(functions.map((fn) => [fn, label(fn.name)]));
  const linkage: Linkage = {
    pool: new ConstantPool(),
    runtime: runtimeRoutines(),
    labelOf: (fn) => present(labels.get(fn), `function ${fn.name}`),
  };
  const usable = [GENERAL_REGISTERS, [...Array(target.registers).keys()]] as const;
  for (const fn of functions) {
    const lines: Line[] = [{ kind: "align", bytes: FUNCTION_ALIGNMENT }, linkage.labelOf(fn)];
    writeFunction(allocateRegisters(selectInstructions(fn, target, linkage), usable), lines);
    emit(lines);
  }
  const entries = exports.map((fn) => label(`${fn.name}_entry`));
  const stubs = exports.flatMap((fn, i) => entryPoint(entries[i], linkage.labelOf(fn)));
  emit([...stubs, ...linkage.runtime.lines, ...linkage.pool.lines()]);
  return entries;
}
