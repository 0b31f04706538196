/** The tasks of the procedures that sort. Their elements are *records*: int64s that have a key above a position. */

import { CHUNK_KEYS } from "../../graph/routines.ts";
import * as sz from "../../graph/size.ts";
import type { ProcedureKernel } from "../../kernel/kernel.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Address, Target, Value } from "../../ssa/ssa.ts";
import { lowerExpression } from "../expression.ts";
import type { Tasks } from "./tasks.ts";
import { operationsIn } from "./vectorize.ts";

const GREATEST_RECORD = 2n ** 63n - 1n;
/** The records that one task of a merge writes: a power of two. */
const MERGE_BLOCK = 1024;
/** Cycles for each record of a merge, which waits for the comparison before it. */
const MERGE_COST = 10;

const recordAt = (b: SsaBuilder, row: Value, position: Value): Address => ({
  base: b.fma(position, 8, row),
  offset: 0,
});

/**
 * A task writes one block of the result, whichever runs that falls in. So the last passes, which have only a few long runs,
 * are shared among threads as well as the first, and no task is long.
 */
export function mergeTasks(kernel: ProcedureKernel): Tasks {
  const [rows, { extent }] = kernel.axes;
  return {
    grid: [rows.extent, sz.ceilDiv(extent, MERGE_BLOCK)],
    cost: sz.mul(sz.min(extent, MERGE_BLOCK), MERGE_COST),
    lower(c, [row, block]): void {
      const { b } = c;
      const length = c.size(extent);
      const [target, source] = c.addressesOf(kernel).map((base) => b.fma(b.mul(row, length), 8, base));
      const width = b.word(lowerExpression(c, kernel.operands[1]));
      const read = (position: Value): Value => b.load("i64", recordAt(b, source, position));
      const first = b.mul(block, MERGE_BLOCK);
      const end = b.min(b.add(first, MERGE_BLOCK), length);

      b.loop([first], ([start]) => {
        const left = b.and(start, b.mul(width, -2));
        const right = b.min(b.add(left, width), length);
        const rightEnd = b.min(b.add(right, width), length);
        const stop = b.min(rightEnd, end);
        // Of the records that go before `start`, those of the left run end at `split`: the "merge path" of Odeh and others.
        const partner = (position: Value): Value => b.sub(b.add(right, start), position);
        const [lowest, highest] = [b.max(left, partner(rightEnd)), b.min(right, start)];
        const halve = ([low, high]: readonly Value[]): { next: Value[]; repeat: Value } => {
          const middle = b.add(low, b.shr(b.sub(high, low), 1));
          const isBefore = b.le(read(middle), read(b.sub(partner(middle), 1)));
          const next = [b.select(isBefore, b.add(middle, 1), low), b.select(isBefore, high, middle)];
          return { next, repeat: b.lt(next[0], next[1]) };
        };
        const [split] = b.loop([lowest, highest], halve, b.lt(lowest, highest));

        const head = (position: Value, limit: Value): Value =>
          b.select(b.lt(position, limit), read(b.min(position, b.sub(limit, 1))), GREATEST_RECORD);
        // No branch depends on the records, since none could be predicted.
        b.for(start, stop, 1, [split, partner(split)], (position, [i, j]) => {
          const [x, y] = [head(i, right), head(j, rightEnd)];
          const takesLeft = b.le(x, y);
          b.store("i64", recordAt(b, target, position), b.select(takesLeft, x, y));
          return [b.select(takesLeft, b.add(i, 1), i), b.select(takesLeft, j, b.add(j, 1))];
        });
        return { next: [stop], repeat: b.lt(stop, end) };
      });
    },
  };
}

/** A task keeps its chunk's least records in a heap, with the greatest of them on top. Most vectors of keys have none below that. */
export function leastKeysTasks(kernel: ProcedureKernel, { lanes }: Target): Tasks {
  const { axes, operands, shapes, store } = kernel;
  const [[rows, along], [key], [, [kept]]] = [axes, operands, shapes];
  const chunks = sz.ceilDiv(along.extent, CHUNK_KEYS);
  return {
    grid: [sz.min(kept.extent, 1), rows.extent, chunks],
    cost: sz.add(
      sz.ceilDiv(sz.mul(sz.min(along.extent, CHUNK_KEYS), operationsIn([key])), lanes),
      sz.mul(kept.extent, 100),
    ),
    lower(c, [, row, chunk]): void {
      const { b } = c;
      const size = c.size(kept.extent);
      const heap = b.fma(b.mul(b.fma(row, c.size(chunks), chunk), size), 8, c.address(store.buffer, 0).base);
      b.for(0, size, 1, [], (position) =>
        b.store("i64", recordAt(b, heap, position), b.constant("i64", GREATEST_RECORD)),
      );
      const top = (): Value => b.load("i64", { base: heap, offset: 0 });
      const keyAt = (position: Value, isVector: boolean): Value =>
        c.at(along.name, position, isVector ? { name: along.name } : undefined, () => lowerExpression(c, key));
      const offerEach = (from: Value, to: Value): void =>
        void b.for(from, to, 1, [], (position) => {
          const record = b.or(b.shl(b.convert(keyAt(position, false), "i64"), 32), b.convert(position, "i64"));
          b.if(b.lt(record, top()), () => replaceTop(b, heap, size, record));
        });

      const first = b.mul(chunk, CHUNK_KEYS);
      const end = b.add(first, b.min(b.sub(c.size(along.extent), first), CHUNK_KEYS));
      // Once the heap is full, a key that only ties with its top comes later, and loses.
      const full = b.add(first, b.min(size, b.sub(end, first)));
      const ragged = b.add(full, b.and(b.sub(end, full), -lanes));
      c.at(rows.name, row, undefined, () => {
        offerEach(first, full);
        b.for(full, ragged, lanes, [], (position) => {
          const isBelow = b.lt(keyAt(position, true), b.loadSplat("i32", { base: heap, offset: 4 }));
          b.if(b.any(isBelow), () => offerEach(position, b.add(position, lanes)));
        });
        offerEach(ragged, end);
      });
    },
  };
}

/** Drops a heap's greatest record, and moves the hole down to where `record` belongs. */
function replaceTop(b: SsaBuilder, heap: Value, size: Value, record: Value): void {
  const read = (position: Value): Value => b.load("i64", recordAt(b, heap, b.min(position, b.sub(size, 1))));
  b.loop([b.word(0)], ([hole]) => {
    const left = b.fma(hole, 2, 1);
    const [x, y] = [read(left), read(b.add(left, 1))];
    const greater = b.max(x, y);
    const sinks = b.and(b.lt(left, size), b.lt(record, greater));
    b.store("i64", recordAt(b, heap, hole), b.select(sinks, greater, record));
    return { next: [b.select(b.lt(x, y), b.add(left, 1), left)], repeat: sinks };
  });
}
