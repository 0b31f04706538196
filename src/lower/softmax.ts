/**
 * The guards of a running softmax, on every target. A query's total is 0 if it is blind, NaN if a score is NaN or +∞, and
 * otherwise at least 1. Weights of 0 still multiply the values, so an infinite value gives NaN, as it does in the graph.
 */

import { type AttentionKernel, hasPoint, type SoftmaxGuard } from "../kernel/kernel.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import type { Value } from "../ssa/ssa.ts";
import type { Context } from "./context.ts";
import { equal, isNan, less } from "./math/strict.ts";

/** A weight as it multiplies values. Where NaN is to be cleared, only the total may see it. */
export const guardedWeight = (b: SsaBuilder, guard: SoftmaxGuard, weight: Value): Value =>
  guard === "all" ? b.select(isNan(b, weight), 0, weight) : weight;

/** What turns a query's weighted sums into its results. A sum over no keys is 0, whatever the guard. */
export function finalScale(c: Context, { guard, keys }: AttentionKernel, total: Value): Value {
  const { b } = c;
  const inverse = b.div(1, total);
  if (guard === "blind") return b.select(equal(b, total, 0), 0, inverse);
  if (guard === "all") return b.select(less(b, 0, total), inverse, 0);
  return hasPoint(keys) ? inverse : b.select(b.eq(c.size(keys.extent), 0), 0, inverse);
}
