/** The registers and conditions of x86-64, and its assembly as text in Intel syntax. */

import type { AssemblyOperand, Instruction, Register } from "../machine/assembly.ts";

/** In the order of their encodings, so that `code ^ 1` is the opposite condition. */
export const CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split(" ") as readonly string[];

export const opposite = (condition: string): string => CONDITIONS[CONDITIONS.indexOf(condition) ^ 1];

export const [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI] = [0, 1, 2, 3, 4, 5, 6, 7];

export const K1: Register = { kind: "mask", number: 1, bits: 16 };
export function printInstruction(line: Instruction): string {
  const operands = line.operands.map(printOperand);
  if (line.masking) operands[0] += line.masking === "zero" ? "{k1}{z}" : "{k1}";
  return `${line.mnemonic} ${operands.join(",")}`.trimEnd();
}

const POINTER_NAMES: Readonly<Record<number, string>> = {
  8: "BYTE",
  16: "WORD",
  32: "DWORD",
  64: "QWORD",
  128: "XMMWORD",
  256: "YMMWORD",
  512: "ZMMWORD",
};

function printOperand(operand: AssemblyOperand): string {
  switch (operand.kind) {
    case "general":
      return generalName(operand.number, operand.bits);
    case "vector":
      return `${{ 256: "y", 512: "z" }[operand.bits] ?? "x"}mm${operand.number}`;
    case "mask":
      return `k${operand.number}`;
    case "immediate":
      return String(operand.value);
    case "label":
      return operand.name;
    case "memory": {
      const { base, displacement, bits } = operand;
      const from = typeof base === "number" ? generalName(base, 64) : `rip+${base.name}`;
      return `${POINTER_NAMES[bits]} PTR [${from}${displacement > 0 ? "+" : ""}${displacement || ""}]`;
    }
  }
}

function generalName(number: number, bits: number): string {
  if (number >= 8) return `r${number}${{ 8: "b", 16: "w", 32: "d" }[bits] ?? ""}`;
  const word = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"][number];
  if (bits === 8) return `${word.replace("x", "")}l`;
  return `${{ 32: "e", 64: "r" }[bits] ?? ""}${word}`;
}
