/** Where each virtual register is used and where it dies, on one line of positions through the whole function. */

import {
  type Bank,
  type MachineBlock,
  type MachineFunction,
  type MachineInstruction,
  type MachineLoop,
  readsOf,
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
  readonly uses: readonly (readonly number[])[];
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
  const uses: number[][] = Array.from({ length: virtualCount }, () => []);
  const starts = new Int32Array(virtualCount).fill(-1);
  const ends = new Int32Array(virtualCount).fill(-1);
  const successors: (Virtual | undefined)[] = new Array(virtualCount);
  const loops = new Map<MachineLoop, LoopSummary>();
  const open: { start: number; summary: LoopSummary }[] = [];
  const defined: Virtual[] = [];
  let position = 0;

  const step = (reads: readonly Virtual[]): void => {
    position++;
    for (const virtual of reads) {
      uses[virtual.id].push(position);
      ends[virtual.id] = position;
      for (let level = open.length - 1, weight = 1; level >= 0 && starts[virtual.id] < open[level].start; level--) {
        const { outside } = open[level].summary;
        outside.set(virtual, (outside.get(virtual) ?? 0) + weight);
        weight *= NOMINAL_TRIPS;
      }
    }
  };
  const begin = (virtual: Virtual): void => {
    starts[virtual.id] = ends[virtual.id] = position;
    defined.push(virtual);
  };
  const visitInstruction = (instruction: MachineInstruction): void => {
    step(readsOf(instruction));
    for (const operand of instruction.operands) {
      if (operand.kind === "virtual" && operand.role === "define") begin(operand.virtual);
    }
  };

  const visitLoop = (loop: MachineLoop): void => {
    step(loop.initial);
    if (loop.enter) visitInstruction(loop.enter.instruction);
    if (open.length > 0) open[open.length - 1].summary.innermost = false;
    const summary: LoopSummary = { end: 0, innermost: true, outside: new Map(), pressure: { general: 0, vector: 0 } };
    const [start, firstDefined] = [++position, defined.length];
    open.push({ start, summary });
    loop.parameters.forEach(begin);
    visitItems(loop.body);
    visitInstruction(loop.repeat.instruction);
    step(loop.body.yields);
    open.pop();

    summary.end = position++;
    for (const virtual of summary.outside.keys()) ends[virtual.id] = position;
    for (const [i, next] of loop.body.yields.entries()) successors[next.id] = loop.parameters[i];
    for (const bank of ["general", "vector"] as const) {
      const changes = new Int32Array(position - start + 1);
      for (const { id, bank: own } of defined.slice(firstDefined)) {
        if (own !== bank) continue;
        changes[starts[id] - start]++;
        changes[ends[id] - start]--;
      }
      let live = 0;
      for (const change of changes) {
        live += change;
        summary.pressure[bank] = Math.max(summary.pressure[bank], live);
      }
    }
    loops.set(loop, summary);
    loop.results.forEach(begin);
  };

  const visitItems = ({ items }: MachineBlock): void => {
    for (const item of items) {
      if (item.kind === "instruction") visitInstruction(item);
      if (item.kind === "loop") visitLoop(item);
      if (item.kind !== "if") continue;
      visitInstruction(item.test.instruction);
      for (const arm of [item.whenTrue, item.whenFalse]) {
        visitItems(arm);
        step(arm.yields);
      }
      item.results.forEach(begin);
    }
  };

  visitItems(body);
  return { uses, ends, loops, successors };
}
