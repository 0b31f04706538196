/** The memory that the threads of a CPU device share. `lower/cpu/pool.ts` has the protocol that uses it. */

/** Words in a cache line. Fields that different threads write have a line each. */
export const LINE = 8;

export const POOL = {
  /** Counts the jobs. Helpers watch it, and sleep on it. */
  epoch: 0,
  /** Which module's code the job is in. A helper that is in another returns to its host. */
  module: 1,
  kernel: 2,
  frame: 3,
  threads: 4,
  /** The fewest tasks worth claiming. */
  grain: 5,
  /** The tasks that have not been finished. */
  pending: LINE,
  sleepers: 2 * LINE,
  /** Held by the driver that is using the pool. Another runs its kernel alone. */
  lock: 2 * LINE + 1,
  /** For machine code: the address of a function that makes a `CALL`, and the call that wakes all who sleep on `epoch`. */
  caller: 3 * LINE,
  wake: 3 * LINE + 1,
  /** For each thread a line: a ticket of `epoch << 32 | tasks unclaimed`, and the end of the range. */
  ranges: 4 * LINE,
} as const;

export const MAX_THREADS = 64;
export const POOL_WORDS: number = POOL.ranges + MAX_THREADS * LINE;

/**
 * What a helper is started with. For machine code, `sleep` is the `CALL` that waits on the epoch, and `expected` is the address
 * from which that takes the stale value.
 */
export const HELPER = { pool: 0, number: 1, scratch: 2, module: 3, spins: 4, expected: 5, sleep: 6, size: 12 } as const;

/** In cycles. Below this, handing work over costs more than it saves. */
export const MIN_PARALLEL_COST = 12_000;
