/**
 * Attention with no score in memory, for every CPU target. The softmax is kept relative to each query's greatest score so
 * far, as in Milakov and Gimelshein's online softmax and in FlashAttention. For each block of keys, a strip of queries
 *
 * 1. drops the keys that its mask hides,
 * 2. multiplies the others by its queries, which it has transposed into scratch memory,
 * 3. turns the products into scores, raises its peaks, and turns the scores into weights,
 * 4. multiplies the values by the weights, and adds that to its rescaled sums.
 */

import { invariant } from "../../error.ts";
import * as sz from "../../graph/size.ts";
import type { AttentionKernel } from "../../kernel/kernel.ts";
import type { StripTiling } from "../../kernel/tiling.ts";
import { LOWEST_FLOAT32 } from "../../ops/normalization.ts";
import type { Address, Target, Value } from "../../ssa/ssa.ts";
import { hoist, lowerExpression } from "../expression.ts";
import { decay } from "../math/exponential.ts";
import { finalScale, guardedWeight } from "../softmax.ts";
import { twoSum } from "../summation.ts";
import { chunkTasks } from "./attention-chunks.ts";
import { keysToUse, UNCHECKED } from "./attention-masks.ts";
import { below, cell, loadVector, multiply, type Strip, tablesOf } from "./attention-strip.ts";
import type { CpuContext } from "./context.ts";
import { forEachOf, type Span, spanFrom, wholeSpan } from "./span.ts";
import type { Tasks } from "./tasks.ts";

export function attentionTasks(kernel: AttentionKernel, target: Target): Tasks {
  const { tiling } = kernel;
  invariant(tiling !== undefined && tiling.kind !== "workgroups", "attention has no tiling for a CPU");
  return tiling.kind === "strips" ? stripTasks(kernel, tiling, target) : chunkTasks(kernel, tiling, target);
}

function stripTasks(kernel: AttentionKernel, tiling: StripTiling, { lanes }: Target): Tasks {
  const { axes, keys, product } = kernel;
  const [batch, [queries, columns]] = [axes.slice(0, -2), axes.slice(-2)];
  const { strips, vectors, sliceColumns } = tiling;
  const width = vectors * lanes;
  const slices = sz.ceilDiv(columns.extent, sliceColumns);
  // Two multiply-adds run in a cycle.
  const cyclesPerVector = sz.floorDiv(sz.add(product.axes[0].extent, sz.min(columns.extent, sliceColumns)), 2);
  return {
    grid: [...batch.map(({ extent }) => extent), slices, sz.ceilDiv(queries.extent, strips * width)],
    cost: sz.product([sz.min(sz.ceilDiv(queries.extent, width), strips), vectors, keys.extent, cyclesPerVector]),
    lower(c, task): void {
      const { b } = c;
      const [slice, run] = task.slice(batch.length);
      const ownColumns = spanFrom(c, columns, b.mul(slice, sliceColumns), sliceColumns);
      const ownQueries = spanFrom(c, queries, b.mul(run, strips * width), strips * width);
      /** Each strip may leave words for the next. */
      const forEachStrip: (words: Value[], build: (strip: Strip, left: readonly Value[]) => Value[] | void) => void = (
        words,
        build,
      ) =>
        b.for(0, ownQueries.length, width, words, (first, left) => {
          const span = spanFrom(c, queries, b.add(ownQueries.start, first), width);
          return build(
            { kernel, tiling, tables: tablesOf(c, tiling, first), queries: span, columns: ownColumns },
            left,
          );
        });
      const positions = batch.map(({ name }, i) => [name, task[i]] as const);
      c.atAll(positions, () => {
        forEachStrip([], (strip) => begin(c, strip));
        b.for(0, c.size(keys.extent), tiling.blockKeys, [], (first) => {
          const block = spanFrom(c, keys, first, tiling.blockKeys);
          forEachStrip([b.word(UNCHECKED)], (strip, [earlier]) => {
            const [length, verdict] = keysToUse(c, strip, block, ownQueries, earlier);
            absorb(c, strip, { ...block, length });
            if (tiling.segmentKeys) endSegment(c, strip, tiling.segmentKeys, b.add(first, block.length));
            return [verdict];
          });
        });
        forEachStrip([], (strip) => storeResults(c, strip));
      });
    },
  };
}

/** Runs `build` for each vector of a row, with the lane at which it starts. */
function forEachVector({ b }: CpuContext, { tiling }: Strip, build: (lane: Value) => void): void {
  b.for(0, tiling.vectors * b.target.lanes, b.target.lanes, [], build);
}

function begin(c: CpuContext, strip: Strip): void {
  const { b } = c;
  const { kernel, tiling, tables, columns } = strip;
  forEachVector(c, strip, (lane) => {
    const fill = (table: Address, row: Value | undefined, literal: number): void =>
      b.store("f32", cell(c, strip, table, row, lane), b.constant("f32", literal, true));
    // The peak starts finite, so that a score of -∞ has a weight of 0 even if it comes first.
    fill(tables.peak, undefined, LOWEST_FLOAT32);
    fill(tables.rescale, undefined, 0);
    b.for(0, b.add(columns.length, 1), 1, [], (row) => fill(tables.sums, row, 0));
  });
  transposeQueries(c, strip, spanFrom(c, kernel.product.axes[0], b.word(0), tiling.sliceDepth));
}

function absorb(c: CpuContext, strip: Strip, keys: Span): void {
  c.b.if(c.b.lt(0, keys.length), () => {
    multiplyKeys(c, strip, keys);
    weigh(c, strip, keys);
    multiplyValues(c, strip, keys);
  });
}

/** Lanes beyond the last query repeat it, since whatever else is there could be slow to multiply. */
function transposeQueries(c: CpuContext, strip: Strip, depth: Span): void {
  const { b } = c;
  const { kernel, tiling, queries, tables } = strip;
  b.for(0, tiling.vectors * b.target.lanes, 1, [], (lane) =>
    c.at(queries.axis.name, b.add(queries.start, b.min(lane, b.sub(queries.length, 1))), undefined, () =>
      forEachOf(c, depth, (row) =>
        b.store("f32", cell(c, strip, tables.queries, row, lane), lowerExpression(c, kernel.product.operands[0])),
      ),
    ),
  );
}

/** Leaves the products of keys and queries in the table of scores. */
function multiplyKeys(c: CpuContext, strip: Strip, keys: Span): void {
  const { b } = c;
  const { kernel, tables } = strip;
  const { sliceDepth } = strip.tiling;
  const [head] = kernel.product.axes;
  const product = { element: kernel.product.operands[1], rows: keys, table: tables.queries, result: tables.scores };
  if (sz.interval(head.extent)[1] <= sliceDepth) {
    multiply(c, strip, { ...product, terms: wholeSpan(c, head), join: (sum) => sum });
    return;
  }
  const depth = c.size(head.extent);
  b.for(0, depth, sliceDepth, [], (start) => {
    const [terms, isFirst] = [spanFrom(c, head, start, sliceDepth), b.eq(start, 0)];
    b.if(b.lt(sliceDepth, depth), () => transposeQueries(c, strip, terms));
    multiply(c, strip, { ...product, terms, join: (sum, earlier) => b.add(sum, b.select(isFirst, 0, earlier())) });
  });
}

/** Turns a block's products into weights, and adds those to their sum. */
function weigh(c: CpuContext, strip: Strip, keys: Span): void {
  const { b } = c;
  const { lanes } = b.target;
  const { kernel, queries, tables } = strip;
  const { score, guard } = kernel;
  const { name, extent } = queries.axis;
  b.for(0, queries.length, lanes, [], (lane) => {
    const at = (table: Address, row?: Value): Address => cell(c, strip, table, row, lane);
    const count = sz.mod(extent, lanes) === 0 ? undefined : b.min(b.sub(queries.length, lane), lanes);
    const oldPeak = loadVector(c, at(tables.peak));
    const [peak] = c.at(name, b.add(queries.start, lane), { name, count }, () => {
      hoist(c, score, [keys.axis.name]);
      return b.for(0, keys.length, 1, [oldPeak], (row, [greatest]) => {
        c.accumulator = (): Value => loadVector(c, at(tables.scores, row));
        const here = c.at(keys.axis.name, b.add(keys.start, row), c.lanes, () => lowerExpression(c, score));
        if (score.kind !== "accumulator") b.store("f32", at(tables.scores, row), here);
        // This passes over a NaN, which reaches the sums through its weight.
        return [b.max(greatest, here)];
      });
    });
    b.store("f32", at(tables.peak), peak);
    const [sum] = b.for(0, keys.length, 1, [b.constant("f32", 0, true)], (row, [partial]) => {
      const weight = decay(b, b.sub(loadVector(c, at(tables.scores, row)), peak));
      b.store("f32", at(tables.scores, row), guardedWeight(b, guard, weight));
      return [b.add(partial, weight)];
    });
    const rescale = guardedWeight(b, guard, decay(b, b.sub(oldPeak, peak)));
    b.store("f32", at(tables.rescale), rescale);
    b.store("f32", at(tables.sums), b.fma(loadVector(c, at(tables.sums)), rescale, sum));
  });
}

function multiplyValues(c: CpuContext, strip: Strip, keys: Span): void {
  const { b } = c;
  const { kernel, columns, tables } = strip;
  const rescale = (vector: number): Value => {
    const { base, offset } = cell(c, strip, tables.rescale);
    return loadVector(c, { base, offset: offset + 4 * vector * b.target.lanes });
  };
  multiply(c, strip, {
    element: kernel.store.value,
    rows: columns,
    terms: keys,
    table: tables.scores,
    result: below(c, strip, tables.sums, 1),
    join: (sum, earlier, vector) => b.fma(earlier(), rescale(vector), sum),
  });
}

/**
 * If a segment ends at the key `end`, moves the sums to the totals, and leaves in their place what that rounds off.
 * After the last key it leaves the totals themselves.
 */
function endSegment(c: CpuContext, strip: Strip, segmentKeys: number, end: Value): void {
  const { b } = c;
  const { kernel, columns, tables } = strip;
  const [isFirst, isLast] = [b.eq(end, segmentKeys), b.eq(end, c.size(kernel.keys.extent))];
  // The sums of the only segment are the totals already.
  const ends = b.select(isLast, b.lt(segmentKeys, end), b.eq(b.arithmetic("urem", end, segmentKeys), 0));
  b.if(ends, () =>
    forEachVector(c, strip, (lane) => {
      const at = (table: Address, row?: Value): Address => cell(c, strip, table, row, lane);
      const peak = loadVector(c, at(tables.peak));
      const rescale = guardedWeight(b, kernel.guard, decay(b, b.sub(loadVector(c, at(tables.totalsPeak)), peak)));
      b.store("f32", at(tables.totalsPeak), peak);
      b.for(0, b.add(columns.length, 1), 1, [], (row) => {
        const earlier = b.select(isFirst, 0, b.mul(loadVector(c, at(tables.totals, row)), rescale));
        const [total, error] = twoSum(b, earlier, loadVector(c, at(tables.sums, row)));
        b.store("f32", at(tables.totals, row), total);
        b.store("f32", at(tables.sums, row), b.select(isLast, total, error));
      });
    }),
  );
}

function storeResults(c: CpuContext, strip: Strip): void {
  const { b } = c;
  const { kernel, queries, columns, tables } = strip;
  const { store } = kernel;
  forEachOf(c, queries, (lane) => {
    const read = (table: Address, row?: Value): Value => b.load("f32", cell(c, strip, table, row, lane));
    const scale = finalScale(c, kernel, read(tables.sums));
    forEachOf(c, columns, (row) =>
      b.store("f32", c.address(store.buffer, store.offset), b.mul(read(below(c, strip, tables.sums, 1), row), scale)),
    );
  });
}
