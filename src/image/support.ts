/**
 * The little code that a CPU device needs besides its programs. The compiler writes it, and the device is handed it as it
 * opens.
 */

/** Modules that an engine accepts only if it has SIMD, and only if it has relaxed SIMD too. */
export type TrialModules = Readonly<Record<"simd" | "relaxedSimd", Uint8Array<ArrayBuffer>>>;

/** Machine code for C functions, each of up to two words. */
export interface Routines<Name extends string> {
  readonly bytes: Uint8Array;
  /** Where each starts among the bytes. */
  readonly entries: Readonly<Record<Name, number>>;
}

/** A processor and a C calling convention. */
export type Abi = "x64" | "x64-windows" | "arm64";

export interface NativeSupport {
  /**
   * - `enter` takes the address of a program's entry and a frame, and calls the one with the other.
   * - `equip` takes the `POOL`, and gives it its `caller`. `dismiss` takes the same, and ends all its helpers.
   * - `serve` is a helper thread's whole life, and takes a `HELPER`.
   * - `touch` takes two words in memory, a start and an end, and writes to each page between them without changing it.
   * - `slice` takes a `SLICE`, and enters the plan with the frame's first fuel again and again, until the slice ends.
   */
  readonly routines: Routines<"enter" | "equip" | "dismiss" | "serve" | "touch" | "slice">;
  /**
   * It takes a list of `EXIT_CALLS` calls, and makes them. It jumps to the last, which can then remove the routine's own
   * page and return to its caller.
   */
  readonly exitHandler: Routines<"run">;
  /** Only for x86-64. Each takes eax, ebx, ecx and edx as four integers in memory, executes its instruction, and writes them back. */
  readonly probes?: Routines<"cpuid" | "xgetbv">;
}

/**
 * A call of a C function, as words in memory: its address, or zero for no call, and its arguments. That is all that generated
 * code knows of an operating system.
 */
export const CALL = { function: 0, arguments: 1, size: 6 } as const;

/**
 * The words of a slice of a run. The call in `clock` writes seconds and then ticks to `time`, where a second is 10⁹ ticks or is
 * never counted. The slice lasts for `ticks`, which may be lowered meanwhile.
 */
export const SLICE = { entry: 0, frame: 1, ticks: 2, time: 3, clock: 5, size: 11 } as const;

/** Linux's default limit on a process's mappings. Calls that are never written take no memory. */
export const EXIT_CALLS: number = 2 ** 16;
