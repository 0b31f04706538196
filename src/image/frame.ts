/**
 * The memory through which the host and generated code talk. Every field is a word of eight bytes, of which a 32-bit
 * target uses the low half.
 */

export const WORD_BYTES = 8;

/** The fixed fields of a run's frame. A plan's symbols and buffers follow them, and then one launch's arguments. */
export const FRAME = {
  /** The step to run next. */
  step: 0,
  /** The tasks of that step's kernel that are done. */
  progress: 1,
  /** Roughly the cycles that may be spent before returning to the host. */
  fuel: 2,
  threads: 3,
  pool: 4,
  /** The driving thread's scratch memory. */
  scratch: 5,
  /** Not zero after an index error: one more than the number of the kernel's `position` that failed. */
  fault: 6,
  faultIndex: 7,
  faultSize: 8,
  /** The address of the arguments of the kernel being run: its buffers, and then its symbols. */
  arguments: 9,
  /** Not zero to return after every step, for profiling. */
  stepping: 10,
  /** The address of the plan's table of steps. */
  table: 11,
  /** Which module's code this is, for the pool's helpers. */
  module: 12,
  size: 13,
} as const;

/** The symbol for `FRAME.threads`, which only a cut into tasks that cannot affect results may use. */
export const THREADS = "threads$";

/** Why the plan's code returned. */
export enum Status {
  /** Between steps only: go on. */
  Running = 0,
  Done = 1,
  OutOfFuel = 2,
  IndexError = 3,
  /** The step is a routine, a failed check, or a buffer that must grow. */
  NeedsHost = 4,
}

/** Each thread has this much memory of its own, for accumulators, widened weights, and lanes that are computed one at a time. */
export const SCRATCH_BYTES: number = 256 * 1024;
