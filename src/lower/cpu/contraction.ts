/**
 * The contraction template, for every CPU target.
 *
 * A task is a block of rows by one panel of columns, done a band of rows at a time. Register tiles sum the band into
 * scratch memory, and the epilogue then runs over it, from the first-level cache, as an ordinary loop nest. So a tile's
 * code is small enough to have a variant for each ragged edge, and the epilogue has all the registers for its constants.
 */

import { prefetchResults } from "#host/lower/cpu/prefetch";
import { invariant } from "../../error.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { axisNamed, type ContractionKernel, summedAxesOf } from "../../kernel/kernel.ts";
import { pointsOf } from "../../kernel/strides.ts";
import { BAND_BYTES, heightOfBlocks } from "../../kernel/tiling.ts";
import { type Address, laneBytesOf, type Target, type Value } from "../../ssa/ssa.ts";
import { type Block, forEachBlock, isFirstBlock, twoSum } from "../summation.ts";
import { ACCUMULATORS_OFFSET, type CpuContext } from "./context.ts";
import { laneType } from "./expression.ts";
import { type Factor, factorsOf } from "./factors.ts";
import { isVectorized, lowerNest } from "./loop-nest.ts";
import { lowerTile } from "./microkernel.ts";
import { lowerQuantizedTile } from "./quantized-tile.ts";
import type { Tasks } from "./tasks.ts";
import type { Tile, TiledProduct } from "./tile.ts";
import { operationsIn } from "./vectorize.ts";
import { widenPanel } from "./widened-panel.ts";

/** In scratch memory, a band's sums are followed by the totals of a long sum, by their errors, and by a widened panel. */
const WIDENED_PANEL_OFFSET = ACCUMULATORS_OFFSET + 3 * BAND_BYTES;

/** A contraction, and what follows from its tiling. */
interface Layout {
  readonly kernel: ContractionKernel;
  readonly contraction: TiledProduct;
  readonly factors: readonly Factor[];
  /** The columns of a panel. */
  readonly width: number;
  readonly rowCount: Size;
  readonly blockHeight: Size;
}

export function contractionTasks(kernel: ContractionKernel, target: Target): Tasks {
  const { lanes } = target;
  const { product, tiling } = kernel;
  invariant(tiling?.kind === "registers", "a contraction has no tiling for a CPU");
  const { vectors, heights, bandRows, blockRows, panelsFirst } = tiling;
  const [columns, rows] = [
    axisNamed(kernel, tiling.columns),
    tiling.rows === undefined ? undefined : axisNamed(kernel, tiling.rows),
  ];
  const contraction = { ...product, ...tiling, columns, rows };
  const width = vectors * lanes;
  invariant(laneBytesOf(target) * bandRows * width <= BAND_BYTES, "a band overflows scratch memory");
  const rowCount = rows?.extent ?? 1;
  const blockHeight = heightOfBlocks(rowCount, blockRows, heights[0]);
  const layout = { kernel, contraction, factors: factorsOf(contraction, width), width, rowCount, blockHeight };

  const outer = kernel.axes.filter((axis) => axis !== columns && axis !== rows);
  const places = [...outer.map(({ extent }) => extent), sz.ceilDiv(rowCount, blockHeight)];
  const panels = sz.ceilDiv(columns.extent, width);
  return {
    grid: panelsFirst ? [panels, ...places] : [...places, panels],
    // Two multiply-adds run in a cycle.
    cost: sz.product([
      sz.min(rowCount, blockRows),
      vectors,
      sz.add(sz.floorDiv(pointsOf(summedAxesOf(kernel)), 2), operationsIn([kernel.store.value])),
    ]),
    lower(c, task): void {
      const coordinates = panelsFirst ? [...task.slice(1), task[0]] : task;
      const [block, panel] = coordinates.slice(outer.length);
      const positions = outer.map(({ name }, i) => [name, coordinates[i]] as const);
      c.atAll(positions, () => lowerBlock(c, layout, block, panel));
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

function lowerBlock(c: CpuContext, layout: Layout, block: Value, panel: Value): void {
  const { b } = c;
  const [{ lanes }, bytes] = [b.target, laneBytesOf(b.target)];
  const { kernel, contraction, width, blockHeight, rowCount } = layout;
  const { columns, rows, vectors, bandRows, prefetchers, shortBlockRows } = contraction;
  const firstRow = b.mul(block, c.size(blockHeight));
  const height = b.min(b.sub(c.size(rowCount), firstRow), c.size(blockHeight));
  const firstColumn = b.mul(panel, width);
  const ragged = sz.mod(columns.extent, width);
  const span = ragged === 0 ? b.word(width) : b.min(b.sub(c.size(columns.extent), firstColumn), width);
  const isShort = shortBlockRows > 0 ? b.le(height, shortBlockRows) : undefined;

  b.for(0, height, bandRows, [], (rowInBlock) => {
    const row = b.add(firstRow, rowInBlock);
    const band = { panel, row, rowInBlock, height: b.min(b.sub(height, rowInBlock), bandRows) };
    sumBand(c, layout, band, (block) => {
      const { terms, ...summed } = contraction.widensPanel
        ? widenPanel(c, contraction, { panel, width, terms: block }, WIDENED_PANEL_OFFSET)
        : { ...layout, terms: block };
      const usual = { terms, column: b.word(0), vectors, lastLanes: undefined, prefetchers };
      const strip = (part: Partial<Strip>): void =>
        lowerStrip(c, { ...layout, ...summed }, band, { ...usual, ...part });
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
      const down = rows ? b.mul(b.sub(c.variable(rows.name), row), bytes * width) : 0;
      const base = b.add(
        b.add(b.sub(c.scratch, b.mul(firstColumn, bytes)), down),
        b.mul(c.variable(columns.name), bytes),
      );
      return c.load(
        laneType(contraction.operands[0].dtype, b.target),
        { base, offset: ACCUMULATORS_OFFSET },
        c.lanes && {},
      );
    };
    const across = { axis: columns, start: firstColumn, length: span, greatest: width };
    const spans = rows ? [{ axis: rows, start: row, length: band.height, greatest: bandRows }, across] : [across];
    lowerNest(c, kernel, spans, isVectorized(kernel, b.target));
  });
}

/** Leaves a band's sums in scratch memory. `sumTerms` does that for a block of the terms, or for all of a short sum. */
function sumBand(c: CpuContext, { contraction, width }: Layout, band: Band, sumTerms: (terms: Block) => void): void {
  const { b } = c;
  const extents = contraction.axes.map(({ extent }) => extent);
  const { blockTerms } = contraction;
  if (blockTerms === undefined) {
    sumTerms([]);
    return;
  }
  forEachBlock(c, { extents, trips: blockTerms, step: 1 }, [], (terms) => {
    sumTerms(terms);
    const isFirst = isFirstBlock(b, terms);
    const isLast = terms.flatMap((range, i) => (range ? [b.eq(range.end, c.size(extents[i]))] : [])).reduce(b.and);
    // The only block's sums are the totals already.
    b.if(b.not(b.and(isFirst, isLast)), () =>
      addToTotals(c, b.mul(band.height, laneBytesOf(b.target) * width), isFirst),
    );
    return [];
  });
}

/** Adds the sums of one block of terms to the band's totals, and puts the new totals in their place. */
function addToTotals({ b, scratch }: CpuContext, bytes: Value, isFirst: Value): void {
  const type = b.target.isWide ? "f64" : "f32";
  b.for(0, bytes, laneBytesOf(b.target) * b.target.lanes, [], (byte) => {
    const base = b.add(scratch, byte);
    const [sums, totals, errors] = [0, 1, 2].map((part) => ({ base, offset: ACCUMULATORS_OFFSET + part * BAND_BYTES }));
    const read = (address: Address): Value => b.load(type, address, { vector: true });
    const soFar = (address: Address): Value => b.select(isFirst, 0, read(address));
    const [total, error] = twoSum(b, soFar(totals), b.add(read(sums), soFar(errors)));
    b.store(type, sums, total);
    b.store(type, totals, total);
    b.store(type, errors, error);
  });
}

/** Some vectors of a panel's columns. */
type Strip = Pick<Tile, "terms" | "column" | "vectors" | "lastLanes" | "prefetchers" | "isShort">;

/** Sums a strip of a band into scratch memory, with the tallest tiles that fit. */
function lowerStrip(c: CpuContext, layout: Layout, band: Band, strip: Strip): void {
  const { b } = c;
  const { kernel, contraction, factors, width } = layout;
  const sums = b.add(b.add(c.scratch, ACCUMULATORS_OFFSET), b.mul(strip.column, laneBytesOf(b.target)));
  let done = b.word(0);
  for (const [place, rows] of contraction.heights.entries()) {
    const isMain = place === 0;
    const fits = (at: Value): Value => b.le(b.add(at, rows), band.height);
    const sum = (at: Value): Value => {
      const [row, rowInBlock] = [b.add(band.row, at), b.add(band.rowInBlock, at)];
      const tile: Tile = { ...strip, rows, row, rowInBlock, panel: band.panel, width, isMain };
      if (isMain) prefetchResults(c, kernel.store, contraction, tile);
      const destination = b.add(sums, b.mul(at, laneBytesOf(b.target) * width));
      if (contraction.blocks) lowerQuantizedTile(c, contraction, tile, destination);
      else lowerTile(c, contraction, factors, tile, destination);
      return b.add(at, rows);
    };
    const trip = ([at]: readonly Value[]): { next: Value[]; repeat: Value } => {
      const next = sum(at);
      return { next: [next], repeat: fits(next) };
    };
    // What a taller tile has left needs this one once at most.
    const first = done;
    [done] = isMain
      ? b.loop([first], trip, fits(first))
      : b.if(
          fits(first),
          () => [sum(first)],
          () => [first],
        );
  }
}
