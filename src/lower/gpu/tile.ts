/** One workgroup's tile of a product, a slab at a time. kernel/tiling.ts has the picture and the words. */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { QUAD, type WorkgroupTile } from "../../kernel/tiling.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import type { ScalarType, Value } from "../../ssa/ssa.ts";
import { abs, less } from "../math/strict.ts";
import type { ShaderContext } from "./context.ts";
import { type Engine, engineFor } from "./engines.ts";
import type { Factor } from "./factors.ts";
import { atEndOfBlock, moveToTotals } from "./long-sums.ts";
import { range, readWords, writeWords } from "./memory.ts";

/** The rows' factor and the columns', and the length of their sum. */
export interface Multiplication {
  readonly factors: readonly Factor[];
  readonly terms: Size;
  readonly type: ScalarType;
}

/** Words that are on their way to consecutive places in a slab. */
type Staged = readonly [first: Value, words: readonly Value[]];

export class Tile {
  readonly threads: number;
  /** The results along each side: of the whole tile, and of a part. */
  readonly sides: readonly number[];
  readonly part: readonly number[];
  /** Of shared memory, from word 0. */
  readonly slabWords: number;
  private readonly shape: WorkgroupTile;
  private readonly engine: Engine;
  /** Of one slab of each side. */
  private readonly words: readonly number[];

  constructor(shape: WorkgroupTile, target: GpuTarget) {
    const engine = engineFor(shape, target);
    this.shape = shape;
    this.engine = engine;
    this.threads = engine.threads;
    this.part = shape.workers.map((workers, side) => workers * engine.cell[side]);
    this.sides = this.part.map((length, side) => length * shape.cells[side]);
    this.words = this.sides.map((length, side) => {
      const [across, deep] = engine.strides(side);
      return Math.max(length * across, (shape.depth / engine.group) * deep);
    });
    this.slabWords = (shape.isDoubleBuffered ? 2 : 1) * (this.words[0] + this.words[1]);
  }

  /** Gives this thread's sums. If it `compensates`, each has a second register, for the total of the blocks before this one. */
  accumulate(c: ShaderContext, { factors, terms, type }: Multiplication, compensates = false): readonly Value[] {
    const { b } = c;
    const { engine, words } = this;
    const { depth, isDoubleBuffered } = this.shape;
    c.share(this.slabWords);
    const slabsAt = (term: Value): Value[] => {
      const first = b.mul(b.and(b.ushr(term, Math.log2(depth)), Number(isDoubleBuffered)), words[0] + words[1]);
      return [first, b.add(first, words[0])];
    };
    // Each trip asks memory for the next slabs before it multiplies the present ones, which hides the wait.
    const addSlab = (term: Value, sums: readonly Value[]): readonly Value[] => {
      const fetched = factors.map((factor, side) => this.fetch(c, factor, side, term));
      const next = b.if(
        b.lt(0, term),
        () => engine.multiply(c, slabsAt(b.sub(term, depth)), sums),
        () => sums,
      );
      if (!isDoubleBuffered) c.barrier();
      for (const [side, slab] of slabsAt(term).entries())
        for (const [first, staged] of fetched[side]) writeWords(b, "shared", b.add(slab, first), staged);
      c.barrier();
      return next;
    };
    const [zeros, end] = [engine.clear(c, type), c.size(sz.add(terms, depth))];
    if (!compensates) return b.for(0, end, depth, zeros, addSlab);
    const count = zeros.length;
    const both = b.for(0, end, depth, [...zeros, ...zeros], (term, carried) => {
      const [totals, sums] = [carried.slice(0, count), addSlab(term, carried.slice(count))];
      return atEndOfBlock(b, term, [...totals, ...sums], () => moveToTotals(b, totals, sums));
    });
    return zeros.map((_, i) => b.add(both[i], both[count + i]));
  }

  /** The row and column of the tile at which a part starts. */
  cornerOf({ b }: ShaderContext, part: Value): Value[] {
    const [, across] = this.shape.cells;
    return [b.mul(b.ushr(part, Math.log2(across)), this.part[0]), b.mul(b.and(part, across - 1), this.part[1])];
  }

  /** Puts a part of the sums in shared memory for all threads to read, from word 0, with rows that are `pitch` words apart. */
  publish(c: ShaderContext, product: Multiplication, sums: readonly Value[], part: Value, pitch: number): void {
    const { b } = c;
    const { cells, engine } = this.shape;
    c.share(this.part[0] * pitch);
    for (const cell of range(cells[0] * cells[1]))
      b.if(b.eq(part, cell), () => this.engine.spill(c, cell, sums, pitch));
    c.barrier();
    if (c.target.matrixUnits && engine === "units") this.mendOverflows(c, product, part, pitch);
  }

  /** A factor beyond float16 has become infinite, and so has spoiled every sum that it is in. Those are made again in float32. */
  private mendOverflows(c: ShaderContext, { factors, terms }: Multiplication, part: Value, pitch: number): void {
    const { b } = c;
    const [[height, width], corner] = [this.part, this.cornerOf(c, part)];
    b.for(c.builtin("thread"), height * width, this.threads, [], (cell) => {
      const place = [b.ushr(cell, Math.log2(width)), b.and(cell, width - 1)];
      const word = b.fma(place[0], pitch, place[1]);
      const sum = b.bitcast(readWords(b, "shared", word, 1)[0], "f32");
      c.where(b.not(less(b, abs(b, sum), Infinity)), () => {
        const [exact] = b.for(0, c.size(terms), 1, [b.constant("f32", 0)], (term, [total]) => {
          const [x, y] = factors.flatMap((factor, side) =>
            factor.reader(1).read(b.add(corner[side], place[side]), term),
          );
          return [b.fma(x, y, total)];
        });
        writeWords(b, "shared", word, [b.bitcast(exact, "i32")]);
      });
    });
    c.barrier();
  }

  /** This thread's share of a slab, in *patches* of whole runs and whole words. Neighbouring threads read neighbouring memory. */
  private fetch(c: ShaderContext, { runsDeep, reader }: Factor, side: number, term: Value): Staged[] {
    const { b } = c;
    const { engine, threads } = this;
    const [{ group }, { depth }, width] = [engine, this.shape, this.sides[side]];
    const share = (width * depth) / threads;
    const { length, read } = reader(runsDeep ? Math.min(share, depth, QUAD * group) : Math.min(share / group, QUAD));
    const [span, reach] = runsDeep ? [1, Math.max(length, group)] : [length, group];
    const period = runsDeep ? depth / reach : width / span;
    const [acrossStride, deepStride] = engine.strides(side);

    return range(share / (span * reach)).flatMap((turn): Staged[] => {
      const patch = b.add(c.builtin("thread"), turn * threads);
      const place = [b.and(patch, period - 1), b.ushr(patch, Math.log2(period))];
      const [across, deep] = [b.mul(place[+runsDeep], span), b.mul(place[+!runsDeep], reach)];
      const step = runsDeep ? length : 1;
      // By terms, and then across.
      const elements = range(reach / step).flatMap((i) => read(across, b.add(b.add(term, deep), i * step)));
      const wordAt = (column: number, line: number): Value =>
        engine.pack(
          b,
          range(group).map((i) => elements[(line * group + i) * span + column]),
        );
      const first = b.fma(across, acrossStride, b.mul(b.ushr(deep, Math.log2(group)), deepStride));
      const lines = range(reach / group);
      return deepStride === 1
        ? range(span).map((column) => [b.add(first, column * acrossStride), lines.map((line) => wordAt(column, line))])
        : lines.map((line) => [b.add(first, line * deepStride), range(span).map((column) => wordAt(column, line))]);
    });
  }
}
