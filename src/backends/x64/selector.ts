/** What x86-64 adds to the state of instruction selection. */

import { constantOf, type SsaFunction, type Target, type Value } from "../../ssa/ssa.ts";
import { immediate, type Masking } from "../machine/assembly.ts";
import { type MachineOperand, machine, useAnywhere } from "../machine/machine.ts";
import { type Linkage, Selection } from "../machine/selector.ts";

export abstract class Selector extends Selection {
  readonly avx512: boolean;
  readonly vnni: boolean;

  constructor(fn: SsaFunction, target: Target, linkage: Linkage) {
    super(fn, target, linkage);
    this.avx512 = this.vectorBits === 512;
    this.vnni = target.accumulatesDots;
  }

  /** An integer as an immediate if it fits one. */
  immediateOr(value: Value): MachineOperand {
    const known = constantOf(value);
    return known !== undefined && known >= -(2 ** 31) && known < 2 ** 31
      ? immediate(known)
      : useAnywhere(this.of(value));
  }

  emitMasked(masking: Masking, mnemonic: string, ...operands: MachineOperand[]): void {
    this.items.push(machine(mnemonic, operands, masking));
  }
}

/** The ending of a floating-point mnemonic. */
export const suffixOf = ({ type, vector }: Value): string => `${vector ? "p" : "s"}${type === "f64" ? "d" : "s"}`;
