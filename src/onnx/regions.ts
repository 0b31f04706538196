/**
 * ONNX's loops and branches on our regions, which are stricter: they carry only tensors, and must be told in advance
 * which sizes change between trips.
 */

import { TensorkilnError } from "../error.ts";
import type { Builder, LoopSpec } from "../graph/builder.ts";
import { equal } from "../graph/condition.ts";
import type { TensorType, Value } from "../graph/graph.ts";
import { LoopOutput } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import type { OnnxNode } from "./node.ts";
import { widened } from "./precision.ts";
import { append, emptyLike, isListed } from "./sequence.ts";
import { isValue, type OnnxValue } from "./value.ts";

/** The tensors that hold an operand. */
function partsOf(operand: OnnxValue): readonly Value[] {
  if (operand === undefined || isValue(operand)) return operand ? [operand] : [];
  if (isListed(operand)) return operand.items;
  return operand.lengths ? [operand.joined, operand.lengths] : [operand.joined];
}

/** Reassembles tensors into values of the same forms as `models`: tensors, sequences or absent optionals. */
function rebuild(models: readonly OnnxValue[], parts: readonly Value[]): OnnxValue[] {
  const rest = [...parts];
  return models.map((model) => {
    const own = rest.splice(0, partsOf(model).length);
    if (model === undefined || isValue(model)) return own.at(0);
    return isListed(model) ? { ...model, items: own } : { ...model, joined: own[0], lengths: own.at(1) };
  });
}

function formOf(operand: OnnxValue): string {
  if (operand === undefined || isValue(operand)) return operand ? "a tensor" : "nothing";
  if (isListed(operand)) return `a sequence of ${operand.items.length}`;
  return `a sequence ${operand.lengths ? "joined" : "stacked"} on axis ${operand.axis}`;
}

const mismatch = (rule: string, first: OnnxValue, second: OnnxValue): TensorkilnError =>
  new TensorkilnError("unsupported", `${rule}: expected ${formOf(first)}, but got ${formOf(second)}`);

/** One branch or trip may give a 16-bit float as it is stored, and another unrounded, so regions carry both in float32. */
const carried = (g: Builder, operands: readonly OnnxValue[]): OnnxValue[] =>
  operands.map((operand) => widened(g, operand));

export function branch(
  g: Builder,
  condition: Value,
  whenTrue: () => OnnxValue[],
  whenFalse: () => OnnxValue[],
): OnnxValue[] {
  let models: OnnxValue[] = [];
  const parts = g.branch(
    condition,
    () => {
      models = carried(g, whenTrue());
      return models.flatMap(partsOf);
    },
    () =>
      carried(g, whenFalse()).flatMap((result, i) => {
        if (formOf(result) !== formOf(models[i]))
          throw mismatch("both branches must give the same kind of value", models[i], result);
        return partsOf(result);
      }),
  );
  return rebuild(models, parts);
}

export interface OnnxLoop extends Omit<LoopSpec, "state" | "resizing"> {
  readonly state: readonly OnnxValue[];
}

export type OnnxLoopBody = (
  trip: Value,
  state: readonly OnnxValue[],
  slices: readonly Value[],
) => { readonly proceed?: Value; readonly state: readonly OnnxValue[]; readonly emitted: readonly Value[] };

/** What tracing a loop's body has shown so far. */
interface Findings {
  /** The initial state, with each sequence that grows in a form that can. */
  readonly state: readonly OnnxValue[];
  /** For each tensor that the loop carries, the axes that change size. */
  readonly resizing: readonly (readonly number[])[];
  /**
   * The emitted values, by position, whose sizes are computed inside the body. Each is carried as two more tensors: all
   * its elements so far, and its latest value, which gives the shape.
   */
  readonly spilled: ReadonlyMap<number, TensorType>;
}

/** Abandons a trace of the body that assumed too much. `revise` runs outside the loop. */
class Retrace {
  readonly revise: () => Findings;

  constructor(revise: () => Findings) {
    this.revise = revise;
  }
}

/** Gives the final state, and then what was emitted. The body is traced until nothing more is found to change. */
export function loop(n: OnnxNode, spec: OnnxLoop, body: OnnxLoopBody): OnnxValue[] {
  let findings: Findings = { state: carried(n.g, spec.state), resizing: [], spilled: new Map() };
  for (;;) {
    try {
      return traceLoop(n, spec, body, findings);
    } catch (thrown) {
      if (!(thrown instanceof Retrace)) throw thrown;
      findings = thrown.revise();
    }
  }
}

function traceLoop(n: OnnxNode, spec: OnnxLoop, body: OnnxLoopBody, findings: Findings): OnnxValue[] {
  const { g } = n;
  const { state, resizing, spilled } = findings;
  const varies = g.facts.watchFresh();
  const own = state.flatMap(partsOf);
  const initial = [
    ...own,
    ...[...spilled.values()].flatMap(({ dtype, shape }) => [g.full(dtype, [0], 0), g.full(dtype, shape, 0)]),
  ];
  const spillOf = (values: readonly Value[], i: number): readonly Value[] =>
    values.slice(own.length + 2 * [...spilled.keys()].indexOf(i));
  const orders = spec.orders?.filter((_, i) => !spilled.has(i));

  const { tripCount, final, collected } = g.loop(
    { ...spec, state: initial, resizing, orders },
    (trip, current, slices) => {
      const result = withTrip(n, trip, () => body(trip, rebuild(state, current), slices));
      for (const [i, next] of result.state.entries()) {
        if (formOf(next) === formOf(state[i])) continue;
        throw new Retrace(() => ({
          state: state.with(i, growable(g, state[i], next, varies)),
          resizing: [],
          spilled: new Map(),
        }));
      }
      const next = carried(g, result.state).flatMap(partsOf);
      for (const i of spilled.keys()) {
        next.push(ops.concat(g, [spillOf(current, i)[0], ops.flatten(g, result.emitted[i])], 0), result.emitted[i]);
      }
      const changing = current.map(({ shape }, i) =>
        [...shape.keys()].filter(
          (axis) =>
            resizing[i]?.includes(axis) || !g.facts.decide(equal(shape[axis], next[i]?.shape[axis] ?? shape[axis])),
        ),
      );
      if (changing.flat().length > resizing.flat().length)
        throw new Retrace(() => ({ ...findings, resizing: changing }));
      const stray = result.emitted.findIndex(({ shape }, i) => !spilled.has(i) && shape.some(varies));
      if (stray >= 0) {
        const { dtype, shape } = result.emitted[stray];
        const blank = { dtype, shape: shape.map((size): Size => (varies(size) ? 0 : size)) };
        throw new Retrace(() => ({ ...findings, spilled: new Map(spilled).set(stray, blank) }));
      }
      return { proceed: result.proceed, state: next, emitted: result.emitted.filter((_, i) => !spilled.has(i)) };
    },
  );

  const rest = [...collected];
  const emitted = Array.from({ length: collected.length + spilled.size }, (_, i) => {
    if (!spilled.has(i)) return rest.shift();
    const [elements, latest] = spillOf(final, i);
    const shape = [tripCount, ...latest.shape];
    const stacked = g.reshape(
      g.conform(elements, [sz.product(shape)], () => "a scan output changes size between trips"),
      shape,
    );
    return spec.orders?.[i] === LoopOutput.Reverse ? ops.flip(g, stacked, 0) : stacked;
  });
  return [...rebuild(state, final), ...emitted];
}

/** A list that a trip lengthens, in the form of a sequence of any length. */
function growable(g: Builder, initial: OnnxValue, next: OnnxValue, varies: (size: Size) => boolean): OnnxValue {
  if (initial === undefined || isValue(initial) || !isListed(initial) || next === undefined || isValue(next)) {
    throw mismatch("a loop must carry the same kind of value on every trip", initial, next);
  }
  return append(g, emptyLike(g, next, varies), initial.items);
}

function withTrip<Result>({ g, folder, surroundings }: OnnxNode, trip: Value, build: () => Result): Result {
  folder.assume(trip, g.extent(trip));
  surroundings.expansion.trips.push(trip);
  try {
    return build();
  } finally {
    surroundings.expansion.trips.pop();
  }
}
