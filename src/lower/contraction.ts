/**
 * The contraction template, for every CPU target.
 *
 * A task is a block of rows by one panel of columns. Register tiles sum it into scratch memory, where it stays in the
 * first-level cache, and the epilogue then runs over the block as an ordinary loop nest. So a tile's code is small
 * enough to have a variant for each ragged edge, and the epilogue has all the registers for its constants.
 */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Contraction, Kernel } from "../kernel/kernel.ts";
import { nominal } from "../kernel/strides.ts";
import type { Target, Value } from "../ssa/ssa.ts";
import { ACCUMULATORS_OFFSET, type Context } from "./context.ts";
import { laneType } from "./expression.ts";
import { SCRATCH_BYTES } from "./frame.ts";
import { isVectorized, lowerNest } from "./nest.ts";
import type { Tasks } from "./tasks.ts";
import { lowerTile, type Tile, tileRows } from "./tile.ts";
import { operationsIn } from "./vectorize.ts";

/** A block's rows of the streamed operand should stay in the second-level cache while the panels go by. */
const BLOCK_OPERAND_BYTES = Number(process.env.BOB ?? 256) * 1024;
const MAX_BLOCK_ROWS = Number(process.env.MBR ?? 128);
/** Tiles for the rows that are left over. */
const SHORT_TILES: readonly number[] = [4, 2, 1];

export function contractionTasks(kernel: Kernel, contraction: Contraction, target: Target): Tasks {
  const { columns, rows, vectors } = contraction;
  const { lanes } = target;
  const width = vectors * lanes;
  const outer = kernel.axes.filter(({ name }) => name !== columns.name && name !== rows?.name);
  const depth = sz.product(contraction.axes.map(({ extent }) => extent));
  const rowCount = rows?.extent ?? 1;

  // Blocks are of nearly equal size, since a short last one would read every panel for a few rows.
  const tall = tileRows(contraction, vectors, target);
  const room = Math.floor((SCRATCH_BYTES - ACCUMULATORS_OFFSET) / (4 * width)) - tall;
  const most = Math.max(tall, Math.min(MAX_BLOCK_ROWS, room, Math.floor(BLOCK_OPERAND_BYTES / (4 * nominal(depth)))));
  const blockRows = rows ? sz.roundUp(sz.ceilDiv(rowCount, sz.ceilDiv(rowCount, most)), tall) : 1;
  const blocks = sz.ceilDiv(rowCount, blockRows);

  const lowerPanel = (c: Context, block: Value, panel: Value): void => {
    const { b } = c;
    const firstRow = b.mul(block, c.size(blockRows));
    const height = blocks === 1 ? c.size(rowCount) : b.min(b.sub(c.size(rowCount), firstRow), c.size(blockRows));
    const firstColumn = b.mul(panel, width);
    const sums = b.add(c.scratch, ACCUMULATORS_OFFSET);

    /** Sums the block's rows for some vectors of columns, from `column` within the panel. */
    const strip = (column: Value, count: number, lastLanes: Value | undefined): void => {
      const heights = [tileRows(contraction, count, target), ...SHORT_TILES];
      const greatest = Math.min(sz.interval(rowCount)[1], heights[0]);
      let row = b.word(0);
      for (const tileHeight of new Set(heights.filter((each) => each <= greatest))) {
        // Static blocks are whole tiles but for the last, so most short tiles never run and need no code.
        const leftover = typeof rowCount === "number" && count === vectors ? rowCount % tall : undefined;
        if (tileHeight < heights[0] && leftover !== undefined && !usesShortTile(leftover, tileHeight, heights[0]))
          continue;
        const tile: Tile = { rows: tileHeight, vectors: count, lastLanes, panel, column, width };
        const fits = (at: Value): Value => b.le(b.add(at, tileHeight), height);
        const step = ([at]: readonly Value[]): { next: Value[]; repeat: Value } => {
          const destination = b.add(b.add(sums, b.shl(column, 2)), b.mul(at, 4 * width));
          lowerTile(c, contraction, tile, b.add(firstRow, at), destination);
          return { next: [b.add(at, tileHeight)], repeat: fits(b.add(at, tileHeight)) };
        };
        [row] = b.loop([row], step, fits(row));
      }
    };

    const ragged = sz.mod(columns.extent, width);
    const hasWhole = ragged !== columns.extent;
    const span =
      ragged === 0 || !hasWhole
        ? c.size(hasWhole ? width : ragged)
        : b.min(b.sub(c.size(columns.extent), firstColumn), width);
    const lastPanel = (): void => {
      if (typeof ragged === "number")
        strip(b.word(0), Math.ceil(ragged / lanes), ragged % lanes ? b.word(ragged % lanes) : undefined);
      else b.for(0, span, lanes, [], (column) => strip(column, 1, b.min(b.sub(span, column), lanes)));
    };
    b.if(b.eq(span, width), () => strip(b.word(0), vectors, undefined), lastPanel);

    c.accumulator = (): Value => {
      const row = rows ? b.mul(b.sub(c.variable(rows.name), firstRow), 4 * width) : 0;
      const base = b.add(b.sub(b.add(sums, row), b.shl(firstColumn, 2)), b.shl(c.variable(columns.name), 2));
      return c.load(laneType(contraction.operands[0].dtype), { base, offset: 0 }, c.lanes && {});
    };
    const spans = [
      ...(rows ? [{ axis: rows, start: firstRow, length: height }] : []),
      { axis: columns, start: firstColumn, length: span },
    ];
    lowerNest(c, kernel.store, spans, isVectorized(kernel, lanes));
  };

  const vectorsInBlock: Size = sz.mul(sz.min(rowCount, most), vectors);
  return {
    grid: [...outer.map(({ extent }) => extent), blocks, sz.ceilDiv(columns.extent, width)],
    // Two multiply-adds run in a cycle.
    cost: sz.mul(vectorsInBlock, sz.add(sz.floorDiv(depth, 2), operationsIn([kernel.store.value]))),
    lower(c, coordinates): void {
      const [block, panel] = coordinates.slice(outer.length);
      c.atAll(
        outer.map(({ name }, i) => [name, coordinates[i]]),
        () => lowerPanel(c, block, panel),
      );
    },
  };
}

function usesShortTile(leftover: number, height: number, tallest: number): boolean {
  return (
    SHORT_TILES.filter((each) => each > height && each < tallest).reduce((rest, each) => rest % each, leftover) >=
    height
  );
}
