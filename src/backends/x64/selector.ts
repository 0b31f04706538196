/** The state of instruction selection for one function: its virtual registers, and the instructions chosen so far. */

import { constantOf, isFloat, type ScalarType, type SsaFunction, type Target, type Value } from "../../ssa/ssa.ts";
import { immediate, type Masking } from "./assembly.ts";
import type { ConstantPool } from "./constant-pool.ts";
import { Bank, define, type MachineItem, type MachineOperand, machine, useAnywhere, type Virtual } from "./machine.ts";

export class Selector {
  readonly fn: SsaFunction;
  /** 256 for AVX2, or 512. */
  readonly vectorBits: number;
  readonly avx512: boolean;
  readonly vnni: boolean;
  /** Where `emit` appends. */
  readonly items: MachineItem[] = [];
  virtualCount = 0;
  private readonly pool: ConstantPool;
  private readonly virtuals: (Virtual | undefined)[];
  private readonly patterns: Map<string, Virtual> = new Map();

  constructor(fn: SsaFunction, { lanes, accumulatesDots }: Target, pool: ConstantPool) {
    this.fn = fn;
    this.vectorBits = 32 * lanes;
    this.avx512 = this.vectorBits === 512;
    this.vnni = accumulatesDots;
    this.pool = pool;
    this.virtuals = new Array(fn.useCounts.length);
  }

  /** Whether an instruction chosen so far has asked for the value. */
  isWanted(value: Value): boolean {
    return this.virtuals[value.id] !== undefined;
  }

  of(value: Value): Virtual {
    this.virtuals[value.id] ??= this.create(value);
    return this.virtuals[value.id] as Virtual;
  }

  all(values: readonly Value[]): Virtual[] {
    return values.map((value) => this.of(value));
  }

  /** A vector constant of `bits` bits, whose 32-bit lanes repeat `period`. */
  pattern(period: readonly number[], bits: number): Virtual {
    const key = `${bits} ${period}`;
    let virtual = this.patterns.get(key);
    if (!virtual) {
      // A scalar's constant is a whole xmm, since bitwise instructions read that much.
      const lanes = Array.from({ length: Math.max(bits, 128) / 32 }, (_, lane) => period[lane % period.length]);
      virtual = this.newVirtual(Bank.Vector, bits, this.pool.lanes(lanes));
      this.patterns.set(key, virtual);
    }
    return virtual;
  }

  /** An integer as an immediate if it fits one. */
  immediateOr(value: Value): MachineOperand {
    const known = constantOf(value);
    return known !== undefined && known >= -(2 ** 31) && known < 2 ** 31
      ? immediate(known)
      : useAnywhere(this.of(value));
  }

  emit(mnemonic: string, ...operands: MachineOperand[]): void {
    this.items.push(machine(mnemonic, operands));
  }

  emitMasked(masking: Masking, mnemonic: string, ...operands: MachineOperand[]): void {
    this.items.push(machine(mnemonic, operands, masking));
  }

  /** Emits an instruction whose first operand is a new vector register. */
  compute(bits: number, mnemonic: string, ...sources: MachineOperand[]): Virtual {
    const result = this.newVirtual(Bank.Vector, bits);
    this.emit(mnemonic, define(result), ...sources);
    return result;
  }

  private newVirtual(bank: Bank, bits: number, constant?: Virtual["constant"]): Virtual {
    return { id: this.virtualCount++, bank, bits, constant };
  }

  private create(value: Value): Virtual {
    const bits = value.vector ? this.vectorBits : scalarBits(value.type);
    const bank = value.vector || isFloat(value.type) ? Bank.Vector : Bank.General;
    const known = constantOf(value);
    if (known === undefined) return this.newVirtual(bank, bits);
    if (bank === Bank.General) return this.newVirtual(bank, bits, immediate(known));
    if (!isFloat(value.type)) return this.pattern([value.type === "bool" ? -known : known].map(Number), bits);
    const encoded = value.type === "f32" ? Float32Array.of(Number(known)) : Float64Array.of(Number(known));
    return this.pattern([...new Int32Array(encoded.buffer)], bits);
  }
}

/** A scalar bool is 0 or 1 in 32 bits. A lane of bool is all zeros or all ones. */
export const scalarBits = (type: ScalarType): number => (type === "i64" || type === "f64" ? 64 : 32);

/** The ending of a floating-point mnemonic. */
export const suffixOf = ({ type, vector }: Value): string => (vector ? "ps" : type === "f32" ? "ss" : "sd");
