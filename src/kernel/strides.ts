/** How an index moves along an axis: exactly where it is linear, and roughly for choices that affect only speed. */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Axis } from "./kernel.ts";

/**
 * Heuristics take every symbol to have this value. They never see a real call's sizes, so the code, and with it the
 * order of each sum, does not depend on which call came first.
 */
const NOMINAL_SYMBOL = 64;

const nominalVariable = ({ below }: sz.Variable): number => (below === undefined ? NOMINAL_SYMBOL : 0);

export const nominal = (size: Size): number => Math.max(1, sz.evaluateWith(size, nominalVariable));

export const nominalPoints = (axes: readonly Axis[]): number => axes.reduce((n, { extent }) => n * nominal(extent), 1);

export const mentions = (index: Size, name: string): boolean => sz.namesOf(index).includes(name);

/** What one step along an axis adds to an index, or undefined if that is not the same everywhere. */
export function strideAlong(index: Size, name: string): Size | undefined {
  const parts: Size[] = [];
  for (const { coefficient, atoms } of sz.termsOf(index)) {
    const moving = atoms.filter((atom) =>
      atom.kind === "variable" ? atom.key === name : mentions(sz.ofAtom(atom), name),
    );
    if (moving.length === 0) continue;
    if (moving.length > 1 || moving[0].kind !== "variable") return undefined;
    parts.push(sz.product([coefficient, ...atoms.filter((atom) => atom !== moving[0]).map(sz.ofAtom)]));
  }
  return sz.sum(parts);
}

/** The distance that an index moves for each step along an axis, on average, at nominal sizes. */
export function nominalStride(index: Size, { name, extent }: Axis): number {
  const steps = Math.max(1, nominal(extent) - 1);
  const at = (position: number): number =>
    sz.evaluateWith(index, (variable) => (variable.key === name ? position : nominalVariable(variable)));
  return Math.abs(at(steps) - at(0)) / steps;
}

/** Orders axes so that an index moves least along the last. Those that it ignores keep their places. */
export function byStride(axes: readonly Axis[], index: Size): Axis[] {
  const strides = new Map(axes.map((axis) => [axis, nominalStride(index, axis)]));
  const stride = (axis: Axis): number => strides.get(axis) as number;
  const moving = axes.filter((axis) => stride(axis) > 0).sort((a, b) => stride(b) - stride(a));
  return axes.map((axis) => (stride(axis) > 0 ? (moving.shift() as Axis) : axis));
}

/** Of several indices, the one that covers the most points of these axes. */
export function dominant(indices: readonly Size[], axes: readonly Axis[]): Size {
  const coverage = (index: Size): number => nominalPoints(axes.filter(({ name }) => mentions(index, name)));
  return indices.reduce((best, index) => (coverage(index) > coverage(best) ? index : best), 0);
}
