/** The operations that are no kernels, and their types. `backends/reference/routines.ts` runs them. */

import type { ResultType, TensorType } from "./graph.ts";

/** (x) to the int32 positions that sort its last axis. The sort is stable, and NaN counts as the greatest value. */
export type Routine = { readonly name: "argsort"; readonly descending: boolean };

export function routineTypes(routine: Routine, operands: readonly TensorType[]): ResultType[] {
  switch (routine.name) {
    case "argsort":
      return [{ dtype: "int32", shape: operands[0].shape }];
  }
}
