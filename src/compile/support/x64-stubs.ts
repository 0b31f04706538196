/** The routines of `NativeSupport` that the SSA cannot express, in x86-64 assembly. */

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
  RSI,
} from "../../backends/x64/assembly.ts";
import { FRAME, Status, WORD_BYTES } from "../../image/frame.ts";
import { CALL_BYTES, EXIT_CALLS, PAGE_BYTES, SLICE } from "../../image/support.ts";

export function sliceRunner(): Line[] {
  const [again, done] = [label("again"), label("done")];
  const [rax, rdx, rdi] = [RAX, RDX, RDI].map((number) => general(number));
  // Three pushes align the stack.
  const [record, fuel, start] = [RBX, RBP, 12].map((number) => general(number));
  const [frame, tank] = [memory(RBX, SLICE.frame * WORD_BYTES), memory(RDI, FRAME.fuel * WORD_BYTES)];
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
    instruction("call", memory(RBX, SLICE.entry * WORD_BYTES)),
    instruction("cmp", status, immediate(Status.OutOfFuel)),
    instruction("jne", done),
    ...readClock,
    instruction("sub", rax, start),
    instruction("cmp", rax, memory(RBX, SLICE.ticks * WORD_BYTES)),
    instruction("jb", again),
    instruction("mov", status, immediate(Status.OutOfFuel)),
    done,
    ...[start, fuel, record].map((register) => instruction("pop", register)),
    instruction("ret"),
  ];
}

export function exitHandler(): Line[] {
  const [entry, next, skip] = [label("entry"), label("next"), label("skip")];
  const [rax, rdi, rsi] = [RAX, RDI, RSI].map((number) => general(number));
  // Three pushes align the stack.
  const [call, end, munmap] = [RBX, RBP, 12].map((number) => general(number));
  return [
    entry,
    ...[call, end, munmap].map((register) => instruction("push", register)),
    instruction("mov", call, rdi),
    instruction("lea", end, memory(RDI, EXIT_CALLS * CALL_BYTES)),
    instruction("mov", munmap, memory(RBP, -CALL_BYTES)),
    next,
    instruction("mov", rax, memory(RBX, 0)),
    instruction("test", rax, rax),
    instruction("je", skip),
    instruction("mov", rdi, memory(RBX, WORD_BYTES)),
    instruction("mov", rsi, memory(RBX, 2 * WORD_BYTES)),
    instruction("call", rax),
    skip,
    instruction("add", call, immediate(CALL_BYTES)),
    instruction("cmp", call, end),
    instruction("jb", next),
    instruction("mov", rax, munmap),
    ...[munmap, end, call].map((register) => instruction("pop", register)),
    instruction("lea", rdi, memory(entry, 0)),
    instruction("mov", rsi, immediate(PAGE_BYTES)),
    instruction("jmp", rax),
  ];
}
