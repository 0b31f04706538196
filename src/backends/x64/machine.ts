/** Machine instructions over virtual registers, with the SSA's control flow: what selection hands to allocation. */

import type { Immediate, Masking, Memory, Operand } from "./assembly.ts";

export type Bank = "general" | "vector";

/** Defined once, like the SSA value that it usually stands for. */
export interface Virtual {
  readonly id: number;
  readonly bank: Bank;
  readonly bits: number;
  /** A constant has no defining instruction and no stack slot: it is fetched from here wherever it is needed. */
  readonly constant?: Immediate | Memory;
}

/** A virtual register's part in one instruction. */
export type Reference = { readonly kind: "virtual"; readonly virtual: Virtual; readonly bits: number } & (
  | { readonly role: "use" }
  /** A use that may also be read from memory. */
  | { readonly role: "useAnywhere" }
  /** The base register of a memory operand. */
  | { readonly role: "base"; readonly displacement: number }
  /** With `tied`, the register must hold that value when the instruction starts. */
  | { readonly role: "define"; readonly tied?: Virtual }
);

/** A parameter of the function, which lies above a frame whose size is not known yet. */
export interface Parameter {
  readonly kind: "parameter";
  readonly position: number;
}

export type MachineOperand = Operand | Reference | Parameter;

export interface MachineInstruction {
  readonly kind: "instruction";
  readonly mnemonic: string;
  readonly operands: readonly MachineOperand[];
  readonly masking?: Masking;
  /** A call: no register survives it. */
  readonly clobbers?: boolean;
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

export type MachineItem = MachineInstruction | MachineIf | MachineLoop | { readonly kind: "return" };

export interface MachineFunction {
  readonly body: MachineBlock;
  readonly virtualCount: number;
}

export const use = (virtual: Virtual, bits: number = virtual.bits): Reference => ({
  kind: "virtual",
  virtual,
  bits,
  role: "use",
});

export const useAnywhere = (virtual: Virtual, bits: number = virtual.bits): Reference => ({
  kind: "virtual",
  virtual,
  bits,
  role: "useAnywhere",
});

export const define = (virtual: Virtual, tied?: Virtual, bits: number = virtual.bits): Reference => ({
  kind: "virtual",
  virtual,
  bits,
  role: "define",
  tied,
});

export const based = (virtual: Virtual, displacement: number, bits: number): Reference => ({
  kind: "virtual",
  virtual,
  bits,
  role: "base",
  displacement,
});

/** The virtual registers that an instruction reads. */
export function readsOf({ operands }: MachineInstruction): Virtual[] {
  const reads: Virtual[] = [];
  for (const operand of operands) {
    if (operand.kind !== "virtual") continue;
    if (operand.role !== "define") reads.push(operand.virtual);
    else if (operand.tied) reads.push(operand.tied);
  }
  return reads;
}
