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

/** A difference of symbols, such as what is left of an axis, would come to nothing. It is taken to be as large as they are. */
export const nominal = (size: Size): number =>
  Math.max(1, sz.evaluateWith(size, nominalVariable) || Math.min(sz.interval(size)[1], NOMINAL_SYMBOL));

export const nominalPoints = (axes: readonly Axis[]): number => axes.reduce((n, { extent }) => n * nominal(extent), 1);

export const pointsOf = (axes: readonly Axis[]): Size => sz.product(axes.map(({ extent }) => extent));

export const mentions = (index: Size, name: string): boolean => sz.someVariable(index, ({ key }) => key === name);

/** What one step along an axis adds to an index, or undefined if that is not the same everywhere. */
export function strideAlong(index: Size, name: string): Size | undefined {
  const terms = sz.termsOf(index);
  let stride: Size = 0;
  for (let i = 0; i < terms.length; i++) {
    const { coefficient, atoms } = terms[i];
    let moving: sz.Atom | undefined;
    for (let j = 0; j < atoms.length; j++) {
      const atom = atoms[j];
      if (atom.kind === "variable" ? atom.key !== name : !mentions(atom.left, name) && !mentions(atom.right, name))
        continue;
      if (moving !== undefined || atom.kind !== "variable") return undefined;
      moving = atom;
    }
    if (moving === undefined) continue;
    stride = sz.add(stride, sz.mul(sz.product(atoms.filter((atom) => atom !== moving).map(sz.ofAtom)), coefficient));
  }
  return stride;
}

/** The distance that an index moves in the first step along an axis, or if that is none, on average. */
export function nominalStride(index: Size, { name, extent }: Axis): number {
  // An unknown extent that is nominally tiny, as deep in a network, must still show the stride of `i / 2`.
  const steps = Math.max(typeof extent === "number" ? 1 : NOMINAL_SYMBOL - 1, nominal(extent) - 1);
  const at = (position: number): number =>
    sz.evaluateWith(index, (variable) => (variable.key === name ? position : nominalVariable(variable)));
  return Math.abs(at(1) - at(0)) || Math.abs(at(steps) - at(0)) / steps;
}

/** Orders axes so that an index moves least along the last. Those that it ignores keep their places. */
export function byStride(axes: readonly Axis[], index: Size): Axis[] {
  if (axes.length <= 1) return [...axes];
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
