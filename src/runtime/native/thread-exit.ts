/**
 * Frees a worker's threads and pages when its own thread exits. A terminated worker runs no more JavaScript, so each
 * resource is entered in a table of C calls that free it. Generated code walks the table, as the destructor of a POSIX
 * thread-specific key.
 */

import {
  general,
  immediate,
  instruction,
  type Line,
  label,
  memory,
  RAX,
  RBX,
  RDI,
  RSI,
} from "../../backends/x64/assembly.ts";
import { assemble } from "../../backends/x64/encode.ts";
import { WORD_BYTES } from "../../lower/cpu/frame.ts";
import { MAX_THREADS } from "../../lower/cpu/pool.ts";
import { mapCode } from "./executable-pages.ts";
import { PAGE_BYTES, type System } from "./system-node.ts";

/** A slot of the table holds a function, or zero for none, and its two arguments. */
const CALL_WORDS = 3;
const CALL_BYTES = CALL_WORDS * WORD_BYTES;
/** The first slots delete the key, dismiss the helpers and join each. Only then is it safe to unmap pages. */
const ORDERED_CALLS = MAX_THREADS + 1;
/** Linux's default limit on a process's mappings. Slots that are never written take no memory. */
const MAX_CALLS = 2 ** 16;

/** Wraps `system` so that every mapping and thread that it makes is entered in the table. */
export function withExitCleanup(system: System): System {
  const [munmap, join, deleteKey] = ["munmap", "pthread_join", "pthread_key_delete"].map(system.addressInLibc);
  const start = system.map(MAX_CALLS * CALL_BYTES);
  const words = new BigUint64Array(system.view(start, MAX_CALLS * CALL_BYTES).buffer);
  // The worker may be stopped between any two writes, so the function is written after its arguments.
  const write = (slot: number, fn: number, first = 0, second = 0): void => {
    words.set([BigInt(first), BigInt(second)], slot * CALL_WORDS + 1);
    words[slot * CALL_WORDS] = BigInt(fn);
  };
  write(MAX_CALLS - 1, munmap, start, MAX_CALLS * CALL_BYTES);
  const key = system.onThreadExit(mapCode(system, assemble(cleanupLoop(start, munmap)).bytes).address, start);
  if (key === undefined) return system;
  write(0, deleteKey, key);

  let ordered = 1;
  const atEnd: System["atEnd"] = (fn, argument) => write(ordered++, fn, argument);
  const slotOf = new Map<number, number>();
  const vacant: number[] = [];
  return {
    ...system,
    atEnd,
    map(length): number {
      const address = system.map(length);
      const slot = vacant.pop() ?? ORDERED_CALLS + slotOf.size;
      if (slot === MAX_CALLS - 1) return address;
      slotOf.set(address, slot);
      write(slot, munmap, address, length);
      return address;
    },
    unmap(address, length): void {
      const slot = slotOf.get(address);
      if (slot !== undefined) {
        words[slot * CALL_WORDS] = 0n;
        slotOf.delete(address);
        vacant.push(slot);
      }
      system.unmap(address, length);
    },
    spawn(entry, argument): number | undefined {
      const thread = system.spawn(entry, argument);
      if (thread !== undefined) atEnd(join, thread);
      return thread;
    },
  };
}

/**
 * A C function that takes the table and makes each call in it. It ends with a tail call of `munmap` on its own page, so it
 * never runs in a page that is gone.
 */
function cleanupLoop(start: number, munmap: number): Line[] {
  const [entry, next, skip] = [label("entry"), label("next"), label("skip")];
  const [rax, slot, rdi, rsi] = [RAX, RBX, RDI, RSI].map((number) => general(number));
  return [
    entry,
    instruction("push", slot),
    instruction("mov", slot, rdi),
    next,
    instruction("mov", rax, memory(RBX, 0)),
    instruction("test", rax, rax),
    instruction("je", skip),
    instruction("mov", rdi, memory(RBX, WORD_BYTES)),
    instruction("mov", rsi, memory(RBX, 2 * WORD_BYTES)),
    instruction("call", rax),
    skip,
    instruction("add", slot, immediate(CALL_BYTES)),
    instruction("movabs", rax, immediate(start + MAX_CALLS * CALL_BYTES)),
    instruction("cmp", slot, rax),
    instruction("jb", next),
    instruction("pop", slot),
    instruction("lea", rdi, memory(entry, 0)),
    instruction("mov", rsi, immediate(PAGE_BYTES)),
    instruction("movabs", rax, immediate(munmap)),
    instruction("jmp", rax),
  ];
}
