/**
 * Random steps that are chains of piecewise linear functions. Such a chain has a derivative with a known bound, and gives
 * the same NaN and infinities in any order of summing. So one step differentiates it, and another poisons it.
 */

import { isHalf } from "../../../src/graph/dtype.ts";
import * as sz from "../../../src/graph/size.ts";
import { pushForward } from "../../../src/transforms/jvp.ts";
import { pullBack } from "../../../src/transforms/vjp.ts";
import { Draft, epsilonOf, INPUT_BOUND, isExact, type Step, type Term } from "./draft.ts";
import { gather, indexed, scatter, shuffle } from "./layout.ts";

/** A result, and a bound on the sum of the magnitudes in any row or column of its Jacobian. */
type Link = (d: Draft, x: Term) => [result: Term, gain: number];

/** Keeps every sum of a chain exact. */
const BOUND = 64;
const MAX_TRIPS = 3;

const other = (d: Draft, { value }: Term): Term => d.limited(d.operand(value.dtype, value.shape, true), INPUT_BOUND);

function chain(d: Draft, start: Term, links: readonly Link[], length: number): ReturnType<Link> {
  let [x, gain] = [start, 1];
  for (let left = length; left > 0; left--) {
    const fits = x.value.shape.length > 0 && x.value.shape.length < 5;
    const [next, factor] = d.random.pick(fits ? links : SAME_SHAPE)(d, x);
    [x, gain] = [d.limited(next, BOUND), gain * Math.max(factor, 1)];
  }
  return [x, gain];
}

const scale: Link = (d, x) => [
  d.term(d.g.binary("mul", x.value, other(d, x).value), x.bound * INPUT_BOUND),
  INPUT_BOUND,
];

const clip: Link = (d, x) => {
  const limit = other(d, x);
  return [d.mixture(d.g.binary(d.random.pick(["max", "min"]), x.value, limit.value), [x, limit]), 1];
};

const choose: Link = (d, x) => {
  const below = d.g.compare(d.random.pick(["less", "lessEqual", "notEqual"]), x.value, other(d, x).value);
  return [{ ...x, value: d.g.select(below, d.g.unary(d.random.pick(["neg", "abs"]), x.value), x.value) }, 1];
};

const repeat: Link = (d, x) => {
  if (d.depth >= 2) return clip(d, x);
  const trips = d.random.integer(0, MAX_TRIPS);
  const counted = trips === 0 || d.random.chance(0.5);
  let gain = 1;
  d.depth++;
  const { final } = d.g.loop({ limit: counted ? trips : undefined, state: [x.value] }, (trip, [state]) => {
    const [next, factor] = chain(d, d.term(state, Math.max(x.bound, BOUND)), SAME_SHAPE, d.random.integer(1, 2));
    gain = factor ** trips;
    const proceed = counted ? undefined : d.g.compare("less", trip, d.g.full("int32", [], trips - 1));
    return { proceed, state: [next.value] };
  });
  d.depth--;
  return [d.term(final[0], Math.max(x.bound, BOUND)), gain];
};

const either: Link = (d, x) => {
  const total = d.g.reduce("add", x.value, [...x.value.shape.keys()]);
  const arms = [scale, clip].map((link) => () => [link(d, x)[0].value]);
  const [value] = d.g.branch(d.g.compare("less", total, d.g.full(total.dtype, [], 0)), arms[0], arms[1]);
  return [d.term(value, Math.max(x.bound, 1) * INPUT_BOUND), INPUT_BOUND];
};

const SAME_SHAPE: Link[] = [scale, clip, choose, repeat, either];

const along =
  (build: (d: Draft, x: Term, axis: number, length: number) => Term): Link =>
  (d, x) => {
    const axis = d.axis(x);
    const length = d.most(x.value.shape[axis]);
    return [build(d, x, axis, length), length];
  };

const LINKS: Link[] = [
  ...SAME_SHAPE,
  (d, x) => [shuffle(d, x), 1],
  along((d, x, axis, length) => d.sum(d.g.reduce("add", x.value, [axis]), length, x)),
  along((d, x, axis, length) => d.sum(d.g.emit({ kind: "cumulate", fn: "add", axis }, [x.value])[0], length, x)),
  along((d, x, axis) => ({ ...x, value: d.g.emit({ kind: "cumulate", fn: "max", axis }, [x.value])[0] })),
  along((d, x, axis) => ({ ...x, value: d.with("max", d.g.reduce("max", x.value, [axis]), 0) })),
  (d, x) => {
    const access = indexed(d, x);
    const gain = d.most(access.indices.shape[access.axis]);
    return [d.random.pick([gather, scatter])(d, access), gain];
  },
  (d, x) => {
    const axis = d.axis(x);
    const count = sz.max(sz.sub(x.value.shape[axis], 1), 0);
    return [
      { ...x, value: d.g.emit({ kind: "window", axis, count, taps: 2, stride: 1, dilation: 1 }, [x.value])[0] },
      2,
    ];
  },
  (d, x) => {
    const { dtype, shape } = x.value;
    const [rank, depth] = [shape.length, shape[shape.length - 1]];
    const columns = d.fixedSize(d.capacity / d.count(shape.slice(0, -1)) / 2);
    const weights = d.random.pick([d.input, d.constant]).call(d, dtype, [depth, columns]);
    const value = d.g.contract(x.value, [...shape.keys()].with(-1, rank), weights.value, [rank, rank - 1], rank);
    const product = d.sum(value, d.most(depth), { bound: x.bound * INPUT_BOUND, error: 0 });
    return [product, INPUT_BOUND * Math.max(d.most(depth), columns)];
  },
];

/** Whole numbers in a float wide enough for a chain's sums, with sizes that the inputs decide. */
function start(d: Draft): Term {
  const x = d.asFloat(
    d.pick((y) => isExact(y) && !y.value.shape.flatMap(sz.namesOf).some((name) => name.startsWith("_"))),
  );
  return d.limited(isHalf(x.value.dtype) ? d.as(x, "float32") : x, BOUND);
}

const differentiate: Step = (d) => {
  const x = start(d);
  const inner = new Draft(d.random, d.capacity, new Map(d.greatest), []);
  const parameter = inner.g.input(x.value);
  const [y, gain] = chain(inner, { ...x, value: parameter }, LINKS, d.random.integer(1, 4));
  if (!isExact(x) || !isExact(y)) return undefined;
  const graph = inner.g.finish([y.value]);
  const operands = graph.inputs.filter((input) => input !== parameter);
  const ordered = { ...graph, inputs: [parameter, ...operands] };
  const args = [x.value, ...operands.map(({ dtype, shape }) => d.input(dtype, shape).value)];
  const [derivative] = d.random.chance(0.7)
    ? pullBack(d.g, ordered, args, 1, [other(d, y).value]).cotangents
    : pushForward(d.g, ordered, args, [other(d, x).value]).tangents;
  // Ties share a gradient, so its terms need not be whole. No sum of them is longer than the gain.
  const bound = INPUT_BOUND * gain;
  return d.term(derivative, bound, (Math.min(gain, d.capacity) + 8) * epsilonOf(derivative.dtype) * bound);
};

/** Some elements become NaN or infinite, and at the end each kind becomes a number of its own. */
const poison: Step = (d) => {
  const { g, random } = d;
  const x = start(d);
  let { value } = x;
  for (const special of random.shuffled([NaN, Infinity, -Infinity]).slice(random.integer(0, 2))) {
    const hit = g.compare("equal", x.value, g.full(value.dtype, value.shape, random.integer(-4, 4)));
    value = g.select(hit, g.full(value.dtype, value.shape, special), value);
  }
  const [y] = chain(d, { ...x, value }, LINKS, random.integer(1, 3));
  const bounded = d.with("min", d.with("max", y.value, -y.bound - 1), y.bound + 1);
  const marked = g.select(
    g.compare("notEqual", y.value, y.value),
    g.full(value.dtype, y.value.shape, y.bound + 2),
    bounded,
  );
  return isExact(x) && isExact(y) ? d.term(marked, y.bound + 2) : undefined;
};

export const CHAIN_STEPS: [number, Step][] = [
  [2.5, differentiate],
  [2, poison],
];
