/**
 * Frees a worker's threads and pages when its own thread exits. A terminated worker runs no more JavaScript, so each
 * resource is entered in a table of C calls that free it, and generated code walks that.
 */

import { WORD_BYTES } from "../../image/frame.ts";
import { CALL, EXIT_CALLS, type NativeSupport } from "../../image/support.ts";
import { MAX_THREADS } from "../../image/thread-pool.ts";
import { mapCode } from "./executable-pages.ts";
import type { Os } from "./os.ts";
import { type System, writeWords } from "./system-node.ts";

/** The first slots see the worker out, dismiss the helpers and join each. Only then is it safe to unmap pages. */
const ORDERED_CALLS = 2 * MAX_THREADS + 3;
const CALL_BYTES = CALL.size * WORD_BYTES;

/** A C function's address and its arguments. A handle may need all 64 bits. */
type ExitCall = readonly (number | bigint)[];

/** Entering a call gives what takes it out again. */
export class ExitTable {
  private readonly system: System;
  private readonly address: number;
  private ordered = 0;
  private end = ORDERED_CALLS;
  private readonly vacant: number[] = [];

  private constructor(system: System, address: number) {
    this.system = system;
    this.address = address;
  }

  /** Undefined if the system cannot call anything when this thread ends. */
  static open(system: System, { exitHandler }: NativeSupport): ExitTable | undefined {
    const { os } = system;
    const handler = mapCode(system, exitHandler.bytes, EXIT_CALLS * CALL_BYTES);
    const table = new ExitTable(system, handler.address + handler.length);
    table.write(EXIT_CALLS - 1, os.unmapping(handler.address, handler.length + EXIT_CALLS * CALL_BYTES));
    const entry = handler.address + exitHandler.entries.run;
    if (os.afterThisThread(entry, table.address, (calls) => calls.forEach((call) => void table.first(call))))
      return table;
    handler.free();
    return undefined;
  }

  /** These are made in the order in which they came. */
  first(call: ExitCall): () => void {
    const slot = this.ordered++;
    this.write(slot, call);
    return () => this.write(slot, [0]);
  }

  /** These are made afterward, in any order. */
  add(call: ExitCall): () => void {
    if (this.vacant.length === 0 && this.end === EXIT_CALLS - 1) return () => {};
    const slot = this.vacant.pop() ?? this.end++;
    this.write(slot, call);
    return () => {
      this.write(slot, [0]);
      this.vacant.push(slot);
    };
  }

  private write(slot: number, call: ExitCall): void {
    writeWords(this.system, this.address + slot * CALL_BYTES, call);
  }
}

/** Wraps `system` so that every mapping and thread that it makes is entered in a table. */
export function withExitCleanup(system: System, support: NativeSupport): System {
  const [{ os }, table] = [system, ExitTable.open(system, support)];
  if (!table) return system;
  const removers = new Map<number, () => void>();
  const tracking: Os = {
    ...os,
    map(length): number | undefined {
      const address = os.map(length);
      if (address !== undefined) removers.set(address, table.add(os.unmapping(address, length)));
      return address;
    },
    unmap(address, length): void {
      removers.get(address)?.();
      removers.delete(address);
      os.unmap(address, length);
    },
    spawn(entry, argument): ReturnType<Os["spawn"]> {
      const joining = os.spawn(entry, argument);
      for (const call of joining ?? []) table.first(call);
      return joining;
    },
  };
  return { ...system, os: tracking, atEnd: (entry, argument) => void table.first([entry, argument]) };
}
