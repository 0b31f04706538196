/** What AArch64 adds to the state of instruction selection. */

import { type Block, blocksOf, isFloat, type SsaFunction, type Target, type Value } from "../../ssa/ssa.ts";
import { Bank, type Reference, use, type Virtual } from "../machine/machine.ts";
import { type Linkage, Selection, scalarBits } from "../machine/selector.ts";

export abstract class Selector extends Selection {
  /** For each load into every lane, a register with its element in the first alone, once an instruction has asked for that. */
  readonly firstLanes: Map<Value, Virtual | undefined> = new Map();

  constructor(fn: SsaFunction, target: Target, linkage: Linkage) {
    super(fn, target, linkage);
    const visit = ({ instructions }: Block): void => {
      for (const instruction of instructions) {
        if (instruction.kind === "load" && instruction.splat) this.firstLanes.set(instruction.result, undefined);
        blocksOf(instruction).forEach(visit);
      }
    };
    visit(fn.body);
  }

  in(value: Value): Reference {
    return use(this.of(value));
  }

  /** Whether a vector is one element over and over, which a multiplication can take from a single lane. */
  isRepeated(value: Value): boolean {
    const { definition, type } = value;
    return (
      this.firstLanes.has(value) || (isFloat(type) && definition?.kind === "operation" && definition.opcode === "splat")
    );
  }

  /** A register with the element of a repeated vector in its first lane. */
  elementOf(value: Value): Virtual {
    if (value.definition?.kind === "operation") return this.of(value.definition.operands[0]);
    const lane = this.firstLanes.get(value) ?? this.newVirtual(Bank.Vector, scalarBits(value.type));
    this.firstLanes.set(value, lane);
    return lane;
  }
}

/** The name of an instruction's form for lanes like a value's. */
export const forLanesOf = ({ type }: Value, mnemonic: string): string =>
  scalarBits(type) === 64 ? `${mnemonic} 64` : mnemonic;
