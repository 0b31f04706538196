/**
 * Prefetching, for the patterns that the processor's own misses. A prefetch changes no result and never faults, so an
 * address here may run past its buffer, and an index from data needs no check.
 */

import { bytesOf } from "../../graph/dtype.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import {
  type Axis,
  boundBy,
  dependsOn,
  type Expr,
  expressionsUnder,
  type Kernel,
  loadsUnder,
  recipientsOf,
  type Store,
} from "../../kernel/kernel.ts";
import { mentions, strideAlong } from "../../kernel/strides.ts";
import type { Address, Value } from "../../ssa/ssa.ts";
import { lowerExpression } from "../expression.ts";
import { cast } from "../numbers.ts";
import type { CpuContext } from "./context.ts";
import { type Factor, PANEL } from "./factors.ts";
import type { Span } from "./span.ts";
import type { Tile, TiledProduct } from "./tile.ts";

const LINE_BYTES = 64;
/** More prefetches than this in one trip would crowd out the loads. */
const MAX_LINES = 4;
/** Smaller panels belong to weights that stay in the cache. */
const MIN_PANEL_BYTES = 8192;
/** A larger panel is read again from the second-level cache by each tile. */
const FIRST_LEVEL_BYTES = 32 * 1024;
/** How far ahead a tile reads its panel: from that cache, and from memory if no other tile has read it. */
const [CACHE_AHEAD_BYTES, MEMORY_AHEAD_BYTES] = [768, 2048];

function prefetchLines(c: CpuContext, base: Value, offset: number, bytes: number, level: 1 | 2): void {
  for (let line = 0; line * LINE_BYTES < bytes; line++)
    c.b.prefetch({ base, offset: offset + line * LINE_BYTES }, level);
}

/** For a loop that reads weights in order, these `bytes` on each trip, perhaps from memory. */
export function prefetchStream(c: CpuContext, { base, offset }: Address, bytes: number): void {
  prefetchLines(c, base, offset + MEMORY_AHEAD_BYTES, bytes, 1);
}

/** For one trip of a tile's innermost loop, which takes `steps` terms. */
export function prefetchFactors(
  c: CpuContext,
  { axes }: TiledProduct,
  factors: readonly Factor[],
  tile: Tile,
  steps: number,
): void {
  const { b } = c;
  const { name, extent } = axes[axes.length - 1];
  for (const { direct, isVector, padded } of factors) {
    if (!direct || !b.target.prefetches) continue;
    const { load, rowStride, stepStride } = direct;
    if (typeof rowStride !== "number" || typeof stepStride !== "number") continue;
    const bytes = bytesOf(load.dtype);
    const here = c.address(load.buffer, load.offset);
    const tileBytes = tile.rows * rowStride * bytes;

    if (isVector && padded && factors.some((other) => !other.isVector)) {
      prefetchPanels(c, axes, load, stepStride * bytes, tile, steps);
    } else if (isVector && rowStride > 0) {
      // A depthwise tile reads one line of each pixel. These are the next tile's.
      for (let row = 0; row < tile.rows; row++)
        prefetchLines(c, here.base, here.offset + tileBytes + row * rowStride * bytes, 1, 1);
    } else if (rowStride > 0 && typeof extent === "number") {
      // The rows of the next tile, swept once while this one is summed.
      const stepBytes = Math.ceil(tileBytes / extent);
      if (steps * stepBytes > MAX_LINES * LINE_BYTES) continue;
      const ahead = b.add(here.base, b.mul(c.variable(name), stepBytes - stepStride * bytes));
      prefetchLines(c, ahead, here.offset + tileBytes, steps * stepBytes, 1);
    }
  }
}

/** Packed weights: further on in this panel, and this tile's part of the next, which so arrives during the arithmetic. */
function prefetchPanels(
  c: CpuContext,
  axes: readonly Axis[],
  load: Expr<"load">,
  stepBytes: number,
  tile: Tile,
  steps: number,
): void {
  const { b } = c;
  const { prefetchers } = tile;
  const stride = sz.mul(strideAlong(load.offset, PANEL) ?? 0, bytesOf(load.dtype));
  const panelBytes = typeof stride === "number" ? stride : 0;
  const { base, offset } = c.address(load.buffer, load.offset);
  if (prefetchers === 1 || panelBytes > FIRST_LEVEL_BYTES) {
    prefetchLines(c, base, offset + (prefetchers === 1 ? MEMORY_AHEAD_BYTES : CACHE_AHEAD_BYTES), steps * stepBytes, 1);
  }
  if (prefetchers <= 1 || panelBytes < MIN_PANEL_BYTES) return;
  const shift = Math.log2(prefetchers);

  const startOf = (nest: readonly Axis[]): Value =>
    c.atAll(
      nest.map(({ name }) => [name, b.word(0)] as const),
      () => c.address(load.buffer, load.offset).base,
    );
  const [panel, thisLoop] = [startOf(axes), startOf(axes.slice(-1))];
  const part = b.fma(tile.rowInBlock, Math.ceil((panelBytes >> shift) / tile.rows), b.add(panel, panelBytes));
  const first = b.add(part, b.shr(b.sub(thisLoop, panel), shift));
  const ahead = b.fma(c.variable(axes[axes.length - 1].name), stepBytes >> shift, first);
  prefetchLines(c, ahead, offset, (steps * stepBytes) >> shift, 2);
}

/** The lines that a tile's epilogue will write, so that they arrive while the tile is summed. */
export function prefetchResults(
  c: CpuContext,
  { buffer, offset }: Store,
  { columns, rows }: TiledProduct,
  tile: Tile,
): void {
  const { b } = c;
  const rowStride = rows && strideAlong(offset, rows.name);
  if (!rows || typeof rowStride !== "number" || rowStride < 0 || strideAlong(offset, columns.name) !== 1) return;
  const bytes = bytesOf(buffer.dtype);
  const corner = [
    [rows.name, tile.row],
    [columns.name, b.add(b.mul(tile.panel, tile.width), tile.column)],
  ] as const;
  const first = c.atAll(corner, () => c.address(buffer, offset));
  const rowBytes = Math.min(tile.vectors * b.target.lanes, rowStride) * bytes;
  if (rowBytes === rowStride * bytes) prefetchLines(c, first.base, first.offset, tile.rows * rowBytes, 1);
  else
    for (let row = 0; row < tile.rows; row++)
      prefetchLines(c, first.base, first.offset + row * rowStride * bytes, rowBytes, 1);
}

/** Trips between the prefetch of a row that data chooses and its use: enough to cover a miss to memory. */
const LOOKAHEAD = 8;

/** In a loop along an axis that gathers or scatters rows, fetches the rows for the position that is some trips `later`. */
export function prefetchIndexedRows(
  c: CpuContext,
  kernel: Kernel,
  { name }: Axis,
  later: (trips: number) => Value,
  [row, ...deeper]: readonly Span[],
): void {
  const { b } = c;
  if (!row || deeper.length > 0 || !b.target.prefetches) return;
  const { store } = kernel;
  const roots = kernel.kind === "scatter" ? [kernel.position, store.value] : [store.value];
  const accesses = [
    ...recipientsOf(kernel).map(({ buffer }) => ({ buffer, offset: store.offset })),
    ...loadsUnder(roots),
  ];
  const positions = expressionsUnder(roots).filter((expr): expr is Expr<"position"> => expr.kind === "position");
  for (const position of positions) {
    const [index] = position.operands;
    // Other positions, and the axes of reductions, have no value here.
    const unknown = [...positions.map((other) => other.name), ...expressionsUnder(roots).flatMap(boundBy)];
    const isPlain = (offset: Size): boolean =>
      !unknown.some((other) => other !== position.name && mentions(offset, other));
    if (index.kind !== "load" || !isPlain(index.offset) || !dependsOn(index, name) || dependsOn(index, row.axis.name))
      continue;
    c.atAll(
      [
        [name, later(LOOKAHEAD)],
        [row.axis.name, row.start],
      ],
      () => {
        c.define(position.name, b.word(cast(b, lowerExpression(c, index), index.dtype, "int64")));
        for (const { buffer, offset } of accesses) {
          if (!mentions(offset, position.name) || !isPlain(offset) || strideAlong(offset, row.axis.name) !== 1)
            continue;
          const { base, offset: displacement } = c.address(buffer, offset);
          const bytes = Math.min(row.greatest * bytesOf(buffer.dtype), MAX_LINES * LINE_BYTES);
          prefetchLines(c, base, displacement, bytes, 1);
          // A row that is not aligned ends in one more line.
          prefetchLines(c, base, displacement + bytes - 1, 1, 1);
        }
      },
    );
  }
}
