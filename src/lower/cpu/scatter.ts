/**
 * The tasks of a scatter of whole rows. Each owns a band of the destination, reads all the indices,
 * and applies in order the updates that fall in its band. So no two threads touch one row, no atomics are needed,
 * and the number of bands does not affect the result.
 */

import { prefetchIndexedRows } from "#host/lower/cpu/prefetch";
import { bytesOf } from "../../graph/dtype.ts";
import * as sz from "../../graph/size.ts";
import { THREADS } from "../../image/frame.ts";
import { dependsOn, rootsOf, type ScatterKernel } from "../../kernel/kernel.ts";
import { pointsOf } from "../../kernel/strides.ts";
import type { Address, Target, Value } from "../../ssa/ssa.ts";
import { lowerExpression, wrapPosition } from "../expression.ts";
import { ifOffloading } from "../summation.ts";
import { ACCUMULATORS_OFFSET, type CpuContext } from "./context.ts";
import { isVectorized, lowerNest, lowerOffload } from "./loop-nest.ts";
import { wholeSpan } from "./span.ts";
import type { Tasks } from "./tasks.ts";
import { operationsIn } from "./vectorize.ts";

/** Each band reads every index, so there is only one for each thread, within these bounds. */
const [MIN_BAND_BYTES, MAX_BANDS] = [64 * 1024, 16];
/** The updates that are sifted at a time. Their numbers wait in scratch memory. */
const BATCH = 8192;
/** Cycles to sift one index, and for one row's miss in the cache. */
const [SIFT_COST, ROW_COST] = [3, 40];

export function scattersRows({ axes: [along, ...row], serial, position }: ScatterKernel): boolean {
  return row.length > 0 && along.name === serial && !row.some(({ name }) => dependsOn(position, name));
}

export function scatterTasks(kernel: ScatterKernel, target: Target): Tasks {
  const { lanes } = target;
  const { store, position, offload } = kernel;
  const [along, ...row] = kernel.axes;
  const rowLength = pointsOf(row);
  const pieces = sz.ceilDiv(sz.mul(position.size, rowLength), MIN_BAND_BYTES / bytesOf(store.buffer.dtype));
  const bands = sz.max(1, [pieces, MAX_BANDS, sz.symbol(THREADS, 1)].reduce(sz.min));
  const rowCost = sz.add(sz.ceilDiv(sz.mul(rowLength, operationsIn(rootsOf(kernel))), lanes), ROW_COST);

  const lowerBand = (c: CpuContext, band: Value): void => {
    const { b } = c;
    const height = b.convert(c.size(sz.ceilDiv(position.size, bands)), "i64");
    const first = b.mul(b.convert(band, "i64"), height);
    // The last band takes every index beyond it, so that one out of range is checked and reported.
    const reach = b.select(b.eq(b.add(band, 1), c.size(bands)), b.sub(-1, first), b.sub(height, 1));
    const slot = (number: Value): Address => ({
      base: b.add(c.scratch, b.shl(number, 2)),
      offset: ACCUMULATORS_OFFSET,
    });
    const spans = row.map((axis) => wholeSpan(c, axis));
    const updates = c.size(along.extent);

    b.for(0, updates, BATCH, [], (start) => {
      // Every number is written, and only those in the band are kept: a branch here could not be predicted.
      const [count] = b.for(
        start,
        b.add(start, b.min(b.sub(updates, start), BATCH)),
        1,
        [b.word(0)],
        (update, [kept]) => {
          const index = c.at(along.name, update, undefined, () => lowerExpression(c, position.operands[0]));
          b.store("i32", slot(kept), b.convert(update, "i32"));
          const isOurs = b.compare("ule", b.sub(wrapPosition(c, position, index), first), reach);
          return [b.add(kept, b.select(isOurs, b.word(1), 0))];
        },
      );
      const updateAt = (number: Value): Value => b.word(b.load("i32", slot(number)));
      b.for(0, count, 1, [], (number) => {
        const later = (trips: number): Value => updateAt(b.min(b.add(number, trips), b.sub(count, 1)));
        prefetchIndexedRows(c, kernel, along, later, spans);
        c.at(along.name, updateAt(number), undefined, () => {
          lowerNest(c, kernel, spans, isVectorized(kernel, target));
          if (offload) ifOffloading(c, along, () => lowerOffload(c, kernel, spans));
        });
      });
    });
  };
  return {
    grid: [sz.min(sz.mul(rowLength, along.extent), 1), bands],
    cost: sz.add(sz.mul(along.extent, SIFT_COST), sz.mul(sz.ceilDiv(along.extent, bands), rowCost)),
    lower: (c, [, band]) => lowerBand(c, band),
  };
}
