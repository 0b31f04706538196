/** Reshapes a kernel's loop nests, without changing what it computes, until its indices are as simple as can be. */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import {
  type Axis,
  axis,
  dependsOn,
  expressionsOf,
  indicesOf,
  type Kernel,
  loadsUnder,
  mapExpressions,
  nestsOf,
  productOf,
  serialAxisOf,
} from "./kernel.ts";
import { byStride, dominant, strideAlong } from "./strides.ts";

/** Replaces some axes by others. `indices` gives each old variable in terms of the new ones. */
export interface Reindexing {
  readonly axes: ReadonlyMap<string, readonly Axis[]>;
  readonly indices: ReadonlyMap<string, Size>;
}

const reindexSize = (size: Size, { indices }: Reindexing): Size => sz.substitute(size, ({ key }) => indices.get(key));

const reindexNest = (nest: readonly Axis[], { axes }: Reindexing): Axis[] =>
  nest.flatMap((old) => axes.get(old.name) ?? old);

export function reindex<K extends Kernel>(kernel: K, change: Reindexing): K {
  const mapped = mapExpressions(kernel, (expr) => {
    if (expr.kind === "load") return { ...expr, offset: reindexSize(expr.offset, change) };
    if (expr.kind === "index") return { ...expr, size: reindexSize(expr.size, change) };
    return expr.kind === "reduce" ? { ...expr, axes: reindexNest(expr.axes, change) } : expr;
  });
  const [{ store }, product] = [mapped, productOf(mapped)];
  return {
    ...mapped,
    axes: reindexNest(kernel.axes, change),
    store: { ...store, offset: reindexSize(store.offset, change) },
    ...(product && { product: { ...product, axes: reindexNest(product.axes, change) } }),
  };
}

/** The divisions in some indices whose dividend moves with an axis. */
export function divisionsIn(indices: readonly Size[]): sz.Application[] {
  const found = new Map<string, sz.Application>();
  const visitAtom = (atom: sz.Atom): void => {
    if (atom.kind !== "floorDiv" || !sz.hasIndex(atom.left)) return;
    found.set(atom.key, atom);
    visit(atom.left);
  };
  const visit = (index: Size): void => sz.termsOf(index).forEach(({ atoms }) => void atoms.forEach(visitAtom));
  indices.forEach(visit);
  return [...found.values()];
}

/** Splits axes for as long as that removes divisions: `i / 4` over 12 points is `outer` over 3 × 4. */
export function findSplits(given: readonly Size[], nest: readonly Axis[]): { splits: Reindexing[]; indices: Size[] } {
  const splits: Reindexing[] = [];
  let [indices, axes] = [[...given], [...nest]];
  for (;;) {
    const divisions = divisionsIn(indices);
    const candidates = divisions.flatMap((division) => axes.flatMap((whole) => splitFor(division, whole) ?? []));
    const split = candidates.find(
      (candidate) => divisionsIn(indices.map((index) => reindexSize(index, candidate))).length < divisions.length,
    );
    if (!split) return { splits, indices };
    splits.push(split);
    indices = indices.map((index) => reindexSize(index, split));
    axes = reindexNest(axes, split);
  }
}

function splitFor({ left, right }: sz.Application, whole: Axis): Reindexing | undefined {
  const stride = strideAlong(left, whole.name);
  if (stride === undefined || stride === 0) return undefined;
  const [factor, misfit] = sz.divide(right, typeof stride === "number" ? Math.abs(stride) : stride);
  const [count, leftover] = sz.divide(whole.extent, factor);
  if (misfit !== 0 || leftover !== 0 || factor === 0 || factor === 1 || count === 1) return undefined;
  const part = (suffix: string, extent: Size): Axis => ({
    ...axis(whole.name + suffix, extent),
    whole: whole.whole ?? whole.name,
  });
  const [outer, inner] = [part("o", count), part("i", factor)];
  return {
    axes: new Map([[whole.name, [outer, inner]]]),
    indices: new Map([[whole.name, sz.add(sz.mul(outer.index, factor), inner.index)]]),
  };
}

/** The axis that is neither split nor merged, since its points have an order. */
const orderedAxisOf = (kernel: Kernel): string | undefined =>
  serialAxisOf(kernel) ?? (kernel.kind === "scatter" ? kernel.offload?.along : undefined);

export function splitAxes<K extends Kernel>(kernel: K): K {
  const indices = indicesOf(kernel);
  if (divisionsIn(indices).length === 0) return kernel;
  const free = nestsOf(kernel).flatMap((nest) => nest.filter(({ name }) => name !== orderedAxisOf(kernel)));
  return findSplits(indices, free).splits.reduce<K>(reindex, kernel);
}

/**
 * Orders each nest so that memory is walked in order. The axes that a row's reduction does not depend on go inside,
 * so that it is computed once for the row.
 */
export function orderAxes<K extends Kernel>(kernel: K): K {
  const axes = byStride(kernel.axes, kernel.store.offset);
  if (!expressionsOf(kernel).some(({ kind }) => kind === "reduce")) return { ...kernel, axes };
  const ordered = mapExpressions(kernel, (expr) => {
    if (expr.kind !== "reduce") return expr;
    const offsets = loadsUnder(expr.operands).map(({ offset }) => offset);
    return { ...expr, axes: byStride(expr.axes, dominant(offsets, expr.axes)) };
  });
  const reductions = expressionsOf(ordered).filter(({ kind }) => kind === "reduce");
  const users = ({ name }: Axis): number => reductions.filter((reduction) => dependsOn(reduction, name)).length;
  return { ...ordered, axes: axes.sort((a, b) => users(b) - users(a)) };
}

export const simplifyLoops = <K extends Kernel>(kernel: K): K => mergeAxes(orderAxes(splitAxes(kernel)));

/** Merges each pair of neighbouring axes that every index walks as one, except the axis named `kept`. */
export function mergeAxes<K extends Kernel>(kernel: K, kept?: string): K {
  const indices = indicesOf(kernel);
  const fixed = [orderedAxisOf(kernel), kept];
  for (const nest of nestsOf(kernel)) {
    for (let i = 1; i < nest.length; i++) {
      const [outer, inner] = [nest[i - 1], nest[i]];
      if (fixed.includes(outer.name) || fixed.includes(inner.name)) continue;
      const contiguous = (index: Size): boolean => {
        const [far, near] = [strideAlong(index, outer.name), strideAlong(index, inner.name)];
        return far !== undefined && near !== undefined && sz.same(far, sz.mul(near, inner.extent));
      };
      if (!indices.every(contiguous)) continue;
      const merged = axis(inner.name, sz.mul(outer.extent, inner.extent));
      const axes = new Map([
        [outer.name, []],
        [inner.name, [merged]],
      ]);
      return mergeAxes(
        reindex(kernel, {
          axes,
          indices: new Map([
            [outer.name, 0],
            [inner.name, merged.index],
          ]),
        }),
        kept,
      );
    }
  }
  return kernel;
}
