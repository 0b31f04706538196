/** A random graph and calls of it, from a seed. */

import type { TensorData } from "../../../src/graph/data.ts";
import { isHalf } from "../../../src/graph/dtype.ts";
import { type Graph, operandsOf, type Value } from "../../../src/graph/graph.ts";
import type { Bindings } from "../../../src/graph/size.ts";
import * as sz from "../../../src/graph/size.ts";
import { Random } from "../../random.ts";
import { CHAIN_STEPS } from "./chains.ts";
import { controlSteps } from "./control.ts";
import { Draft, randomData, SYMBOLS, type Term } from "./draft.ts";
import { ELEMENTWISE_STEPS } from "./elementwise.ts";
import { gather, indexed, LAYOUT_STEPS, scatter } from "./layout.ts";
import { REDUCTION_STEPS } from "./reductions.ts";

export interface Call {
  readonly bindings: Bindings;
  readonly inputs: readonly TensorData[];
}

export interface Sample {
  readonly graph: Graph;
  /** The error allowed in each value that may serve as an output. */
  readonly tolerances: ReadonlyMap<Value, number>;
  readonly calls: readonly Call[];
}

const STEPS = [...ELEMENTWISE_STEPS, ...LAYOUT_STEPS, ...REDUCTION_STEPS, ...CHAIN_STEPS, ...controlSteps(grow)];

function grow(d: Draft, steps: number): void {
  // A term whose allowed error is near its size could hide any fault.
  const telling = ({ value, bound, error }: Term): boolean =>
    error <= Math.max(bound, 1) * (isHalf(value.dtype) ? 0.1 : 1e-3);
  const small = ({ value }: Term): boolean =>
    d.count(value.shape) <= 2 * d.capacity && value.shape.every((size) => sz.keyOf(size).length < 100);
  for (let taken = 0; taken < steps; ) {
    const step = d.random.pick(d.repertoire);
    const terms = [step(d) ?? []].flat().filter((x) => telling(x) && small(x));
    d.pool.push(...terms);
    if (terms.length > 0) taken++;
  }
}

/** A gather or scatter whose indices may be out of range. It is an output, so no device may skip any of them. */
function risky(d: Draft): Term {
  const access = indexed(d);
  const indices = d.with("add", access.indices, d.random.pick([1, -1, 100]));
  return d.random.pick([gather, scatter])(d, { ...access, indices });
}

/** `capacity` is about the most elements in a tensor. A step adds about eight nodes. */
export function generate(seed: number, capacity: number, mostSteps = 12): Sample {
  const random = new Random(seed);
  const longest = Math.ceil(Math.sqrt(capacity) * random.pick([0.2, 0.5, 1]));
  const draw = (rare: number): Bindings =>
    new Map(
      SYMBOLS.map(({ key }) => [key, random.chance(rare) ? random.integer(0, 1) : random.integer(2, longest + 2)]),
    );
  const bindings = [draw(0), draw(0), draw(0.25)];
  const greatest = new Map(SYMBOLS.map(({ key }) => [key, Math.max(...bindings.map((one) => one.get(key) ?? 0))]));

  // Each graph favours a few kinds of step, so that rare ones meet each other often.
  const repertoire = STEPS.flatMap(([weight, step]) =>
    Array(Math.ceil(weight * random.pick([0, 1, 1, 2, 2, 2, 20]))).fill(step),
  );
  const d = new Draft(random, capacity, greatest, repertoire);
  grow(d, random.integer(Math.ceil(0.4 * mostSteps), mostSteps));
  const last = d.pool.slice(-1);
  if (random.chance(0.04)) last.push(risky(d));
  // Whatever would be dead is an output, and so are a few of the values on the way.
  const outputs = [...last, ...d.pool.filter(() => random.chance(0.08))].map((x) => x.value);
  const used = new Set(d.pool.flatMap(({ value }) => ancestorsOf(value)));
  outputs.push(...d.pool.flatMap(({ value }) => (used.has(value) || outputs.includes(value) ? [] : value)));
  const graph = d.g.finish(outputs);

  const tolerances = new Map([...d.pool, ...last].map(({ value, error }) => [value, error]));
  const calls = bindings.map((one) => {
    const sizes = ({ shape }: Value): number[] => shape.map((size) => sz.evaluate(size, one));
    return { bindings: one, inputs: graph.inputs.map((input) => randomData(random, input.dtype, sizes(input))) };
  });
  return { graph, tolerances, calls };
}

function ancestorsOf(value: Value): Value[] {
  const found = new Set(value.node ? operandsOf(value.node) : []);
  for (const { node } of found) for (const operand of node ? operandsOf(node) : []) found.add(operand);
  return [...found];
}
