/**
 * Matrix products and convolutions on a GPU. The axes that one operand alone moves with are its side of a matrix
 * product, and the summed axes the depth. A workgroup brings a slab of each operand into shared memory, from which every
 * thread sums a square of results in registers.
 */

import { invariant } from "../../error.ts";
import { isFloat } from "../../graph/dtype.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import {
  type Axis,
  axis,
  type ContractionKernel,
  type Expr,
  type Kernel,
  loadsUnder,
  type Product,
  sidesOf,
} from "../../kernel/kernel.ts";
import { dominant, nominalStride, pointsOf } from "../../kernel/strides.ts";
import type { Value } from "../../ssa/ssa.ts";
import { lowerExpression } from "../expression.ts";
import { registerType } from "../numbers.ts";
import type { Grid, ShaderContext } from "./context.ts";
import { atEndOfBlock, gridsByLength, moveToTotals } from "./long-sums.ts";
import { QUAD, range, readWords, writeWords } from "./memory.ts";
import { lowerStore } from "./store.ts";

interface Side {
  readonly operand: Expr;
  readonly axes: readonly Axis[];
  /** The threads of a workgroup along it. */
  readonly threads: number;
}

/** One of a tiling's squares, in one shader. */
interface Layout {
  /** Rows, then columns. */
  readonly sides: readonly Side[];
  /** A thread's square is this many quads wide. */
  readonly quads: number;
  /** The terms in a slab. */
  readonly depth: number;
  /** Whether each sum has a second register, for the total of the blocks before this one. */
  readonly compensates: boolean;
}

export function contractionGrids(kernel: ContractionKernel): Grid[] {
  const { product, tiling } = kernel;
  invariant(tiling?.kind === "workgroups", "a contraction has no tiling for a GPU");
  const moving = sidesOf(kernel.axes, product.operands);
  const sides = [tiling.rowOperand, 1 - tiling.rowOperand].map(
    (operand, i): Side => ({ operand: product.operands[operand], axes: moving[operand], threads: tiling.threads[i] }),
  );
  const gridsFor = (compensates: boolean): Grid[] =>
    tiling.squares.map(({ side, depth, minGroups }) => {
      const grid = tiledGrid(kernel, product, { sides, quads: side / QUAD, depth, compensates });
      if (minGroups === undefined) return grid;
      const filled = sides.map(({ axes, threads }) => sz.sub(pointsOf(axes), side * threads));
      return { ...grid, margin: filled.reduce(sz.min, sz.sub(grid.groups, minGroups)) };
    });
  return isFloat(product.operands[0].dtype) ? gridsByLength(pointsOf(product.axes), gridsFor) : gridsFor(false);
}

function tiledGrid(kernel: Kernel, product: Product, layout: Layout): Grid {
  const { sides, quads } = layout;
  const batch = kernel.axes.filter((each) => !sides.some(({ axes }) => axes.includes(each)));
  const tiles = sides.map(({ axes, threads }, i) =>
    axis(`tile$${i}`, sz.ceilDiv(pointsOf(axes), threads * quads * QUAD)),
  );
  const counts: Size[] = [product.axes, ...sides.map(({ axes }) => axes)].map(pointsOf);
  return {
    threads: sides[0].threads * sides[1].threads,
    groups: pointsOf([...batch, ...tiles]),
    counts,
    lower: (c, group) =>
      c.atPoint([...batch, ...tiles], group, () => {
        const corner = sides.map(({ threads }, i) => c.b.mul(c.variable(tiles[i].name), threads * quads * QUAD));
        finish(c, kernel, layout, corner, accumulate(c, product, layout, corner));
      }),
  };
}

/** This thread's place among the workgroup's rows and columns of threads. */
function placeOf(c: ShaderContext, { sides }: Layout): Value[] {
  const thread = c.builtin("thread");
  return [c.b.ushr(thread, Math.log2(sides[1].threads)), c.b.and(thread, sides[1].threads - 1)];
}

/** This thread's sums, row by row. Its quads are a workgroup's width apart, so that neighbours read neighbouring words. */
function accumulate(c: ShaderContext, product: Product, layout: Layout, corner: readonly Value[]): readonly Value[] {
  const { b } = c;
  const { sides, quads, depth, compensates } = layout;
  const type = registerType(product.operands[0].dtype);
  const place = placeOf(c, layout);
  // A slab is `depth` lines. Their padding spreads a column over the banks of shared memory.
  const pitches = sides.map(({ threads }) => (threads * quads + 1) * QUAD);
  const bases = [0, depth * pitches[0]];
  c.share(depth * (pitches[0] + pitches[1]));

  const multiply = (start: readonly Value[]): readonly Value[] =>
    b.for(0, depth, 1, start, (line, sums) => {
      const [rows, columns] = sides.map(({ threads }, i) =>
        range(quads).flatMap((quad) => {
          const first = b.fma(line, pitches[i], b.fma(place[i], QUAD, bases[i] + quad * threads * QUAD));
          return readWords(b, "shared", first, QUAD).map((word) => b.bitcast(word, type));
        }),
      );
      return sums.map((sum, i) => b.fma(rows[Math.floor(i / columns.length)], columns[i % columns.length], sum));
    });

  // Each trip asks memory for the next slab before it multiplies the present one, which hides the wait.
  const zeros = range((quads * QUAD) ** 2).map(() => b.constant(type, 0));
  const addSlab = (term: Value, sums: readonly Value[]): readonly Value[] => {
    const fetched = sides.map((side, i) => fetchSlab(c, product, layout, side, corner[i], term));
    const next = b.if(
      b.lt(0, term),
      () => multiply(sums),
      () => sums,
    );
    c.barrier();
    for (const [i, elements] of fetched.entries()) {
      for (const { line, across, value } of elements) {
        writeWords(b, "shared", b.fma(line, pitches[i], b.add(across, bases[i])), [b.bitcast(value, "i32")]);
      }
    }
    c.barrier();
    return next;
  };
  const end = c.size(sz.add(pointsOf(product.axes), depth));
  if (!compensates) return b.for(0, end, depth, zeros, addSlab);
  const count = zeros.length;
  const both = b.for(0, end, depth, [...zeros, ...zeros], (term, carried) => {
    const [totals, sums] = [carried.slice(0, count), addSlab(term, carried.slice(count))];
    return atEndOfBlock(b, term, [...totals, ...sums], () => moveToTotals(b, totals, sums));
  });
  return zeros.map((_, i) => b.add(both[i], both[count + i]));
}

interface SlabElement {
  readonly line: Value;
  readonly across: Value;
  readonly value: Value;
}

/** This thread's share of a slab. Beyond the last term it is 0, and beyond the last row it repeats that row. */
function fetchSlab(
  c: ShaderContext,
  { axes: summed }: Product,
  { sides, quads, depth }: Layout,
  { operand, axes, threads }: Side,
  corner: Value,
  term: Value,
): SlabElement[] {
  const { b } = c;
  const [width, workers, thread] = [threads * quads * QUAD, sides[0].threads * sides[1].threads, c.builtin("thread")];
  const offsets = loadsUnder([operand]).map(({ offset }) => offset);
  const offset = dominant(offsets, [...axes, ...summed]);
  const runsDeep = nominalStride(offset, summed[summed.length - 1]) < nominalStride(offset, axes[axes.length - 1]);
  const period = runsDeep ? depth : width;
  const [lastRow, lastTerm] = [axes, summed].map((nest) => c.size(sz.sub(pointsOf(nest), 1)));
  return range((width * depth) / workers).map((turn) => {
    const [fast, slow] = [
      b.and(thread, period - 1),
      b.add(b.ushr(thread, Math.log2(period)), (turn * workers) / period),
    ];
    const [line, across] = runsDeep ? [fast, slow] : [slow, fast];
    const deep = b.add(term, line);
    const element = c.atPoint(axes, b.min(b.add(corner, across), lastRow), () =>
      c.atPoint(summed, b.min(deep, lastTerm), () => lowerExpression(c, operand)),
    );
    return { line, across, value: b.select(b.le(deep, lastTerm), element, 0) };
  });
}

/** The sums pass through shared memory, so that the epilogue is one loop, and its threads touch neighbouring columns. */
function finish(
  c: ShaderContext,
  kernel: Kernel,
  layout: Layout,
  corner: readonly Value[],
  sums: readonly Value[],
): void {
  const { b } = c;
  const { sides, quads } = layout;
  const [height, width] = sides.map(({ threads }) => threads * QUAD);
  const [[down, along], thread] = [placeOf(c, layout), c.builtin("thread")];
  c.share(height * width);
  b.for(0, quads ** 2, 1, [], (quadrant) => {
    for (const part of range(quads ** 2)) {
      b.if(b.eq(quadrant, part), () => {
        for (const row of range(QUAD)) {
          const first = ((Math.floor(part / quads) * QUAD + row) * quads + (part % quads)) * QUAD;
          const words = sums.slice(first, first + QUAD).map((sum) => b.bitcast(sum, "i32"));
          writeWords(b, "shared", b.fma(b.fma(down, QUAD, row), width, b.mul(along, QUAD)), words);
        }
      });
    }
    c.barrier();
    const top = b.fma(b.ushr(quadrant, Math.log2(quads)), height, corner[0]);
    const column = b.add(b.fma(b.and(quadrant, quads - 1), width, corner[1]), b.and(thread, width - 1));
    const [rows, columns] = sides.map(({ axes }) => c.size(pointsOf(axes)));
    const end = b.select(b.lt(column, columns), b.mul(b.min(b.sub(rows, top), height), width), 0);
    c.atPoint(sides[1].axes, column, () =>
      b.for(thread, end, sides[0].threads * sides[1].threads, [], (cell) => {
        const sum = b.bitcast(readWords(b, "shared", cell, 1)[0], sums[0].type);
        c.accumulator = () => sum;
        c.atPoint(sides[0].axes, b.add(top, b.ushr(cell, Math.log2(width))), () => lowerStore(c, kernel));
      }),
    );
    c.barrier();
  });
}
