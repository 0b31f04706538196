/** What the host makes of a step's outcome, whichever device ran the plan. */

import { failedIndexCheck, type TensorkilnError } from "../error.ts";
import type { TensorData } from "../graph/data.ts";
import * as sz from "../graph/size.ts";
import type { ImageLaunch } from "../image/image.ts";
import type { RoutineStep } from "../image/plan.ts";

/** For the index that failed one of a launch's checks, given as 64 bits with no sign. */
export function badIndex(launch: ImageLaunch, check: number, bits: bigint, size: number): TensorkilnError {
  const failed = launch.indexChecks[check];
  return failedIndexCheck(failed, failed.isSigned ? BigInt.asIntN(64, bits) : bits, size);
}

/** The symbols that a routine binds, each with the size that its results have there. */
export const sizesBoundBy = ({ outputs, binds }: RoutineStep, results: readonly TensorData[]): [string, number][] =>
  outputs
    .flatMap(({ shape }, i) => shape.map((size, axis): [string, number] => [sz.keyOf(size), results[i].shape[axis]]))
    .filter(([name]) => binds.includes(name));
