/** The derivative of each primitive that has no regions, forward and in reverse. */

import type { Builder } from "../graph/builder.ts";
import type { Value } from "../graph/graph.ts";
import type { Op, PlainKind } from "../graph/primitives.ts";
import * as sz from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import { routineDerivative } from "./linear-algebra.ts";
import { BINARY_PARTIALS, cubePartial, UNARY_PARTIALS } from "./partials.ts";
import { recurrence, reductionScale, scatterScales, stepDerivatives } from "./reduction-derivatives.ts";

/** One use of a primitive, in the graph that the derivative is added to. */
export interface Site<K extends PlainKind> {
  readonly g: Builder;
  readonly op: Op<K>;
  readonly inputs: readonly Value[];
  readonly output: Value;
}

/** A tangent or cotangent. Zero is `undefined`, and costs nothing. */
export type Perturbation = Value | undefined;

interface Derivative<K extends PlainKind> {
  /** The result's tangent, given the operands'. */
  forward(site: Site<K>, tangents: readonly Perturbation[]): Perturbation;
  /** The cotangent of operand `i`, given the result's. */
  reverse(site: Site<K>, cotangent: Value, i: number): Perturbation;
}

export const tangentAt = <K extends PlainKind>(site: Site<K>, tangents: readonly Perturbation[]): Perturbation =>
  DERIVATIVES[site.op.kind as K]?.forward(site, tangents);

export const cotangentAt = <K extends PlainKind>(site: Site<K>, cotangent: Value, i: number): Perturbation =>
  DERIVATIVES[site.op.kind as K]?.reverse(site, cotangent, i);

export const zerosLike = (g: Builder, { dtype, shape }: Value): Value => g.full(dtype, shape, 0);

/** A forward rule that adds up what each operand's tangent contributes. */
const summing =
  <K extends PlainKind>(term: Derivative<K>["reverse"]): Derivative<K>["forward"] =>
  (site, tangents) =>
    tangents
      .map((tangent, i) => tangent && term(site, tangent, i))
      .reduce((total, next) => (total && next ? ops.add(site.g, total, next) : (total ?? next)));

const elementwise = <K extends PlainKind>(scale: Derivative<K>["reverse"]): Derivative<K> => ({
  forward: summing(scale),
  reverse: scale,
});

/** A primitive that is linear in all its operands together is its own forward derivative. */
const linear = <K extends PlainKind>(transpose: Derivative<K>["reverse"]): Derivative<K> => ({
  forward: ({ g, op, inputs }, tangents) => {
    const operands = inputs.map((input, i) => tangents[i] ?? zerosLike(g, input));
    return g.emit(op as Op<PlainKind>, operands)[0];
  },
  reverse: transpose,
});

/** `null` marks a primitive that no derivative passes through. */
const DERIVATIVES: { readonly [K in PlainKind]: Derivative<K> | null } = {
  constant: null,
  sizes: null,
  iota: null,
  unary: elementwise(({ g, op, inputs: [x], output }, t) => UNARY_PARTIALS[op.fn]?.(g, t, x, output)),
  binary: elementwise(({ g, op, inputs: [a, b], output }, t, i) => BINARY_PARTIALS[op.fn][i]?.(g, t, a, b, output)),
  compare: null,
  select: elementwise(({ g, inputs: [mask] }, t, i) => (i === 1 ? ops.where(g, mask, t, 0) : ops.where(g, mask, 0, t))),
  cast: linear(({ g, inputs: [x] }, t) => g.cast(t, x.dtype)),
  bitcast: null,
  cube: elementwise(({ g, op: { part }, inputs, output }, t, i) =>
    part === "face" ? undefined : cubePartial(g, t, part, inputs, output, i),
  ),

  reduce: {
    forward: summing(({ g, op, inputs: [x] }, t) => g.reduce("add", reductionScale(g, op, x)(t), op.axes)),
    reverse: ({ g, op, inputs: [x] }, t) =>
      reductionScale(g, op, x)(g.broadcast(ops.unsqueeze(g, t, op.axes), x.shape)),
  },
  cumulate: {
    forward: summing(({ g, op: { fn, axis }, inputs: [x], output }, t) => {
      if (fn === "add") return ops.cumulate(g, fn, t, axis);
      const [carried, entered] = stepDerivatives(g, fn, axis, x, output);
      return recurrence(g, axis, [carried, ops.mul(g, entered, t)], (previous, [factor, own]) => {
        const total = ops.add(g, ops.mul(g, previous, factor), own);
        return [total, total];
      });
    }),
    reverse: ({ g, op: { fn, axis }, inputs: [x], output }, t) => {
      if (fn === "add") return ops.cumulate(g, fn, t, axis, { reverse: true });
      const [carried, entered] = stepDerivatives(g, fn, axis, x, output);
      const backwards = [carried, t].map((value) => ops.flip(g, value, axis));
      const totals = recurrence(g, axis, backwards, (later, [factor, own]) => {
        const total = ops.add(g, later, own);
        return [ops.mul(g, total, factor), total];
      });
      return ops.mul(g, entered, ops.flip(g, totals, axis));
    },
  },
  contract: {
    // Leave to round an operand does not pass to its tangent.
    forward: summing(
      ({ g, op: { mayQuantize, mayRound, ...exact }, inputs }, t, i) => g.emit(exact, inputs.with(i, t))[0],
    ),
    // The same contraction, with the result and operand i in each other's places.
    reverse: ({ g, op: { left, right }, inputs }, t, i) => {
      const [own, other] = i === 0 ? [left, right] : [right, left];
      const order = [...new Set([...own, ...other])];
      const relabel = (labels: readonly number[]): number[] => labels.map((label) => order.indexOf(label));
      const [result, partner] = [relabel([...t.shape.keys()]), relabel(other)];
      return i === 0
        ? g.contract(t, result, inputs[1], partner, own.length)
        : g.contract(inputs[0], partner, t, result, own.length);
    },
  },

  broadcast: linear(({ g, inputs: [x] }, t) => {
    const repeated = [...x.shape.keys()].filter((axis) => !sz.same(x.shape[axis], t.shape[axis]));
    return g.reshape(g.reduce("add", t, repeated), x.shape);
  }),
  reshape: linear(({ g, inputs: [x] }, t) => g.reshape(t, x.shape)),
  transpose: linear(({ g, op: { axes } }, t) =>
    g.transpose(
      t,
      axes.map((_, axis) => axes.indexOf(axis)),
    ),
  ),
  slice: linear(({ g, op: { starts, steps }, inputs: [x] }, t) => {
    if (t.shape.includes(0)) return undefined;
    return x.shape.reduce<Value>((value, size, axis) => unslice(g, value, axis, starts[axis], steps[axis], size), t);
  }),
  window: linear(({ g, op: { axis, count, taps, stride, dilation }, inputs: [x] }, t) => {
    const [position, tap] = [0, 1].map((i) => ops.positions(g, [count, taps], i));
    const sources = ops.flatten(g, ops.add(g, ops.mul(g, position, stride), ops.mul(g, tap, dilation)));
    const values = ops.flatten(g, ops.moveAxis(g, t, -1, axis + 1), axis, axis + 1);
    return ops.indexPut(g, zerosLike(g, x), axis, sources, values, "add", "window");
  }),
  pad: {
    forward: summing(({ g, op }, t) => g.emit({ ...op, value: 0 }, [t])[0]),
    reverse: ({ g, op, inputs: [x] }, t) => g.slice(t, op.before, x.shape),
  },
  concat: linear(({ g, op: { axis }, inputs }, t, i) => {
    const start = sz.sum(inputs.slice(0, i).map(({ shape }) => shape[axis]));
    return ops.narrow(g, t, axis, start, inputs[i].shape[axis]);
  }),

  gather: {
    forward: summing(({ g, op, inputs: [, indices] }, t) => g.emit(op, [t, indices])[0]),
    reverse: ({ g, op, inputs: [x, indices] }, t) =>
      g.emit({ ...op, kind: "scatter", fn: "add" }, [zerosLike(g, x), indices, t])[0],
  },
  scatter: {
    forward: ({ g, op, inputs, output }, [base, , updates]) => {
      const [x, indices, values] = inputs;
      if (op.fn === "replace")
        return g.emit(op, [base ?? zerosLike(g, x), indices, updates ?? zerosLike(g, values)])[0];
      const [scaleBase, scaleUpdates] = scatterScales(g, op, inputs, output);
      const start = base ? scaleBase(base) : zerosLike(g, x);
      return updates ? g.emit({ ...op, fn: "add" }, [start, indices, scaleUpdates(updates)])[0] : start;
    },
    reverse: ({ g, op, inputs, output }, t, i) => {
      const [scaleBase, scaleUpdates] = scatterScales(g, op, inputs, output);
      if (i === 0) return scaleBase(t);
      return scaleUpdates(g.emit({ kind: "gather", axis: op.axis, operation: op.operation }, [t, inputs[1]])[0]);
    },
  },

  extent: null,
  check: null,
  procedure: null,
  routine: {
    forward: (site, tangents) => routineDerivative(site).forward(tangents),
    reverse: (site, t, i) => routineDerivative(site).reverse(t, i),
  },
};

/** Puts a slice's elements back where they came from, among zeros, on an axis of `size`. */
function unslice(g: Builder, t: Value, axis: number, start: sz.Size, step: number, size: sz.Size): Value {
  const length = t.shape[axis];
  if (Math.abs(step) !== 1) {
    const sources = ops.add(g, ops.mul(g, g.iota("int32", length), step), g.size(start, "int32"));
    return ops.indexPut(g, g.full(t.dtype, t.shape.with(axis, size), 0), axis, sources, t, "add", "slice");
  }
  const before = step > 0 ? start : sz.sub(start, sz.sub(length, 1));
  const margins = t.shape.map(
    (_, i): ops.Margin => (i === axis ? [before, sz.sub(sz.sub(size, length), before)] : [0, 0]),
  );
  return ops.pad(g, step > 0 ? t : ops.flip(g, t, axis), margins);
}
