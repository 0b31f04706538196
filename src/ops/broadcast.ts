/** NumPy's broadcasting, over symbolic sizes. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { equal } from "../graph/condition.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

export const ones = (count: number): number[] => new Array<number>(count).fill(1);

/** The size that two axes broadcast to. Sizes that only the run will tell are taken to be equal, and checked then. */
export function broadcastSize(g: Builder, a: Size, b: Size, message: () => string): Size {
  if (sz.same(a, b) || b === 1) return a;
  if (a === 1) return b;
  if (g.facts.decide(equal(a, b)) !== true) {
    if (g.facts.decide(equal(a, 1))) return b;
    if (g.facts.decide(equal(b, 1))) return a;
  }
  g.require(equal(a, b), message);
  return typeof b === "number" ? b : a;
}

export function broadcastShapes(g: Builder, operation: string, shapes: readonly (readonly Size[])[]): Size[] {
  const message = (): string => `${operation}: cannot broadcast ${shapes.map(sz.formatShape).join(" with ")}`;
  const rank = shapes.reduce((most, shape) => Math.max(most, shape.length), 0);
  return Array.from({ length: rank }, (_, axis) =>
    shapes.map((shape) => shape[axis - rank + shape.length] ?? 1).reduce((a, b) => broadcastSize(g, a, b, message)),
  );
}

export function broadcastTo(g: Builder, x: Value, shape: readonly Size[], operation = "broadcastTo"): Value {
  if (sz.sameShape(x.shape, shape)) return x;
  const message = (): string => `${operation}: cannot broadcast ${formatType(x)} to ${sz.formatShape(shape)}`;
  const added = shape.length - x.shape.length;
  if (added < 0) throw new TensorkilnError("shape", message());
  const spelling = x.shape.map((size, axis) => {
    const target = shape[added + axis];
    if (size === 1 || size === target) return size;
    return (g.facts.decide(equal(size, target)) ?? !g.facts.decide(equal(size, 1))) ? target : 1;
  });
  return g.broadcast(g.reshape(g.conform(x, spelling, message), [...ones(added), ...spelling]), shape);
}

/** Gives all the values one shape. */
export function broadcastAll(g: Builder, operation: string, values: readonly Value[]): Value[] {
  if (values.every(({ shape }) => sz.sameShape(shape, values[0].shape))) return [...values];
  const shapes = values.map((value) => value.shape);
  const shape = broadcastShapes(g, operation, shapes);
  return values.map((value) => broadcastTo(g, value, shape, operation));
}

/** Repeats a vector over `shape`, so that it runs along `axis`. */
export function alongAxis(g: Builder, vector: Value, shape: readonly Size[], axis: number, operation: string): Value {
  const message = (): string =>
    `${operation}: ${formatType(vector)} does not match axis ${axis} of ${sz.formatShape(shape)}`;
  const upright = shape.map((size, i) => (i === axis ? size : 1));
  return g.broadcast(g.reshape(g.conform(vector, [shape[axis]], message), upright), shape);
}

/** Each element's int32 position on one axis. */
export const positions = (g: Builder, shape: readonly Size[], axis: number): Value =>
  alongAxis(g, g.iota("int32", shape[axis]), shape, axis, "positions");
