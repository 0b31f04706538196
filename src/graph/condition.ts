/** Facts about sizes: what guards record and `check` nodes test. */

import { Unforeseen } from "../error.ts";
import type { Bindings, Size } from "./size.ts";
import * as sz from "./size.ts";

/** `size` stands in this relation to zero. */
export interface Condition {
  readonly relation: "==" | "!=" | ">=";
  readonly size: Size;
}

export const equal = (a: Size, b: Size): Condition => ({ relation: "==", size: sz.sub(a, b) });
export const atLeast = (a: Size, b: Size): Condition => ({ relation: ">=", size: sz.sub(a, b) });
export const atMost = (a: Size, b: Size): Condition => atLeast(b, a);
export const less = (a: Size, b: Size): Condition => atLeast(b, sz.add(a, 1));

export function negate({ relation, size }: Condition): Condition {
  return relation === ">=" ? less(size, 0) : { relation: relation === "==" ? "!=" : "==", size };
}

export const relates = (relation: Condition["relation"], value: number): boolean =>
  relation === ">=" ? value >= 0 : (value === 0) === (relation === "==");

export const holds = ({ relation, size }: Condition, bindings: Bindings): boolean =>
  relates(relation, sz.evaluate(size, bindings));

/** The condition's value where it is the same for all values of the symbols, as far as that can be proved. */
export function settle({ relation, size }: Condition): boolean | undefined {
  if (typeof size === "number") return relates(relation, size);
  const negative = sz.provesNonNegative(sz.sub(-1, size));
  if (relation === ">=") return negative ? false : sz.provesNonNegative(size) || undefined;
  return negative || sz.provesNonNegative(sz.sub(size, 1)) ? relation === "!=" : undefined;
}

/** The error of a `check` that fails. Its message was written before the run, so the sizes that it met are added. */
export function failedCheck(message: string, { size }: Condition, evaluate: (symbol: Size) => number): Unforeseen {
  const values = [...new Set(sz.namesOf(size))].map((name) => evaluate(sz.symbol(name))).sort((a, b) => a - b);
  return new Unforeseen("shape", values.length > 0 ? `${message} (sizes in this run: ${values.join(", ")})` : message);
}

export const formatCondition = ({ relation, size }: Condition): string => `${sz.keyOf(size)} ${relation} 0`;
