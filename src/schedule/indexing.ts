/** Layouts as index arithmetic: which element of its operand a node needs for one element of its result. */

import type { Node } from "../graph/graph.ts";
import type { Kind, Op } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Axis, axis } from "../kernel/kernel.ts";

type LayoutKind = "broadcast" | "reshape" | "transpose" | "slice" | "window";

/**
 * What a primitive is to fusion. A `source` has no operands, a `layout` only moves indices, a `map` computes each
 * element from a few others, and an `assembly` is written by several kernels or steps and so is always in memory.
 */
export const ROLES: Readonly<Record<Kind, "source" | "layout" | "map" | "reduce" | "contract" | "assembly">> = {
  constant: "source",
  sizes: "source",
  iota: "source",
  extent: "source",
  broadcast: "layout",
  reshape: "layout",
  transpose: "layout",
  slice: "layout",
  window: "layout",
  unary: "map",
  binary: "map",
  compare: "map",
  select: "map",
  cast: "map",
  bitcast: "map",
  cube: "map",
  gather: "map",
  reduce: "reduce",
  contract: "contract",
  pad: "assembly",
  concat: "assembly",
  scatter: "assembly",
  cumulate: "assembly",
  loop: "assembly",
  branch: "assembly",
  layer: "assembly",
  call: "assembly",
  check: "assembly",
  routine: "assembly",
  procedure: "assembly",
};

/** Names the variables of one kernel, alike for kernels that are alike. */
export class Variables {
  private count = 0;

  /** An axis for each size but 1, and the indices that walk the shape. */
  over(shape: readonly Size[], prefix: string): { axes: Axis[]; indices: Size[] } {
    const all = shape.map((extent) => (extent === 1 ? undefined : axis(`${prefix}$${this.count++}`, extent)));
    return { axes: all.filter((each) => each !== undefined), indices: all.map((each) => each?.index ?? 0) };
  }

  /** A position on an axis, that comes from data. */
  position(size: Size): Axis {
    return axis(`p$${this.count++}`, size);
  }
}

export function layoutIndices({ op, inputs }: Node, indices: readonly Size[]): Size[] {
  const layout = op as Op<LayoutKind>;
  const { shape } = inputs[0];
  switch (layout.kind) {
    case "broadcast":
      return indices.map((index, i) => (shape[i] === 1 ? 0 : index));
    case "transpose":
      return shape.map((_, i) => indices[layout.axes.indexOf(i)]);
    case "slice":
      return indices.map((index, i) => sz.add(layout.starts[i], sz.mul(index, layout.steps[i])));
    case "window": {
      const position = sz.add(
        sz.mul(indices[layout.axis], layout.stride),
        sz.mul(indices[shape.length], layout.dilation),
      );
      return indices.slice(0, -1).with(layout.axis, position);
    }
    case "reshape":
      return reshapeIndices(indices, layout.shape, shape);
  }
}

/** Axes are regrouped only between the points where both shapes have covered the same number of elements. */
function reshapeIndices(indices: readonly Size[], from: readonly Size[], to: readonly Size[]): Size[] {
  const prefixes = (shape: readonly Size[]): string[] => runningProducts(shape).map(sz.keyOf);
  const [fromPrefixes, toPrefixes] = [prefixes(from), prefixes(to)];
  const result: Size[] = [];
  let start = 0;
  for (const [i, prefix] of fromPrefixes.entries()) {
    const end = i === from.length - 1 ? to.length : toPrefixes.indexOf(prefix, result.length) + 1;
    if (end === 0) continue;
    const linear = linearize(indices.slice(start, i + 1), from.slice(start, i + 1));
    result.push(...delinearize(linear, to.slice(result.length, end)));
    start = i + 1;
  }
  return to.map((_, i) => result[i] ?? 0);
}

function runningProducts(sizes: readonly Size[]): Size[] {
  const products: Size[] = [];
  for (const size of sizes) products.push(sz.mul(products.at(-1) ?? 1, size));
  return products;
}

export const linearize = (indices: readonly Size[], shape: readonly Size[]): Size =>
  indices.reduce((linear, index, i) => sz.add(sz.mul(linear, shape[i]), index), 0);

function delinearize(linear: Size, shape: readonly Size[]): Size[] {
  // The first quotient that is left of the whole is 0, since the index is in range.
  const quotients = shape.map((_, i) => sz.floorDiv(linear, sz.product(shape.slice(i + 1))));
  return quotients.map((quotient, i) =>
    shape[i] === 1 ? 0 : i === 0 ? quotient : sz.sub(quotient, sz.mul(quotients[i - 1], shape[i])),
  );
}

/** The axes that a reduction runs over, and its operand's indices. */
export function reduceIndices(
  { op, inputs }: Node<"reduce">,
  outer: readonly Size[],
  variables: Variables,
): { axes: Axis[]; indices: Size[] } {
  const { shape } = inputs[0];
  const inner = variables.over(
    op.axes.map((reduced) => shape[reduced]),
    "k",
  );
  const [kept, reduced] = [[...outer], inner.indices];
  return { axes: inner.axes, indices: shape.map((_, i) => (op.axes.includes(i) ? reduced : kept).shift() as Size) };
}

/** The axes that a contraction sums over, and each operand's indices. */
export function contractIndices(
  { op, inputs }: Node<"contract">,
  outer: readonly Size[],
  variables: Variables,
): { axes: Axis[]; indices: Size[][] } {
  const summed = op.left.filter((label) => label >= op.rank);
  const inner = variables.over(
    summed.map((label) => inputs[0].shape[op.left.indexOf(label)]),
    "k",
  );
  const indexOf = (label: number): Size => (label < op.rank ? outer[label] : inner.indices[summed.indexOf(label)]);
  return { axes: inner.axes, indices: [op.left.map(indexOf), op.right.map(indexOf)] };
}

export const indicesKey = (indices: readonly Size[]): string => indices.map(sz.keyOf).join("|");
