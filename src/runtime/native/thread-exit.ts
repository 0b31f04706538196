/**
 * Frees a worker's threads and pages when its own thread exits. A terminated worker runs no more JavaScript, so each
 * resource is entered in a table of C calls that free it, and generated code walks that.
 */

import { WORD_BYTES } from "../../image/frame.ts";
import { CALL, EXIT_CALLS, type NativeSupport } from "../../image/support.ts";
import { MAX_THREADS } from "../../image/thread-pool.ts";
import { mapCode } from "./executable-pages.ts";
import type { CCall, Os } from "./os.ts";
import { type System, writeWords } from "./system-node.ts";

/** The first slots see the worker out, dismiss the helpers and join each. Only then is it safe to unmap pages. */
const ORDERED_CALLS = 2 * MAX_THREADS + 3;
const CALL_BYTES = CALL.size * WORD_BYTES;

/** Wraps `system` so that every mapping and thread that it makes is entered in the table. */
export function withExitCleanup(system: System, { exitHandler }: NativeSupport): System {
  const { os } = system;
  const handler = mapCode(system, exitHandler.bytes, EXIT_CALLS * CALL_BYTES);
  const table = handler.address + handler.length;
  const write = (slot: number, call: CCall): void => writeWords(system, table + slot * CALL_BYTES, call);
  let ordered = 0;
  const inOrder = (calls: readonly CCall[]): void => {
    for (const call of calls) write(ordered++, call);
  };
  write(EXIT_CALLS - 1, os.unmapping(handler.address, handler.length + EXIT_CALLS * CALL_BYTES));
  if (!os.afterThisThread(handler.address + exitHandler.entries.run, table, inOrder)) {
    handler.free();
    return system;
  }

  const slotOf = new Map<number, number>();
  const vacant: number[] = [];
  const tracking: Os = {
    ...os,
    map(length): number | undefined {
      const address = os.map(length);
      if (address === undefined) return undefined;
      const slot = vacant.pop() ?? ORDERED_CALLS + slotOf.size;
      if (slot === EXIT_CALLS - 1) return address;
      slotOf.set(address, slot);
      write(slot, os.unmapping(address, length));
      return address;
    },
    unmap(address, length): void {
      const slot = slotOf.get(address);
      if (slot !== undefined) {
        write(slot, [0]);
        slotOf.delete(address);
        vacant.push(slot);
      }
      os.unmap(address, length);
    },
    spawn(entry, argument): readonly CCall[] | undefined {
      const joining = os.spawn(entry, argument);
      inOrder(joining ?? []);
      return joining;
    },
  };
  return { ...system, os: tracking, atEnd: (entry, argument) => inOrder([[entry, argument]]) };
}
