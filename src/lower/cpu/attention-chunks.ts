/**
 * Attention of one query, a chunk of keys at a time. It is bound by memory, so the heads that share keys and values take
 * them together, and each is read once. Scratch memory has a row of scores for each head, which then become its weights.
 */

import * as sz from "../../graph/size.ts";
import { type AttentionKernel, type Axis, axis, axisNamed } from "../../kernel/kernel.ts";
import { CHUNK_TRAILER, type ChunkTiling } from "../../kernel/tiling.ts";
import { LOWEST_FLOAT32 } from "../../ops/normalization.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Address, Target, Value } from "../../ssa/ssa.ts";
import { lowerExpression } from "../expression.ts";
import { decay } from "../math/exponential.ts";
import { guardedWeight } from "../softmax.ts";
import { loadVector, shifted } from "./attention-strip.ts";
import { ACCUMULATORS_OFFSET, type CpuContext } from "./context.ts";
import { forEachOf, type Span, spanFrom } from "./span.ts";
import type { Tasks } from "./tasks.ts";

/** One task's work. */
interface Chunk {
  readonly kernel: AttentionKernel;
  readonly tiling: ChunkTiling;
  readonly number: Value;
  readonly keys: Span;
  readonly heads: Span;
  readonly columns: Axis;
}

export function chunkTasks(kernel: AttentionKernel, tiling: ChunkTiling, { lanes }: Target): Tasks {
  const { axes, keys, product } = kernel;
  const { chunkKeys, height } = tiling;
  const heads = tiling.heads === undefined ? axis("head$", 1) : axisNamed(kernel, tiling.heads);
  const [batch, columns] = [axes.slice(0, -1).filter((each) => each !== heads), axes[axes.length - 1]];
  const vectorsPerKey = sz.floorDiv(sz.add(product.axes[0].extent, columns.extent), lanes);
  return {
    grid: [...batch.map(({ extent }) => extent), sz.ceilDiv(keys.extent, chunkKeys), sz.floorDiv(heads.extent, height)],
    cost: sz.product([sz.min(keys.extent, chunkKeys), height, vectorsPerKey]),
    lower(c, task): void {
      const { b } = c;
      const [number, run] = task.slice(batch.length);
      const chunk = {
        kernel,
        tiling,
        number,
        keys: spanFrom(c, keys, b.mul(number, chunkKeys), chunkKeys),
        heads: spanFrom(c, heads, b.mul(run, height), height),
        columns,
      };
      const positions = batch.map(({ name }, i) => [name, task[i]] as const);
      c.atAll(positions, () => {
        multiplyKeys(c, chunk);
        forEachOf(c, chunk.heads, (head) => weigh(c, chunk, head));
        multiplyValues(c, chunk);
      });
    },
  };
}

/** In scratch memory. The head and the key count from the task's first. */
function scoreAt({ b, scratch }: CpuContext, { tiling }: Chunk, head: Value | number, key: Value): Address {
  const pitch = 4 * tiling.chunkKeys;
  const [row, offset] = typeof head === "number" ? [scratch, head * pitch] : [b.fma(head, pitch, scratch), 0];
  return { base: b.add(row, b.shl(key, 2)), offset: ACCUMULATORS_OFFSET + offset };
}

/** In the chunk's partial results, some heads and columns on from the current ones. */
function resultAt(c: CpuContext, { kernel, number, heads, columns }: Chunk, down: number, across: number): Address {
  const { buffer, offset } = kernel.store;
  const moved = sz.substitute(offset, ({ key }) =>
    key === heads.axis.name ? sz.add(heads.axis.index, down) : undefined,
  );
  const address = c.address(buffer, sz.add(moved, across));
  const pitch = 4 * ((columns.extent as number) + CHUNK_TRAILER.length);
  return { base: c.b.fma(number, pitch, address.base), offset: address.offset };
}

function multiplyKeys(c: CpuContext, chunk: Chunk): void {
  const { b } = c;
  const { lanes } = b.target;
  const { keys, heads } = chunk;
  const {
    operands: [query, key],
    axes: [{ name, extent }],
  } = chunk.kernel.product;
  /** A vector of terms for each of `count` keys. */
  const dots = (first: Value, count: number): readonly Value[] =>
    c.at(keys.axis.name, b.add(keys.start, first), undefined, () =>
      b.for(0, c.size(extent), lanes, Array(count).fill(b.constant("f32", 0, true)), (term, sums) =>
        c.at(name, term, { name }, () =>
          sums.map((sum, i) => b.fma(lowerExpression(c, query), lowerExpression(c, shifted(key, [keys.axis, i])), sum)),
        ),
      ),
    );
  const whole = b.and(keys.length, -lanes);
  b.for(0, whole, lanes, [], (first) =>
    forEachOf(c, heads, (head) => b.store("f32", scoreAt(c, chunk, head, first), sumsOfLanes(b, dots(first, lanes)))),
  );
  b.for(whole, keys.length, 1, [], (last) =>
    forEachOf(c, heads, (head) =>
      b.store("f32", scoreAt(c, chunk, head, last), b.reduceLanes(dots(last, 1)[0], b.add)),
    ),
  );
}

/** Lane `i` is the sum of the lanes of vector `i`. Each round folds every two vectors into the alternate runs of one. */
function sumsOfLanes(b: SsaBuilder, vectors: readonly Value[], distance = 1): Value {
  if (vectors.length === 1) return vectors[0];
  const isFirst = b.eq(b.and(b.laneNumbers(), distance), 0);
  const folded = Array.from({ length: vectors.length / 2 }, (_, i) => {
    const [x, y] = vectors.slice(2 * i);
    const crossed = b.operation("swap", "f32", true, [b.select(isFirst, y, x), b.constant("i32", distance)]);
    return b.add(b.select(isFirst, x, y), crossed);
  });
  return sumsOfLanes(b, folded, 2 * distance);
}

/** Turns one head's products into weights, and stores their sum and their peak. */
function weigh(c: CpuContext, chunk: Chunk, head: Value): void {
  const { b } = c;
  const { lanes } = b.target;
  const { kernel, keys, columns } = chunk;
  const { name } = keys.axis;
  const rise = (first: Value, greatest: Value, count?: Value): Value[] => {
    c.accumulator = (): Value => loadVector(c, scoreAt(c, chunk, head, first));
    const score = c.at(name, b.add(keys.start, first), { name, count }, () => lowerExpression(c, kernel.score));
    const within = count ? b.select(b.lt(b.laneNumbers(), b.convert(count, "i32")), score, -Infinity) : score;
    b.store("f32", scoreAt(c, chunk, head, first), within);
    // This passes over a NaN, which reaches the sums through its weight.
    return [b.max(greatest, within)];
  };
  const whole = b.and(keys.length, -lanes);
  const bulk = b.for(0, whole, lanes, [b.constant("f32", LOWEST_FLOAT32, true)], (first, [soFar]) =>
    rise(first, soFar),
  );
  const [peaks] = b.if(
    b.lt(whole, keys.length),
    () => rise(whole, bulk[0], b.sub(keys.length, whole)),
    () => bulk,
  );
  const peak = b.reduceLanes(peaks, b.max);

  const [totals] = b.for(0, keys.length, lanes, [b.constant("f32", 0, true)], (first, [sum]) => {
    const weight = decay(b, b.sub(loadVector(c, scoreAt(c, chunk, head, first)), peak));
    b.store("f32", scoreAt(c, chunk, head, first), guardedWeight(b, kernel.guard, weight));
    return [b.add(sum, weight)];
  });
  c.at(columns.name, c.size(columns.extent), undefined, () => {
    b.store("f32", resultAt(c, chunk, 0, CHUNK_TRAILER.total), b.reduceLanes(totals, b.add));
    b.store("f32", resultAt(c, chunk, 0, CHUNK_TRAILER.peak), peak);
  });
}

function multiplyValues(c: CpuContext, chunk: Chunk): void {
  const { b } = c;
  const { lanes } = b.target;
  const { kernel, keys, heads, columns } = chunk;
  const { height, vectors } = chunk.tiling;
  const multiplyAdd = (key: Value, before: readonly Value[]): Value[] => {
    const sums = [...before];
    const weights = Array.from({ length: height }, (_, head) => b.loadSplat("f32", scoreAt(c, chunk, head, key)));
    for (let i = 0; i < vectors; i++) {
      const value = lowerExpression(c, shifted(kernel.store.value, [columns, i * lanes]));
      for (const [head, weight] of weights.entries())
        sums[head * vectors + i] = b.fma(weight, value, sums[head * vectors + i]);
    }
    return sums;
  };
  const lowerTile = (): void => {
    const sums = b.for(0, keys.length, 1, Array(height * vectors).fill(b.constant("f32", 0, true)), (key, carried) =>
      c.at(keys.axis.name, b.add(keys.start, key), c.lanes, () => multiplyAdd(key, carried)),
    );
    for (const [at, sum] of sums.entries())
      b.store("f32", resultAt(c, chunk, Math.floor(at / vectors), (at % vectors) * lanes), sum);
  };
  c.at(heads.axis.name, heads.start, undefined, () =>
    b.for(0, c.size(columns.extent), vectors * lanes, [], (column) =>
      c.at(columns.name, column, { name: columns.name }, lowerTile),
    ),
  );
}
