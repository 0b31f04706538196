/** Lays out a function's stack frame, and writes its allocated instructions as assembly. */

import { present } from "../../error.ts";
import { ARGUMENT_BYTES, parameterSlot, STACK_ALIGNMENT } from "./abi.ts";
import { type Allocated, type Allocation, IN_MEMORY } from "./allocate.ts";
import {
  general,
  immediate,
  instruction,
  type Line,
  type Memory,
  memory,
  type Operand,
  type Register,
  RSP,
} from "./assembly.ts";
import type { MachineOperand, Virtual } from "./machine.ts";

/** An inner loop starts on a boundary of the decoded-instruction cache. */
const LOOP_ALIGNMENT = 32;

export function writeFunction({ code, spilled }: Allocation): Line[] {
  const slots = new Map<Virtual, number>();
  let top = ARGUMENT_BYTES;
  // Widest first, so that each slot is aligned to its width.
  for (const virtual of [...spilled].filter(({ constant }) => !constant).sort((a, b) => b.bits - a.bits)) {
    slots.set(virtual, top);
    top += virtual.bits / 8;
  }
  // With the return address, the frame is a whole number of alignments.
  const frameBytes = Math.ceil((top + 8) / STACK_ALIGNMENT) * STACK_ALIGNMENT - 8;

  const home = (virtual: Virtual, bits: number): Memory =>
    virtual.constant?.kind === "memory"
      ? { ...virtual.constant, bits }
      : memory(RSP, present(slots.get(virtual), "stack slot"), bits);

  const resolve = (operand: MachineOperand, register: number): Operand => {
    if (operand.kind === "parameter") return parameterSlot(operand.position, frameBytes);
    if (operand.kind !== "virtual") return operand;
    const { virtual, bits } = operand;
    if (operand.role === "base") return memory(register, operand.displacement, bits);
    return register === IN_MEMORY ? home(virtual, bits) : { kind: virtual.bank, number: register, bits };
  };

  const write = (item: Allocated): Line | Line[] => {
    switch (item.kind) {
      case "instruction": {
        const { mnemonic, operands, masking } = item.instruction;
        return {
          kind: "instruction",
          mnemonic,
          operands: operands.map((x, i) => resolve(x, item.registers[i])),
          masking,
        };
      }
      case "move": {
        const { virtual, to, from } = item;
        return instruction(virtual.bank === "general" ? "mov" : "vmovaps", at(virtual, to), at(virtual, from));
      }
      case "reload": {
        const { virtual, to } = item;
        if (virtual.constant?.kind !== "immediate")
          return instruction(transfer(virtual), at(virtual, to), home(virtual, virtual.bits));
        const { value } = virtual.constant;
        return instruction(
          value >= -(2 ** 31) && value < 2 ** 31 ? "mov" : "movabs",
          at(virtual, to),
          virtual.constant,
        );
      }
      case "save": {
        const { virtual, from } = item;
        return slots.has(virtual) ? instruction(transfer(virtual), home(virtual, virtual.bits), at(virtual, from)) : [];
      }
      case "jump":
        return instruction(`j${item.condition ?? "mp"}`, item.target);
      case "label":
        return item.hot ? [{ kind: "align", bytes: LOOP_ALIGNMENT }, item.label] : item.label;
      case "return":
        return [instruction("add", general(RSP), immediate(frameBytes)), instruction("ret")];
    }
  };
  return [instruction("sub", general(RSP), immediate(frameBytes)), ...code.flatMap(write)];
}

const at = ({ bank, bits }: Virtual, number: number): Register => ({ kind: bank, number, bits });

/** The instruction that moves a value between its register and memory. */
function transfer({ bank, bits }: Virtual): string {
  if (bank === "general") return "mov";
  return bits === 32 ? "vmovss" : bits === 64 ? "vmovsd" : "vmovups";
}
