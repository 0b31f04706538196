/**
 * A strip of queries: what it keeps in scratch memory, and the register tile of both its products. kernel/tiling.ts has
 * the picture and the words.
 */

import { invariant } from "../../error.ts";
import * as sz from "../../graph/size.ts";
import { SCRATCH_BYTES } from "../../image/frame.ts";
import { type AttentionKernel, type Axis, type Expr, substituteIn } from "../../kernel/kernel.ts";
import type { StripTiling } from "../../kernel/tiling.ts";
import { type Address, constantOf, type Value } from "../../ssa/ssa.ts";
import { lowerExpression } from "../expression.ts";
import { ACCUMULATORS_OFFSET, type CpuContext } from "./context.ts";
import type { Span } from "./span.ts";

/** As many of a task's queries as a tile is wide. */
export interface Strip {
  readonly kernel: AttentionKernel;
  readonly tiling: StripTiling;
  readonly queries: Span;
  readonly columns: Span;
  readonly tables: Tables;
}

/** Scratch memory is rows, each with a float for every query of the strip. These are where its tables start. */
export interface Tables {
  /** The greatest score so far. Weights and sums are relative to it. */
  readonly peak: Address;
  /** What earlier sums are to be multiplied by, now that the peak has risen. */
  readonly rescale: Address;
  /** A row for each element of the head. */
  readonly queries: Address;
  /** A row for each key of a block: its scores, and then its weights. */
  readonly scores: Address;
  /** The sum of the weights, and then a weighted sum for each column. */
  readonly sums: Address;
  /** The same for the segments that have ended, and the peak that they are relative to. */
  readonly totals: Address;
  readonly totalsPeak: Address;
}

const rowBytes = ({ b }: CpuContext, { vectors }: StripTiling): number => 4 * vectors * b.target.lanes;

/** Of the strip that starts at the task's query `first`. What lasts only for one block, the strips share. */
export function tablesOf(c: CpuContext, tiling: StripTiling, first: Value): Tables {
  const { b, scratch } = c;
  const { strips, blockKeys, sliceDepth, sliceColumns } = tiling;
  const [pitch, ownRows] = [rowBytes(c, tiling), 2 + sliceDepth + 2 * (1 + sliceColumns)];
  const end = ACCUMULATORS_OFFSET + pitch * (1 + blockKeys + strips * ownRows);
  invariant(end <= SCRATCH_BYTES, "attention overflows scratch memory");
  let next = ACCUMULATORS_OFFSET;
  const take = (base: Value, rows: number): Address => {
    next += rows * pitch;
    return { base, offset: next - rows * pitch };
  };
  const [rescale, scores] = [1, blockKeys].map((rows) => take(scratch, rows));
  const own = b.fma(first, 4 * ownRows, scratch);
  const [peak, totalsPeak, queries] = [1, 1, sliceDepth].map((rows) => take(own, rows));
  return {
    rescale,
    scores,
    peak,
    totalsPeak,
    queries,
    sums: take(own, 1 + sliceColumns),
    totals: take(own, 1 + sliceColumns),
  };
}

/** A table less its first rows. */
export const below = (c: CpuContext, { tiling }: Strip, { base, offset }: Address, rows: number): Address => ({
  base,
  offset: offset + rows * rowBytes(c, tiling),
});

/** The float of the strip's query `lane`, in a row of a table. */
export function cell(c: CpuContext, { tiling }: Strip, { base, offset }: Address, row?: Value, lane?: Value): Address {
  const { b } = c;
  const terms = [base, lane && b.shl(lane, 2), row && b.mul(row, rowBytes(c, tiling))].filter((x) => x !== undefined);
  return { base: terms.sort((x, y) => x.depth - y.depth).reduce(b.add), offset };
}

export const loadVector = ({ b }: CpuContext, address: Address): Value => b.load("f32", address, { vector: true });

/** `result[row] = Σ element(row, term) · table[term]`, where rows and terms count from the starts of their spans. */
export interface StripProduct {
  readonly element: Expr;
  readonly rows: Span;
  readonly terms: Span;
  readonly table: Address;
  readonly result: Address;
  /** What to store for one vector of sums, given a way to read what is there. */
  join(sum: Value, earlier: () => Value, vector: number): Value;
}

/** Covers the rows with the tallest tiles that fit. */
export function multiply(c: CpuContext, strip: Strip, product: StripProduct): void {
  const { b } = c;
  const { length } = product.rows;
  const [main, ...smaller] = strip.tiling.heights;
  const known = constantOf(length);
  // A known number of rows ends with one tile of just the height that is left.
  const heights = known === undefined ? [main, ...smaller] : [main, Number(known) % main].filter(Boolean);
  let done = b.word(0);
  for (const height of heights) {
    const [next] = b.for(done, b.sub(length, height - 1), height, [done], (row) => {
      lowerTile(c, strip, product, row, height);
      return [b.add(row, height)];
    });
    done = known === undefined ? next : b.word(Number(known) - (Number(known) % main));
  }
}

function lowerTile(c: CpuContext, strip: Strip, product: StripProduct, row: Value, height: number): void {
  const { b } = c;
  const { vectors, heights, unroll } = strip.tiling;
  const { element, rows, terms, table, result } = product;
  const vectorAt = ({ base, offset }: Address, i: number): Address => ({
    base,
    offset: offset + 4 * i * b.target.lanes,
  });

  const multiplyAdd = (term: Value, before: readonly Value[], steps: number): Value[] =>
    c.at(terms.axis.name, b.add(terms.start, term), undefined, () => {
      const sums = [...before];
      for (let step = 0; step < steps; step++) {
        const address = cell(c, strip, below(c, strip, table, step), term);
        const factors = Array.from({ length: vectors }, (_, i) => loadVector(c, vectorAt(address, i)));
        for (let down = 0; down < height; down++) {
          const x = splat(c, shifted(element, [rows.axis, down], [terms.axis, step]));
          for (const [i, y] of factors.entries()) sums[down * vectors + i] = b.fma(x, y, sums[down * vectors + i]);
        }
      }
      return sums;
    });

  const sums = c.at(rows.axis.name, b.add(rows.start, row), undefined, () => {
    const zeros: Value[] = Array(height * vectors).fill(b.constant("f32", 0, true));
    const steps = height === heights[0] ? unroll : 1;
    const end = b.and(terms.length, -steps);
    const bulk = b.for(0, end, steps, zeros, (term, carried) => multiplyAdd(term, carried, steps));
    return steps === 1 ? bulk : b.for(end, terms.length, 1, bulk, (term, carried) => multiplyAdd(term, carried, 1));
  });
  for (const [at, sum] of sums.entries()) {
    const address = vectorAt(cell(c, strip, result, row), at);
    b.store(
      "f32",
      address,
      product.join(sum, () => loadVector(c, address), at % vectors),
    );
  }
}

/** An element from some steps further along some axes. Where its strides are known, the steps cost nothing. */
export const shifted = (element: Expr, ...moves: (readonly [Axis, number])[]): Expr =>
  moves.reduce(
    (expr, [{ name, index }, steps]) => (steps === 0 ? expr : substituteIn([expr], name, sz.add(index, steps))[0]),
    element,
  );

const splat = (c: CpuContext, element: Expr): Value =>
  element.kind === "load"
    ? c.b.loadSplat("f32", c.address(element.buffer, element.offset))
    : c.b.splat(lowerExpression(c, element));
