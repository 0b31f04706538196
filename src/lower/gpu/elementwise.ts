/** The grid of a kernel whose points are independent. Neighbouring threads take neighbouring points, or fours of them. */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import {
  type Axis,
  axis,
  dependsOn,
  type Expr,
  expressionsOf,
  type Kernel,
  type KernelOf,
  positionsOf,
  serialAxisOf,
} from "../../kernel/kernel.ts";
import { pointsOf, strideAlong } from "../../kernel/strides.ts";
import { QUAD } from "../../kernel/tiling.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { hoist, lowerExpression } from "../expression.ts";
import { fullWorkgroup, type Grid, type ShaderContext } from "./context.ts";
import { range, readQuad, writeQuad } from "./memory.ts";
import { lowerStore } from "./store.ts";

/** Quads make the code four times as long. That pays for a large kernel that does little but move memory. */
const [MIN_QUAD_POINTS, MAX_QUAD_EXPRESSIONS] = [16384, 48];

export function pointGrid(kernel: KernelOf<"map" | "scatter">, target: GpuTarget): Grid {
  const [{ axes }, serial] = [kernel, serialAxisOf(kernel)];
  const inner = axes.at(-1);
  if (inner && movesQuads(kernel, inner)) {
    const quads = axis("quad$", sz.ceilDiv(inner.extent, QUAD));
    return gridOver([...axes.slice(0, -1), quads], axes, target, (c) => lowerQuad(c, kernel, inner, quads));
  }
  const along = axes.find(({ name }) => name === serial);
  const free = axes.filter((each) => each !== along);
  return gridOver(free, axes, target, (c) => {
    if (!along) lowerStore(c, kernel);
    else c.b.for(0, c.size(along.extent), 1, [], (i) => c.atPoint([along], i, () => lowerStore(c, kernel)));
  });
}

/** One thread for each point of `free`. */
function gridOver(
  free: readonly Axis[],
  all: readonly Axis[],
  target: GpuTarget,
  lower: (c: ShaderContext) => void,
): Grid {
  const threads = fullWorkgroup(target);
  const count = sz.min(pointsOf(free), pointsOf(all));
  return {
    threads,
    groups: sz.ceilDiv(count, threads),
    counts: [count, ...all.map(({ extent }) => extent)],
    lower(c, group): void {
      const point = c.b.fma(group, threads, c.builtin("thread"));
      c.where(c.b.lt(point, c.size(count)), () => c.atPoint(free, point, () => lower(c)));
    },
  };
}

/** Whether an offset walks along an axis element by element, from a multiple of four. */
const isAligned = (offset: Size, { name, index }: Axis): boolean =>
  strideAlong(offset, name) === 1 && sz.divide(sz.sub(offset, index), QUAD)[1] === 0;

/** A last quad may be ragged if it ends the buffer, which is padded, and if no index is checked in what lies beyond. */
function movesQuads(kernel: Kernel, inner: Axis): boolean {
  const { axes, store } = kernel;
  const pays =
    sz.interval(pointsOf(axes))[1] >= MIN_QUAD_POINTS && expressionsOf(kernel).length <= MAX_QUAD_EXPRESSIONS;
  if (!pays || kernel.kind === "scatter" || !isAligned(store.offset, inner)) return false;
  const fillsBuffer = axes.length === 1 && sz.same(inner.extent, store.buffer.length);
  return sz.divide(inner.extent, QUAD)[1] === 0 || (fillsBuffer && positionsOf(kernel).length === 0);
}

function lowerQuad(c: ShaderContext, kernel: Kernel, inner: Axis, quads: Axis): void {
  const { b } = c;
  const { buffer, offset, value } = kernel.store;
  const first = b.mul(c.variable(quads.name), QUAD);
  const quadAt = (index: Size): Value => c.at(inner.name, first, undefined, () => b.ushr(c.size(index), 2));
  hoist(c, value, [inner.name]);
  // A load by a position that moves along the axis is no quad, whatever its offset says.
  const moving = positionsOf(kernel).filter((position) => dependsOn(position, inner.name));
  const isQuad = (expr: Expr): expr is Expr<"load"> =>
    expr.kind === "load" && isAligned(expr.offset, inner) && !moving.some(({ name }) => dependsOn(expr, name));
  const loaded = expressionsOf(kernel)
    .filter(isQuad)
    .map((load) => ({ load, lanes: readQuad(b, c.bindingOf(load.buffer), load.dtype, quadAt(load.offset)) }));
  const results = range(QUAD).map((lane) =>
    c.at(inner.name, b.add(first, lane), undefined, () => {
      for (const { load, lanes } of loaded) c.remember(load, lanes[lane]);
      return lowerExpression(c, value);
    }),
  );
  writeQuad(b, 0, buffer.dtype, quadAt(offset), results);
}
