/**
 * Register allocation in one forward walk. It knows no opcode.
 *
 * When registers run out, the value whose next use is farthest gives up its own. A value that ever does so is stored
 * once, where it is defined, so an eviction itself costs no instruction. On entering a loop, the values from outside
 * that it uses most take the registers that its own values leave free, and every edge into a join restores the
 * assignment that the first edge had. Only moves are inserted, so the flags survive them.
 */

import { invariant } from "../../error.ts";
import { type Label, label } from "./assembly.ts";
import { analyzeLiveness, type Liveness, type LoopSummary } from "./liveness.ts";
import {
  Bank,
  type MachineBlock,
  type MachineFunction,
  type MachineIf,
  type MachineInstruction,
  type MachineLoop,
  type Virtual,
} from "./machine.ts";

interface Move {
  readonly kind: "move";
  readonly virtual: Virtual;
  readonly to: number;
  readonly from: number;
}

export type Allocated =
  /**
   * `registers` has an entry for each operand. A virtual operand with none is read from its stack slot, and the result
   * is saved.
   */
  | { readonly kind: "instruction"; readonly instruction: MachineInstruction; readonly registers: readonly number[] }
  | Move
  | { readonly kind: "reload"; readonly virtual: Virtual; readonly to: number }
  /** A store to the value's slot, needed only if it turns out to be `spilled`. */
  | { readonly kind: "save"; readonly virtual: Virtual; readonly from: number }
  /** It is taken if `condition` holds, or with `unless` if it does not. */
  | { readonly kind: "jump"; readonly condition?: string; readonly unless?: boolean; readonly target: Label }
  | { readonly kind: "label"; readonly label: Label; readonly hot?: boolean }
  | { readonly kind: "return" };

export interface Allocation {
  readonly code: readonly Allocated[];
  readonly spilled: ReadonlySet<Virtual>;
}

export const IN_MEMORY = -1;

/** For each bank, which value each register holds. */
type Assignment = (Virtual | undefined)[][];

const BANKS: readonly Bank[] = [Bank.General, Bank.Vector];
const NONE: readonly Virtual[] = [];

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
  private readonly ends: Int32Array;
  private holders: Assignment;
  /** The innermost open loop, and its assignment at the header. */
  private loopContext: { end: number; header: Assignment } | undefined;
  private position = 0;
  private labelCount = 0;

  constructor(fn: MachineFunction, usable: Readonly<Record<Bank, readonly number[]>>) {
    this.usable = usable;
    this.liveness = analyzeLiveness(fn);
    this.ends = this.liveness.ends;
    this.holders = BANKS.map((bank) => new Array(Math.max(...usable[bank]) + 1).fill(undefined));
    this.usesPassed = new Int32Array(fn.virtualCount);
  }

  block({ items }: MachineBlock): void {
    for (let i = 0; i < items.length; i++) {
      const item = items[i];
      if (item.kind === "instruction") this.instruction(item, NONE);
      else if (item.kind === "loop") this.loop(item);
      else if (item.kind === "if") this.branch(item);
      else if (item.kind === "return") this.code.push(item);
      else for (const virtual of this.residents()) this.evict(virtual);
    }
  }

  private instruction(instruction: MachineInstruction, pinned: readonly Virtual[]): void {
    this.position++;
    const { operands, reads, result } = instruction;
    const keep = pinned === NONE ? reads : reads.concat(pinned);
    const registers: number[] = new Array(operands.length);
    for (let i = 0; i < operands.length; i++) {
      const operand = operands[i];
      if (operand === result || operand.kind !== "virtual") continue;
      const { virtual } = operand;
      const readsMemory = operand.role === "useAnywhere" && virtual.constant?.kind !== "immediate";
      registers[i] = readsMemory ? this.registerOf(virtual) : this.fetch(virtual, keep);
    }
    if (result === undefined) {
      this.releaseDead(reads);
    } else {
      const { virtual, tied } = result;
      const inherited = tied && this.inherit(virtual, tied, this.isDead(tied), keep);
      // An instruction reads before it writes, so a result that is not tied may take any operand's register.
      this.releaseDead(reads);
      registers[operands.indexOf(result)] = inherited ?? this.claim(virtual, pinned);
      if (this.isDead(virtual)) this.release(virtual);
    }
    this.code.push({ kind: "instruction", instruction, registers });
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
    if (enter) this.code.push({ kind: "jump", condition: enter.condition, unless: true, target: exit });

    const enclosing = this.loopContext;
    this.loopContext = { end: summary.end, header };
    this.code.push({ kind: "label", label: top, hot: summary.innermost });
    this.save(parameters);
    this.block(body);
    this.instruction(repeat.instruction, NONE);
    this.position++;
    this.restore(header, parameters, body.yields);
    this.code.push({ kind: "jump", condition: repeat.condition, target: top }, { kind: "label", label: exit });
    this.loopContext = enclosing;

    this.position++;
    results.forEach((result, i) => {
      this.holders[result.bank][this.registerOf(parameters[i])] = result;
    });
    this.save(results);
    this.releaseDead(this.residents());
  }

  /** Chooses which values from outside stay in registers through a loop. */
  private prepareLoop(bank: Bank, { outside, pressure, innermost }: LoopSummary, parameters: readonly Virtual[]): void {
    const residents = this.holders[bank].filter(
      (held) => held !== undefined && !parameters.includes(held),
    ) as Virtual[];
    const used = innermost ? [...outside.keys()].filter((virtual) => virtual.bank === bank) : [];
    const ranked = used.concat(residents.filter((virtual) => !used.includes(virtual)));
    ranked.sort((a, b) => (outside.get(b) ?? 0) - (outside.get(a) ?? 0));
    const carried = parameters.filter((parameter) => parameter.bank === bank).length;
    const room = this.usable[bank].length - Math.max(pressure[bank], carried);
    // If some must stay in memory, one register is left over to fetch them into.
    const kept = ranked.slice(0, Math.max(0, ranked.length > room ? room - 1 : room));
    for (const virtual of residents) if (!kept.includes(virtual)) this.evict(virtual);
    const keep = kept.concat(parameters);
    for (const virtual of kept) this.fetch(virtual, keep);
  }

  private branch({ test, whenTrue, whenFalse, results }: MachineIf): void {
    const [otherwise, join] = [this.newLabel(), this.newLabel()];
    this.instruction(test.instruction, NONE);
    this.code.push({ kind: "jump", condition: test.condition, unless: true, target: otherwise });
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
    const keep = [...targets];
    for (let i = 0; i < targets.length; i++) {
      const source = sources[i];
      keep[targets.length] = source;
      this.inherit(targets[i], source, this.isDead(source) && !sources.includes(source, i + 1), keep);
    }
  }

  /** Puts `source` in a register for `target`: the source's own if it is `expendable`. */
  private inherit(target: Virtual, source: Virtual, expendable: boolean, keep: readonly Virtual[]): number {
    const from = this.registerOf(source);
    if (from !== IN_MEMORY && expendable) {
      this.holders[target.bank][from] = target;
      return from;
    }
    const to = this.claim(target, keep);
    this.code.push(
      from === IN_MEMORY ? { kind: "reload", virtual: source, to } : { kind: "move", virtual: source, to, from },
    );
    return to;
  }

  /** Moves values, all at once, until the registers hold `wanted`, with each of `targets` holding its source. */
  private restore(wanted: Assignment, targets: readonly Virtual[], sources: readonly Virtual[]): void {
    for (const bank of BANKS) {
      const [moves, reloads]: Move[][] = [[], []];
      wanted[bank].forEach((held, to) => {
        if (held === undefined) return;
        const virtual = targets.includes(held) ? sources[targets.indexOf(held)] : held;
        const from = this.registerOf(virtual);
        if (from !== to) (from === IN_MEMORY ? reloads : moves).push({ kind: "move", virtual, to, from });
      });
      while (moves.length > 0) {
        const ready = moves.findIndex(({ to }) => !moves.some(({ from }) => from === to));
        const [move] = moves.splice(Math.max(ready, 0), 1);
        // If no move is ready, those that remain form cycles. One value then goes through its stack slot to break one.
        if (ready < 0) reloads.push(move);
        else this.code.push(move);
      }
      for (const { virtual, to } of reloads) {
        this.spilled.add(virtual);
        this.code.push({ kind: "reload", virtual, to });
      }
      // A value that is in a register here, but not in `wanted`, was evicted on the other path and so has a slot.
    }
    this.holders = copy(wanted);
  }

  private fetch(virtual: Virtual, keep: readonly Virtual[]): number {
    const held = this.registerOf(virtual);
    if (held !== IN_MEMORY) return held;
    const to = this.claim(virtual, keep);
    this.code.push({ kind: "reload", virtual, to });
    return to;
  }

  private claim(virtual: Virtual, keep: readonly Virtual[]): number {
    const { bank } = virtual;
    const holders = this.holders[bank];
    const successor = this.liveness.successors[virtual.id];
    const preferred = successor && this.loopContext ? this.loopContext.header[bank].indexOf(successor) : -1;
    const register = preferred >= 0 && holders[preferred] === undefined ? preferred : this.vacancy(bank, keep);
    holders[register] = virtual;
    return register;
  }

  /** The first free register, or else the one whose value is needed last. */
  private vacancy(bank: Bank, keep: readonly Virtual[]): number {
    const holders = this.holders[bank];
    const usable = this.usable[bank];
    for (let i = 0; i < usable.length; i++) if (holders[usable[i]] === undefined) return usable[i];
    let register = IN_MEMORY;
    for (let i = 0, farthest = -1; i < usable.length; i++) {
      const held = holders[usable[i]] as Virtual;
      const distance = keep.includes(held) ? -1 : this.nextUse(held);
      if (distance <= farthest) continue;
      farthest = distance;
      register = usable[i];
    }
    invariant(register !== IN_MEMORY, "out of registers");
    this.evict(holders[register] as Virtual);
    return register;
  }

  private nextUse(virtual: Virtual): number {
    const uses = this.liveness.uses[virtual.id] ?? [];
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
    this.release(virtual);
  }

  private release(virtual: Virtual): void {
    const holders = this.holders[virtual.bank];
    const register = holders.indexOf(virtual);
    if (register !== IN_MEMORY) holders[register] = undefined;
  }

  private releaseDead(virtuals: readonly Virtual[]): void {
    for (let i = 0; i < virtuals.length; i++) if (this.isDead(virtuals[i])) this.release(virtuals[i]);
  }

  private isDead(virtual: Virtual): boolean {
    return this.ends[virtual.id] <= this.position;
  }

  private registerOf(virtual: Virtual): number {
    return this.holders[virtual.bank].indexOf(virtual);
  }

  private residents(): Virtual[] {
    return this.holders[Bank.General].concat(this.holders[Bank.Vector]).filter((held) => held !== undefined);
  }

  private newLabel(): Label {
    return label(`.L${this.labelCount++}`);
  }
}

const copy = (assignment: Assignment): Assignment => assignment.map((holders) => holders.slice());
