/** The loops around a kernel's store. The innermost may run vectors, and then ends with one masked vector. */

import { prefetchIndexedRows } from "#host/lower/cpu/prefetch";
import { present } from "../../error.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import {
  type Axis,
  dependsOn,
  type Expr,
  type Kernel,
  recipientsOf,
  type ScatterKernel,
  serialAxisOf,
} from "../../kernel/kernel.ts";
import { OFFLOAD_BLOCK, offloadingUpdate } from "../../kernel/offloads.ts";
import { strideAlong } from "../../kernel/strides.ts";
import type { Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import { hoist, lowerExpression } from "../expression.ts";
import { cast, settle } from "../numbers.ts";
import type { CpuContext } from "./context.ts";
import { forEachLane, laneType } from "./expression.ts";
import type { Span } from "./span.ts";
import { paysToVectorize, type Vectors } from "./vectorize.ts";

/** Whether a kernel's innermost axis runs vectors. */
export function isVectorized(kernel: Kernel, vectors: Vectors): boolean {
  const { axes, store } = kernel;
  const inner = axes.at(-1);
  if (!inner || inner.name === serialAxisOf(kernel)) return false;
  if (kernel.kind === "scatter" && dependsOn(kernel.position, inner.name)) return false;
  if (
    vectors.isWide &&
    kernel.store.buffer.dtype === "int64" &&
    (kernel.kind === "scan" ? [kernel.fn] : recipientsOf(kernel).map(({ combine }) => combine)).includes("mul")
  )
    return false;
  return paysToVectorize(store.value, inner, vectors, strideAlong(store.offset, inner.name) === 1);
}

/** A vectorised span must start at a multiple of the lanes, and have a ragged end only where its axis does. */
export function lowerNest(c: CpuContext, kernel: Kernel, spans: readonly Span[], vectorized: boolean): void {
  forEachPoint(c, kernel, spans, vectorized, () => {
    if (kernel.kind === "scatter") lowerExpression(c, kernel.position);
    putValue(c, kernel, lowerExpression(c, kernel.store.value));
  });
}

/** The loops of `lowerNest`, around another body. */
export function forEachPoint(
  c: CpuContext,
  kernel: Kernel,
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
  const roots = kernel.kind === "scatter" ? [kernel.position, kernel.store.value] : [kernel.store.value];
  const names = spans.map((span) => span.axis.name);
  for (const root of roots) hoist(c, root, names);
  if (inner.length > 0 || !vectorized) {
    const trip = (): void => {
      const later = (trips: number): Value => b.min(b.add(c.variable(name), trips), c.size(sz.sub(axis.extent, 1)));
      prefetchIndexedRows(c, kernel, axis, later, inner);
      forEachPoint(c, kernel, inner, vectorized, body);
    };
    const trips = (from: Value, to: Value): void =>
      void b.for(from, to, 1, [], (i) => c.at(name, b.add(start, i), undefined, trip));
    if (kernel.kind === "scatter" && kernel.offload?.along === name) offloadByBlocks(c, kernel, axis, inner, trips);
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
  kernel: ScatterKernel,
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
      c.at(name, chosen, undefined, () => lowerOffload(c, kernel, inner));
    });
  });
}

/** Moves the totals at the current update's destinations to their slots. */
export function lowerOffload(c: CpuContext, kernel: ScatterKernel, spans: readonly Span[]): void {
  const { buffer, offset } = kernel.store;
  const { slot } = present(kernel.offload, "offload");
  const { dtype } = buffer;
  const zero: Expr = { kind: "constant", dtype, operands: [], value: -0 };
  const clearing = { ...kernel, store: { buffer, offset, value: zero }, companions: undefined };
  forEachPoint(c, clearing, spans, false, () => {
    lowerExpression(c, kernel.position);
    c.store(dtype, c.address(slot.buffer, slot.offset), c.load(dtype, c.address(buffer, offset)));
    c.store(dtype, c.address(buffer, offset), lowerExpression(c, zero));
  });
}

/** Stores a value, or a vector of them, at the current point. */
export function putValue(c: CpuContext, kernel: Kernel, value: Value): void {
  const { b, lanes } = c;
  const { offset } = kernel.store;
  const { dtype } = kernel.store.buffer;
  const put = (x: Value): void => {
    for (const { buffer, combine } of recipientsOf(kernel)) {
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
  const [slot, carrier, isMask] = [c.vectorSlot(), laneType(dtype, b.target), dtype === "bool"];
  c.store(carrier, slot, isMask ? cast(b, result, dtype, carrier) : result);
  forEachLane(c, lanes, slot, (lane) =>
    put(isMask ? cast(b, c.load(carrier, lane), carrier, dtype) : c.load(carrier, lane)),
  );
}
