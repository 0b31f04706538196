/** A module of SSA functions becomes machine code, for any instruction set. */

import { present } from "../../error.ts";
import type { Module, SsaFunction, Target } from "../../ssa/ssa.ts";
import { type Allocation, allocateRegisters } from "./allocate.ts";
import { type Assembler, type Instruction, type Label, type Line, label, printLine } from "./assembly.ts";
import { ConstantPool } from "./constant-pool.ts";
import type { Bank, MachineFunction } from "./machine.ts";
import type { Convention, Linkage } from "./selector.ts";

/** All that differs between instruction sets. */
export interface Isa {
  readonly target: Target;
  /** The registers that the allocator may give out. */
  readonly usable: Readonly<Record<Bank, readonly number[]>>;
  /** What translates a wide function, if another does. */
  readonly wide?: Isa;
  select(fn: SsaFunction, linkage: Linkage): MachineFunction;
  /** Appends a function's allocated instructions, with its frame. */
  write(allocation: Allocation, lines: Line[]): void;
  /**
   * A C function of two words that calls `callee`. If `jumpsOn`, that gives the address of a C function and three arguments,
   * and it goes on to that function, which then returns to its own caller.
   */
  entryPoint(callee: Label, convention: Convention, jumpsOn: boolean): Line[];
  newAssembler(): Assembler;
  print(instruction: Instruction): string;
}

/** For a module whose exports C calls. Those of any other are entered only from generated code. */
export interface Foreign {
  readonly convention: Convention;
  readonly jumpsOn?: boolean;
}

export interface NativeCode {
  readonly bytes: Uint8Array;
  /** Where each of the module's exports starts. */
  readonly entries: readonly number[];
}

const FUNCTION_ALIGNMENT: Line = { kind: "align", bytes: 16 };

export function compileModule(module: Module, isa: Isa, foreign?: Foreign): NativeCode {
  const assembler = isa.newAssembler();
  const entries = translate(module, isa, foreign, (lines) => assembler.append(lines));
  const { bytes, offsets } = assembler.finish();
  return { bytes, entries: entries.map((entry) => present(offsets.get(entry), "entry point")) };
}

export function listModule(module: Module, isa: Isa, foreign?: Foreign): string {
  const parts: string[] = [];
  translate(module, isa, foreign, (lines) => parts.push(lines.map((line) => printLine(line, isa.print)).join("\n")));
  return parts.join("\n");
}

/** Gives the exports' entry points. Each function is handed to `emit` at once, so that its assembly is soon garbage. */
function translate(
  { functions, exports }: Module,
  isa: Isa,
  foreign: Foreign | undefined,
  emit: (lines: readonly Line[]) => void,
): Label[] {
  const labels = new Map<SsaFunction, Label>(functions.map((fn) => [fn, label(fn.name)]));
  const linkage: Linkage = {
    pool: new ConstantPool(),
    convention: foreign?.convention,
    labelOf: (fn) => present(labels.get(fn), `function ${fn.name}`),
  };
  for (const fn of functions) {
    const lines: Line[] = [FUNCTION_ALIGNMENT, linkage.labelOf(fn)];
    const own = (fn.isWide && isa.wide) || isa;
    own.write(allocateRegisters(own.select(fn, linkage), own.usable), lines);
    emit(lines);
  }
  const entries = exports.map((fn) => {
    if (!foreign) return linkage.labelOf(fn);
    const entry = label(`${fn.name}_entry`);
    emit([entry, ...isa.entryPoint(linkage.labelOf(fn), foreign.convention, foreign.jumpsOn ?? false)]);
    return entry;
  });
  emit(linkage.pool.lines());
  return entries;
}
