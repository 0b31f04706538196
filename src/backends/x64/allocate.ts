/**
 * Register allocation in one forward walk. It knows no opcode.
 *
 * When registers run out, the value whose next use is farthest gives up its own. A value that ever does so is stored
 * once, where it is defined, so an eviction itself costs no instruction. On entering a loop, the values from outside
 * that it uses most take the registers that its own values leave free, and every edge into a join restores the
 * assignment that the first edge had. Only moves are inserted, so the flags survive them.
 */

import { invariant } from "../../error.ts";
import { type Label, label, opposite } from "./assembly.ts";
import { analyzeLiveness, type Liveness, type LoopSummary } from "./liveness.ts";
import {
  type Bank,
  type MachineBlock,
  type MachineFunction,
  type MachineIf,
  type MachineInstruction,
  type MachineLoop,
  readsOf,
  type Virtual,
} from "./machine.ts";

export type Allocated =
  /** `registers` runs beside the operands. A virtual operand that has none is read from memory. */
  | { readonly kind: "instruction"; readonly instruction: MachineInstruction; readonly registers: readonly number[] }
  | { readonly kind: "move"; readonly virtual: Virtual; readonly to: number; readonly from: number }
  | { readonly kind: "reload"; readonly virtual: Virtual; readonly to: number }
  /** A store to the value's slot, needed only if it turns out to be `spilled`. */
  | { readonly kind: "save"; readonly virtual: Virtual; readonly from: number }
  | { readonly kind: "jump"; readonly condition?: string; readonly target: Label }
  | { readonly kind: "label"; readonly label: Label; readonly hot?: boolean }
  | { readonly kind: "return" };

export interface Allocation {
  readonly code: readonly Allocated[];
  readonly spilled: ReadonlySet<Virtual>;
}

export const IN_MEMORY = -1;

/** Which value each register holds. */
type Assignment = Record<Bank, (Virtual | undefined)[]>;

const BANKS: readonly Bank[] = ["general", "vector"];

export function allocateRegisters(fn: MachineFunction, usable: Readonly<Record<Bank, readonly number[]>>): Allocation {
  const allocator = new Allocator(fn, usable);
  allocator.block(fn.body);
  return allocator;
}

class Allocator implements Allocation {
  readonly code: Allocated[] = [];
  readonly spilled: Set<Virtual> = new Set();
  private readonly usable: Readonly<Record<Bank, readonly number[]>>;
  private readonly liveness: Liveness;
  /** By id: how many of a value's uses are behind the walk. */
  private readonly usesPassed: Int32Array;
  private holders: Assignment = { general: [], vector: [] };
  /** The innermost open loop, and its assignment at the header. */
  private loopContext: { end: number; header: Assignment } | undefined;
  private position = 0;
  private labelCount = 0;

  constructor(fn: MachineFunction, usable: Readonly<Record<Bank, readonly number[]>>) {
    this.usable = usable;
    this.liveness = analyzeLiveness(fn);
    this.usesPassed = new Int32Array(fn.virtualCount);
  }

  block({ items }: MachineBlock): void {
    for (const item of items) {
      if (item.kind === "instruction") this.instruction(item, []);
      else if (item.kind === "loop") this.loop(item);
      else if (item.kind === "if") this.branch(item);
      else this.code.push(item);
    }
  }

  private instruction(instruction: MachineInstruction, pinned: readonly Virtual[]): void {
    this.position++;
    const reads = readsOf(instruction);
    const keep = pinned.length > 0 ? [...reads, ...pinned] : reads;
    const { operands } = instruction;
    for (const operand of operands) {
      if (operand.kind !== "virtual" || operand.role === "define") continue;
      const readsMemory = operand.role === "useAnywhere" && operand.virtual.constant?.kind !== "immediate";
      if (!readsMemory) this.fetch(operand.virtual, keep);
    }
    const registers = operands.map((operand) => (operand.kind === "virtual" ? this.registerOf(operand.virtual) : 0));

    const at = operands.findIndex((operand) => operand.kind === "virtual" && operand.role === "define");
    const definition = operands[at];
    if (definition?.kind === "virtual" && definition.role === "define") {
      const { virtual, tied } = definition;
      if (tied) {
        this.inherit(virtual, tied, this.isDead(tied), keep);
      } else {
        // An instruction reads before it writes, so the result may take any operand's register.
        this.releaseDead(reads);
        this.claim(virtual, pinned);
      }
      registers[at] = this.registerOf(virtual);
      this.code.push({ kind: "instruction", instruction, registers });
      this.save([virtual]);
    } else {
      this.code.push({ kind: "instruction", instruction, registers });
    }
    this.releaseDead(reads);
    if (instruction.clobbers) for (const virtual of this.residents()) this.evict(virtual);
  }

  private loop(loop: MachineLoop): void {
    const { parameters, enter, repeat, body, results } = loop;
    const summary = this.liveness.loops.get(loop) as LoopSummary;
    const [top, exit] = [this.newLabel(), this.newLabel()];
    this.transfer(parameters, loop.initial);
    if (enter) this.instruction(enter.instruction, parameters);
    this.position++;
    for (const bank of BANKS) this.prepareLoop(bank, summary, parameters);
    const header = copy(this.holders);
    if (enter) this.code.push({ kind: "jump", condition: opposite(enter.condition), target: exit });

    const enclosing = this.loopContext;
    this.loopContext = { end: summary.end, header };
    this.code.push({ kind: "label", label: top, hot: summary.innermost });
    this.save(parameters);
    this.block(body);
    this.instruction(repeat.instruction, []);
    this.position++;
    this.restore(header, parameters, body.yields);
    this.code.push({ kind: "jump", condition: repeat.condition, target: top }, { kind: "label", label: exit });
    this.loopContext = enclosing;

    this.position++;
    for (const [i, result] of results.entries()) this.holders[result.bank][this.registerOf(parameters[i])] = result;
    this.save(results);
    this.releaseDead(this.residents());
  }

  /** Chooses which values from outside stay in registers through a loop. */
  private prepareLoop(bank: Bank, { outside, pressure, innermost }: LoopSummary, parameters: readonly Virtual[]): void {
    const residents = this.residents().filter((virtual) => virtual.bank === bank && !parameters.includes(virtual));
    const used = innermost ? [...outside.keys()].filter((virtual) => virtual.bank === bank) : [];
    const ranked = [...new Set([...used, ...residents])].sort((a, b) => (outside.get(b) ?? 0) - (outside.get(a) ?? 0));
    const carried = parameters.filter((parameter) => parameter.bank === bank).length;
    const room = this.usable[bank].length - Math.max(pressure[bank], carried);
    // If some must stay in memory, one register is left over to fetch them into.
    const kept = ranked.slice(0, Math.max(0, ranked.length > room ? room - 1 : room));
    for (const virtual of residents) if (!kept.includes(virtual)) this.evict(virtual);
    for (const virtual of kept) this.fetch(virtual, [...kept, ...parameters]);
  }

  private branch({ test, whenTrue, whenFalse, results }: MachineIf): void {
    const [otherwise, join] = [this.newLabel(), this.newLabel()];
    this.instruction(test.instruction, []);
    this.code.push({ kind: "jump", condition: opposite(test.condition), target: otherwise });
    const before = copy(this.holders);

    this.block(whenTrue);
    const trueJoins = whenTrue.items.at(-1)?.kind !== "return";
    this.transfer(trueJoins ? results : [], whenTrue.yields);
    const joined = trueJoins ? this.holders : undefined;
    const skip = this.code.length;
    this.code.push({ kind: "label", label: otherwise });

    this.holders = before;
    this.releaseDead(this.residents());
    this.block(whenFalse);
    if (joined) {
      this.position++;
      for (const bank of BANKS) {
        joined[bank] = joined[bank].map((held) =>
          held && !results.includes(held) && this.isDead(held) ? undefined : held,
        );
      }
      if (whenFalse.items.at(-1)?.kind === "return") this.holders = joined;
      else this.restore(joined, results, whenFalse.yields);
      if (this.code.length > skip + 1) this.code.splice(skip, 0, { kind: "jump", target: join });
    } else {
      this.transfer(results, whenFalse.yields);
    }
    this.code.push({ kind: "label", label: join });
    this.save(results);
  }

  /** Gives each target a register that holds its source. */
  private transfer(targets: readonly Virtual[], sources: readonly Virtual[]): void {
    this.position++;
    for (const [i, target] of targets.entries()) {
      const source = sources[i];
      this.inherit(target, source, this.isDead(source) && !sources.includes(source, i + 1), [...targets, source]);
    }
  }

  /** Puts `source` in a register for `target`: the source's own if it is `expendable`. */
  private inherit(target: Virtual, source: Virtual, expendable: boolean, keep: readonly Virtual[]): void {
    const from = this.registerOf(source);
    if (from !== IN_MEMORY && expendable) {
      this.holders[target.bank][from] = target;
      return;
    }
    const to = this.claim(target, keep);
    this.code.push(
      from === IN_MEMORY ? { kind: "reload", virtual: source, to } : { kind: "move", virtual: source, to, from },
    );
  }

  /** Moves values, all at once, until the registers hold `wanted`, with each of `targets` holding its source. */
  private restore(wanted: Assignment, targets: readonly Virtual[], sources: readonly Virtual[]): void {
    for (const bank of BANKS) {
      const all = wanted[bank].flatMap((held, to) => {
        if (!held) return [];
        const virtual = sources[targets.indexOf(held)] ?? held;
        return { virtual, to, from: this.registerOf(virtual) };
      });
      const reloads = all.filter(({ from }) => from === IN_MEMORY);
      const moves = all.filter(({ from, to }) => from !== IN_MEMORY && from !== to);
      while (moves.length > 0) {
        const ready = moves.findIndex(({ to }) => !moves.some(({ from }) => from === to));
        const [move] = moves.splice(Math.max(ready, 0), 1);
        // With no move ready the rest are cycles, and one value goes through its slot.
        if (ready < 0) reloads.push(move);
        else this.code.push({ kind: "move", ...move });
      }
      for (const { virtual, to } of reloads) {
        this.spilled.add(virtual);
        this.code.push({ kind: "reload", virtual, to });
      }
      // A value that is in a register here, but not in `wanted`, was evicted on the other path and so has a slot.
    }
    this.holders = copy(wanted);
  }

  private fetch(virtual: Virtual, keep: readonly Virtual[]): void {
    if (this.registerOf(virtual) === IN_MEMORY)
      this.code.push({ kind: "reload", virtual, to: this.claim(virtual, keep) });
  }

  private claim(virtual: Virtual, keep: readonly Virtual[]): number {
    const holders = this.holders[virtual.bank];
    const successor = this.liveness.successors[virtual.id];
    const preferred = successor && this.loopContext ? this.loopContext.header[virtual.bank].indexOf(successor) : -1;
    const isFree = (register: number): boolean => holders[register] === undefined;
    let register = preferred >= 0 && isFree(preferred) ? preferred : this.usable[virtual.bank].find(isFree);
    if (register === undefined) {
      let farthest = -1;
      for (const candidate of this.usable[virtual.bank]) {
        const held = holders[candidate] as Virtual;
        const distance = keep.includes(held) ? -1 : this.nextUse(held);
        if (distance > farthest) [farthest, register] = [distance, candidate];
      }
      invariant(register !== undefined, "out of registers");
      this.evict(holders[register] as Virtual);
    }
    holders[register] = virtual;
    return register;
  }

  private nextUse(virtual: Virtual): number {
    const uses = this.liveness.uses[virtual.id];
    while (uses[this.usesPassed[virtual.id]] < this.position) this.usesPassed[virtual.id]++;
    const next = uses[this.usesPassed[virtual.id]] ?? Infinity;
    const loop = this.loopContext;
    return loop && next > loop.end && loop.header[virtual.bank].includes(virtual) ? loop.end : next;
  }

  private save(virtuals: readonly Virtual[]): void {
    for (const virtual of virtuals) this.code.push({ kind: "save", virtual, from: this.registerOf(virtual) });
    this.releaseDead(virtuals);
  }

  private evict(virtual: Virtual): void {
    this.spilled.add(virtual);
    this.holders[virtual.bank][this.registerOf(virtual)] = undefined;
  }

  private releaseDead(virtuals: readonly Virtual[]): void {
    for (const virtual of virtuals) {
      const register = this.isDead(virtual) ? this.registerOf(virtual) : IN_MEMORY;
      if (register !== IN_MEMORY) this.holders[virtual.bank][register] = undefined;
    }
  }

  private isDead(virtual: Virtual): boolean {
    return this.liveness.ends[virtual.id] <= this.position;
  }

  private registerOf(virtual: Virtual): number {
    return this.holders[virtual.bank].indexOf(virtual);
  }

  private residents(): Virtual[] {
    return [...this.holders.general, ...this.holders.vector].filter((held) => held !== undefined);
  }

  private newLabel(): Label {
    return label(`.L${this.labelCount++}`);
  }
}

const copy = ({ general, vector }: Assignment): Assignment => ({ general: [...general], vector: [...vector] });
