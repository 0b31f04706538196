/** The operations that are no kernels, and their types. `backends/reference/routines.ts` runs them. */

import type { ResultType, TensorType } from "./graph.ts";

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
  | { readonly name: "nonMaxSuppression" };

export function routineTypes(routine: Routine, operands: readonly TensorType[]): ResultType[] {
  switch (routine.name) {
    case "argsort":
      return [{ dtype: "int32", shape: operands[0].shape }];
    case "uniqueRows":
      return [
        { dtype: "int32", shape: [null] },
        { dtype: "int32", shape: [operands[0].shape[0]] },
      ];
    case "fourier":
      return [{ dtype: operands[0].dtype, shape: operands[0].shape }];
    case "determinant":
      return [{ dtype: operands[0].dtype, shape: operands[0].shape.slice(0, -2) }];
    case "nonMaxSuppression":
      return [{ dtype: "int64", shape: [null, 3] }];
  }
}
