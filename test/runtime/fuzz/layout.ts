/** Random steps that move elements: views, pads, concatenations, gathers and scatters. */

import { type DType, isFloat } from "../../../src/graph/dtype.ts";
import type { Value } from "../../../src/graph/graph.ts";
import type { Size } from "../../../src/graph/size.ts";
import * as sz from "../../../src/graph/size.ts";
import { type Draft, isExact, type Step, type Term } from "./draft.ts";

const MAX_RANK = 6;
const hasRoom = (x: Term): boolean => x.value.shape.length < MAX_RANK;

export const shuffle = (d: Draft, x: Term): Term => ({
  ...x,
  value: d.g.transpose(x.value, d.random.shuffled([...x.value.shape.keys()])),
});

/** Merges a run of axes and splits it again somewhere else, or not at all. */
const reshape: Step = (d) => {
  const x = d.pickTensor(hasRoom);
  const [{ shape }, first] = [x.value, d.axis(x)];
  const run = shape.slice(first, first + d.random.integer(1, 3));
  const whole = sz.product(run);
  const factors = [1, 2, 3, 4, 5, 8, 16, ...run].filter((factor) => factor !== 0 && sz.divide(whole, factor)[1] === 0);
  const factor = d.random.pick(factors);
  const parts = d.random.chance(0.4) ? [whole] : d.random.shuffled([factor, sz.divide(whole, factor)[0]]);
  return { ...x, value: d.g.reshape(x.value, shape.toSpliced(first, run.length, ...parts)) };
};

const broadcast: Step = (d) => {
  const x = d.pick(hasRoom);
  const { shape } = x.value;
  const [axis, size] = [d.random.integer(0, shape.length), d.size(d.capacity / d.count(shape))];
  const upright = d.g.reshape(x.value, shape.toSpliced(axis, 0, 1));
  return { ...x, value: d.g.broadcast(upright, shape.toSpliced(axis, 0, size)) };
};

const slice: Step = (d) => {
  const x = d.pickTensor();
  const axes = d.axes(x);
  const cuts = x.value.shape.map((size, axis) => {
    if (!axes.includes(axis)) return { start: 0, length: size, step: 1 };
    const step = d.random.pick([1, 1, 1, 1, -1, 2, 3, -2]);
    const margin = (): Size => d.random.pick([0, 0, 1, 2, sz.floorDiv(size, 3)]);
    const [skipped, dropped] = d.most(size) < 5 ? [d.most(size) > 1 ? 1 : 0, 0] : [margin(), margin()];
    const length = sz.ceilDiv(sz.max(sz.sub(size, sz.add(skipped, dropped)), 0), Math.abs(step));
    return { start: step > 0 ? skipped : sz.sub(size, sz.add(skipped, 1)), length, step };
  });
  const [starts, shape] = [cuts.map(({ start }) => start), cuts.map(({ length }) => length)];
  return {
    ...x,
    value: d.g.slice(
      x.value,
      starts,
      shape,
      cuts.map(({ step }) => step),
    ),
  };
};

const window: Step = (d) => {
  const x = d.pickTensor(hasRoom);
  const [axis, stride, dilation] = [d.axis(x), d.random.pick([1, 1, 2, 3]), d.random.pick([1, 1, 2])];
  const size = x.value.shape[axis];
  const taps = d.random.chance(0.1) ? sz.ceilDiv(size, 4) : d.random.integer(1, Math.min(4, 1 + (d.most(size) >> 1)));
  const count = sz.max(sz.ceilDiv(sz.sub(size, sz.mul(sz.sub(taps, 1), dilation)), stride), 0);
  return { ...x, value: d.g.emit({ kind: "window", axis, count, taps, stride, dilation }, [x.value])[0] };
};

const pad: Step = (d) => {
  const x = d.pickTensor();
  const axes = d.axes(x);
  const amounts = (): Size[] =>
    x.value.shape.map((_, axis) => (axes.includes(axis) ? d.random.pick([0, 1, 1, 2, d.size(20)]) : 0));
  const op = { kind: "pad", before: amounts(), after: amounts(), value: d.random.pick([0, 0, 1]) } as const;
  return { ...x, value: d.g.emit(op, [x.value])[0], bound: Math.max(x.bound, 1) };
};

const concat: Step = (d) => {
  const x = d.pickTensor();
  const [{ dtype, shape }, axis] = [x.value, d.axis(x)];
  const other = (): Term => d.operand(dtype, d.random.chance(0.5) ? shape : shape.with(axis, d.size(20)));
  const parts = d.random.shuffled([x, ...Array.from({ length: d.random.pick([0, 1, 1, 1, 2, 4]) }, other)]);
  const [value] = d.g.emit(
    { kind: "concat", axis },
    parts.map((part) => part.value),
  );
  return d.mixture(value, parts);
};

/** A tensor with something at every position of an axis, and indices for that axis: some negative, some repeated. */
export function indexed(d: Draft, picked = d.pickTensor()): { x: Term; axis: number; indices: Value } {
  const axis = d.axis(picked);
  const none = picked.value.shape.map(() => 0);
  const filled = sz.provesNonNegative(sz.sub(picked.value.shape[axis], 1));
  const padding = { kind: "pad", before: none, after: none.with(axis, 1), value: 0 } as const;
  const x = filled ? picked : { ...picked, value: d.g.emit(padding, [picked.value])[0] };

  const size = x.value.shape[axis];
  const shape = x.value.shape.with(axis, d.size(d.capacity / d.count(x.value.shape.with(axis, 1))));
  const own = d.random.chance(0.5) ? shape : shape.map((length, i) => (i === axis ? length : 1));
  const narrow: DType[] = d.most(size) < 128 ? ["int8", "uint8", "int16", "uint16"] : [];
  const dtype = d.random.pick<DType>(["int32", "int32", "int64", "int64", "int64", "uint32", "uint64", ...narrow]);
  const scattered = d.with("mul", d.operand(dtype, own).value, 11);
  const inRange = d.g.binary(
    "rem",
    scattered,
    d.g.broadcast(
      d.g.reshape(
        d.g.size(size, dtype),
        own.map(() => 1),
      ),
      own,
    ),
  );
  return { x, axis, indices: d.g.broadcast(inRange, shape) };
}

export const gather = (d: Draft, { x, axis, indices }: ReturnType<typeof indexed>): Term => ({
  ...x,
  value: d.g.emit({ kind: "gather", axis, operation: "take" }, [x.value, indices])[0],
});

export function scatter(d: Draft, { x, axis, indices }: ReturnType<typeof indexed>): Term {
  const { dtype } = x.value;
  const count = d.most(indices.shape[axis]) + 1;
  const adds = dtype !== "bool" && d.random.chance(0.4);
  const products = dtype === "bool" || isFloat(dtype) ? [] : (["mul"] as const);
  const fn = adds ? "add" : d.random.pick(["replace", "replace", "max", "min", ...products] as const);
  let parts = [x, d.operand(dtype, indices.shape)];
  if (adds) parts = parts.map((part) => d.limited(part, Math.max(4, 2 ** 14 / count)));
  const [value] = d.g.emit({ kind: "scatter", axis, fn, operation: "put" }, [parts[0].value, indices, parts[1].value]);
  return adds ? d.sum(value, count, d.mixture(value, parts)) : d.mixture(value, parts);
}

const sort: Step = (d) => {
  const x = d.pickTensor(isExact);
  const routine = { name: "argsort", descending: d.random.chance(0.5) } as const;
  const [indices] = d.g.emit({ kind: "routine", routine }, [x.value]);
  return [d.term(indices), gather(d, { x, axis: x.value.shape.length - 1, indices })];
};

/** A routine whose result's size depends on the data. */
const unique: Step = (d) => {
  const { value } = d.as(d.pickTensor(isExact), "int32");
  const matrix = d.g.reshape(d.with("and", value, 1), [sz.product(value.shape.slice(1)), value.shape[0]]);
  const results = d.g.emit({ kind: "routine", routine: { name: "uniqueRows", sorted: d.random.chance(0.5) } }, [
    matrix,
  ]);
  d.greatest.set(sz.keyOf(results[0].shape[0]), d.most(matrix.shape[0]));
  return results.toReversed().map((result) => d.term(result));
};

export const LAYOUT_STEPS: [number, Step][] = [
  [5, (d) => shuffle(d, d.pickTensor())],
  [5, reshape],
  [2, broadcast],
  [4, slice],
  [2, window],
  [3, pad],
  [3, concat],
  [2.5, (d) => gather(d, indexed(d))],
  [2, (d) => scatter(d, indexed(d))],
  [0.4, sort],
  [0.2, unique],
];
