/** Writes a function's allocated instructions as assembly. */

import { present } from "../../error.ts";
import { type Allocated, type Allocation, IN_MEMORY } from "../machine/allocate.ts";
import {
  type AssemblyOperand,
  general,
  immediate,
  instruction,
  type Line,
  type Memory,
  memory,
  type Register,
} from "../machine/assembly.ts";
import { type Frame, layOutFrame, stepsDown } from "../machine/frame.ts";
import { Bank, type MachineOperand, type Virtual } from "../machine/machine.ts";
import { STACK_ALIGNMENT } from "./abi.ts";
import { opposite, RAX, RSP } from "./assembly.ts";

/** An inner loop starts on a boundary of the decoded-instruction cache. */
const LOOP_ALIGNMENT = 32;

export function writeFunction({ code, spilled }: Allocation, lines: Line[]): void {
  const frame = layOutFrame(spilled, STACK_ALIGNMENT);
  // The call has pushed the return address.
  const steps = stepsDown(frame.bytes - 8);
  for (const step of steps) {
    lines.push(instruction("sub", general(RSP), immediate(step)));
    if (steps.length > 1) lines.push(instruction("mov", memory(RSP, 0), general(RAX)));
  }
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
      lines.push(
        instruction(
          `j${item.condition && item.unless ? opposite(item.condition) : (item.condition ?? "mp")}`,
          item.target,
        ),
      );
      return;
    case "label":
      if (item.hot) lines.push({ kind: "align", bytes: LOOP_ALIGNMENT });
      lines.push(item.label);
      return;
    case "return":
      lines.push(instruction("add", general(RSP), immediate(frame.bytes - 8)), instruction("ret"));
      return;
  }
}

function resolve(operand: MachineOperand, register: number, frame: Frame): AssemblyOperand {
  if (operand.kind !== "virtual") {
    return operand.kind === "parameter" ? memory(RSP, frame.bytes + 8 * operand.position) : operand;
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
