/**
 * Kernel expressions on a CPU. What varies along the current vector axis becomes a vector, and all else a scalar.
 * An operation with no vector form is done lane by lane, so any expression can be lowered along any axis.
 */

import { type DType, isFloat } from "../../graph/dtype.ts";
import { identityOf } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { FRAME } from "../../image/frame.ts";
import { mayDrift } from "../../kernel/drift.ts";
import { type Axis, dependsOn, type Expr } from "../../kernel/kernel.ts";
import { strideAlong } from "../../kernel/strides.ts";
import { type Address, laneBytesOf, type Target, type Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import type { Lanes } from "../context.ts";
import { absorb, hoist, lowerExpression, lowerOperation, mayBeEmpty, wrapPosition } from "../expression.ts";
import { cast, registerType, settle } from "../numbers.ts";
import { lowerWideSize } from "../sizes.ts";
import { type Block, boundsWithin, type Range, REDUCTION_BLOCK, sumByBlocks } from "../summation.ts";
import { CpuContext } from "./context.ts";
import { field, writeWord } from "./frame.ts";
import { isVectorizable, operationsIn, paysToVectorize } from "./vectorize.ts";

export class VectorContext extends CpuContext {
  compute(expr: Expr): Value {
    return computeOnLanes(this, expr);
  }
}

function computeOnLanes(c: CpuContext, expr: Expr): Value {
  const lanes = c.lanes && dependsOn(expr, c.lanes.name) ? c.lanes : undefined;
  if (lanes && !isVectorizable(expr, lanes.name, c.b.target)) return laneByLane(c, expr, lanes);
  switch (expr.kind) {
    case "index":
      return lowerIndex(c, expr.size, expr.dtype, lanes);
    case "load":
      return c.load(expr.dtype, c.address(expr.buffer, expr.offset, expr.dtype), lanes);
    case "position":
      return checkPosition(c, expr, lowerExpression(c, expr.operands[0]));
    case "reduce":
      return lowerReduction(c, expr, lanes);
    default:
      return lowerOperation(c, expr);
  }
}

function lowerIndex(c: CpuContext, size: Size, dtype: DType, lanes: Lanes | undefined): Value {
  const { b } = c;
  if (!lanes) return cast(b, lowerWideSize(b, size, c.lookup), "int64", dtype);
  return b.fma(b.laneNumbers(), strideAlong(size, lanes.name) as number, b.convert(c.size(size), "i32"));
}

/** An index out of range ends the kernel's task. The first thread to find one records it. */
function checkPosition(c: CpuContext, expr: Expr<"position">, given: Value): Value {
  const { b, frame } = c;
  const index = cast(b, given, expr.dtype, "int64");
  const size = b.convert(c.size(expr.size), "i64");
  const position = wrapPosition(c, expr, given);
  b.if(b.compare("ule", size, position), () => {
    const earlier = b.atomic("compareExchange", "i32", field(frame, FRAME.fault), 0, c.positions.indexOf(expr) + 1);
    b.if(b.eq(earlier, 0), () => {
      b.store("i64", field(frame, FRAME.faultIndex), index);
      writeWord(b, frame, FRAME.faultSize, size);
    });
    b.return(0);
  });
  c.define(expr.name, b.word(position));
  return position;
}

/** Lanes pass through memory as this dtype. */
export const laneType = (dtype: DType, target: Target): DType =>
  `${isFloat(dtype) ? "float" : "int"}${target.isWide ? 64 : 32}`;

/** Runs `build` once for each lane, with the axis at that lane's position and that lane's place in `slot`. */
export function forEachLane(
  c: CpuContext,
  { name, count }: Lanes,
  slot: Address,
  build: (lane: Address) => void,
): void {
  const { b } = c;
  const first = c.variable(name);
  b.for(0, count ?? b.target.lanes, 1, [], (lane) =>
    c.at(name, b.add(first, lane), undefined, () =>
      build({ base: b.add(slot.base, b.mul(lane, laneBytesOf(b.target))), offset: slot.offset }),
    ),
  );
}

function laneByLane(c: CpuContext, expr: Expr, lanes: Lanes): Value {
  const { b } = c;
  const [slot, carrier, isMask] = [c.vectorSlot(), laneType(expr.dtype, b.target), expr.dtype === "bool"];
  forEachLane(c, lanes, slot, (lane) => {
    const value = lowerExpression(c, expr);
    c.store(carrier, lane, isMask ? cast(b, value, "bool", carrier) : value);
  });
  const vector = c.load(carrier, slot, {});
  return isMask ? cast(b, vector, carrier, "bool") : vector;
}

/** Independent accumulators hide the latency of combining, which matters only where the body is this small. */
const SMALL_BODY = 6;
const INDEPENDENT_ACCUMULATORS = 4;
/** A reduction this short, such as a pooling window's row, is unrolled whole. */
const MAX_UNROLLED_TRIPS = 4;

function lowerReduction(c: CpuContext, expr: Expr<"reduce">, outerLanes: Lanes | undefined): Value {
  const { b } = c;
  const { fn, axes, dtype } = expr;
  const [body] = expr.operands;
  const { lanes: width } = b.target;
  const last = axes[axes.length - 1];
  const rowWise =
    !outerLanes && paysToVectorize(body, last, b.target, true) && !(b.target.isWide && fn === "mul" && !isFloat(dtype));
  const identity = b.constant(registerType(dtype), identityOf(fn, dtype), rowWise || outerLanes !== undefined);
  const combine = (x: Value, y: Value): Value => binary(b, fn, x, y, dtype);
  const copies = operationsIn([body]) <= SMALL_BODY ? INDEPENDENT_ACCUMULATORS : 1;

  const alongRow = ({ name, extent }: Axis, range: Range | undefined, start: Value): Value => {
    const whole = (position: Value, total: Value): Value =>
      c.at(name, position, { name }, () => absorb(c, expr, total));
    const [unrolledEnd, vectorEnd] = [copies * width, width].map((step) => sz.mul(sz.floorDiv(extent, step), step));
    const partials = b.for(
      ...boundsWithin(c, range, 0, unrolledEnd),
      copies * width,
      [start, ...Array(copies - 1).fill(identity)],
      (position, totals) => totals.map((total, copy) => whole(b.add(position, copy * width), total)),
    );
    let total = partials.reduce(combine);
    if (copies > 1) {
      const bounds = boundsWithin(c, range, unrolledEnd, vectorEnd);
      [total] = b.for(...bounds, width, [total], (position, [sum]) => [whole(position, sum)]);
    }
    if (sz.same(vectorEnd, extent)) return total;
    const count = c.size(sz.mod(extent, width));
    const tail = (): Value[] => {
      const within = b.firstLanes(count);
      const last = c.at(name, c.size(vectorEnd), { name, count }, () => absorb(c, expr, total));
      return [b.select(within, last, total)];
    };
    return b.if(range ? b.lt(c.size(vectorEnd), range.end) : b.lt(0, count), tail, () => [total])[0];
  };

  const names = axes.map(({ name }) => name);
  const nest = (block: Block, level: number, start: Value): Value => {
    if (level === axes.length) return absorb(c, expr, start);
    const { name, extent } = axes[level];
    hoist(c, body, names.slice(level));
    if (rowWise && level === axes.length - 1) return alongRow(axes[level], block[level], start);
    const trip = (position: Value, total: Value): Value =>
      c.at(name, position, outerLanes, () => nest(block, level + 1, total));
    if (level === axes.length - 1 && typeof extent === "number" && extent <= MAX_UNROLLED_TRIPS && copies > 1) {
      return Array.from({ length: extent }, (_, i) => b.word(i)).reduce(
        (total, position) => trip(position, total),
        start,
      );
    }
    const bounds = boundsWithin(c, block[level], 0, extent);
    return b.for(...bounds, 1, [start], (position, [total]) => [trip(position, total)])[0];
  };

  const extents = axes.map(({ extent }) => extent);
  const step = rowWise ? copies * width : 1;
  const all = (): Value => {
    const trips = sz.product(extents.with(-1, sz.ceilDiv(last.extent, step)));
    if (!mayDrift(fn, dtype, trips, REDUCTION_BLOCK)) return nest([], 0, identity);
    hoist(c, body, names);
    const blocking = { extents, trips: REDUCTION_BLOCK, step };
    const sumOf = (block: Block): Value => c.scoped(() => nest(block, 0, identity));
    const byBlocks = (): Value[] => [sumByBlocks(c, blocking, identity, sumOf)];
    // A short row of a small body takes less time than setting up a block, and its own copy of the loops is small.
    const mayBeShort = rowWise && copies > 1 && axes.length === 1 && sz.interval(trips)[0] <= 1;
    const isShort = mayBeShort ? b.le(c.size(trips), REDUCTION_BLOCK) : b.constant("bool", 0);
    return b.if(isShort, () => [sumOf([])], byBlocks)[0];
  };
  const guarded = (): Value[] => [c.scoped(all)];
  const shortest = (): Value => extents.map((extent) => c.size(extent)).reduce(b.min);
  const [total] = mayBeEmpty(expr) ? b.if(b.lt(0, shortest()), guarded, () => [identity]) : [all()];
  if (!rowWise) return settle(b, total, dtype);
  if (dtype === "bool") return fn === "max" ? b.any(total) : b.not(b.any(b.not(total)));
  return settle(b, b.reduceLanes(total, combine), dtype);
}
