/** Random steps with regions, and with sizes that depend on data. */

import type { Value } from "../../../src/graph/graph.ts";
import { LoopOutput } from "../../../src/graph/primitives.ts";
import type { Size } from "../../../src/graph/size.ts";
import * as sz from "../../../src/graph/size.ts";
import { type Draft, isExact, type Step, type Term } from "./draft.ts";
import { combine } from "./elementwise.ts";
import { indexed, scatter } from "./layout.ts";

const MAX_DEPTH = 2;
const MAX_TRIPS = 12;
/** State is whole numbers under this bound, before and after every trip. */
const STATE_BOUND = 8;

/** Takes some random steps. */
export type Grow = (d: Draft, steps: number) => void;

function inRegion<T>(d: Draft, build: () => T): T {
  const outer = d.pool;
  d.pool = [...outer];
  d.depth++;
  const result = build();
  d.depth--;
  d.pool = outer;
  return result;
}

/** Some of the newest work, cut or repeated to a given type. */
function fitted(d: Draft, { dtype, shape }: Value): Term {
  const x = d.pick(isExact);
  if (sz.sameShape(x.value.shape, shape)) return d.as(x, dtype);
  if (d.random.chance(0.5)) return d.operand(dtype, shape, true);
  const { value, bound } = d.as(x, dtype);
  const [has, wants] = [sz.product(value.shape), sz.product(shape)];
  const padding = { kind: "pad", before: [0], after: [sz.max(sz.sub(wants, has), 0)], value: 1 } as const;
  const [flat] = d.g.emit(padding, [d.g.reshape(value, [has])]);
  return d.term(d.g.reshape(d.g.slice(flat, [0], [wants]), shape), Math.max(bound, 1));
}

const predicate = (d: Draft, odds: number): Value => d.g.compare("less", d.digit(), d.g.full("int32", [], odds));

/** 0, 1, … for a length that depends on the data. */
function ramp(d: Draft): Value {
  const length = d.g.cast(d.with("sub", d.digit(), 1), d.random.pick(["int32", "int64", "int8"]));
  const [value] = d.g.emit({ kind: "extent" }, [length]);
  d.greatest.set(sz.keyOf(value.shape[0]), 6);
  return value;
}

const dataSize = (d: Draft): Size => ramp(d).shape[0];

const prefix: Step = (d) => {
  const x = d.pickTensor();
  const [{ shape }, axis] = [x.value, d.axis(x)];
  const length = sz.min(dataSize(d), shape[axis]);
  return {
    ...x,
    value: d.g.slice(
      x.value,
      shape.map(() => 0),
      shape.with(axis, length),
    ),
  };
};

/** The next value of a state. One that resizes gains a row, or loses some. */
function advance(d: Draft, current: Term, others: readonly Term[], axis: number | undefined): Value {
  const { shape } = current.value;
  if (axis !== undefined) {
    if (d.random.chance(0.25))
      return d.g.slice(
        current.value,
        shape.map(() => 0),
        shape.with(axis, sz.floorDiv(shape[axis], 2)),
      );
    const row = d.limited(fitted(d, { ...current.value, shape: shape.with(axis, 1) }), STATE_BOUND);
    return d.g.emit({ kind: "concat", axis }, d.random.shuffled([current.value, row.value]))[0];
  }
  // States that pass through or trade places are where updating in place goes wrong.
  const twins = others.filter(({ value }) => value.dtype === current.value.dtype && sz.sameShape(value.shape, shape));
  if (d.random.chance(0.2)) return d.random.pick(twins).value;
  const update = (): Term =>
    shape.length > 0 && d.random.chance(0.4) ? scatter(d, indexed(d, current)) : combine(d, current);
  const next = d.random.chance(0.6) ? update() : undefined;
  const fits = next && isExact(next) && sz.sameShape(next.value.shape, shape);
  const result = d.limited(fits ? next : fitted(d, current.value), STATE_BOUND);
  d.pool.push(result);
  return result.value;
}

function loop(d: Draft, grow: Grow): Term[] {
  const { g, random } = d;
  const initial = Array.from({ length: random.pick([0, 1, 1, 1, 2, 3]) }, () =>
    d.limited(d.pick(isExact), STATE_BOUND),
  );
  const resized = initial.map((x) => (x.value.shape.length > 0 && random.chance(0.25) ? d.axis(x) : undefined));
  const longest = initial.map(({ value }, i) => d.most(value.shape[resized[i] ?? -1] ?? 0) + MAX_TRIPS);
  const noteSizes = (values: readonly Value[]): Term[] =>
    values.map((value, i) => {
      const axis = resized[i];
      if (axis !== undefined) d.greatest.set(sz.keyOf(value.shape[axis]), longest[i]);
      return d.term(value, STATE_BOUND);
    });
  const short = (x: Term): boolean => d.most(x.value.shape[0]) <= MAX_TRIPS;
  const scanned = Array.from({ length: random.pick([0, 0, 1, 1, 2]) }, () => d.pickTensor(short));
  const limit = scanned.length > 0 || random.chance(0.2) ? undefined : random.chance(0.2) ? dataSize(d) : d.size(5);
  const endless = scanned.length === 0 && limit === undefined;
  const outerSymbols = new Set(d.greatest.keys());

  let emitted: Term[] = [];
  const spec = {
    limit,
    condition: random.chance(0.2) ? predicate(d, 6) : undefined,
    state: initial.map((x) => x.value),
    scanned: scanned.map((x) => x.value),
    resizing: resized.map((axis) => (axis === undefined ? [] : [axis])),
    orders: [0, 1].map(() => random.pick([LoopOutput.Concatenate, LoopOutput.Reverse])),
  };
  const { tripCount, final, collected, node } = g.loop(spec, (trip, values, slices) =>
    inRegion(d, () => {
      const state = noteSizes(values);
      d.pool.push(
        d.term(trip),
        ...random.shuffled([...state, ...slices.map((value, i) => ({ ...scanned[i], value }))]),
      );
      grow(d, random.integer(0, 4));
      const steady = (x: Term): boolean => x.value.shape.flatMap(sz.namesOf).every((name) => outerSymbols.has(name));
      emitted = Array.from({ length: random.pick([initial.length > 0 ? 0 : 1, 1, 2]) }, () => d.pick(steady));
      let proceed = random.chance(0.3) ? predicate(d, 6) : undefined;
      if (endless) proceed = g.compare("less", trip, d.digit());
      const next = state.map((x, i) => advance(d, x, state, resized[i]));
      return { proceed, state: next, emitted: emitted.map((x) => x.value) };
    }),
  );
  const counter = sz.nameOf(tripCount);
  if (counter && !d.greatest.has(counter)) d.greatest.set(counter, MAX_TRIPS);
  const trips = random.chance(0.15) ? [d.term(node.outputs[0])] : [];
  return random.shuffled([...trips, ...noteSizes(final), ...collected.map((value, i) => ({ ...emitted[i], value }))]);
}

function branch(d: Draft, grow: Grow): Term[] {
  const arms: Term[][] = [];
  const arm = (choose: () => Term[]) => (): Value[] =>
    inRegion(d, () => {
      grow(d, d.random.integer(0, 3));
      const terms = choose();
      arms.push(terms);
      return terms.map((x) => x.value);
    });
  const outerSymbols = new Set(d.greatest.keys());
  const another = ({ value }: Term): Term => {
    const free = (size: Size): boolean =>
      d.random.chance(0.15) || !sz.namesOf(size).every((name) => outerSymbols.has(name));
    return fitted(d, { ...value, shape: value.shape.map((size) => (free(size) ? d.size(d.most(size)) : size)) });
  };
  const results = d.g.branch(
    predicate(d, 4),
    arm(() => Array.from({ length: d.random.integer(1, 2) }, () => d.pick())),
    arm(() => arms[0].map(another)),
  );
  return results.map((value, i) => {
    for (const [axis, size] of value.shape.entries()) {
      const most = Math.max(...arms.map((terms) => d.most(terms[i].value.shape[axis])));
      if (value.node?.binds.includes(sz.keyOf(size))) d.greatest.set(sz.keyOf(size), most);
    }
    return d.mixture(
      value,
      arms.map((terms) => terms[i]),
    );
  });
}

export const controlSteps = (grow: Grow): [number, Step][] => [
  [2.5, (d) => (d.depth < MAX_DEPTH ? loop(d, grow) : undefined)],
  [1.5, (d) => (d.depth < MAX_DEPTH ? branch(d, grow) : undefined)],
  [1, prefix],
  [0.3, (d) => d.term(ramp(d))],
];
