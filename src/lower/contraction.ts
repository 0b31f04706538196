/**
 * The contraction template, for every CPU target.
 *
 * A task is a block of rows by one panel of columns. Register tiles sum it into scratch memory, where it stays in the
 * first-level cache, and the epilogue then runs over the block as an ordinary loop nest. So a tile's code is small
 * enough to have a variant for each ragged edge, and the epilogue has all the registers for its constants.
 */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Contraction, dependsOn, type Kernel } from "../kernel/kernel.ts";
import { nominal } from "../kernel/strides.ts";
import type { Target, Value } from "../ssa/ssa.ts";
import { ACCUMULATORS_OFFSET, type Context } from "./context.ts";
import { laneType } from "./expression.ts";
import { factorsOf } from "./factors.ts";
import { SCRATCH_BYTES } from "./frame.ts";
import { isVectorized, lowerNest } from "./nest.ts";
import { prefetchResults } from "./prefetch.ts";
import type { Tasks } from "./tasks.ts";
import { lowerTile, type Tile, tileRows } from "./tile.ts";
import { operationsIn } from "./vectorize.ts";

/** A block's rows of the streamed operand should stay in the second-level cache while the panels go by. */
const BLOCK_OPERAND_BYTES = Number(process.env.BOB ?? 256) * 1024;
const MAX_BLOCK_ROWS = Number(process.env.MBR ?? 128);
/** Up to this many tiles in a block do too little arithmetic on a panel to hide its fetch. */
const FEW_TILES = 3;
const MAX_SHARERS_LOG = 3;
/** Weights beyond this do not stay in the second-level cache from one row of an image to the next. */
const MAX_RESIDENT_WEIGHT_BYTES = 512 * 1024;

/** The heights of tiles for the rows that are left over. */
const halvings = (rows: number): number[] => (rows === 1 ? [1] : [rows, ...halvings(Math.ceil(rows / 2))]);

export function contractionTasks(kernel: Kernel, contraction: Contraction, target: Target): Tasks {
  const { columns, rows, vectors } = contraction;
  const { lanes } = target;
  const width = vectors * lanes;
  const factors = factorsOf(contraction, width);
  const outer = kernel.axes.filter(({ name }) => name !== columns.name && name !== rows?.name);
  const depth = sz.product(contraction.axes.map(({ extent }) => extent));
  const rowCount = rows?.extent ?? 1;

  // Blocks are of nearly equal size, since a short last one would read every panel for a few rows.
  const tall = tileRows(contraction, vectors, target);
  const room = Math.floor((SCRATCH_BYTES - ACCUMULATORS_OFFSET) / (4 * width)) - tall;
  const most = Math.max(tall, Math.min(MAX_BLOCK_ROWS, room, Math.floor(BLOCK_OPERAND_BYTES / (4 * nominal(depth)))));
  const blockRows = rows ? sz.roundUp(sz.ceilDiv(rowCount, sz.ceilDiv(rowCount, most)), tall) : 1;
  const blocks = sz.ceilDiv(rowCount, blockRows);

  const weights = contraction.operands.find(
    (operand, side) => contraction.padded[side] && dependsOn(operand, columns.name),
  );
  const weightBytes = weights ? 4 * nominal(sz.mul(depth, columns.extent)) : 0;
  // Where a block is one row of an image, large weights go outermost, so that a panel serves every row while it is in.
  const panelsFirst =
    weightBytes > MAX_RESIDENT_WEIGHT_BYTES && outer.some(({ name }) => weights && !dependsOn(weights, name));
  const tiles = typeof blockRows === "number" ? Math.ceil(blockRows / tall) : Infinity;
  const sharersLog = panelsFirst ? undefined : Math.min(Math.floor(Math.log2(Math.max(1, tiles))), MAX_SHARERS_LOG);
  const streamsWeights = target.prefetches && weightBytes > BLOCK_OPERAND_BYTES && !panelsFirst;

  const lowerPanel = (c: Context, block: Value, panel: Value): void => {
    const { b } = c;
    const firstRow = b.mul(block, c.size(blockRows));
    const height = blocks === 1 ? c.size(rowCount) : b.min(b.sub(c.size(rowCount), firstRow), c.size(blockRows));
    const firstColumn = b.mul(panel, width);
    const sums = b.add(c.scratch, ACCUMULATORS_OFFSET);

    /** Sums the block's rows for some vectors of columns, from `column` within the panel. */
    const strip = (
      column: Value,
      count: number,
      lastLanes: Value | undefined,
      sharersLog: number | undefined,
    ): void => {
      const tallest = tileRows(contraction, count, target);
      // Blocks are whole tiles but for the last, so where the rows are known, most short tiles never run.
      let leftover = typeof rowCount === "number" && (tallest === tall || blocks === 1) ? rowCount : undefined;
      let done = b.word(0);
      for (const tileHeight of halvings(tallest)) {
        if (tileHeight > (leftover ?? Infinity)) continue;
        const isMain = tileHeight === tallest || leftover === rowCount;
        leftover &&= leftover % tileHeight;
        const fits = (at: Value): Value => b.le(b.add(at, tileHeight), height);
        const step = ([rowInBlock]: readonly Value[]): { next: Value[]; repeat: Value } => {
          const row = b.add(firstRow, rowInBlock);
          const tile: Tile = {
            rows: tileHeight,
            vectors: count,
            lastLanes,
            row,
            rowInBlock,
            panel,
            column,
            width,
            isMain,
            sharersLog,
          };
          if (isMain) prefetchResults(c, kernel.store, contraction, tile);
          lowerTile(c, contraction, factors, tile, b.add(b.add(sums, b.shl(column, 2)), b.mul(rowInBlock, 4 * width)));
          const next = b.add(rowInBlock, tileHeight);
          return { next: [next], repeat: fits(next) };
        };
        [done] = b.loop([done], step, fits(done));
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
        strip(b.word(0), Math.ceil(ragged / lanes), ragged % lanes ? b.word(ragged % lanes) : undefined, sharersLog);
      else b.for(0, span, lanes, [], (column) => strip(column, 1, b.min(b.sub(span, column), lanes), sharersLog));
    };
    const wholePanel = (): void => {
      const shared = (log: number | undefined) => (): void => strip(b.word(0), vectors, undefined, log);
      // A few rows wait on memory and many do not, so large weights get code for both where the rows are unknown.
      if (typeof rowCount === "number" || !streamsWeights) shared(sharersLog)();
      else b.if(b.le(height, FEW_TILES * tall), shared(1), shared(sharersLog));
    };
    b.if(b.eq(span, width), wholePanel, lastPanel);

    c.accumulator = (): Value => {
      const row = rows ? b.mul(b.sub(c.variable(rows.name), firstRow), 4 * width) : 0;
      const base = b.add(b.sub(b.add(sums, row), b.shl(firstColumn, 2)), b.shl(c.variable(columns.name), 2));
      return c.load(laneType(contraction.operands[0].dtype), { base, offset: 0 }, c.lanes && {});
    };
    const spans = [
      ...(rows ? [{ axis: rows, start: firstRow, length: height, greatest: most + tall }] : []),
      { axis: columns, start: firstColumn, length: span, greatest: width },
    ];
    lowerNest(c, kernel.store, spans, isVectorized(kernel, lanes));
  };

  const [places, panels] = [[...outer.map(({ extent }) => extent), blocks], sz.ceilDiv(columns.extent, width)];
  const vectorsInBlock: Size = sz.mul(sz.min(rowCount, most), vectors);
  return {
    grid: panelsFirst ? [panels, ...places] : [...places, panels],
    // Two multiply-adds run in a cycle.
    cost: sz.mul(vectorsInBlock, sz.add(sz.floorDiv(depth, 2), operationsIn([kernel.store.value]))),
    lower(c, task): void {
      const coordinates = panelsFirst ? [...task.slice(1), task[0]] : task;
      const [block, panel] = coordinates.slice(outer.length);
      c.atAll(
        outer.map(({ name }, i) => [name, coordinates[i]]),
        () => lowerPanel(c, block, panel),
      );
    },
  };
}
