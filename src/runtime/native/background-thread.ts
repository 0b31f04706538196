/**
 * Runs a plan on another thread for a slice of time. Fuel is only an estimate, and a kernel that waits for memory takes
 * a hundred times its fuel. JavaScript cannot time the slice instead, since it would count its own event loop's delays.
 */

import { WORD_BYTES } from "../../image/frame.ts";
import { type NativeSupport, SLICE } from "../../image/support.ts";
import { Words } from "../cpu/words.ts";
import { mapRoutines } from "./executable-pages.ts";
import type { BackgroundFunction, System } from "./system-node.ts";

/**
 * The lengths of a slice, in ticks of the time-stamp counter: about 100 and 10 milliseconds. Each slice wakes two threads
 * while every core is busy, which can idle a core until the scheduler's next tick. So slices are short only when an abort
 * or another run may be waiting. The long one bounds how long a worker or the process takes to exit.
 */
const [LONG_TICKS, SHORT_TICKS] = [3e8, 3e7];

export interface BackgroundThread {
  run(entry: number, frame: number): Promise<number>;
  /** Makes the latest slice a short one. */
  hurry(): void;
}

export function backgroundThread(system: System, support: NativeSupport): BackgroundThread | undefined {
  const { callableElsewhere } = system;
  if (!callableElsewhere) return undefined;
  let loop: BackgroundFunction | undefined;
  let latest: Words | undefined;
  return {
    run(entry, frame): Promise<number> {
      loop ??= callableElsewhere(mapRoutines(system, support.sliceRunner).run);
      const record = new Uint8Array(SLICE.size * WORD_BYTES);
      latest = new Words(() => record);
      latest.set(SLICE.entry, entry);
      latest.set(SLICE.frame, frame);
      latest.set(SLICE.ticks, LONG_TICKS);
      // The closure keeps the record alive.
      return loop(system.addressOf(record)).finally(() => record.fill(0));
    },
    hurry: () => latest?.set(SLICE.ticks, SHORT_TICKS),
  };
}
