/** Writes a function's allocated instructions as A64 assembly, and the stubs through which C calls it. */

import { present } from "../../error.ts";
import type { Allocated, Allocation } from "../machine/allocate.ts";
import {
  type AssemblyOperand,
  general,
  immediate,
  instruction,
  type Label,
  type Line,
  type Memory,
  memory,
  type Register,
  vector,
} from "../machine/assembly.ts";
import { ARGUMENT_BYTES, type Frame, layOutFrame, stepsDown } from "../machine/frame.ts";
import { Bank, type MachineOperand, type Virtual } from "../machine/machine.ts";
import { CONDITIONS, IP0, LR, SP, SPARE } from "./instructions.ts";
import { access, localLabel, moveImmediate, SEQUENCES } from "./sequences.ts";

const STACK_ALIGNMENT = 16;
const LOOP_ALIGNMENT = 32;
/** A conditional branch reaches 2¹⁸ instructions, and nothing that is allocated becomes as many as 32. */
const MAX_ITEMS_IN_REACH = 2 ** 13;

const stack = general(SP);

/** The letter that names a register's width in a load or a store. */
export const widthOf = ({ bank, bits }: Pick<Virtual, "bank" | "bits">): string =>
  bank === Bank.General ? (bits === 64 ? "x" : "w") : bits === 32 ? "s" : bits === 64 ? "d" : "q";

export function writeFunction({ code, spilled }: Allocation, lines: Line[]): void {
  const frame = layOutFrame(spilled, STACK_ALIGNMENT);
  const steps = stepsDown(frame.bytes);
  for (const step of steps) {
    lines.push(instruction("sub #", stack, stack, immediate(step)));
    if (steps.length > 1) lines.push(instruction("str x", general(LR), memory(SP, 0)));
  }
  lines.push(...access("str x", [general(LR)], memory(SP, frame.bytes - 8)));
  for (const item of code) lines.push(...linesOf(item, frame, code.length <= MAX_ITEMS_IN_REACH));
}

function linesOf(item: Allocated, frame: Frame, isInReach: boolean): Line[] {
  switch (item.kind) {
    case "instruction": {
      const { mnemonic, operands, result } = item.instruction;
      const lines = expand(
        mnemonic,
        operands.map((operand, i) => resolve(operand, item.registers[i], frame)),
      );
      return result ? [...lines, ...save(result.virtual, item.registers[operands.indexOf(result)], frame)] : lines;
    }
    case "move":
      return [
        instruction(
          item.virtual.bank === Bank.General ? "mov" : "mov v",
          at(item.virtual, item.to),
          at(item.virtual, item.from),
        ),
      ];
    case "reload":
      return reload(item.virtual, at(item.virtual, item.to), frame);
    case "save":
      return save(item.virtual, item.from, frame);
    case "jump": {
      if (item.condition === undefined) return [instruction("b", item.target)];
      const code = CONDITIONS.indexOf(item.condition) ^ Number(item.unless ?? false);
      if (isInReach) return [instruction("b if", immediate(code), item.target)];
      const past = localLabel();
      return [instruction("b if", immediate(code ^ 1), past), instruction("b", item.target), past];
    }
    case "label":
      return item.hot ? [{ kind: "align", bytes: LOOP_ALIGNMENT }, item.label] : [item.label];
    case "return": {
      const release = stepsDown(frame.bytes).map((step) => instruction("add #", stack, stack, immediate(step)));
      return [...access("ldr x", [general(LR)], memory(SP, frame.bytes - 8)), ...release, instruction("ret")];
    }
  }
}

function expand(mnemonic: string, operands: readonly AssemblyOperand[]): Line[] {
  if (Object.hasOwn(SEQUENCES, mnemonic)) return SEQUENCES[mnemonic](...(operands as never[]));
  const last = operands.at(-1);
  return last?.kind === "memory"
    ? access(mnemonic, operands.slice(0, -1) as Register[], last)
    : [instruction(mnemonic, ...operands)];
}

function resolve(operand: MachineOperand, register: number, frame: Frame): AssemblyOperand {
  if (operand.kind === "parameter") return memory(SP, frame.bytes + 8 * operand.position);
  if (operand.kind !== "virtual") return operand;
  return operand.role === "base"
    ? memory(register, operand.displacement, operand.bits)
    : at(operand.virtual, register, operand.bits);
}

const at = ({ bank, bits: own }: Virtual, number: number, bits: number = own): Register =>
  (bank === Bank.General ? general : vector)(number, bits);

const slotOf = (virtual: Virtual, { slots }: Frame): Memory =>
  memory(SP, present(slots.get(virtual), "stack slot"), virtual.bits);

const save = (virtual: Virtual, from: number, frame: Frame): Line[] =>
  frame.slots.has(virtual) ? access(`str ${widthOf(virtual)}`, [at(virtual, from)], slotOf(virtual, frame)) : [];

function reload(virtual: Virtual, to: Register, frame: Frame): Line[] {
  const { constant } = virtual;
  if (constant === undefined) return access(`ldr ${widthOf(virtual)}`, [to], slotOf(virtual, frame));
  if (constant.kind === "immediate") return moveImmediate(to, constant.value);
  const place = constant.base as Label;
  return [instruction("adrp", general(IP0), place), instruction("ldr low", to, general(IP0), place)];
}

/**
 * Every system agrees on this much of the C convention: arguments from x0, the result in x0, and x19 to x28 and the low halves of
 * v8 to v15 preserved. x18 belongs to the system and x29 to its chain of frames, so generated code never touches either.
 */
export function entryPoint(callee: Label, _convention: unknown, jumpsOn: boolean): Line[] {
  const kept = [LR, ...Array.from({ length: 10 }, (_, i) => 19 + i)].map((number) => general(number));
  const registers = [...kept, ...Array.from({ length: 8 }, (_, i) => vector(8 + i, 64))];
  const bytes = immediate(ARGUMENT_BYTES + STACK_ALIGNMENT * Math.ceil(registers.length / 2));
  const transfer = (mnemonic: string): Line[] =>
    registers.map((register, i) =>
      instruction(
        `${mnemonic} ${register.kind === "general" ? "x" : "d"}`,
        register,
        memory(SP, ARGUMENT_BYTES + 8 * i),
      ),
    );
  const onward = [IP0, 0, 1, 2].map((number, i) => instruction("ldr x", general(number), memory(SPARE, 8 * i)));
  return [
    instruction("sub #", stack, stack, bytes),
    ...transfer("str"),
    ...[0, 1].map((i) => instruction("str x", general(i), memory(SP, 8 * i))),
    instruction("bl", callee),
    ...transfer("ldr"),
    instruction("add #", stack, stack, bytes),
    ...(jumpsOn
      ? [...onward, instruction("br", general(IP0))]
      : [instruction("mov", general(0), general(SPARE)), instruction("ret")]),
  ];
}
