/** x86-64 assembly as data, and its text in Intel syntax. */

export interface Register {
  readonly kind: "general" | "vector" | "mask";
  readonly number: number;
  /** How much of it the instruction uses. A vector register is at least an xmm. */
  readonly bits: number;
}

export interface Memory {
  readonly kind: "memory";
  /** A general register's number, or a label that is reached relative to the instruction pointer. */
  readonly base: number | Label;
  readonly displacement: number;
  readonly bits: number;
}

export interface Immediate {
  readonly kind: "immediate";
  readonly value: number | bigint;
}

/** Compared by identity. */
export interface Label {
  readonly kind: "label";
  readonly name: string;
}

export type AssemblyOperand = Register | Memory | Immediate | Label;

/** An AVX-512 write mask, always k1: the lanes that it leaves out keep their value or become zero. */
export type Masking = "merge" | "zero";

export interface Instruction {
  readonly kind: "instruction";
  readonly mnemonic: string;
  readonly operands: readonly AssemblyOperand[];
  readonly masking?: Masking;
}

export type Line =
  | Instruction
  | Label
  | { readonly kind: "align"; readonly bytes: number }
  | { readonly kind: "data"; readonly bytes: Uint8Array };

/** In the order of their encodings, so that `code ^ 1` is the opposite condition. */
export const CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split(" ") as readonly string[];

export const opposite = (condition: string): string => CONDITIONS[CONDITIONS.indexOf(condition) ^ 1];

export const [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI] = [0, 1, 2, 3, 4, 5, 6, 7];

export const general = (number: number, bits = 64): Register => ({ kind: "general", number, bits });
export const vector = (number: number, bits: number): Register => ({ kind: "vector", number, bits });
export const K1: Register = { kind: "mask", number: 1, bits: 16 };
export const immediate = (value: number | bigint): Immediate => ({ kind: "immediate", value });
export const label = (name: string): Label => ({ kind: "label", name });

export const memory = (base: number | Label, displacement: number, bits = 64): Memory => ({
  kind: "memory",
  base,
  displacement,
  bits,
});

export const instruction = (mnemonic: string, ...operands: AssemblyOperand[]): Instruction => ({
  kind: "instruction",
  mnemonic,
  operands,
  masking: undefined,
});

export function printLine(line: Line): string {
  if (line.kind === "label") return `${line.name}:`;
  if (line.kind === "align") return `  .balign ${line.bytes}`;
  if (line.kind === "data") return `  .byte ${line.bytes.join(",")}`;
  const operands = line.operands.map(printOperand);
  if (line.masking) operands[0] += line.masking === "zero" ? "{k1}{z}" : "{k1}";
  return `  ${line.mnemonic} ${operands.join(",")}`.trimEnd();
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
