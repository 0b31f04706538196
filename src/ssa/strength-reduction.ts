/**
 * Strength reduction for one counted loop. An address that moves by the same amount on every trip becomes a pointer
 * that the loop carries, so a trip spends one addition on it, however it was spelt.
 */

import type { SsaBuilder } from "./builder.ts";
import type { Value } from "./ssa.ts";

/** A value that is `first` on the first trip, and grows by `increment`. Both are known outside the loop. */
interface Progression {
  readonly first: Value;
  readonly increment: Value;
}

export interface Pointer extends Progression {
  readonly parameter: Value;
}

/** Each stays in a register through the loop, and a machine has about a dozen. */
const MAX_POINTERS = 6;

export class Pointers {
  readonly carried: Pointer[] = [];
  private readonly b: SsaBuilder;
  private readonly counter: Value;
  private readonly counting: Progression;
  private readonly replacements: Map<Value, Value> = new Map();

  constructor(b: SsaBuilder, counter: Value, first: Value, increment: Value) {
    this.b = b;
    this.counter = counter;
    this.counting = { first, increment };
  }

  /** A pointer that equals `address` on every trip, or else the address itself. */
  reduce(address: Value): Value {
    let replacement = this.replacements.get(address);
    if (replacement) return replacement;
    const moves = address.depth === this.counter.depth && this.carried.length < MAX_POINTERS;
    const progression = moves ? this.progressionOf(address) : undefined;
    replacement = progression ? this.b.newValue(address.type, false) : address;
    if (progression) this.carried.push({ ...progression, parameter: replacement });
    this.replacements.set(address, replacement);
    return replacement;
  }

  private progressionOf(value: Value): Progression | undefined {
    const { b, counter } = this;
    if (value === counter) return this.counting;
    if (value.depth < counter.depth) return { first: value, increment: b.constant(value.type, 0) };
    const { definition } = value;
    if (definition?.kind !== "operation") return undefined;
    const { opcode, operands } = definition;
    if (opcode !== "add" && opcode !== "sub" && opcode !== "mul" && opcode !== "shl") return undefined;
    const [x, y] = opcode === "mul" && operands[0].depth < counter.depth ? operands.toReversed() : operands;
    const scales = opcode === "mul" || opcode === "shl";
    const left = scales && y.depth >= counter.depth ? undefined : this.progressionOf(x);
    const right = left && this.progressionOf(y);
    if (!left || !right) return undefined;
    return {
      first: b.arithmetic(opcode, left.first, right.first),
      increment: b.arithmetic(opcode, left.increment, scales ? y : right.increment),
    };
  }
}
