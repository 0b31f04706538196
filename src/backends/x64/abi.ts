/**
 * Calling conventions, and all else that depends on the operating system: System V and Linux.
 *
 * Generated functions call each other in a way of their own. Arguments go at the bottom of the caller's frame, the
 * result comes in rax, no register is preserved, and rsp is a multiple of 64 at each call, so vectors spill aligned.
 */

import {
  general,
  immediate,
  instruction,
  type Label,
  type Line,
  label,
  type Memory,
  memory,
  RAX,
  RBP,
  RBX,
  RCX,
  RDI,
  RDX,
  RSI,
  RSP,
} from "./assembly.ts";

export const STACK_ALIGNMENT = 64;
/** Room for eight arguments. */
export const ARGUMENT_BYTES = 64;

export const argumentSlot = (position: number, bits: number): Memory => memory(RSP, 8 * position, bits);

/** An argument as its callee sees it, above the return address and a frame of `frameBytes`. */
export const parameterSlot = (position: number, frameBytes: number): Memory =>
  memory(RSP, frameBytes + 8 + 8 * position);

const PRESERVED_BY_C: readonly number[] = [RBX, RBP, 12, 13, 14, 15];

/** Makes `callee` a C function of one pointer. */
export function entryPoint(entry: Label, callee: Label): Line[] {
  const savedStack = memory(RSP, ARGUMENT_BYTES);
  return [
    entry,
    ...PRESERVED_BY_C.map((register) => instruction("push", general(register))),
    instruction("mov", general(RAX), general(RSP)),
    instruction("sub", general(RSP), immediate(ARGUMENT_BYTES + 8)),
    instruction("and", general(RSP), immediate(-STACK_ALIGNMENT)),
    instruction("mov", savedStack, general(RAX)),
    instruction("mov", argumentSlot(0, 64), general(RDI)),
    instruction("call", callee),
    instruction("mov", general(RSP), savedStack),
    instruction("vzeroupper"),
    ...PRESERVED_BY_C.toReversed().map((register) => instruction("pop", general(register))),
    instruction("ret"),
  ];
}

/** The routines behind the SSA's `wait` and `notify`. They take (expected value, address). */
export interface Runtime {
  readonly wait: Label;
  readonly notify: Label;
  readonly lines: readonly Line[];
}

const SYS_FUTEX = 202;
const FUTEX_WAIT_PRIVATE = 128;
const FUTEX_WAKE_PRIVATE = 129;

export function runtimeRoutines(): Runtime {
  const [wait, notify] = [label("wait"), label("notify")];
  const futex = (operation: number): Line[] => [
    instruction("mov", general(RDI), parameterSlot(1, 0)),
    instruction("mov", general(RSI, 32), immediate(operation)),
    instruction("mov", general(10, 32), immediate(0)),
    instruction("mov", general(RAX, 32), immediate(SYS_FUTEX)),
    instruction("syscall"),
    instruction("ret"),
  ];
  const lines = [
    wait,
    instruction("mov", general(RDX, 32), { ...parameterSlot(0, 0), bits: 32 }),
    ...futex(FUTEX_WAIT_PRIVATE),
    notify,
    instruction("mov", general(RDX, 32), immediate(2 ** 31 - 1)),
    ...futex(FUTEX_WAKE_PRIVATE),
  ];
  return { wait, notify, lines };
}

/**
 * A C function that runs `cpuid` or `xgetbv`, and needs nothing beyond the first x86-64. Its argument points to eax,
 * ebx, ecx and edx, which it reads before and writes after.
 */
export function probe(entry: Label, mnemonic: "cpuid" | "xgetbv"): Line[] {
  const registers = [RAX, RBX, RCX, RDX].map((register, i) => [general(register, 32), memory(RDI, 4 * i, 32)]);
  return [
    entry,
    instruction("push", general(RBX)),
    ...registers.map(([register, slot]) => instruction("mov", register, slot)),
    instruction(mnemonic),
    ...registers.map(([register, slot]) => instruction("mov", slot, register)),
    instruction("pop", general(RBX)),
    instruction("ret"),
  ];
}
