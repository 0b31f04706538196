/** The loops around a kernel's store. The innermost may run vectors, and then ends with one masked vector. */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type Axis, dependsOn, type Expr, type Kernel, type Offload, type Store } from "../../kernel/kernel.ts";
import { OFFLOAD_BLOCK, offloadingUpdate } from "../../kernel/offloads.ts";
import { strideAlong } from "../../kernel/strides.ts";
import type { Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import { hoist, lowerExpression } from "../expression.ts";
import { cast, settle } from "../numbers.ts";
import type { CpuContext } from "./context.ts";
import { forEachLane, laneType } from "./expression.ts";
import { LOOKAHEAD, prefetchIndexedRows } from "./prefetch.ts";
import { paysToVectorize } from "./vectorize.ts";

/** `length` positions of an axis, from `start`. */
export interface Span {
  readonly axis: Axis;
  readonly start: Value;
  readonly length: Value;
  /** A bound on `length`, which may be infinite. */
  readonly greatest: number;
}

/** Whether a kernel's innermost axis runs vectors. */
export function isVectorized({ axes, serial, store }: Kernel, lanes: number): boolean {
  const inner = axes.at(-1);
  if (!inner || inner.name === serial || (store.position && dependsOn(store.position, inner.name))) return false;
  return paysToVectorize(store.value, inner, lanes, strideAlong(store.offset, inner.name) === 1);
}

/** A vectorised span must start at a multiple of the lanes, and have a ragged end only where its axis does. */
export function lowerNest(c: CpuContext, store: Store, spans: readonly Span[], vectorized: boolean): void {
  forEachPoint(c, store, spans, vectorized, () => {
    if (store.position) lowerExpression(c, store.position);
    putValue(c, store, lowerExpression(c, store.value));
  });
}

/** The loops of `lowerNest`, around another body. */
export function forEachPoint(
  c: CpuContext,
  store: Store,
  spans: readonly Span[],
  vectorized: boolean,
  body: () => void,
): void {
  if (spans.length === 0) {
    body();
    return;
  }
  const { b } = c;
  const [{ axis, start, length }, ...inner] = spans;
  const { name } = axis;
  const roots: Expr[] = store.position ? [store.position, store.value] : [store.value];
  for (const root of roots)
    hoist(
      c,
      root,
      spans.map((span) => span.axis.name),
    );
  if (inner.length > 0 || !vectorized) {
    const trip = (): void => {
      const later = (): Value => b.min(b.add(c.variable(name), LOOKAHEAD), c.size(sz.sub(axis.extent, 1)));
      prefetchIndexedRows(c, store, axis, later, inner);
      forEachPoint(c, store, inner, vectorized, body);
    };
    const trips = (from: Value, to: Value): void =>
      void b.for(from, to, 1, [], (i) => c.at(name, b.add(start, i), undefined, trip));
    if (store.offload?.along === name) offloadByBlocks(c, store, store.offload, axis, inner, trips);
    else trips(b.word(0), length);
    return;
  }
  const { lanes } = b.target;
  const ragged: Size = sz.mod(axis.extent, lanes);
  const whole = ragged === 0 ? length : b.and(length, -lanes);
  if (ragged !== axis.extent) b.for(0, whole, lanes, [], (i) => c.at(name, b.add(start, i), { name }, body));
  if (ragged === 0) return;
  b.if(b.lt(whole, length), () => c.at(name, b.add(start, whole), { name, count: c.size(ragged) }, body));
}

/** Runs `trips` over all the updates of a scatter, a block at a time, and offloads after each whole block. */
function offloadByBlocks(
  c: CpuContext,
  store: Store,
  { slot }: Offload,
  { name, extent, index }: Axis,
  inner: readonly Span[],
  trips: (from: Value, to: Value) => void,
): void {
  const { b } = c;
  const count = c.size(extent);
  b.for(0, count, OFFLOAD_BLOCK, [], (first) => {
    const length = b.min(b.sub(count, first), OFFLOAD_BLOCK);
    trips(first, b.add(first, length));
    b.if(b.eq(length, OFFLOAD_BLOCK), () => {
      const chosen = c.at(name, first, undefined, () => c.size(offloadingUpdate(sz.floorDiv(index, OFFLOAD_BLOCK))));
      c.at(name, chosen, undefined, () => lowerOffload(c, store, slot, inner));
    });
  });
}

/** Moves the totals at the current update's destinations to their slots. */
export function lowerOffload(c: CpuContext, store: Store, slot: Expr<"load">, spans: readonly Span[]): void {
  const { buffer, offset, position } = store;
  const { dtype } = buffer;
  const zero: Expr = { kind: "constant", dtype, operands: [], value: -0 };
  forEachPoint(c, { buffer, offset, position, value: zero }, spans, false, () => {
    if (position) lowerExpression(c, position);
    c.store(dtype, c.address(slot.buffer, slot.offset), c.load(dtype, c.address(buffer, offset)));
    c.store(dtype, c.address(buffer, offset), lowerExpression(c, zero));
  });
}

/** Stores a value, or a vector of them, at the current point. */
export function putValue(c: CpuContext, store: Store, value: Value): void {
  const { b, lanes } = c;
  const { offset, companions = [] } = store;
  const { dtype } = store.buffer;
  const put = (x: Value): void => {
    for (const { buffer, combine } of [store, ...companions]) {
      const address = c.address(buffer, offset);
      const joined = combine ? settle(b, binary(b, combine, c.load(dtype, address, c.lanes), x, dtype), dtype) : x;
      c.store(dtype, address, joined, c.lanes?.count);
    }
  };
  const result = lanes ? b.splat(value) : value;
  if (!lanes || strideAlong(offset, lanes.name) === 1) {
    put(result);
    return;
  }
  const [slot, carrier, isMask] = [c.vectorSlot(), laneType(dtype), dtype === "bool"];
  c.store(carrier, slot, isMask ? cast(b, result, dtype, carrier) : result);
  forEachLane(c, lanes, slot, (lane) =>
    put(isMask ? cast(b, c.load(carrier, lane), carrier, dtype) : c.load(carrier, lane)),
  );
}
