/** Assembly as data, for any instruction set. */

export interface Register {
  readonly kind: "general" | "vector" | "mask";
  readonly number: number;
  /** How much of it the instruction uses. */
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

export const general = (number: number, bits = 64): Register => ({ kind: "general", number, bits });
export const vector = (number: number, bits: number): Register => ({ kind: "vector", number, bits });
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

export function printLine(line: Line, printInstruction: (instruction: Instruction) => string): string {
  if (line.kind === "label") return `${line.name}:`;
  if (line.kind === "align") return `  .balign ${line.bytes}`;
  return line.kind === "data" ? `  .byte ${line.bytes.join(",")}` : `  ${printInstruction(line)}`;
}

export interface MachineCode {
  readonly bytes: Uint8Array;
  readonly offsets: ReadonlyMap<Label, number>;
}

/** Turns assembly into position-independent bytes, which must be placed at the start of a page. */
export interface Assembler {
  append(lines: readonly Line[]): void;
  finish(): MachineCode;
}
