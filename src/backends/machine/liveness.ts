/** Where each virtual register is used and where it dies, on one line of positions through the whole function. */

import {
  Bank,
  type MachineBlock,
  type MachineFunction,
  type MachineIf,
  type MachineInstruction,
  type MachineLoop,
  type Virtual,
} from "./machine.ts";

export interface LoopSummary {
  /** The position of the back edge. */
  end: number;
  innermost: boolean;
  /** The values from outside that it uses, each with how often, counting nested loops as several trips. */
  readonly outside: Map<Virtual, number>;
  /** The most of its own values that are live at once. */
  readonly pressure: Record<Bank, number>;
}

export interface Liveness {
  /** By id, ascending. */
  readonly uses: readonly (readonly number[] | undefined)[];
  /** By id. A value that a loop uses from outside lives past the back edge. */
  readonly ends: Int32Array;
  readonly loops: ReadonlyMap<MachineLoop, LoopSummary>;
  /** By id: the loop parameter that a value becomes, and whose register would save a move. */
  readonly successors: readonly (Virtual | undefined)[];
}

/** How many trips an inner loop is taken to run when uses are weighed. */
const NOMINAL_TRIPS = 8;

/**
 * Positions advance once for each instruction, and once for each transfer of values by control flow: a loop's initial
 * values, and each block's yields. The allocator counts them in the same way.
 */
export function analyzeLiveness({ body, virtualCount }: MachineFunction): Liveness {
  const analysis = new Analysis(virtualCount);
  analysis.block(body);
  return analysis;
}

class Analysis implements Liveness {
  readonly uses: (number[] | undefined)[];
  readonly ends: Int32Array;
  readonly loops: Map<MachineLoop, LoopSummary> = new Map();
  readonly successors: (Virtual | undefined)[];
  private readonly starts: Int32Array;
  private readonly defined: Virtual[] = [];
  /** The innermost open loop, and the position of its header. */
  private open: LoopSummary | undefined;
  private header = -1;
  private position = 0;

  constructor(virtualCount: number) {
    this.uses = new Array(virtualCount);
    this.successors = new Array(virtualCount);
    this.starts = new Int32Array(virtualCount).fill(-1);
    this.ends = new Int32Array(virtualCount).fill(-1);
  }

  block({ items }: MachineBlock): void {
    for (let i = 0; i < items.length; i++) {
      const item = items[i];
      if (item.kind === "instruction") this.instruction(item);
      else if (item.kind === "loop") this.loop(item);
      else if (item.kind === "if") this.branch(item);
    }
  }

  private instruction({ reads, result }: MachineInstruction): void {
    this.step(reads);
    if (result !== undefined) this.begin(result.virtual);
  }

  private branch({ test, whenTrue, whenFalse, results }: MachineIf): void {
    this.instruction(test.instruction);
    for (const arm of [whenTrue, whenFalse]) {
      this.block(arm);
      this.step(arm.yields);
    }
    results.forEach(this.begin, this);
  }

  private loop(loop: MachineLoop): void {
    const { open, header, defined } = this;
    this.step(loop.initial);
    if (loop.enter) this.instruction(loop.enter.instruction);
    if (open) open.innermost = false;
    const summary: LoopSummary = { end: 0, innermost: true, outside: new Map(), pressure: [0, 0] };
    const start = ++this.position;
    const firstDefined = defined.length;
    this.open = summary;
    this.header = start;
    loop.parameters.forEach(this.begin, this);
    this.block(loop.body);
    this.instruction(loop.repeat.instruction);
    this.step(loop.body.yields);
    this.open = open;
    this.header = header;

    summary.end = this.position++;
    summary.outside.forEach((weight, virtual) => {
      this.ends[virtual.id] = this.position;
      if (this.starts[virtual.id] < header) this.weigh(virtual, weight * NOMINAL_TRIPS);
    });
    loop.body.yields.forEach((next, i) => {
      this.successors[next.id] = loop.parameters[i];
    });
    summary.pressure[Bank.General] = this.pressure(Bank.General, firstDefined, start);
    summary.pressure[Bank.Vector] = this.pressure(Bank.Vector, firstDefined, start);
    this.loops.set(loop, summary);
    loop.results.forEach(this.begin, this);
  }

  /** The most values that are live at once, of those defined from `start` on. */
  private pressure(bank: Bank, firstDefined: number, start: number): number {
    const { defined, starts, ends } = this;
    const changes = new Int32Array(this.position - start + 1);
    for (let i = firstDefined; i < defined.length; i++) {
      const virtual = defined[i];
      if (virtual.bank !== bank) continue;
      changes[starts[virtual.id] - start]++;
      changes[ends[virtual.id] - start]--;
    }
    return highestSum(changes);
  }

  private step(reads: readonly Virtual[]): void {
    const position = ++this.position;
    const { uses, starts, ends, header } = this;
    for (let i = 0; i < reads.length; i++) {
      const { id } = reads[i];
      const earlier = uses[id];
      if (earlier === undefined) uses[id] = [position];
      else earlier.push(position);
      ends[id] = position;
      if (starts[id] < header) this.weigh(reads[i], 1);
    }
  }

  /** Counts uses, in the open loop, of a value from outside it. */
  private weigh(virtual: Virtual, weight: number): void {
    const { outside } = this.open as LoopSummary;
    outside.set(virtual, (outside.get(virtual) ?? 0) + weight);
  }

  private begin(virtual: Virtual): void {
    this.starts[virtual.id] = this.ends[virtual.id] = this.position;
    this.defined.push(virtual);
  }
}

/** The greatest running total. */
function highestSum(changes: Int32Array): number {
  let highest = 0;
  for (let i = 0, total = 0; i < changes.length; i++) {
    total += changes[i];
    if (total > highest) highest = total;
  }
  return highest;
}
