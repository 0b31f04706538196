/**
 * A function's stack frame. Generated functions call each other in a way of their own, which no operating system has a say in:
 * arguments go at the bottom of the caller's frame, and no register is preserved.
 */

import type { Virtual } from "./machine.ts";

/** Room for eight arguments. */
export const ARGUMENT_BYTES = 64;

/** A stack grows only into the page below the last one touched, so a larger frame is touched at these intervals. */
export const PROBE_BYTES = 4096;

export interface Frame {
  /** The offset of each spilled value. */
  readonly slots: ReadonlyMap<Virtual, number>;
  /** With the return address, which is in its last eight. */
  readonly bytes: number;
}

export function layOutFrame(spilled: ReadonlySet<Virtual>, alignment: number): Frame {
  const slots = new Map<Virtual, number>();
  let top = ARGUMENT_BYTES;
  // Widest first, so that each slot is aligned to its width.
  for (const virtual of [...spilled].filter(({ constant }) => !constant).sort((a, b) => b.bits - a.bits)) {
    slots.set(virtual, top);
    top += virtual.bits / 8;
  }
  return { slots, bytes: Math.ceil((top + 8) / alignment) * alignment };
}

/** How far to move the stack pointer down, and touch the stack, each time. */
export const stepsDown = (bytes: number): number[] =>
  Array.from({ length: Math.ceil(bytes / PROBE_BYTES) }, (_, i) => Math.min(PROBE_BYTES, bytes - i * PROBE_BYTES));
