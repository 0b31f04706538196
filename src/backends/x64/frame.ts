/** Lays out a function's stack frame, and writes its allocated instructions as assembly. */

import { present } from "../../error.ts";
import { ARGUMENT_BYTES, parameterSlot, STACK_ALIGNMENT } from "./abi.ts";
import { type Allocated, type Allocation, IN_MEMORY } from "./allocate.ts";
import {
  type AssemblyOperand,
  general,
  immediate,
  instruction,
  type Line,
  type Memory,
  memory,
  type Register,
  RSP,
} from "./assembly.ts";
import { Bank, type MachineOperand, type Virtual } from "./machine.ts";

/** An inner loop starts on a boundary of the decoded-instruction cache. */
const LOOP_ALIGNMENT = 32;

interface Frame {
  /** The offset of each spilled value. */
  readonly slots: ReadonlyMap<Virtual, number>;
  readonly bytes: number;
}

export function writeFunction({ code, spilled }: Allocation, lines: Line[]): void {
  const slots = new Map<Virtual, number>();
  let top = ARGUMENT_BYTES;
  // Widest first, so that each slot is aligned to its width.
  for (const virtual of [...spilled].filter(({ constant }) => !constant).sort((a, b) => b.bits - a.bits)) {
    slots.set(virtual, top);
    top += virtual.bits / 8;
  }
  // With the return address, the frame is a whole number of alignments.
  const frameBytes = Math.ceil((top + 8) / STACK_ALIGNMENT) * STACK_ALIGNMENT - 8;

  lines.push(instruction("sub", general(RSP), immediate(frameBytes)));
  const frame: Frame = { slots, bytes: frameBytes };
  for (let i = 0; i < code.length; i++) write(code[i], frame, lines);
}

function write(item: Allocated, frame: Frame, lines: Line[]): void {
  switch (item.kind) {
    case "instruction": {
      const { registers } = item;
      const { mnemonic, operands, masking, result } = item.instruction;
      const resolved: AssemblyOperand[] = new Array(operands.length);
      for (let i = 0; i < operands.length; i++) resolved[i] = resolve(operands[i], registers[i], frame);
      lines.push({ kind: "instruction", mnemonic, operands: resolved, masking });
      if (result !== undefined) save(result.virtual, registers[operands.indexOf(result)], frame, lines);
      return;
    }
    case "move": {
      const { virtual, to, from } = item;
      lines.push(instruction(virtual.bank === Bank.General ? "mov" : "vmovaps", at(virtual, to), at(virtual, from)));
      return;
    }
    case "reload":
      lines.push(reload(item.virtual, item.to, frame));
      return;
    case "save":
      save(item.virtual, item.from, frame, lines);
      return;
    case "jump":
      lines.push(instruction(`j${item.condition ?? "mp"}`, item.target));
      return;
    case "label":
      if (item.hot) lines.push({ kind: "align", bytes: LOOP_ALIGNMENT });
      lines.push(item.label);
      return;
    case "return":
      lines.push(instruction("add", general(RSP), immediate(frame.bytes)), instruction("ret"));
      return;
  }
}

function resolve(operand: MachineOperand, register: number, frame: Frame): AssemblyOperand {
  if (operand.kind !== "virtual") {
    return operand.kind === "parameter" ? parameterSlot(operand.position, frame.bytes) : operand;
  }
  const { virtual, bits } = operand;
  if (operand.role === "base") return memory(register, operand.displacement, bits);
  return register === IN_MEMORY ? home(virtual, bits, frame) : at(virtual, register, bits);
}

function home(virtual: Virtual, bits: number, { slots }: Frame): Memory {
  const { constant } = virtual;
  if (constant?.kind === "memory") return memory(constant.base, constant.displacement, bits);
  return memory(RSP, present(slots.get(virtual), "stack slot"), bits);
}

function save(virtual: Virtual, from: number, frame: Frame, lines: Line[]): void {
  if (!frame.slots.has(virtual)) return;
  lines.push(instruction(transfer(virtual), home(virtual, virtual.bits, frame), at(virtual, from)));
}

function reload(virtual: Virtual, to: number, frame: Frame): Line {
  const { constant, bits } = virtual;
  if (constant?.kind !== "immediate")
    return instruction(transfer(virtual), at(virtual, to), home(virtual, bits, frame));
  const { value } = constant;
  return instruction(value >= -(2 ** 31) && value < 2 ** 31 ? "mov" : "movabs", at(virtual, to), constant);
}

const at = (virtual: Virtual, number: number, bits: number = virtual.bits): Register => ({
  kind: virtual.bank === Bank.General ? "general" : "vector",
  number,
  bits,
});

/** The instruction that moves a value between its register and memory. */
function transfer({ bank, bits }: Virtual): string {
  if (bank === Bank.General) return "mov";
  return bits === 32 ? "vmovss" : bits === 64 ? "vmovsd" : "vmovups";
}
