/**
 * Long sums in the templates that keep many sums in each thread's registers: products and attention. Compensating doubles
 * those registers, so it has shaders of its own, which only a long sum compiles.
 */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { twoSum } from "../summation.ts";
import type { Grid } from "./context.ts";

/** The widest layers of language models are within this. */
const MAX_PLAIN_TERMS = 16384;
/** A power of two, and a multiple of the terms that any template takes in one trip. */
const BLOCK_TERMS = 256;

/** The plain grids for as long as a sum of `terms` is short, and otherwise those that compensate. */
export function gridsByLength(terms: Size, gridsFor: (compensates: boolean) => Grid[]): Grid[] {
  const spare = sz.sub(MAX_PLAIN_TERMS, terms);
  const [least, greatest] = sz.interval(spare);
  if (least >= 0 || greatest < 0) return gridsFor(greatest < 0);
  const plain = gridsFor(false).map((grid) => ({ ...grid, margin: sz.min(grid.margin ?? spare, spare) }));
  return [...plain, ...gridsFor(true)];
}

/** Replaces `values` by what `build` gives, on one trip in each block of terms. */
export const atEndOfBlock = (
  b: SsaBuilder,
  term: Value,
  values: readonly Value[],
  build: () => readonly Value[],
): readonly Value[] => b.if(b.eq(b.and(term, BLOCK_TERMS - 1), 0), build, () => values);

/** The new totals, and then their errors, from which the next block's sums start. */
export function moveToTotals(b: SsaBuilder, totals: readonly Value[], sums: readonly Value[]): Value[] {
  const pairs = totals.map((total, i) => twoSum(b, total, sums[i]));
  return [...pairs.map(([total]) => total), ...pairs.map(([, error]) => error)];
}
