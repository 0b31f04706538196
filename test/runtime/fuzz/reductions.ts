/** Random steps that add things up: reductions, normalisations, contractions and convolutions. */

import { type DType, isFloat, isHalf } from "../../../src/graph/dtype.ts";
import type { Value } from "../../../src/graph/graph.ts";
import type { Combiner } from "../../../src/graph/primitives.ts";
import type { Size } from "../../../src/graph/size.ts";
import * as sz from "../../../src/graph/size.ts";
import * as ops from "../../../src/ops/index.ts";
import { type Draft, epsilonOf, isExact, type Step, type Term } from "./draft.ts";
import { combine, productOf } from "./elementwise.ts";
import { shuffle } from "./layout.ts";
import { centered, channels, weight } from "./weights.ts";

/** A contraction may do this many multiplications for each element that a tensor may have. */
const WORK_PER_ELEMENT = 40;

const countAlong = (d: Draft, { value }: Term, axes: readonly number[]): number =>
  d.count(axes.map((axis) => value.shape[axis]));

/** Combines up to `count` elements of `x` at a time, by a random combiner. */
function fold(d: Draft, x: Term, count: number, build: (fn: Combiner, x: Value) => Value): Term {
  const fn = d.random.pick(["add", "add", "add", "max", "max", "min", "mul"] as const);
  if (fn === "max" || fn === "min") {
    const value = build(fn, x.value);
    // The identity is infinite, and comes out where there was nothing to combine.
    return isFloat(value.dtype)
      ? { ...x, value: d.with(fn, value, fn === "max" ? -1 : 1), bound: x.bound + 1 }
      : d.term(value);
  }
  if (fn === "add" || !isExact(x)) {
    const addend = d.summable(x, count);
    return d.sum(build("add", addend.value), count, addend);
  }
  // Factors of ±1, or odd ones, neither overflow nor vanish.
  const { value } = d.asNumber(x);
  if (!isFloat(value.dtype)) return d.term(build(fn, d.with("or", value, 1)));
  return d.term(build(fn, d.with("sub", d.with("mul", d.with("min", d.with("max", value, 0), 1), 2), 1)), 1);
}

const reduce: Step = (d) => {
  const x = d.pickTensor();
  const axes = d.axes(x);
  const result = fold(d, x, countAlong(d, x, axes), (fn, value) => d.g.reduce(fn, value, axes));
  if (result.value.dtype !== x.value.dtype || d.random.chance(0.5)) return result;
  // The result goes back over the axes that it came from, as in a normalisation.
  const { shape } = x.value;
  const kept = d.g.reshape(
    result.value,
    shape.map((size, axis) => (axes.includes(axis) ? 1 : size)),
  );
  const spread = d.g.broadcast(kept, shape);
  return [result, d.mixture(d.g.binary(d.random.pick(["max", "min"]), x.value, spread), [x, result])];
};

const cumulate: Step = (d) => {
  const x = d.pickTensor();
  const axis = d.axis(x);
  return fold(d, x, countAlong(d, x, [axis]), (fn, value) => d.g.emit({ kind: "cumulate", fn, axis }, [value])[0]);
};

/** The relative error of a sum of `count` numbers of one sign, and of the few steps around it. */
const roundingOf = (dtype: DType, count: number): number =>
  (8 + count / 2) * epsilonOf(isHalf(dtype) ? "float32" : dtype);

const normalize: Step = (d) => {
  const x = d.limited(d.asFloat(d.pickTensor()), 8);
  const axes = d.axes(x);
  const rounding = roundingOf(x.value.dtype, countAlong(d, x, axes));
  if (d.random.chance(0.5)) return d.term(ops.softmax(d.g, x.value, axes), 1, 2 * x.error + rounding);
  // With an epsilon of 1, equal elements do not magnify the error of their mean.
  const value = d.random.pick([ops.layerNorm, ops.rmsNorm])(d.g, x.value, axes, { epsilon: 1 });
  return d.term(value, 2 * x.bound, 4 * (x.error + rounding * (x.bound + 1)));
};

/** An operand whose products with weights can be summed `count` at a time. Some are quantised first. */
function factor(d: Draft, x: Term, count: number): Term {
  if (!isExact(x) || d.random.chance(0.75)) return d.summable(d.limited(d.asNumber(x), 16), 16 * count);
  const levels = d.with("mul", d.as(x, d.random.pick(["int8", "uint8"])).value, 51);
  return d.term(centered(d, levels));
}

/** By a constant for each channel, as a bias or a batch norm is. */
function scaleOrShift(d: Draft, given: Term): Term {
  const x = d.limited(given, isHalf(given.value.dtype) ? 256 : 2 ** 16);
  const { dtype, shape } = x.value;
  const own = d.constant(
    dtype,
    channels(d, shape).map((size) => (typeof size === "number" ? size : 1)),
  );
  const odd = d.g.broadcast(d.with("add", d.with("mul", own.value, 2), 1), shape);
  if (d.random.chance(0.5)) return d.term(d.g.binary("add", x.value, odd), x.bound + 9, x.error);
  return d.term(d.g.binary("mul", x.value, odd), 9 * x.bound, 9 * x.error);
}

function withEpilogue(d: Draft, product: Term): Term[] {
  const terms = [product];
  const next = d.random.pick([combine, scaleOrShift]);
  while (d.random.chance(0.6)) terms.push(next(d, terms[terms.length - 1]));
  return d.random.chance(0.2) ? terms : terms.slice(-1);
}

/** Each axis of the first operand is summed, shared or its own, and the second has up to two of its own. */
const contract: Step = (d) => {
  const picked = d.pick();
  const { shape } = picked.value;
  const plain = d.random.chance(0.5);
  const roles = shape.map((_, axis) => {
    if (plain) return axis === shape.length - 1 ? "summed" : "own";
    return d.random.pick(["summed", "summed", "shared", "own", "own"] as const);
  });
  const having = (role: string): number[] => [...shape.keys()].filter((axis) => roles[axis] === role);
  const [summed, count] = [having("summed"), countAlong(d, picked, having("summed"))];
  const sizes = [...shape];
  const spare = (WORK_PER_ELEMENT * d.capacity) / d.count(shape);
  for (let added = plain ? 1 : d.random.integer(0, 2); added > 0; added--) {
    const room = Math.min(spare, (d.capacity * count) / d.count(shape));
    sizes.push(d.size(room / d.count(sizes.slice(shape.length))));
  }
  const arrange = (axes: number[]): number[] => (plain ? axes : d.random.shuffled(axes));
  const kept = arrange([...sizes.keys()].filter((axis) => !summed.includes(axis)));
  const other = arrange([...sizes.keys()].filter((axis) => roles[axis] !== "own"));
  const labels = (axes: number[]): number[] => axes.map((axis) => [...kept, ...summed].indexOf(axis));

  const x = factor(d, picked, count);
  const y = weight(
    d,
    x.value.dtype,
    other.map((axis) => sizes[axis]),
  );
  const sides = [[x.value, labels([...shape.keys()])] as const, [y.value, labels(other)] as const];
  const [first, second] = d.random.chance(0.75) ? sides : sides.reverse();
  return withEpilogue(d, d.sum(d.g.contract(...first, ...second, kept.length), count, productOf(x, y)));
};

/** A layer of a model: few rows against weights that may be larger than any other tensor. */
const dense: Step = (d) => {
  const [depth, columns] = [0, 1].map(() => d.random.pick([d.fixedSize(260), 2 * d.random.integer(8, 50)]));
  const rows = d.size(
    Math.min(d.capacity / columns, (5 * WORK_PER_ELEMENT * d.capacity) / Math.max(depth * columns, 1)),
  );
  const x = factor(d, d.operand(d.numberDtype(), [rows, depth]), depth);
  const y = weight(d, x.value.dtype, [depth, columns]);
  return withEpilogue(d, d.sum(d.g.contract(x.value, [0, 2], y.value, [2, 1], 2), depth, productOf(x, y)));
};

/** A tensor of [batch, channels, ...space] with no empty spatial axis: often the last one's result, as in a network. */
function image(d: Draft): Term {
  const filled = (size: Size): boolean => sz.provesNonNegative(sz.sub(size, 1));
  const isImage = ({ value: { shape } }: Term): boolean =>
    shape.length >= 3 && shape.length <= 5 && typeof shape[1] === "number" && shape.slice(1).every(filled);
  const found = d.pool.findLast(isImage);
  if (found && d.random.chance(0.8)) return found;
  const shape: Size[] = [d.random.pick([1, 1, 2, d.size(4)]), d.fixedSize(Math.min(65, d.capacity / 30))];
  for (let left = d.random.pick([1, 2, 2, 2, 3]); left > 0; left--) {
    const size = d.size((d.capacity / d.count(shape)) ** (1 / left));
    shape.push(filled(size) ? size : sz.add(size, 1));
  }
  return d.input(d.numberDtype(), shape);
}

function slides(d: Draft, x: Term): { kernel: number[]; options: ops.WindowOptions } {
  const space = x.value.shape.slice(2);
  const kernel = space.map(() => d.random.pick(space.length > 2 ? [1, 2, 3] : [1, 1, 2, 3, 3, 3, 5]));
  const strides = space.map(() => d.random.pick([1, 1, 1, 2, 2, 3]));
  const dilations = space.map(() => d.random.pick([1, 1, 1, 1, 2]));
  const padding = space.map((size, i): [number, number] => {
    const span = (kernel[i] - 1) * dilations[i] + 1;
    const before = d.random.pick([0, span >> 1, span >> 1, span - 1]);
    return [before, Math.max(span - before - sz.interval(size)[0], d.random.pick([0, span >> 1]))];
  });
  return { kernel, options: { strides, dilations, padding: d.random.chance(0.15) ? "same" : padding } };
}

const convolve: Step = (d) => {
  const picked = image(d);
  const { kernel, options } = slides(d, picked);
  const inputs = picked.value.shape[1] as number;
  const groups = d.random.pick([1, 1, 1, 1, inputs, inputs, 2, 3].filter((count) => inputs % count === 0));
  const count = (inputs / groups) * d.count(kernel);
  const room = (Math.min(WORK_PER_ELEMENT / count, 1) * d.capacity * inputs) / d.count(picked.value.shape) / groups;
  const each = groups === inputs && d.random.chance(0.7) ? 1 : d.fixedSize(room);
  const x = factor(d, picked, count);
  const transposed = d.random.chance(0.2);
  const y = weight(d, x.value.dtype, [...(transposed ? [inputs, each] : [groups * each, inputs / groups]), ...kernel]);
  const value = transposed
    ? ops.convTranspose(d.g, x.value, y.value, { ...options, padding: undefined, groups })
    : ops.conv(d.g, x.value, y.value, { ...options, groups });
  return withEpilogue(d, d.sum(value, count, productOf(x, y)));
};

const pool: Step = (d) => {
  const x = image(d);
  const { kernel, options } = slides(d, x);
  const plan = ops.planSlides(d.g, "pool", x.value, kernel, { ...options, ceilMode: d.random.chance(0.3) });
  return fold(d, x, d.count(kernel), (fn, value) => ops.reduceWindows(d.g, fn, value, plan));
};

const attend: Step = (d) => {
  const picked = d.pick((x) => x.value.shape.length >= 2 && isExact(x));
  // As in decoding: one query for each head, which fills whole vectors.
  const decodes = d.random.chance(0.3);
  const wide = (): number => d.random.pick([16, 32, 48]);
  const query = decodes
    ? d.input("float32", [d.fixedSize(d.capacity / 300), 1, wide()])
    : d.limited(d.as(picked, "float32"), 4);
  const { shape } = query.value;
  const [batch, depth] = [shape.slice(0, -2), shape[shape.length - 1]];
  const room = d.capacity / d.count(shape.slice(0, -1));
  const keys = sz.add(d.size(Math.min(room, (WORK_PER_ELEMENT * d.capacity) / d.count(shape))), 1);
  // Several heads of queries may share one of keys.
  const heads = typeof batch.at(-1) === "number" ? (batch.at(-1) as number) : 0;
  const group = d.random.pick([1, 2, 3].filter((each) => each === 1 || (heads > 0 && heads % each === 0)));
  const shared = group === 1 ? batch : batch.with(-1, heads / group);
  const key = d.limited(d.operand("float32", [...shared, keys, depth], true), 4);
  const value = weight(d, "float32", [...shared, keys, decodes ? wide() : d.size(Math.min(room, 65))]);
  const allowed = (): Value => d.operand("bool", [...shape.slice(0, -1), keys]).value;
  const hiding = (): Value => ops.where(d.g, allowed(), d.g.full("float32", [], 0), -Infinity);
  const result = ops.attention(d.g, query.value, key.value, value.value, {
    scale: 1 / 8,
    causal: d.random.chance(0.4),
    causalOffset: d.random.pick([0, 0, 5, -3]),
    mask: d.random.pick([() => undefined, allowed, hiding])(),
  });
  const term = d.term(result, value.bound, value.error + 2 * roundingOf("float32", d.most(keys)) * value.bound);
  return d.random.chance(0.5) ? term : shuffle(d, term);
};

export const REDUCTION_STEPS: [number, Step][] = [
  [7, reduce],
  [1.5, cumulate],
  [2.5, normalize],
  [7, contract],
  [3, dense],
  [5, convolve],
  [1.5, pool],
  [2, attend],
];
