/**
 * Long sums of floats, on every target. Adding term after term to one total drifts, and stalls altogether once the total
 * is 2²⁴ times a float32 term. So a long sum goes by blocks: the usual loops sum one block from zero, and the block's sum
 * joins the total by a compensated addition, which keeps what it rounds off for the next. The error is then that of one
 * block, whatever the length. Blocks follow from the sizes alone, so threads never change a result.
 */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Axis } from "../kernel/kernel.ts";
import { OFFLOAD_BLOCK, offloadingPlace } from "../kernel/offloads.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import type { Value } from "../ssa/ssa.ts";
import type { Context } from "./context.ts";
import { exactSum } from "./math/double-word.ts";
import { isNan, opaque } from "./math/strict.ts";

/** A reduction's accumulator takes this many terms in a block, and so stays within a few ulps. */
export const REDUCTION_BLOCK = 64;

/** The rounded sum, and exactly what it lacks. A sum that is not finite lacks nothing. */
export function twoSum(b: SsaBuilder, x: Value, y: Value): [sum: Value, error: Value] {
  const [sum, error] = exactSum(b, opaque(b, x), opaque(b, y));
  return [sum, b.select(isNan(b, error), 0, error)];
}

/** The positions from `start` up to `end` on one axis. */
export interface Range {
  readonly start: Value;
  readonly end: Value;
}

/** A box within a loop nest: a range of each axis, or undefined where it has the whole axis. */
export type Block = readonly (Range | undefined)[];

export interface Blocking {
  /** Of the nest's axes, outermost first. */
  readonly extents: readonly Size[];
  /** The most trips of the innermost loop in one block. */
  readonly trips: number;
  /** The positions that one such trip covers. Blocks start at multiples of it. */
  readonly step: number;
}

/** Runs `build` for each block of a nest, carrying values from one to the next. An empty nest has an empty block. */
export function forEachBlock(
  c: Context,
  blocking: Blocking,
  initial: readonly Value[],
  build: (block: Block, carried: readonly Value[]) => readonly Value[],
): readonly Value[] {
  const { b } = c;
  const lengths = blockLengths(c, blocking);
  const cut = (block: Block, carried: readonly Value[]): readonly Value[] => {
    if (block.length === lengths.length) return build(block, carried);
    const length = lengths[block.length];
    if (!length) return cut([...block, undefined], carried);
    const extent = c.size(blocking.extents[block.length]);
    const trip = ([start, ...values]: readonly Value[]): { next: Value[]; repeat: Value } => {
      const end = b.add(start, b.min(b.sub(extent, start), length));
      return { next: [end, ...cut([...block, { start, end }], values)], repeat: b.lt(end, extent) };
    };
    return b.loop([b.word(0), ...carried], trip).slice(1);
  };
  return cut([], initial);
}

/** From the innermost axis outward, each takes as much of a block as those inside it have left. */
function blockLengths(c: Context, { extents, trips, step }: Blocking): (Value | undefined)[] {
  const { b } = c;
  let [room, mostTrips] = [b.word(trips), 1];
  const lengths = extents.toReversed().map((extent, depth) => {
    const stride = depth === 0 ? step : 1;
    const own = sz.ceilDiv(extent, stride);
    mostTrips *= sz.interval(own)[1];
    const length = mostTrips <= trips ? undefined : b.mul(room, stride);
    if (depth < extents.length - 1) room = b.div(room, b.max(b.min(c.size(own), room), 1));
    return length;
  });
  return lengths.reverse();
}

export const isFirstBlock = (b: SsaBuilder, block: Block): Value =>
  b.eq(
    block.reduce((any, range) => b.or(any, range?.start ?? 0), b.word(0)),
    0,
  );

/** The total of the sums that `sumOf` gives for the blocks of a nest. Each joins it only when another block follows. */
export function sumByBlocks(c: Context, blocking: Blocking, zero: Value, sumOf: (block: Block) => Value): Value {
  const { b } = c;
  const [total, rest] = forEachBlock(c, blocking, [zero, zero], (block, carried) => {
    const [before, error] = b.if(
      isFirstBlock(b, block),
      () => carried,
      () => twoSum(b, carried[0], carried[1]),
    );
    return [before, b.add(sumOf(block), error)];
  });
  return b.add(total, rest);
}

/**
 * The bounds of a loop over the part of an axis from `from` up to `to`, within a block's range of that axis. A part that
 * does not start at 0 must be a remainder of less than one step, which lies in the last block.
 */
export function boundsWithin(c: Context, range: Range | undefined, from: Size, to: Size): [start: Value, end: Value] {
  if (!range || sz.same(from, to)) return [c.size(from), c.size(to)];
  return [from === 0 ? range.start : c.size(from), c.b.min(c.size(to), range.end)];
}

/** Runs `build` if the current update of a scatter, along this axis, is one that offloads. */
export function ifOffloading(c: Context, { name, index, extent }: Axis, build: () => void): void {
  const { b } = c;
  const block = sz.floorDiv(index, OFFLOAD_BLOCK);
  const distance = b.and(b.sub(c.size(offloadingPlace(block)), c.variable(name)), OFFLOAD_BLOCK - 1);
  b.if(b.eq(distance, 0), () => {
    b.if(b.lt(c.size(block), c.size(sz.floorDiv(extent, OFFLOAD_BLOCK))), () => c.scoped(build));
  });
}
