/** Machine instructions over virtual registers, with the SSA's control flow: what selection hands to allocation. */

import type { AssemblyOperand, Immediate, Masking, Memory } from "./assembly.ts";

export enum Bank {
  General = 0,
  Vector = 1,
}

/** Defined once, like the SSA value that it usually stands for. */
export interface Virtual {
  readonly id: number;
  readonly bank: Bank;
  readonly bits: number;
  /** A constant has no defining instruction and no stack slot: it is fetched from here wherever it is needed. */
  readonly constant: Immediate | Memory | undefined;
}

/** A virtual register's part in one instruction. */
export interface Reference {
  readonly kind: "virtual";
  readonly virtual: Virtual;
  readonly bits: number;
  /** A `useAnywhere` may also be read from memory. A `base` is the register of a memory operand. */
  readonly role: "use" | "useAnywhere" | "base" | "define";
  /** For a `base`. */
  readonly displacement: number;
  /** For a `define`: a value that the register must hold when the instruction starts. */
  readonly tied: Virtual | undefined;
}

/** A parameter of the function, which lies above a frame whose size is not known yet. */
export interface Parameter {
  readonly kind: "parameter";
  readonly position: number;
}

export type MachineOperand = AssemblyOperand | Reference | Parameter;

export interface MachineInstruction {
  readonly kind: "instruction";
  readonly mnemonic: string;
  readonly operands: readonly MachineOperand[];
  readonly masking: Masking | undefined;
  /** The virtual registers that it reads. */
  readonly reads: readonly Virtual[];
  /** The operand that it defines. */
  readonly result: Reference | undefined;
}

/** An instruction that sets the flags, and the condition code that then means "true". */
export interface Test {
  readonly instruction: MachineInstruction;
  readonly condition: string;
}

export interface MachineBlock {
  readonly items: readonly MachineItem[];
  readonly yields: readonly Virtual[];
}

export interface MachineIf {
  readonly kind: "if";
  readonly test: Test;
  readonly whenTrue: MachineBlock;
  readonly whenFalse: MachineBlock;
  readonly results: readonly Virtual[];
}

export interface MachineLoop {
  readonly kind: "loop";
  readonly enter?: Test;
  readonly initial: readonly Virtual[];
  readonly parameters: readonly Virtual[];
  readonly body: MachineBlock;
  readonly repeat: Test;
  readonly results: readonly Virtual[];
}

export type MachineItem =
  | MachineInstruction
  | MachineIf
  | MachineLoop
  | { readonly kind: "return" }
  /** Follows a call: no register survives it. */
  | { readonly kind: "clobber" };

export interface MachineFunction {
  readonly body: MachineBlock;
  readonly virtualCount: number;
}

const reference = (
  role: Reference["role"],
  virtual: Virtual,
  bits: number,
  displacement: number,
  tied?: Virtual,
): Reference => ({ kind: "virtual", virtual, bits, role, displacement, tied });

export const use = (virtual: Virtual, bits: number = virtual.bits): Reference => reference("use", virtual, bits, 0);

export const useAnywhere = (virtual: Virtual, bits: number = virtual.bits): Reference =>
  reference("useAnywhere", virtual, bits, 0);

export const define = (virtual: Virtual, tied?: Virtual, bits: number = virtual.bits): Reference =>
  reference("define", virtual, bits, 0, tied);

export const based = (virtual: Virtual, displacement: number, bits: number): Reference =>
  reference("base", virtual, bits, displacement);

export function machine(mnemonic: string, operands: readonly MachineOperand[], masking?: Masking): MachineInstruction {
  const reads: Virtual[] = [];
  let result: Reference | undefined;
  for (let i = 0; i < operands.length; i++) {
    const operand = operands[i];
    if (operand.kind !== "virtual") continue;
    if (operand.role === "define") result = operand;
    const read = operand === result ? operand.tied : operand.virtual;
    if (read !== undefined) reads.push(read);
  }
  return { kind: "instruction", mnemonic, operands, masking, reads, result };
}
