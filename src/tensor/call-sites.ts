/** An error in the data comes at a read, far from the call at fault. So the calls that can fail that way remember their stacks. */

import { isDataError } from "../error.ts";
import type { CallSite } from "./expression.ts";
import type { Tape } from "./tape.ts";

/** A stack costs more than most operations, so only these take one. */
const FALLIBLE = /^(take|gather|scatter|index|oneHot|narrow|crossEntropy|nllLoss|bincount|solve|inv|cholesky)/;
/** Of one operation, the most calls that an error lists. */
const MAX_SHOWN = 4;

/** The stack is spelt out now, since until then it would keep every tensor in it alive. */
export const sitesOfCall = (operation: string): CallSite[] =>
  FALLIBLE.test(operation) ? [[operation, `${new Error().stack}`.replace(/^Error\n.*\n/, "")]] : [];

export const sitesIn = ({ steps }: Tape): CallSite[] => steps.flatMap(({ step }) => step.sites ?? []);

/** Gives an error in the data the stacks of the calls of its operation, in the place of the read's. */
export function located(error: unknown, sites: readonly CallSite[]): unknown {
  if (!isDataError(error)) return error;
  const stacks = new Set(
    sites.flatMap(([operation, frames]) => (error.message.startsWith(`${operation}:`) ? frames : [])),
  );
  if (stacks.size > 0) error.stack = `${error}\n${[...stacks].slice(0, MAX_SHOWN).join("\n  or\n")}`;
  return error;
}
