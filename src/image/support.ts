/**
 * The little code that a CPU device needs besides its programs. The compiler writes it, and the device is handed it as it
 * opens.
 */

import { WORD_BYTES } from "./frame.ts";
import type { Isa } from "./target.ts";

/** A module that an engine accepts only if it has SIMD, and with `relaxedSimd` only if it has that too. */
export type TrialModule = (relaxedSimd: boolean) => Uint8Array<ArrayBuffer>;

/** Machine code for C functions, each of one pointer. */
export interface Routines<Name extends string> {
  readonly bytes: Uint8Array;
  /** Where each starts among the bytes. */
  readonly entries: Readonly<Record<Name, number>>;
}

export interface NativeSupport {
  /** Each takes eax, ebx, ecx and edx as four integers in memory, executes its instruction, and writes them back. */
  probes(): Routines<"cpuid" | "xgetbv">;
  /** `serve` is a helper thread's whole life, and takes a `HELPER`. `dismiss` takes the `POOL`, and ends them all. */
  helpers(isa: Isa): Routines<"serve" | "dismiss">;
  /** It takes two words, a start and an end, and writes to each page between them without changing it. */
  pageToucher(isa: Isa, pageBytes: number): Routines<"touch">;
  /** It takes a `SLICE`, and enters the plan with the frame's first fuel again and again, until the slice ends. */
  sliceRunner(): Routines<"run">;
  /**
   * It takes a list of calls that ends at `end`, and makes them. Then it jumps to `munmap`, which removes the routine's own
   * page and returns to its caller.
   */
  exitHandler(end: number, munmap: number, pageBytes: number): Routines<"run">;
}

/** The words of a slice of a run. It lasts for `ticks` of the time-stamp counter, which may be lowered meanwhile. */
export const SLICE = { entry: 0, frame: 1, ticks: 2, size: 3 } as const;

/** A call in an exit handler's list is a C function, or zero for none, and two arguments. */
export const CALL_WORDS = 3;
export const CALL_BYTES: number = CALL_WORDS * WORD_BYTES;
