/**
 * The operations that are whole algorithms, and no loop nests. `backends/reference/routines.ts` defines their results, and
 * runs them for a GPU. For a CPU, `optimize/routines/` writes all but the determinant with other primitives and procedures.
 */

export type Routine =
  /** (x) to the int32 positions that sort its last axis. The sort is stable, and NaN counts as the greatest value. */
  | { readonly name: "argsort"; readonly descending: boolean }
  /**
   * (matrix) to the position of each distinct row's first copy, and for each row the number of its distinct row. Both
   * are int32. The distinct rows are in lexical order if `sorted`, and otherwise in the order of their first copies.
   */
  | { readonly name: "uniqueRows"; readonly sorted: boolean }
  /** (complex numbers, as [..., length, 2]) to the discrete Fourier transform of each row, or its inverse. */
  | { readonly name: "fourier"; readonly inverse: boolean }
  /** (square matrices on the last two axes) to their determinants. */
  | { readonly name: "determinant" }
  /**
   * (boxes [batch, box, 4] as two opposite corners, scores [batch, class, box], and the scalars: most boxes for a class,
   * overlap threshold, score threshold) to int64 rows of (batch, class, box). Greedy, best score first.
   */
  | { readonly name: "nonMaxSuppression" }
  /**
   * (keys int32[row, column], nodes int32[node, 4], trees int32[tree, 2], leaves [leaf, width], start [target]) to
   * [row, target]. Each row walks each tree in turn, and the leaf that it reaches is added to `width` of its targets, or with
   * `greatest` replaces those that are less. `FOREST_NODE` and `FOREST_TREE` name the fields.
   */
  | { readonly name: "forest"; readonly greatest: boolean }
  /**
   * (result, ...others) to `result`, which an iteration has found with no gradient. It has the derivative that `rule` names in
   * `transforms/linear-algebra.ts`, which says what the others are. The optimiser removes it.
   */
  | { readonly name: "derived"; readonly rule: string };

/**
 * A walk goes on to the node `next` if the row's key in `column` is at most `threshold`, and otherwise to the node after
 * that. It ends at a node whose `next` is no later than itself. Every number is first clamped into range.
 */
export const FOREST_NODE = { threshold: 0, column: 1, next: 2, leaf: 3, size: 4 } as const;
export const FOREST_TREE = { root: 0, firstTarget: 1, size: 2 } as const;

/** A step of a routine that is one kernel on a CPU. Procedures trust their operands, so no program is ever saved with one. */
export type Procedure =
  /** (int64[row, n], a power of two w): joins each two neighbouring sorted runs of w elements into one. */
  | { readonly name: "mergeRuns" }
  /**
   * (int32[row, n], a vector of length k) to int64[row, chunk, k]: the k least of `key << 32 | position` in each chunk of
   * `CHUNK_KEYS`, in any order. The greatest int64 fills what a short chunk leaves.
   */
  | { readonly name: "leastKeys" }
  /** `forest`, on numbers that are in range, and with each node's `column` as an offset in bytes, and `next` as one from itself. */
  | { readonly name: "walkTrees"; readonly greatest: boolean };

/** A task of `leastKeys`: long enough that few of its keys displace another, and short enough to share a row among threads. */
export const CHUNK_KEYS: number = 2 ** 16;
