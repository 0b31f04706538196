/**
 * Skipping the keys that a mask hides from a whole strip. Their weights are exactly 0, but a graph still multiplies by
 * them: 0·∞ is NaN, and so is NaN - ∞. So keys are skipped only after a pass over what they would have met, which costs
 * a few percent of using them, has shown that to be finite.
 */

import * as sz from "../../graph/size.ts";
import type { Axis, Expr } from "../../kernel/kernel.ts";
import type { Value } from "../../ssa/ssa.ts";
import { hoist, lowerExpression } from "../expression.ts";
import { cell, type Strip } from "./attention-strip.ts";
import type { CpuContext } from "./context.ts";
import type { Span } from "./span.ts";

/** No product of a query and a key is greater than the sum of all their squares, which is checked against this. */
const MAX_PRODUCT = 2 ** 100;
/** The exponential of anything less is exactly 0. */
const UNDERFLOW = -256;

/** What a task knows of a block's operands. Its strips share the verdict. */
export const UNCHECKED = 0;
const [MODERATE, EXTREME] = [1, 2];

/**
 * How many of a block's keys a strip must use: all but a run at its end that adds nothing to any result. Also gives the
 * verdict on the block, for the task's `queries`, as it then stands.
 */
export function keysToUse(c: CpuContext, strip: Strip, block: Span, queries: Span, earlier: Value): [Value, Value] {
  const { b } = c;
  const { lanes } = b.target;
  const { kernel, tiling } = strip;
  if (!tiling.masking) return [block.length, earlier];
  const hasVector = b.le(lanes, c.size(block.axis.extent));
  const [seen] = b.if(
    hasVector,
    () => [keysSeen(c, strip, block)],
    () => [block.length],
  );

  const check = (): Value[] => {
    const { operands, axes } = kernel.product;
    let squares = addSquares(c, b.constant("f32", 0, true), kernel.store.value, block, strip.columns.axis);
    if (tiling.masking === "sum") {
      squares = addSquares(c, squares, operands[0], queries, axes[0]);
      squares = addSquares(c, squares, operands[1], block, axes[0]);
    }
    return [b.select(b.any(b.not(b.lt(squares, MAX_PRODUCT / lanes))), b.word(EXTREME), MODERATE)];
  };
  const [verdict] = b.if(b.and(b.lt(seen, block.length), b.eq(earlier, UNCHECKED)), check, () => [earlier]);
  return [b.select(b.eq(verdict, MODERATE), seen, block.length), verdict];
}

/** The keys of a block up to the last to which any query may give a weight. Peaks only rise, so the rest never get one. */
function keysSeen(c: CpuContext, strip: Strip, block: Span): Value {
  const { b } = c;
  const { lanes } = b.target;
  const { kernel, tiling, queries, tables } = strip;
  const { name, extent } = block.axis;
  // With the greatest product, a score that rises with it is at its greatest. With NaN, one that uses it at all is NaN.
  c.accumulator = (): Value => b.constant("f32", tiling.masking === "sum" ? MAX_PRODUCT : Number.NaN, true);
  const end = b.add(block.start, block.length);

  /** Each lane of `latest` is the last key that has been seen in that lane. */
  const scan = (lane: Value, latest: Value): Value => {
    hoist(c, kernel.score, [name]);
    const peak = b.loadSplat("f32", cell(c, strip, tables.peak, undefined, lane));
    return b.for(block.start, end, lanes, [latest], (position, [soFar]) => {
      // The last vector overlaps the one before it.
      const first = b.min(position, c.size(sz.sub(extent, lanes)));
      const greatest = c.at(name, first, { name }, () => lowerExpression(c, kernel.score));
      const keys = b.add(b.laneNumbers(), b.convert(first, "i32"));
      return [b.max(soFar, b.select(b.lt(b.sub(greatest, peak), UNDERFLOW), -1, keys))];
    })[0];
  };
  // The last query goes first, since under a causal mask it sees most. Once the last key is seen, no other can matter.
  const [, latest] = b.loop([queries.length, b.constant("i32", -1, true)], ([left, soFar]) => {
    const lane = b.sub(left, 1);
    const next = c.at(queries.axis.name, b.add(queries.start, lane), undefined, () => scan(lane, soFar));
    const isWhole = b.any(b.eq(next, b.convert(b.sub(end, 1), "i32")));
    return { next: [lane, next], repeat: b.and(b.not(isWhole), b.lt(0, lane)) };
  });
  return b.max(b.sub(b.add(b.word(b.reduceLanes(latest, b.max)), 1), block.start), 0);
}

/** Adds the squares of some whole rows of an operand to the lanes of `start`. */
function addSquares(c: CpuContext, start: Value, element: Expr, rows: Span, { name, extent }: Axis): Value {
  const { b } = c;
  const { lanes } = b.target;
  const ragged = sz.mod(extent, lanes);
  const read = (position: Value, count?: Value): Value =>
    b.splat(c.at(name, position, { name, count }, () => lowerExpression(c, element)));
  const addRow = (total: Value): Value => {
    const [whole, count] = [c.size(sz.sub(extent, ragged)), c.size(ragged)];
    // Each row has a sum of its own, so that the processor can work on several.
    const [sum] = b.for(0, whole, lanes, [b.constant("f32", 0, true)], (position, [partial]) => {
      const x = read(position);
      return [b.fma(x, x, partial)];
    });
    const withTail = (): Value[] => {
      const x = b.select(b.lt(b.laneNumbers(), b.convert(count, "i32")), read(whole, count), 0);
      return [b.fma(x, x, sum)];
    };
    return b.add(total, ragged === 0 ? sum : b.if(b.lt(0, count), withTail, () => [sum])[0]);
  };
  return b.for(0, rows.length, 1, [start], (row, [total]) => [
    c.at(rows.axis.name, b.add(rows.start, row), undefined, () => addRow(total)),
  ])[0];
}
