/**
 * Runs a plan on another thread for a slice of time. Fuel is only an estimate, and a kernel that waits for memory takes
 * a hundred times its fuel. JavaScript cannot time the slice instead, since it would count its own event loop's delays.
 */

import {
  general,
  immediate,
  instruction,
  type Line,
  label,
  memory,
  RAX,
  RBP,
  RBX,
  RDI,
  RDX,
} from "../../backends/x64/assembly.ts";
import { assemble } from "../../backends/x64/encode.ts";
import { FRAME, Status, WORD_BYTES } from "../../lower/cpu/frame.ts";
import { Words } from "../cpu/words.ts";
import { mapCode } from "./executable-pages.ts";
import type { BackgroundFunction, System } from "./system-node.ts";

/**
 * The lengths of a slice, in ticks of the time-stamp counter: about 100 and 10 milliseconds. Each slice wakes two threads
 * while every core is busy, which can idle a core until the scheduler's next tick. So slices are short only when an abort
 * or another run may be waiting. The long one bounds how long a worker or the process takes to exit.
 */
const [LONG_TICKS, SHORT_TICKS] = [3e8, 3e7];

/** The words of the record that is the generated loop's one argument. */
const RECORD = { entry: 0, frame: 1, ticks: 2, size: 3 } as const;

export interface BackgroundThread {
  run(entry: number, frame: number): Promise<number>;
  /** Makes the latest slice a short one. */
  hurry(): void;
}

export function backgroundThread(system: System): BackgroundThread | undefined {
  const { callableElsewhere } = system;
  if (!callableElsewhere) return undefined;
  let loop: BackgroundFunction | undefined;
  let latest: Words | undefined;
  return {
    run(entry, frame): Promise<number> {
      loop ??= callableElsewhere(mapCode(system, assemble(refuellingLoop()).bytes).address);
      const record = new Uint8Array(RECORD.size * WORD_BYTES);
      latest = new Words(() => record);
      latest.set(RECORD.entry, entry);
      latest.set(RECORD.frame, frame);
      latest.set(RECORD.ticks, LONG_TICKS);
      // The closure keeps the record alive.
      return loop(system.addressOf(record)).finally(() => record.fill(0));
    },
    hurry: () => latest?.set(RECORD.ticks, SHORT_TICKS),
  };
}

/** A C function. It enters the plan with the frame's first fuel again and again, until the slice ends. */
function refuellingLoop(): Line[] {
  const [again, done] = [label("again"), label("done")];
  const [rax, rdx, rdi] = [RAX, RDX, RDI].map((number) => general(number));
  // Three pushes align the stack.
  const [record, fuel, start] = [RBX, RBP, 12].map((number) => general(number));
  const [frame, tank] = [memory(RBX, RECORD.frame * WORD_BYTES), memory(RDI, FRAME.fuel * WORD_BYTES)];
  const status = general(RAX, 32);
  const readClock = [instruction("rdtsc"), instruction("shl", rdx, immediate(32)), instruction("or", rax, rdx)];
  return [
    ...[record, fuel, start].map((register) => instruction("push", register)),
    instruction("mov", record, rdi),
    instruction("mov", rdi, frame),
    instruction("mov", fuel, tank),
    ...readClock,
    instruction("mov", start, rax),
    again,
    instruction("mov", rdi, frame),
    instruction("mov", tank, fuel),
    instruction("call", memory(RBX, RECORD.entry * WORD_BYTES)),
    instruction("cmp", status, immediate(Status.OutOfFuel)),
    instruction("jne", done),
    ...readClock,
    instruction("sub", rax, start),
    instruction("cmp", rax, memory(RBX, RECORD.ticks * WORD_BYTES)),
    instruction("jb", again),
    instruction("mov", status, immediate(Status.OutOfFuel)),
    done,
    ...[start, fuel, record].map((register) => instruction("pop", register)),
    instruction("ret"),
  ];
}
