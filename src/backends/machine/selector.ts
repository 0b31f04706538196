/**
 * Instruction selection, but for the instructions. It walks backward, so that a value is computed only if an instruction after
 * it asked for a register that holds it, and not when all its users folded it in.
 */

import {
  type Block,
  constantOf,
  type If,
  type Instruction,
  isFloat,
  type Loop,
  type ScalarType,
  type SsaFunction,
  type Target,
  type Value,
} from "../../ssa/ssa.ts";
import { immediate, type Label } from "./assembly.ts";
import type { ConstantPool } from "./constant-pool.ts";
import {
  Bank,
  define,
  type MachineBlock,
  type MachineFunction,
  type MachineItem,
  type MachineOperand,
  machine,
  type Test,
  type Virtual,
} from "./machine.ts";

/** How C functions take their arguments and which registers they keep. Only x86-64 has two. */
export type Convention = "standard" | "windows";

/** What the functions of one module share. */
export interface Linkage {
  readonly pool: ConstantPool;
  /** Only for a module that C calls, or that calls C. */
  readonly convention: Convention | undefined;
  labelOf(fn: SsaFunction): Label;
}

export type Straight = Exclude<Instruction, If | Loop>;

export abstract class Selection {
  readonly fn: SsaFunction;
  readonly linkage: Linkage;
  readonly vectorBits: number;
  /** Where `emit` appends. */
  readonly items: MachineItem[] = [];
  private virtualCount = 0;
  private readonly virtuals: (Virtual | undefined)[];
  private readonly patterns: Map<string, Virtual> = new Map();

  constructor(fn: SsaFunction, { lanes }: Target, linkage: Linkage) {
    this.fn = fn;
    this.linkage = linkage;
    this.vectorBits = 32 * lanes;
    this.virtuals = new Array(fn.useCounts.length);
  }

  /** Emits what one instruction of the SSA becomes. */
  protected abstract select(instruction: Straight): void;

  /** How to branch on a scalar bool. */
  protected abstract test(condition: Value): Test;

  /** `load` is the mnemonic that fetches a parameter. */
  selectFunction(load: string): MachineFunction {
    const { items } = this.block(this.fn.body);
    const parameters = this.fn.parameters.flatMap((parameter, position) =>
      this.isWanted(parameter) ? machine(load, [define(this.of(parameter)), { kind: "parameter", position }]) : [],
    );
    return { body: { items: [...parameters, ...items], yields: [] }, virtualCount: this.virtualCount };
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
      // A scalar's constant is of 128 bits, since bitwise instructions read that much.
      const lanes = Array.from({ length: Math.max(bits, 128) / 32 }, (_, lane) => period[lane % period.length]);
      virtual = this.newVirtual(Bank.Vector, bits, this.linkage.pool.lanes(lanes));
      this.patterns.set(key, virtual);
    }
    return virtual;
  }

  /** Whether an instruction may write over `source`, since nothing else needs it. */
  isExpendable(source: Value, result: Value): boolean {
    return this.fn.useCounts[source.id] === 1 && source.depth === result.depth && constantOf(source) === undefined;
  }

  emit(mnemonic: string, ...operands: MachineOperand[]): void {
    this.items.push(machine(mnemonic, operands));
  }

  /** Emits an instruction whose first operand is a new vector register. */
  compute(bits: number, mnemonic: string, ...sources: MachineOperand[]): Virtual {
    const result = this.newVirtual(Bank.Vector, bits);
    this.emit(mnemonic, define(result), ...sources);
    return result;
  }

  protected newVirtual(bank: Bank, bits: number, constant?: Virtual["constant"]): Virtual {
    return { id: this.virtualCount++, bank, bits, constant };
  }

  private block({ instructions, yields }: Block): MachineBlock {
    const yielded = this.all(yields);
    const { items } = this;
    const backward: MachineItem[] = [];
    for (let i = instructions.length - 1; i >= 0; i--) {
      const instruction = instructions[i];
      if (instruction.kind === "if") backward.push(this.branch(instruction));
      else if (instruction.kind === "loop") backward.push(this.loop(instruction));
      else this.select(instruction);
      while (items.length > 0) backward.push(items.pop() as MachineItem);
    }
    return { items: backward.reverse(), yields: yielded };
  }

  private branch({ results, whenFalse, whenTrue, condition }: If): MachineItem {
    return {
      kind: "if",
      results: this.all(results),
      whenFalse: this.block(whenFalse),
      whenTrue: this.block(whenTrue),
      test: this.test(condition),
    };
  }

  private loop({ results, repeat, body, parameters, initial, enter }: Loop): MachineItem {
    return {
      kind: "loop",
      results: this.all(results),
      repeat: this.test(repeat),
      body: this.block(body),
      parameters: this.all(parameters),
      initial: this.all(initial),
      enter: enter && this.test(enter),
    };
  }

  private create(value: Value): Virtual {
    const bits = value.vector ? this.vectorBits : scalarBits(value.type);
    const bank = value.vector || isFloat(value.type) ? Bank.Vector : Bank.General;
    const known = constantOf(value);
    if (known === undefined) return this.newVirtual(bank, bits);
    if (bank === Bank.General) return this.newVirtual(bank, bits, immediate(known));
    if (value.type === "i64") return this.pattern([...new Int32Array(BigInt64Array.of(BigInt(known)).buffer)], bits);
    if (!isFloat(value.type)) return this.pattern([value.type === "bool" ? -known : known].map(Number), bits);
    const encoded = value.type === "f32" ? Float32Array.of(Number(known)) : Float64Array.of(Number(known));
    return this.pattern([...new Int32Array(encoded.buffer)], bits);
  }
}

/** A scalar bool is 0 or 1 in 32 bits. A lane of bool is all zeros or all ones. */
export const scalarBits = (type: ScalarType): number => (type === "i64" || type === "f64" ? 64 : 32);
