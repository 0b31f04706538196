/**
 * The contraction template, for every CPU target.
 *
 * A task is a block of rows by one panel of columns, done a band of rows at a time. Register tiles sum the band into
 * scratch memory, and the epilogue then runs over it, from the first-level cache, as an ordinary loop nest. So a tile's
 * code is small enough to have a variant for each ragged edge, and the epilogue has all the registers for its constants.
 */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type Contraction, dependsOn, type Kernel } from "../../kernel/kernel.ts";
import { nominal, pointsOf } from "../../kernel/strides.ts";
import type { Address, Target, Value } from "../../ssa/ssa.ts";
import { type Block, forEachBlock, isFirstBlock, mayDrift, twoSum } from "../summation.ts";
import { ACCUMULATORS_OFFSET, type CpuContext } from "./context.ts";
import { laneType } from "./expression.ts";
import { type Factor, factorsOf } from "./factors.ts";
import { isVectorized, lowerNest } from "./nest.ts";
import { prefetchResults } from "./prefetch.ts";
import type { Tasks } from "./tasks.ts";
import { lowerTile, type Tile, tileRows } from "./tile.ts";
import { operationsIn } from "./vectorize.ts";

/** A block's rows of the streamed operand should stay in the second-level cache while the panels go by. */
const BLOCK_OPERAND_BYTES = 256 * 1024;
const MAX_BLOCK_ROWS = 128;
/** A band has about this many vectors, enough to pay for entering the epilogue. */
const BAND_VECTORS = 48;
/** Up to this many tiles in a block do too little arithmetic on a panel to hide its fetch. */
const FEW_TILES = 3;
const MAX_SHARERS_LOG = 3;
/** Weights beyond this do not stay in the second-level cache from one row of an image to the next. */
const MAX_RESIDENT_WEIGHT_BYTES = 512 * 1024;
/** The terms that a tile sums in its registers at a time: enough to hide the cost of adding them to the totals. */
const BLOCK_TERMS = 1024;
/** Scratch memory has this much for a band's sums. In a long sum, as much follows for its totals, and for their errors. */
const BAND_BYTES = 8192;

/** How a contraction is cut up. */
interface Blocking {
  readonly kernel: Kernel;
  readonly contraction: Contraction;
  readonly factors: readonly Factor[];
  /** The columns of a panel, and the rows of the main tile, of a block, and in all. */
  readonly width: number;
  readonly tall: number;
  readonly blockRows: Size;
  readonly rowCount: Size;
  /** As in a `Tile`. With `adapts`, it is for a tall block, and a short one prefetches more. */
  readonly sharersLog: number | undefined;
  readonly adapts: boolean;
}

export function contractionTasks(kernel: Kernel, contraction: Contraction, target: Target): Tasks {
  const { columns, rows, vectors, operands, padded } = contraction;
  const width = vectors * target.lanes;
  const outer = kernel.axes.filter(({ name }) => name !== columns.name && name !== rows?.name);
  const depth = pointsOf(contraction.axes);
  const rowCount = rows?.extent ?? 1;

  // Tiles are of nearly equal height, since a short one has too few sums to hide the latency of adding to them.
  const tallest = tileRows(contraction, target);
  const tall = typeof rowCount === "number" ? Math.ceil(rowCount / Math.ceil(rowCount / tallest)) : tallest;
  // So are blocks, since a short last one would read every panel for a few rows.
  const most = Math.max(tall, Math.min(MAX_BLOCK_ROWS, Math.floor(BLOCK_OPERAND_BYTES / (4 * nominal(depth)))));
  const blockRows = sz.roundUp(sz.ceilDiv(rowCount, sz.ceilDiv(rowCount, most)), tall);

  const weights = operands.find((operand, side) => padded[side] && dependsOn(operand, columns.name));
  const weightBytes = weights ? 4 * nominal(sz.mul(depth, columns.extent)) : 0;
  // Where a block is one row of an image, large weights go outermost, so that a panel serves every row while it is in.
  const panelsFirst =
    weightBytes > MAX_RESIDENT_WEIGHT_BYTES && outer.some(({ name }) => weights && !dependsOn(weights, name));
  const tiles = typeof blockRows === "number" ? Math.max(1, blockRows / tall) : Infinity;
  const blocking: Blocking = {
    kernel,
    contraction,
    factors: factorsOf(contraction, width),
    width,
    tall,
    blockRows,
    rowCount,
    sharersLog: panelsFirst ? undefined : Math.min(Math.floor(Math.log2(tiles)), MAX_SHARERS_LOG),
    adapts: target.prefetches && weightBytes > BLOCK_OPERAND_BYTES && !panelsFirst && tiles === Infinity,
  };

  const places = [...outer.map(({ extent }) => extent), sz.ceilDiv(rowCount, blockRows)];
  const panels = sz.ceilDiv(columns.extent, width);
  return {
    grid: panelsFirst ? [panels, ...places] : [...places, panels],
    // Two multiply-adds run in a cycle.
    cost: sz.product([
      sz.min(rowCount, most),
      vectors,
      sz.add(sz.floorDiv(depth, 2), operationsIn([kernel.store.value])),
    ]),
    lower(c, task): void {
      const coordinates = panelsFirst ? [...task.slice(1), task[0]] : task;
      const [block, panel] = coordinates.slice(outer.length);
      const positions = outer.map(({ name }, i) => [name, coordinates[i]] as const);
      c.atAll(positions, () => lowerBlock(c, blocking, block, panel));
    },
  };
}

/** Some rows of one panel. */
interface Band {
  readonly panel: Value;
  readonly row: Value;
  readonly rowInBlock: Value;
  readonly height: Value;
}

function lowerBlock(c: CpuContext, blocking: Blocking, block: Value, panel: Value): void {
  const { b } = c;
  const { lanes } = b.target;
  const { kernel, contraction, width, tall, blockRows, rowCount, sharersLog, adapts } = blocking;
  const { columns, rows, vectors } = contraction;
  const firstRow = b.mul(block, c.size(blockRows));
  const height = b.min(b.sub(c.size(rowCount), firstRow), c.size(blockRows));
  const firstColumn = b.mul(panel, width);
  const ragged = sz.mod(columns.extent, width);
  const span = ragged === 0 ? b.word(width) : b.min(b.sub(c.size(columns.extent), firstColumn), width);
  const bandRows = tall * Math.ceil(BAND_VECTORS / (tall * vectors));
  const isShort = adapts ? b.le(height, FEW_TILES * tall) : undefined;

  b.for(0, height, bandRows, [], (rowInBlock) => {
    const row = b.add(firstRow, rowInBlock);
    const band = { panel, row, rowInBlock, height: b.min(b.sub(height, rowInBlock), bandRows) };
    sumBand(c, blocking, band, (terms) => {
      const usual = { terms, column: b.word(0), vectors, lastLanes: undefined, sharersLog };
      const strip = (part: Partial<Strip>): void => lowerStrip(c, blocking, band, { ...usual, ...part });
      const lastPanel = (): void => {
        if (typeof ragged === "number")
          strip({ vectors: Math.ceil(ragged / lanes), lastLanes: ragged % lanes ? b.word(ragged % lanes) : undefined });
        else
          b.for(0, span, lanes, [], (column) =>
            strip({ column, vectors: 1, lastLanes: b.min(b.sub(span, column), lanes) }),
          );
      };
      b.if(b.eq(span, width), () => strip({ isShort }), lastPanel);
    });

    c.accumulator = (): Value => {
      const down = rows ? b.mul(b.sub(c.variable(rows.name), row), 4 * width) : 0;
      const base = b.add(b.add(b.sub(c.scratch, b.shl(firstColumn, 2)), down), b.shl(c.variable(columns.name), 2));
      return c.load(laneType(contraction.operands[0].dtype), { base, offset: ACCUMULATORS_OFFSET }, c.lanes && {});
    };
    const across = { axis: columns, start: firstColumn, length: span, greatest: width };
    const spans = rows ? [{ axis: rows, start: row, length: band.height, greatest: bandRows }, across] : [across];
    lowerNest(c, kernel.store, spans, isVectorized(kernel, lanes));
  });
}

/** Leaves a band's sums in scratch memory. `sumTerms` does that for a block of the terms, or for all of a short sum. */
function sumBand(c: CpuContext, { contraction, width }: Blocking, band: Band, sumTerms: (terms: Block) => void): void {
  const { b } = c;
  const extents = contraction.axes.map(({ extent }) => extent);
  if (!mayDrift("add", contraction.operands[0].dtype, sz.product(extents), BLOCK_TERMS)) {
    sumTerms([]);
    return;
  }
  forEachBlock(c, { extents, trips: BLOCK_TERMS, step: 1 }, [], (terms) => {
    sumTerms(terms);
    const isFirst = isFirstBlock(b, terms);
    const isLast = terms.flatMap((range, i) => (range ? [b.eq(range.end, c.size(extents[i]))] : [])).reduce(b.and);
    // The only block's sums are the totals already.
    b.if(b.not(b.and(isFirst, isLast)), () => addToTotals(c, b.mul(band.height, 4 * width), isFirst));
    return [];
  });
}

/** Adds the sums of one block of terms to the band's totals, and puts the new totals in their place. */
function addToTotals({ b, scratch }: CpuContext, bytes: Value, isFirst: Value): void {
  b.for(0, bytes, 4 * b.target.lanes, [], (byte) => {
    const base = b.add(scratch, byte);
    const [sums, totals, errors] = [0, 1, 2].map((part) => ({ base, offset: ACCUMULATORS_OFFSET + part * BAND_BYTES }));
    const read = (address: Address): Value => b.load("f32", address, { vector: true });
    const soFar = (address: Address): Value => b.select(isFirst, 0, read(address));
    const [total, error] = twoSum(b, soFar(totals), b.add(read(sums), soFar(errors)));
    b.store("f32", sums, total);
    b.store("f32", totals, total);
    b.store("f32", errors, error);
  });
}

/** Some vectors of a panel's columns. */
type Strip = Pick<Tile, "terms" | "column" | "vectors" | "lastLanes" | "sharersLog" | "isShort">;

/** The main tile's height, and those for the rows that are left over. Every band but the last is whole tiles. */
function tileHeights({ tall, rowCount }: Blocking): number[] {
  if (typeof rowCount !== "number") return [tall, ...[8, 4, 2, 1].filter((rows) => rows < tall)];
  return [tall, rowCount % tall].filter((rows) => rows > 0 && rows <= rowCount);
}

/** Sums a strip of a band into scratch memory, with the tallest tiles that fit. */
function lowerStrip(c: CpuContext, blocking: Blocking, band: Band, strip: Strip): void {
  const { b } = c;
  const { kernel, contraction, factors, width, tall } = blocking;
  const sums = b.add(b.add(c.scratch, ACCUMULATORS_OFFSET), b.shl(strip.column, 2));
  let done = b.word(0);
  for (const [place, rows] of tileHeights(blocking).entries()) {
    const isMain = place === 0;
    const fits = (at: Value): Value => b.le(b.add(at, rows), band.height);
    const sum = (at: Value): Value => {
      const [row, rowInBlock] = [b.add(band.row, at), b.add(band.rowInBlock, at)];
      const tile: Tile = { ...strip, rows, row, rowInBlock, panel: band.panel, width, isMain };
      if (isMain) prefetchResults(c, kernel.store, contraction, tile);
      lowerTile(c, contraction, factors, tile, b.add(sums, b.mul(at, 4 * width)));
      return b.add(at, rows);
    };
    const trip = ([at]: readonly Value[]): { next: Value[]; repeat: Value } => {
      const next = sum(at);
      return { next: [next], repeat: fits(next) };
    };
    // What a taller tile has left needs this one once at most.
    const first = done;
    [done] =
      rows === tall
        ? b.loop([first], trip, fits(first))
        : b.if(
            fits(first),
            () => [sum(first)],
            () => [first],
          );
  }
}
