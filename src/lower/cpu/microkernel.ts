/** The register tile of the contraction template: rows by vectors of accumulators, and the loops that sum into them. */

import { prefetchFactors } from "#host/lower/cpu/prefetch";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { laneBytesOf, type Value } from "../../ssa/ssa.ts";
import { registerType } from "../numbers.ts";
import { boundsWithin } from "../summation.ts";
import type { CpuContext } from "./context.ts";
import { atTile, type Factor, factorReader } from "./factors.ts";
import { multiplyOctets, rowsOfOctets } from "./octets.ts";
import type { Tile, TiledProduct } from "./tile.ts";

/** More steps than this in one trip cost code, and gain nothing. */
const MAX_UNROLL = 4;

/** Sums one tile into `destination`, whose rows are a panel wide. */
export function lowerTile(
  c: CpuContext,
  contraction: TiledProduct,
  factors: readonly Factor[],
  tile: Tile,
  destination: Value,
): void {
  const { b } = c;
  const { axes, group } = contraction;

  /** Adds `steps` consecutive terms of the innermost sum to each accumulator. */
  const multiplyAdd = (before: readonly Value[], steps: number): Value[] => {
    const sums = [...before];
    const [left, right] = factors.map((factor) => factorReader(c, contraction, factor, tile));
    if (b.target.dotsOctets && group === 8) return multiplyOctets(b, tile, [left, right], sums, steps);
    for (const [step, row] of termOrder(contraction, factors, steps, tile.rows)) {
      for (let vector = 0; vector < tile.vectors; vector++) {
        const at = row * tile.vectors + vector;
        const [x, y] = [left(step, row, vector), right(step, row, vector)];
        sums[at] = group === 1 ? b.fma(x, y, sums[at]) : b.add(sums[at], b.dot(group, x, y));
      }
    }
    return sums;
  };

  const sum = (level: number, start: readonly Value[], prefetchers: number): readonly Value[] => {
    if (axes.length === 0) return multiplyAdd(start, 1);
    const { name, extent } = axes[level];
    type Body = (sums: readonly Value[]) => readonly Value[];
    const loop = (from: Size, to: Size, step: number, initial: readonly Value[], body: Body): readonly Value[] =>
      b.for(...boundsWithin(c, tile.terms[level], from, to), step, initial, (k, sums) =>
        c.at(name, k, undefined, () => body(sums)),
      );
    if (level < axes.length - 1) return loop(0, extent, 1, start, (sums) => sum(level + 1, sums, prefetchers));

    const isWhole = contraction.unrollsTaps && (tile.isMain || extent === 2);
    const unroll = tile.isMain ? 2 ** Math.ceil(Math.log2(contraction.productsPerTrip / start.length)) : 1;
    const steps = isWhole ? (extent as number) : Math.max(1, Math.min(MAX_UNROLL, unroll));
    const end = sz.mul(sz.floorDiv(extent, steps), steps);
    const bulk = loop(0, end, steps, start, (sums) => {
      if (tile.isMain) prefetchFactors(c, contraction, factors, { ...tile, prefetchers }, steps);
      return multiplyAdd(sums, steps);
    });
    return sz.same(end, extent) ? bulk : loop(end, extent, 1, bulk, (sums) => multiplyAdd(sums, 1));
  };

  const type = registerType(contraction.operands[0].dtype) as "f32" | "f64" | "i32";
  const rows = group === 8 ? tile.rows + (tile.rows % 2) : tile.rows;
  const zeros: Value[] = Array(rows * tile.vectors).fill(b.constant(type, 0, true));
  const sumAll = (prefetchers: number) => (): readonly Value[] =>
    atTile(c, contraction, tile, () => sum(0, zeros, prefetchers));
  const usual = sumAll(tile.prefetchers);
  const sums = tile.isMain && tile.isShort ? b.if(tile.isShort, sumAll(2), usual) : usual();
  for (const [at, total] of (b.target.dotsOctets && group === 8 ? rowsOfOctets(b, tile, sums) : sums).entries()) {
    const offset =
      laneBytesOf(b.target) * (Math.floor(at / tile.vectors) * tile.width + (at % tile.vectors) * b.target.lanes);
    b.store(type, { base: destination, offset }, total);
  }
}

/** Pairs of a step and a row. Each row takes its steps in order, whatever the tile, so the sum is always the same. */
function termOrder(contraction: TiledProduct, factors: readonly Factor[], steps: number, rows: number): number[][] {
  const order = Array.from({ length: steps * rows }, (_, i) => [Math.floor(i / rows), i % rows]);
  const input = factors.find(({ direct }) => direct !== undefined && direct.rowStride !== 0)?.direct;
  if (!contraction.slides || typeof input?.rowStride !== "number" || typeof input.stepStride !== "number") return order;
  // In the order of the input, each of its vectors is loaded once and dropped at once.
  const { rowStride, stepStride } = input;
  const place = ([step, row]: number[]): number => (row * rowStride + step * stepStride) * Math.sign(stepStride);
  return order.sort((x, y) => place(x) - place(y));
}
