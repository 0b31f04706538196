/**
 * Where generated code meets C, by System V's convention or Microsoft's. Among our own functions the result comes in rax, and rsp
 * is a multiple of 64 at each call, so vectors spill aligned.
 */

import {
  general,
  type Instruction,
  immediate,
  instruction,
  type Label,
  type Line,
  type Memory,
  memory,
  vector,
} from "../machine/assembly.ts";
import { ARGUMENT_BYTES } from "../machine/frame.ts";
import type { Convention } from "../machine/selector.ts";
import { RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP } from "./assembly.ts";

export const STACK_ALIGNMENT = 64;

export const argumentSlot = (position: number): Memory => memory(RSP, 8 * position);

const CONVENTIONS: Readonly<
  Record<Convention, Readonly<Record<"arguments" | "kept" | "keptVectors", readonly number[]>>>
> = {
  standard: { arguments: [RDI, RSI, RDX, RCX, 8, 9], kept: [RBX, RBP, 12, 13, 14, 15], keptVectors: [] },
  windows: {
    arguments: [RCX, RDX, 8, 9],
    kept: [RBX, RBP, RSI, RDI, 12, 13, 14, 15],
    keptVectors: [6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
  },
};

/** Calls the C function in rax. Our slots are where Microsoft wants the room for the first four arguments, and the rest. */
export const callC = (convention: Convention, count: number): Instruction[] => [
  ...CONVENTIONS[convention].arguments
    .slice(0, count)
    .map((register, i) => instruction("mov", general(register), argumentSlot(i))),
  instruction("vzeroupper"),
  instruction("call", general(RAX)),
];

export function entryPoint(callee: Label, convention: Convention, jumpsOn: boolean): Line[] {
  const { arguments: passing, kept, keptVectors } = CONVENTIONS[convention];
  const savedStack = memory(RSP, ARGUMENT_BYTES);
  const vectors = keptVectors.map((number, i) => [
    vector(number, 128),
    memory(RSP, ARGUMENT_BYTES + 16 * (i + 1), 128),
  ]);
  const onward = passing
    .slice(0, 3)
    .map((register, i) => instruction("mov", general(register), memory(RAX, 8 * (i + 1))));
  return [
    ...kept.map((register) => instruction("push", general(register))),
    instruction("mov", general(RAX), general(RSP)),
    instruction("sub", general(RSP), immediate(ARGUMENT_BYTES + 16 * (vectors.length + 1))),
    instruction("and", general(RSP), immediate(-STACK_ALIGNMENT)),
    instruction("mov", savedStack, general(RAX)),
    ...vectors.map(([register, slot]) => instruction("vmovups", slot, register)),
    ...passing.slice(0, 2).map((register, i) => instruction("mov", argumentSlot(i), general(register))),
    instruction("call", callee),
    instruction("vzeroupper"),
    ...vectors.map(([register, slot]) => instruction("vmovups", register, slot)),
    instruction("mov", general(RSP), savedStack),
    ...kept.toReversed().map((register) => instruction("pop", general(register))),
    ...(jumpsOn ? [...onward, instruction("jmp", memory(RAX, 0))] : [instruction("ret")]),
  ];
}

/**
 * A C function that runs `cpuid` or `xgetbv`, and needs nothing beyond the first x86-64. Its argument points to eax,
 * ebx, ecx and edx, which it reads before and writes after.
 */
export function probe(entry: Label, mnemonic: "cpuid" | "xgetbv", convention: Convention): Line[] {
  const registers = [RAX, RBX, RCX, RDX].map((register, i) => [general(register, 32), memory(8, 4 * i, 32)]);
  return [
    entry,
    instruction("mov", general(8), general(CONVENTIONS[convention].arguments[0])),
    instruction("push", general(RBX)),
    ...registers.map(([register, slot]) => instruction("mov", register, slot)),
    instruction(mnemonic),
    ...registers.map(([register, slot]) => instruction("mov", slot, register)),
    instruction("pop", general(RBX)),
    instruction("ret"),
  ];
}
