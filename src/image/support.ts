/**
 * The little code that a CPU device needs besides its programs. The compiler writes it, and the device is handed it as it
 * opens.
 */

import { WORD_BYTES } from "./frame.ts";
import type { Isa } from "./target.ts";

/** Modules that an engine accepts only if it has SIMD, and only if it has relaxed SIMD too. */
export type TrialModules = Readonly<Record<"simd" | "relaxedSimd", Uint8Array<ArrayBuffer>>>;

/** Machine code for C functions, each of one pointer. */
export interface Routines<Name extends string> {
  readonly bytes: Uint8Array;
  /** Where each starts among the bytes. */
  readonly entries: Readonly<Record<Name, number>>;
}

export interface NativeSupport {
  /** Each takes eax, ebx, ecx and edx as four integers in memory, executes its instruction, and writes them back. */
  readonly probes: Routines<"cpuid" | "xgetbv">;
  /** `serve` is a helper thread's whole life, and takes a `HELPER`. `dismiss` takes the `POOL`, and ends them all. */
  readonly helpers: Readonly<Record<Isa, Routines<"serve" | "dismiss">>>;
  /** It takes two words, a start and an end, and writes to each page between them without changing it. */
  readonly pageToucher: Routines<"touch">;
  /** It takes a `SLICE`, and enters the plan with the frame's first fuel again and again, until the slice ends. */
  readonly sliceRunner: Routines<"run">;
  /**
   * It takes a list of `EXIT_CALLS` calls, and makes them. The last must be of `munmap`. It then jumps to that function
   * again, which removes the routine's own page and returns to its caller.
   */
  readonly exitHandler: Routines<"run">;
}

export const PAGE_BYTES = 4096;

/** The words of a slice of a run. It lasts for `ticks` of the time-stamp counter, which may be lowered meanwhile. */
export const SLICE = { entry: 0, frame: 1, ticks: 2, size: 3 } as const;

/** A call in an exit handler's list is a C function, or zero for none, and two arguments. */
export const CALL_WORDS = 3;
export const CALL_BYTES: number = CALL_WORDS * WORD_BYTES;
/** Linux's default limit on a process's mappings. Calls that are never written take no memory. */
export const EXIT_CALLS: number = 2 ** 16;
