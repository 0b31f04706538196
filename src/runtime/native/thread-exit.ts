/**
 * Frees a worker's threads and pages when its own thread exits. A terminated worker runs no more JavaScript, so each
 * resource is entered in a table of C calls that free it. Generated code walks the table, as the destructor of a POSIX
 * thread-specific key.
 */

import { CALL_BYTES, CALL_WORDS, EXIT_CALLS, type NativeSupport } from "../../image/support.ts";
import { MAX_THREADS } from "../../image/thread-pool.ts";
import { mapRoutines } from "./executable-pages.ts";
import type { System } from "./system-node.ts";

/** The first slots delete the key, dismiss the helpers and join each. Only then is it safe to unmap pages. */
const ORDERED_CALLS = MAX_THREADS + 1;

/** Wraps `system` so that every mapping and thread that it makes is entered in the table. */
export function withExitCleanup(system: System, support: NativeSupport): System {
  const [munmap, join, deleteKey] = ["munmap", "pthread_join", "pthread_key_delete"].map(system.addressInLibc);
  const start = system.map(EXIT_CALLS * CALL_BYTES);
  const words = new BigUint64Array(system.view(start, EXIT_CALLS * CALL_BYTES).buffer);
  // The worker may be stopped between any two writes, so the function is written after its arguments.
  const write = (slot: number, fn: number, first = 0, second = 0): void => {
    words.set([BigInt(first), BigInt(second)], slot * CALL_WORDS + 1);
    words[slot * CALL_WORDS] = BigInt(fn);
  };
  write(EXIT_CALLS - 1, munmap, start, EXIT_CALLS * CALL_BYTES);
  const handler = mapRoutines(system, support.exitHandler);
  const key = system.onThreadExit(handler.run, start);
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
      if (slot === EXIT_CALLS - 1) return address;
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
