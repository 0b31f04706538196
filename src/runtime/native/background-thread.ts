/**
 * Runs a plan on another thread for a slice of time. Fuel is only an estimate, and a kernel that waits for memory takes
 * a hundred times its fuel. JavaScript cannot time the slice instead, since it would count its own event loop's delays.
 */

import { WORD_BYTES } from "../../image/frame.ts";
import { SLICE } from "../../image/support.ts";
import { Words } from "../cpu/words.ts";
import type { BackgroundFunction, System } from "./system-node.ts";

/**
 * The lengths of a slice, in seconds. Each slice wakes two threads
 * while every core is busy, which can idle a core until the scheduler's next tick. So slices are short only when an abort
 * or another run may be waiting. The long one bounds how long a worker or the process takes to exit.
 */
const [LONG_SLICE, SHORT_SLICE] = [0.1, 0.01];

export interface BackgroundThread {
  run(entry: number, frame: number): Promise<number>;
  /** Makes the latest slice a short one. */
  hurry(): void;
}

/** `slice` is the address of the support routine. */
export function backgroundThread(system: System, slice: number): BackgroundThread | undefined {
  const { callableElsewhere, os } = system;
  if (!callableElsewhere) return undefined;
  let loop: BackgroundFunction | undefined;
  let latest: Words | undefined;
  return {
    run(entry, frame): Promise<number> {
      loop ??= callableElsewhere(slice);
      const record = new Uint8Array(SLICE.size * WORD_BYTES);
      latest = new Words(() => record);
      latest.set(SLICE.entry, entry);
      latest.set(SLICE.frame, frame);
      latest.set(SLICE.ticks, LONG_SLICE * os.ticksPerSecond);
      const address = system.addressOf(record);
      for (const [i, word] of os.timing(address + SLICE.time * WORD_BYTES).entries()) latest.set(SLICE.clock + i, word);
      // The closure keeps the record alive.
      return loop(address, 0).finally(() => record.fill(0));
    },
    hurry: () => latest?.set(SLICE.ticks, SHORT_SLICE * os.ticksPerSecond),
  };
}
