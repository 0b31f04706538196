/** The register tile of the contraction template: rows by vectors of accumulators, and the loops that sum into them. */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type Contraction, dependsOn, indicesUnder } from "../../kernel/kernel.ts";
import { strideAlong } from "../../kernel/strides.ts";
import type { Target, Value } from "../../ssa/ssa.ts";
import { registerType } from "../numbers.ts";
import { type Block, boundsWithin } from "../summation.ts";
import type { CpuContext } from "./context.ts";
import { COLUMN, type Factor, factorReader, PANEL } from "./factors.ts";
import { prefetchFactors } from "./prefetch.ts";

export interface Tile {
  readonly rows: number;
  readonly vectors: number;
  /** How many lanes of the last vector are within the columns, if not all. */
  readonly lastLanes: Value | undefined;
  /** The first row, and where it is in its block. */
  readonly row: Value;
  readonly rowInBlock: Value;
  readonly panel: Value;
  /** The first column, within a panel of `width`. */
  readonly column: Value;
  readonly width: number;
  /** The terms that it sums. */
  readonly terms: Block;
  /** Whether it is the usual tile of its kernel, and so worth unrolling. */
  readonly isMain: boolean;
  /** The block is taken to have two to this power of tiles, which share the fetching of the next panel, if any do. */
  readonly sharersLog: number | undefined;
  /** Where this holds, it is taken to have two. Only the main tile's loops have a second form for that. */
  readonly isShort?: Value;
}

/** More rows than this gain nothing, and cost code. */
const MAX_ROWS = 14;
/**
 * A row whose distance is not a constant needs a general register of its own. Rows that are whole pages apart share one
 * set of the first-level cache, which has eight ways.
 */
const MAX_ROWS_APART = 8;
const ALIASING_STRIDE = 1024;
/** Where every operand of a step is in a register at once: 4 × 2 accumulators, 4 + 2 operands, and a product. */
const LOADED_ROWS = 4;
/** The registers that widening a weight takes. */
const WIDENING_REGISTERS = 3;
/** The multiply-adds in one trip of the innermost loop: enough to hide the loop's own instructions. */
const UNROLLED_PRODUCTS = 48;
const MAX_UNROLL = 4;
/** A window's row of up to this many taps is unrolled whole. */
const MAX_TAPS = 9;

/** The taps that a depthwise tile keeps in registers while it slides along its rows, or 0 for any other tile. */
export function slidingTaps({ operands, columns, axes }: Contraction): number {
  const taps = axes.at(-1)?.extent;
  const isDepthwise = operands.every((operand) => dependsOn(operand, columns.name));
  return isDepthwise && typeof taps === "number" && taps <= MAX_TAPS ? taps : 0;
}

/** As many rows as the registers hold, beside the operands in flight. */
export function tileRows(contraction: Contraction, { registers, loadsFirst }: Target): number {
  const { rows, operands, group, vectors } = contraction;
  if (!rows) return 1;
  const working = group > 1 ? group / 2 : operands.some(({ kind }) => kind !== "load") ? WIDENING_REGISTERS : 0;
  const inFlight = vectors * Math.max(1, slidingTaps(contraction)) + 1 + working;
  if (loadsFirst) return group > 1 || working === 0 ? LOADED_ROWS : LOADED_ROWS - 1;
  const strides = indicesUnder(operands).map((index) => strideAlong(index, rows.name));
  const apart = strides.some(
    (stride) => typeof stride !== "number" || (stride !== 0 && stride % ALIASING_STRIDE === 0),
  );
  const fitting = Math.min(Math.floor((registers - inFlight) / vectors), apart ? MAX_ROWS_APART : MAX_ROWS);
  // Row counts are mostly even, so an odd tile would mostly leave a remainder.
  return fitting > 5 ? fitting - (fitting % 2) : Math.max(1, fitting);
}

/** Sums one tile into `destination`, whose rows are a panel wide. */
export function lowerTile(
  c: CpuContext,
  contraction: Contraction,
  factors: readonly Factor[],
  tile: Tile,
  destination: Value,
): void {
  const { b } = c;
  const { axes, rows, group } = contraction;

  /** Adds `steps` consecutive terms of the innermost sum to each accumulator. */
  const multiplyAdd = (before: readonly Value[], steps: number): Value[] => {
    const sums = [...before];
    const [left, right] = factors.map((factor) => factorReader(c, contraction, factor, tile));
    for (const [step, row] of termOrder(contraction, factors, steps, tile.rows)) {
      for (let vector = 0; vector < tile.vectors; vector++) {
        const at = row * tile.vectors + vector;
        const [x, y] = [left(step, row, vector), right(step, row, vector)];
        sums[at] = group === 1 ? b.fma(x, y, sums[at]) : b.add(sums[at], b.dot(group, x, y));
      }
    }
    return sums;
  };

  const sum = (level: number, start: readonly Value[], sharersLog: number | undefined): readonly Value[] => {
    if (axes.length === 0) return multiplyAdd(start, 1);
    const { name, extent } = axes[level];
    type Body = (sums: readonly Value[]) => readonly Value[];
    const loop = (from: Size, to: Size, step: number, initial: readonly Value[], body: Body): readonly Value[] =>
      b.for(...boundsWithin(c, tile.terms[level], from, to), step, initial, (k, sums) =>
        c.at(name, k, undefined, () => body(sums)),
      );
    if (level < axes.length - 1) return loop(0, extent, 1, start, (sums) => sum(level + 1, sums, sharersLog));

    const isWhole =
      typeof extent === "number" &&
      extent <= MAX_TAPS &&
      (slidingTaps(contraction) > 0 || extent === 2 || !b.target.loadsFirst) &&
      (tile.isMain || extent === 2);
    const unroll =
      tile.isMain && !b.target.loadsFirst
        ? Math.min(MAX_UNROLL, 2 ** Math.ceil(Math.log2(UNROLLED_PRODUCTS / start.length)))
        : 1;
    const steps = Math.max(1, isWhole ? extent : unroll);
    const end = sz.mul(sz.floorDiv(extent, steps), steps);
    const bulk = loop(0, end, steps, start, (sums) => {
      if (tile.isMain) prefetchFactors(c, contraction, factors, { ...tile, sharersLog }, steps);
      return multiplyAdd(sums, steps);
    });
    return sz.same(end, extent) ? bulk : loop(end, extent, 1, bulk, (sums) => multiplyAdd(sums, 1));
  };

  const type = registerType(contraction.operands[0].dtype) as "f32" | "i32";
  const positions: [string, Value][] = [
    [PANEL, tile.panel],
    [COLUMN, tile.column],
  ];
  if (rows) positions.push([rows.name, tile.row]);
  const zeros: Value[] = Array(tile.rows * tile.vectors).fill(b.constant(type, 0, true));
  const sumAll = (sharersLog: number | undefined) => (): readonly Value[] =>
    c.atAll(positions, () => sum(0, zeros, sharersLog));
  const usual = sumAll(tile.sharersLog);
  const sums = tile.isMain && tile.isShort ? b.if(tile.isShort, sumAll(1), usual) : usual();
  for (const [at, total] of sums.entries()) {
    const offset = 4 * (Math.floor(at / tile.vectors) * tile.width + (at % tile.vectors) * b.target.lanes);
    b.store(type, { base: destination, offset }, total);
  }
}

/** Pairs of a step and a row. Each row takes its steps in order, whatever the tile, so the sum is always the same. */
function termOrder(contraction: Contraction, factors: readonly Factor[], steps: number, rows: number): number[][] {
  const order = Array.from({ length: steps * rows }, (_, i) => [Math.floor(i / rows), i % rows]);
  const input = factors.find(({ direct }) => direct !== undefined && direct.rowStride !== 0)?.direct;
  if (slidingTaps(contraction) === 0 || typeof input?.rowStride !== "number" || typeof input.stepStride !== "number")
    return order;
  // In the order of the input, each of its vectors is loaded once and dropped at once.
  const { rowStride, stepStride } = input;
  const place = ([step, row]: number[]): number => (row * rowStride + step * stepStride) * Math.sign(stepStride);
  return order.sort((x, y) => place(x) - place(y));
}
