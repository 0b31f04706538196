/**
 * Attention with no score in memory. A workgroup has a tile's rows of queries, and takes the keys a tile's width at a time:
 * one product gives their scores, and another weights their values. The softmax is kept relative to the greatest score so far.
 *
 * A few threads share each query. Each has some of its scores, and some columns of its result in registers.
 */

import { invariant } from "../../error.ts";
import * as sz from "../../graph/size.ts";
import { type AttentionKernel, axis } from "../../kernel/kernel.ts";
import { pointsOf } from "../../kernel/strides.ts";
import { QUAD } from "../../kernel/tiling.ts";
import { LOWEST_FLOAT32 } from "../../ops/normalization.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { unary } from "../arithmetic.ts";
import { lowerExpression } from "../expression.ts";
import { less } from "../math/strict.ts";
import { finalScale, guardedWeight } from "../softmax.ts";
import { twoSum } from "../summation.ts";
import { chunkGrid } from "./attention-chunks.ts";
import type { Grid, ShaderContext } from "./context.ts";
import { type Factor, factorOf, type Span } from "./factors.ts";
import { gridsByLength } from "./long-sums.ts";
import { range, readWords, writeElement, writeWords } from "./memory.ts";
import { type Multiplication, Tile } from "./tile.ts";

/** The most columns of the result in a thread's registers. Further ones are another workgroup's, which makes the scores again. */
const MAX_OWN_COLUMNS = 64;
/** The columns of a workgroup, where their number is not known. */
const USUAL_COLUMNS = 64;

export function attentionGrids(kernel: AttentionKernel, target: GpuTarget): Grid[] {
  const { tiling, keys } = kernel;
  if (tiling?.kind === "chunks") return [chunkGrid(kernel, tiling)];
  invariant(tiling?.kind === "workgroups", "attention has no tiling for a GPU");
  const tile = new Tile(tiling.tiles[0], target);
  return gridsByLength(keys.extent, (compensates) => [tiledGrid(kernel, tile, compensates)]);
}

function tiledGrid(kernel: AttentionKernel, tile: Tile, compensates: boolean): Grid {
  const { axes, keys, product } = kernel;
  const [[queries, columns], [height, width]] = [axes.slice(-2), tile.sides];
  const wanted = Math.ceil((typeof columns.extent === "number" ? columns.extent : USUAL_COLUMNS) / width);
  const tiles = Math.min(wanted, (MAX_OWN_COLUMNS * tile.threads) / (height * width));
  const blocks = [
    ...axes.slice(0, -2),
    axis("queries$", sz.ceilDiv(queries.extent, height)),
    axis("columns$", sz.ceilDiv(columns.extent, tiles * width)),
  ];
  return {
    threads: tile.threads,
    groups: pointsOf(blocks),
    counts: [queries.extent, columns.extent, keys.extent, pointsOf(product.axes)],
    lower: (c, group) => c.atPoint(blocks, group, () => new Workgroup(c, kernel, tile, tiles).attend(compensates)),
  };
}

class Workgroup {
  private readonly c: ShaderContext;
  private readonly kernel: AttentionKernel;
  private readonly tile: Tile;
  /** The first query, and the first column of each tile of the result. */
  private readonly top: Value;
  private readonly lefts: readonly Value[];
  /** How many threads share a query. This one has the tile's `row`, and is that query's `member`. */
  private readonly members: number;
  private readonly row: Value;
  private readonly member: Value;
  /** In shared memory, after what a product uses: the weights, whose rows are `pitch` words apart, and a word for each thread. */
  private readonly pitch: number;
  private readonly weights: number;
  private readonly slots: number;

  constructor(c: ShaderContext, kernel: AttentionKernel, tile: Tile, tiles: number) {
    const { b } = c;
    const [height, width] = tile.sides;
    this.c = c;
    this.kernel = kernel;
    this.tile = tile;
    this.top = b.mul(c.variable("queries$"), height);
    this.lefts = range(tiles).map((i) => b.fma(c.variable("columns$"), tiles * width, i * width));
    this.members = tile.threads / height;
    this.row = b.ushr(c.builtin("thread"), Math.log2(this.members));
    this.member = b.and(c.builtin("thread"), this.members - 1);
    this.pitch = width + QUAD;
    this.weights = Math.max(tile.slabWords, height * this.pitch);
    this.slots = this.weights + height * this.pitch;
    c.share(this.slots + tile.threads);
  }

  attend(compensates: boolean): void {
    const { c, kernel, tile } = this;
    const { b } = c;
    const { keys, guard, store } = kernel;
    const [queries, columns] = kernel.axes.slice(-2);
    const own = range(tile.sides[1] / this.members).map((i) => b.add(this.member, i * this.members));
    const places = this.lefts.flatMap((left) => own.map((column) => b.add(left, column)));
    const count = 1 + places.length;

    // The greatest score starts finite, so that a score of -∞ has a weight of 0 even if it comes first.
    const start = [LOWEST_FLOAT32, ...Array(compensates ? 2 * count : count).fill(0)].map((x) => b.constant("f32", x));
    const [, total, ...sums] = b.for(0, c.size(keys.extent), tile.sides[1], start, (first, [before, ...state]) => {
      const block: Span = { axes: [keys], first };
      const [peak, weight] = this.weigh(block, before);
      const added = [weight, ...this.lefts.flatMap((left) => this.weightedValues(block, left, own))];
      const scale = guardedWeight(b, guard, unary(b, "exp", b.sub(before, peak), "float32"));
      if (!compensates) return [peak, ...added.map((x, i) => b.fma(state[i], scale, x))];
      const pairs = added.map((x, i) => twoSum(b, b.mul(state[i], scale), b.fma(state[count + i], scale, x)));
      return [peak, ...pairs.map(([sum]) => sum), ...pairs.map(([, error]) => error)];
    });

    const scale = finalScale(c, kernel, this.exchange(total).reduce(b.add));
    const query = b.add(this.top, this.row);
    for (const [i, column] of places.entries()) {
      const point = [
        [queries.name, query],
        [columns.name, column],
      ] as const;
      c.where(b.and(b.lt(query, c.size(queries.extent)), b.lt(column, c.size(columns.extent))), () =>
        c.atAll(point, () => writeElement(b, 0, "float32", c.size(store.offset), b.mul(sums[i], scale))),
      );
    }
  }

  /** Leaves a block's weights in shared memory. Gives the greatest score so far, and the sum of this thread's weights. */
  private weigh(block: Span, before: Value): [peak: Value, total: Value] {
    const { c, kernel, member, members } = this;
    const { b } = c;
    const { keys, product, score, guard } = kernel;
    const [queries, width] = [kernel.axes[kernel.axes.length - 2], this.tile.sides[1]];
    const head: Span = { axes: product.axes, first: b.word(0) };
    const sides = [{ axes: [queries], first: this.top }, block];
    const factors = sides.map((side, i) => factorOf(c, product.operands[i], side, head));
    this.multiply({ factors, terms: pointsOf(product.axes), type: "f32" });

    const greater = (x: Value, y: Value): Value => b.select(less(b, x, y), y, x);
    const lastKey = c.size(sz.sub(keys.extent, 1));
    const [own] = c.atPoint([queries], b.min(b.add(this.top, this.row), c.size(sz.sub(queries.extent, 1))), () =>
      b.for(member, width, members, [before], (column, [greatest]) => {
        const [sum, key] = [this.read(0, column), b.add(block.first, column)];
        c.accumulator = () => sum;
        const scored = c.atPoint([keys], b.min(key, lastKey), () => lowerExpression(c, score));
        const here = b.select(b.le(key, lastKey), scored, -Infinity);
        this.write(column, here);
        return [greater(greatest, here)];
      }),
    );
    const peak = this.exchange(own).reduce(greater);
    const [total] = b.for(member, width, members, [b.constant("f32", 0)], (column, [sum]) => {
      const weight = unary(b, "exp", b.sub(this.read(this.weights, column), peak), "float32");
      this.write(column, guardedWeight(b, guard, weight));
      return [b.add(sum, weight)];
    });
    c.barrier();
    return [peak, total];
  }

  /** Of a block of keys, for some columns of one tile. */
  private weightedValues(block: Span, left: Value, columns: readonly Value[]): Value[] {
    const { c, kernel, pitch } = this;
    const { b } = c;
    const width = this.tile.sides[1];
    const weights: Factor = {
      runsDeep: true,
      reader(most) {
        const length = most >= QUAD ? QUAD : 1;
        // The last trip of a product fetches a slab that nothing uses.
        const first = (row: Value, key: Value): Value => b.fma(row, pitch, b.add(b.and(key, width - 1), base));
        return {
          length,
          read: (row, key) => readWords(b, "shared", first(row, key), length).map((word) => b.bitcast(word, "f32")),
        };
      },
    };
    const base = this.weights;
    const values = factorOf(c, kernel.store.value, { axes: kernel.axes.slice(-1), first: left }, block);
    this.multiply({ factors: [weights, values], terms: width, type: "f32" });
    const sums = columns.map((column) => this.read(0, column));
    c.barrier();
    return sums;
  }

  private multiply(product: Multiplication): void {
    const { c, tile } = this;
    tile.publish(c, product, tile.accumulate(c, product), c.b.word(0), this.pitch);
  }

  /** What each thread of this query has. A barrier must come before the next exchange. */
  private exchange(x: Value): Value[] {
    const { c, members, slots } = this;
    const { b } = c;
    writeWords(b, "shared", b.add(c.builtin("thread"), slots), [b.bitcast(x, "i32")]);
    c.barrier();
    return readWords(b, "shared", b.fma(this.row, members, slots), members).map((word) => b.bitcast(word, "f32"));
  }

  /** In this thread's row of the matrix at `base`. */
  private read(base: number, column: Value): Value {
    const { b } = this.c;
    return b.bitcast(readWords(b, "shared", b.fma(this.row, this.pitch, b.add(column, base)), 1)[0], "f32");
  }

  /** In this thread's row of the weights. */
  private write(column: Value, x: Value): void {
    const { b } = this.c;
    writeWords(b, "shared", b.fma(this.row, this.pitch, b.add(column, this.weights)), [b.bitcast(x, "i32")]);
  }
}
