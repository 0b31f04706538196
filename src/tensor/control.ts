/** Loops and branches that are traced once and run as generated code. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { atMost } from "../graph/condition.ts";
import { type DType, isBigInt } from "../graph/dtype.ts";
import { formatType, type TensorType, type Value } from "../graph/graph.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import { type Kind, LoopOutput } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import { optionsOf, requireFunction, requireNoMore } from "./arguments.ts";
import { type Closure, traceLambda } from "./lambda.ts";
import { liftMany } from "./lift.ts";
import { type Element, isElement } from "./literal.ts";
import { deviceAmong, toTensor, withScalar } from "./operands.ts";
import { isPlainObject, spell } from "./plain-data.ts";
import { type SizeLike, toSize } from "./size.ts";
import { isTensor, type Tensor, typeOf } from "./tensor.ts";
import { isNumberList } from "./trees/axes.ts";
import { callOnCopy, requireNoClosureOver } from "./trees/copies.ts";
import { flatten } from "./trees/flatten.ts";
import { tensorsLike } from "./trees/matching.ts";
import { isInInstance, type Structure } from "./trees/structure.ts";

/** A tensor whose slices the trips take in turn. A bare tensor is gone over along its first axis. */
export type LoopIterator = Tensor | { readonly tensor: Tensor; readonly axis?: number; readonly reverse?: boolean };

export interface Collect {
  /** First trip first, by default, or last trip first. */
  readonly order?: "concatenate" | "reverse" | LoopOutput.Concatenate | LoopOutput.Reverse;
  /** Where the new axis goes. 0 by default. */
  readonly axis?: number;
  /** Fixes the size of the new axis. Zeros follow the emitted values. */
  readonly length?: SizeLike;
}

export interface LoopOptions<State, Over extends string, Emit extends string> {
  /** A tensor, or a tree of them. */
  readonly init: State;
  readonly count?: SizeLike | bigint | Tensor;
  /** Tested before each trip. */
  readonly while?: (state: State, trip: Tensor) => Tensor | boolean;
  readonly over?: Readonly<Record<Over, LoopIterator>>;
  readonly body: (
    state: State,
    slices: Record<Over, Tensor>,
    trip: Tensor,
  ) => { readonly state: State; readonly emit?: Readonly<Record<Emit, Tensor>> };
  readonly collect?: Readonly<Partial<Record<NoInfer<Emit>, Collect>>>;
}

export interface LoopResults<State, Emit extends string> {
  readonly state: State;
  readonly outputs: Record<Emit, Tensor>;
  /** How many trips ran, as an int32 scalar. */
  readonly trips: Tensor;
}

/** A loop's options, once its functions are traced. The body maps (trip, ...state, ...slices) to (...state, ...emitted). */
interface LoopPlan {
  readonly state: Value[];
  readonly count: Value | Size | undefined;
  readonly test: Closure | undefined;
  readonly iterators: { tensor: Value; axis: number; reverse: boolean }[];
  readonly body: Closure;
  readonly collect: { name: string; order: LoopOutput; axis: number; length: Size | undefined }[];
}

const TRIP: TensorType = { dtype: "int32", shape: [] };

/** The first of `count`, `while` and `over` to run out stops the loop. */
export function loop<State, Over extends string = never, Emit extends string = never>(
  options: LoopOptions<State, Over, Emit>,
): LoopResults<State, Emit> {
  optionsOf("loop", options, { init: "any", count: "any", while: "any", over: "any", body: "any", collect: "any" });
  const { count, while: test, over = {}, body, collect = {} } = options ?? {};
  requireFunction("loop", "body", body);
  if (!isPlainObject(over)) throw new TensorkilnError("argument", "loop: over must be { name: tensor }");
  const iterators = Object.entries(over).map(([name, iterator]) => readIterator(name, iterator));
  if (count === undefined && test === undefined && iterators.length === 0) {
    throw new TensorkilnError("argument", "loop: give at least one of count, while and over, or it would never stop");
  }
  const given = [...flatten("loop", "state", options.init)[0], ...iterators.map(({ tensor }) => tensor), count];
  const device = deviceAmong("loop", given);
  const [state, structure] = flatten("loop", "state", options.init, { convert: scalarsAmong("loop", given) });
  const parameters = [TRIP, ...state.map((tensor) => typeOf("loop", tensor))];
  const slices = iterators.map(({ tensor, axis }) => {
    const { dtype, shape } = typeOf("loop", tensor);
    return { dtype, shape: shape.toSpliced(axis, 1) };
  });

  let names: string[] = [];
  const traced = traceLambda(
    { operation: "loop", device, parameters: [...parameters, ...slices] },
    ([trip, ...rest]) => {
      const named = Object.fromEntries(Object.keys(over).map((name, i) => [name, rest[state.length + i]]));
      const result = callOnCopy("loop", structure, rest, (copy) => body(copy, named as Record<Over, Tensor>, trip));
      const emit = readEmitted(result);
      names = Object.keys(emit);
      return [...tensorsFor("loop: state", result.state, structure, state), ...Object.values(emit)];
    },
  );
  requireNoClosureOver("loop", structure, state, traced.lambda.captures);
  const unknown = Object.keys(collect).find((name) => !names.includes(name));
  if (unknown)
    throw new TensorkilnError("argument", `loop: collect has "${unknown}", but the body emits ${spell(names)}`);

  if (test !== undefined) requireFunction("loop", "while", test);
  const tracedTest =
    test &&
    traceLambda({ operation: "loop", device, parameters }, ([trip, ...rest]) =>
      toTensor("loop: while", test(structure.fill(rest), trip)),
    );
  const [trips, ...results] = loopStep({
    state,
    count: count === undefined || isTensor(count) ? count : toSize("loop", clampCount(count)),
    test: tracedTest?.lambda,
    iterators,
    body: traced.lambda,
    collect: names.map((name) => readCollect(name, Object.hasOwn(collect, name) ? collect[name as never] : undefined)),
  });
  const outputs = Object.fromEntries(names.map((name, i) => [name, results[state.length + i]]));
  return { state: structure.fill(results), outputs: outputs as Record<Emit, Tensor>, trips };
}

/** Makes a tensor of a scalar. A number gives float32, unless one of its partners is float64. */
function scalarsAmong(operation: string, partners: readonly unknown[]): (leaf: unknown) => unknown {
  const float = partners.some((partner) => isTensor(partner) && partner.dtype === "float64") ? "float64" : undefined;
  const device = deviceAmong(operation, partners);
  return (leaf) =>
    isElement(leaf) ? toTensor(operation, leaf, typeof leaf === "number" ? float : undefined, device) : leaf;
}

function withScalarsAsTensors<Tree>(operation: string, tree: Tree): Tree {
  const convert = scalarsAmong(operation, flatten(operation, "result", tree)[0]);
  const [tensors, structure] = flatten(operation, "result", tree, { convert });
  return structure.fill(tensors);
}

/** The tensors of a tree that takes the place of another. A scalar takes the dtype that its place has, if it can. */
function tensorsFor(
  operation: string,
  tree: unknown,
  structure: Structure<unknown>,
  places: readonly { readonly dtype: DType }[],
): Tensor[] {
  const scalars = new Map<Tensor, Element>();
  const convert = (leaf: unknown): unknown => {
    if (!isElement(leaf)) return leaf;
    const placeholder = toTensor(operation, false);
    scalars.set(placeholder, leaf);
    return placeholder;
  };
  return tensorsLike(operation, tree, structure, { convert }).map((tensor, i) => {
    const scalar = scalars.get(tensor);
    return scalar === undefined ? tensor : toTensor(operation, scalar, withScalar(places[i].dtype, scalar));
  });
}

/** The trip number is an int32. */
const clampCount = (count: SizeLike | bigint): SizeLike =>
  typeof count === "number" || typeof count === "bigint" ? Math.max(0, Math.min(Number(count), MAX_SYMBOL)) : count;

function readIterator(name: string, iterator: unknown): { tensor: Tensor; axis: number; reverse: boolean } {
  const given = isPlainObject(iterator) ? iterator : { tensor: iterator };
  const kinds = { tensor: "any", axis: "number", reverse: "boolean" } as const;
  const {
    tensor,
    axis = 0,
    reverse = false,
  } = optionsOf(`loop: over.${name}`, given as Exclude<LoopIterator, Tensor>, kinds);
  if (isTensor(tensor)) return { tensor, axis: ops.axisOf("loop", typeOf("loop", tensor), axis), reverse };
  throw new TensorkilnError("argument", `loop: over.${name} must be a tensor or { tensor, axis, reverse }`);
}

function readEmitted(result: unknown): Record<string, Tensor> {
  if (isPlainObject(result) && Object.keys(result).every((name) => name === "state" || name === "emit")) {
    const { emit = {} } = result;
    if (isPlainObject(emit) && Object.values(emit).every(isTensor)) return emit as Record<string, Tensor>;
  }
  const problem = `the body must return { state, emit: { name: tensor } }, not ${flatten("loop", "result", result)[1]}`;
  throw new TensorkilnError("argument", `loop: ${problem}`);
}

const ORDERS: ReadonlyMap<unknown, LoopOutput> = new Map<unknown, LoopOutput>([
  ["concatenate", LoopOutput.Concatenate],
  ["reverse", LoopOutput.Reverse],
  [LoopOutput.Concatenate, LoopOutput.Concatenate],
  [LoopOutput.Reverse, LoopOutput.Reverse],
]);

function readCollect(
  name: string,
  options: Collect | undefined,
): { name: string; order: LoopOutput; axis: number; length: SizeLike | undefined } {
  const kinds = { order: "any", axis: "number", length: "any" } as const;
  const { order: asked = "concatenate", axis = 0, length } = optionsOf(`loop: collect.${name}`, options, kinds);
  const order = ORDERS.get(asked);
  const size = length === undefined ? length : toSize("loop", length);
  // A length that is a plain number stays one, and not a size parameter, so that an error of the run can quote it.
  if (order !== undefined) return { name, order, axis, length: typeof length === "number" ? length : size };
  throw new TensorkilnError(
    "argument",
    `loop: the order of ${name} must be "concatenate" or "reverse", not ${spell(asked)}`,
  );
}

const loopStep = liftMany("loop", (g: Builder, plan: LoopPlan) => {
  const scanned = plan.iterators.map(({ tensor, axis, reverse }) =>
    ops.moveAxis(g, reverse ? ops.flip(g, tensor, axis) : tensor, axis, 0),
  );
  const { count } = plan;
  const fromData = typeof count === "object" && "dtype" in count;
  const bounds = scanned.map(({ shape }) => shape[0]);
  if (count !== undefined && !fromData) bounds.push(ops.greaterSize(g, count, 0));
  const limit = bounds.length > 0 ? bounds.reduce((a, b) => ops.lesserSize(g, a, b)) : undefined;
  // A count that is a tensor becomes a test on each trip, and not the loop's limit. Programs often pass a huge one to
  // mean "until the test fails", which no size could hold.
  const test = tester(g, plan, fromData ? tripCountOf(g, count) : undefined, limit);
  const orders = plan.collect.map(({ order }) => order);
  const spec = { limit, condition: test?.(g.full("int32", [], 0), plan.state), state: plan.state, scanned, orders };

  const { tripCount, final, collected } = g.loop(spec, (trip, current, slices) => {
    const results = plan.body.call(g, [trip, ...current, ...slices]);
    const state = current.map((before, i) => keepType(g, "loop: the state goes from", before, results[i]));
    return { proceed: test?.(ops.add(g, trip, 1), state), state, emitted: results.slice(state.length) };
  });
  const outputs = plan.collect.map(({ name, axis, length }, i) => {
    const rows = length === undefined ? collected[i] : padRows(g, name, collected[i], length);
    return ops.moveAxis(g, rows, 0, ops.axisOf("loop", rows, axis));
  });
  return [g.size(tripCount, "int32"), ...final, ...outputs];
});

/** Converting through a float saturates a 64-bit count, where a direct cast to int32 would wrap it. */
function tripCountOf(g: Builder, count: Value): Value {
  ops.requireRank("loop", "count", count, 0);
  ops.requireDomain("loop: count", count, "number");
  const mayWrap = count.dtype === "uint32" || isBigInt(count.dtype);
  return g.cast(mayWrap ? ops.clip(g, count, 0, MAX_SYMBOL) : count, "int32");
}

const FALLIBLE: ReadonlySet<Kind> = new Set<Kind>(["gather", "scatter", "check", "loop", "branch"]);

/** Whether a trip runs, as far as `count` and the plan's test decide. */
function tester(
  g: Builder,
  { test, state: initial }: LoopPlan,
  count: Value | undefined,
  limit: Size | undefined,
): ((trip: Value, state: readonly Value[]) => Value) | undefined {
  if (test === undefined) return count && ((trip) => ops.less(g, trip, count));
  const { nodes, outputs } = test.graph(g.facts, [TRIP, ...initial]);
  requirePredicate("loop: while", outputs[0]);
  // A test may raise an error, as one that indexes by the trip number could. Such a test must not run once the count has
  // been reached.
  const fallible = nodes.some(({ op }) => FALLIBLE.has(op.kind));
  const ends = [...(count ? [count] : []), ...(fallible && limit !== undefined ? [g.size(limit, "int32")] : [])];
  const end = ends.length > 1 ? ops.minimum(g, ends[0], ends[1]) : ends.at(0);
  return (trip, state) => {
    const ask = (): Value[] => test.call(g, [trip, ...state]);
    if (end === undefined) return ask()[0];
    const within = ops.less(g, trip, end);
    return fallible ? g.branch(within, ask, () => [g.full("bool", [], 0)])[0] : ops.and(g, within, ask()[0]);
  };
}

function requirePredicate(operation: string, predicate: TensorType): void {
  if (predicate.dtype === "bool" && predicate.shape.length === 0) return;
  const message = `${operation}: the condition must be a bool scalar, not ${formatType(predicate)}`;
  throw new TensorkilnError(predicate.shape.length > 0 ? "shape" : "dtype", message);
}

function keepType(g: Builder, what: string, wanted: TensorType, value: Value): Value {
  const message = (): string => `${what} ${formatType(wanted)} to ${formatType(value)}`;
  if (value.dtype !== wanted.dtype) throw new TensorkilnError("dtype", message());
  return g.conform(value, wanted.shape, message);
}

function padRows(g: Builder, name: string, rows: Value, length: Size): Value {
  const [trips] = rows.shape;
  const made = sz.dependsOnData(trips) ? "more trips" : `${sz.keyOf(trips)} trips, more`;
  const message = (): string =>
    `loop: it makes ${made} than the length ${sz.keyOf(length)} that "${name}" is collected to`;
  g.require(atMost(trips, length), message);
  const before = rows.shape.map((): Size => 0);
  return g.emit({ kind: "pad", before, after: before.with(0, sz.sub(length, trips)), value: 0 }, [rows])[0];
}

const branchStep = liftMany("cond", (g: Builder, predicate: Value, whenTrue: Closure, whenFalse: Closure) => {
  const outside = new Set(whenTrue.captures.flatMap(({ shape }) => shape.flatMap(sz.namesOf)));
  let first: readonly Value[] = [];
  const agree = (value: Value, i: number): Value => {
    // A size that the first branch computes from data is out of scope in the second, so on that axis they need not
    // agree.
    const shape = first[i].shape.map((size, axis) =>
      sz.namesOf(size).every((name) => outside.has(name)) ? size : (value.shape[axis] ?? size),
    );
    return keepType(g, "cond: the branches differ, from", { dtype: first[i].dtype, shape }, value);
  };
  return g.branch(
    predicate,
    () => {
      first = whenTrue.call(g, []);
      return first;
    },
    () => whenFalse.call(g, []).map(agree),
  );
});

/** Runs only the chosen branch. Both give the same structure, dtypes and shapes. */
export function cond<Result>(
  predicate: Tensor | boolean,
  whenTrue: () => Result,
  whenFalse: () => Result,
  ...extra: []
): Result {
  requireNoMore("cond", extra);
  const chooser = toTensor("cond", predicate);
  requirePredicate("cond", typeOf("cond", chooser));
  for (const branch of [whenTrue, whenFalse]) requireFunction("cond", "a branch", branch);
  const tracing = { operation: "cond", device: deviceAmong("cond", [chooser]), parameters: [] };
  const first = traceLambda(tracing, () => withScalarsAsTensors("cond", whenTrue()));
  const second = traceLambda(tracing, () => tensorsFor("cond", whenFalse(), first.structure, first.types));
  return first.structure.fill(branchStep(chooser, first.lambda, second.lambda));
}

/** Repeats `body` while `test` holds, and gives the last state. */
export function whileLoop<State>(
  test: (state: State, trip: Tensor) => Tensor,
  body: (state: State, trip: Tensor) => State,
  init: State,
  ...extra: []
): State {
  requireNoMore("whileLoop", extra);
  requireFunction("whileLoop", "the body", body);
  return loop({ init, while: test, body: (state, _, trip) => ({ state: body(state, trip) }) }).state;
}

/**
 * Carries a state along the first axis of `xs`, a tensor or a tree of them. `body` gives `[state, y]`, and the result is
 * `[state, ys]`. With `reverse` it starts from the end, and each y still lies where its x does.
 */
export function scan<State, Xs, Ys>(
  body: (state: State, x: Xs, trip: Tensor) => readonly [State, Ys],
  init: State,
  xs: Xs,
  options?: { readonly reverse?: boolean },
): [State, Ys] {
  const { reverse = false } = optionsOf("scan", options, { reverse: "boolean" });
  requireFunction("scan", "the first argument", body);
  const [tensors, inputs] = flatten("scan", "xs", xs);
  if (tensors.length === 0) throw new TensorkilnError("argument", `scan: there is no tensor to go over in ${inputs}`);
  const list = inputs.visits().find((visit) => isNumberList(visit.part) && !isInInstance(visit));
  if (list) throw new TensorkilnError("argument", `scan: ${list.path} is not a tensor, so it cannot be gone over`);
  let outputs = flatten("scan", "y", undefined as Ys)[1];
  const collect: Record<string, Collect> = {};
  const result = loop<State, string, string>({
    init,
    over: { ...tensors.map((tensor) => ({ tensor, reverse })) } as Record<number, LoopIterator>,
    collect,
    body: (current, slices, trip) => {
      const pair = callOnCopy("scan", inputs, Object.values(slices), (x) => body(current, x, trip));
      if (!Array.isArray(pair) || pair.length !== 2) {
        throw new TensorkilnError(
          "argument",
          `scan: the body must return [state, y], not ${flatten("scan", "result", pair)[1]}`,
        );
      }
      const [emitted, structure] = flatten("scan", "y", pair[1] as Ys, { convert: scalarsAmong("scan", tensors) });
      outputs = structure;
      for (const i of emitted.keys()) collect[i] = { order: reverse ? "reverse" : "concatenate" };
      return { state: pair[0], emit: Object.fromEntries(emitted.entries()) };
    },
  });
  return [result.state, outputs.fill(Object.values(result.outputs))];
}
