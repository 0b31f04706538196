/** Donation: a run may overwrite an argument, so one that anything else still needs is copied first. */

import { fetchDataSync } from "../graph/data.ts";
import { compute } from "./evaluate.ts";
import { dataExpression, type Expression, hold, isOnGpu, pendingResults, release, type Step } from "./expression.ts";
import { dataIn } from "./inputs.ts";

/** A run's results own their memory, so a program that does nothing is a copy. */
const COPY: Step = { name: "copy", key: "copy", sizes: [], build: (_, operands) => operands };

/**
 * The inputs for a run that may overwrite the `donated` ones, with a copy for each of those that is still needed. The
 * caller must `release` them.
 */
export function holdForRun(args: readonly Expression[], donated: readonly number[]): Expression[] {
  const given = [...args];
  const passed = new Map<Expression, number>();
  for (const arg of donated.length > 0 ? args : []) passed.set(arg, (passed.get(arg) ?? 0) + 1);
  for (const i of donated) {
    const arg = args[i];
    // A tensor that is passed twice cannot be overwritten, since the run also reads it as the other argument.
    if (passed.get(arg) !== 1 || (isOnGpu(arg) ? arg.holders > 1 : arg.shared)) given[i] = copyOf(arg);
  }
  hold(given);
  try {
    for (const arg of given) if (arg.state.kind === "pending") compute([arg]);
  } catch (error) {
    release(given);
    throw error;
  }
  return given;
}

function copyOf(original: Expression): Expression {
  const { device } = original;
  if (isOnGpu(original))
    return pendingResults(COPY, [original], [original], { device, scope: undefined, backlog: 1 })[0];
  const { dtype, shape, bytes } = fetchDataSync(dataIn(original));
  return dataExpression({ dtype, shape, bytes: new Uint8Array(bytes) }, device);
}
