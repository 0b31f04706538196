/** Builds typed graphs. It checks each primitive, shares equal nodes, and drops those that nothing needs. */

import { invariant, TensorkilnError } from "../error.ts";
import { atLeast, type Condition, equal, negate } from "./condition.ts";
import { type Constant, isSealed } from "./constant.ts";
import { byteLengthOf, fromElements, type Scalar, type TensorData } from "./data.ts";
import type { DType } from "./dtype.ts";
import { Facts } from "./facts.ts";
import {
  formatType,
  type Graph,
  type Node,
  operandsOf,
  type ResultType,
  symbolsOf,
  type TensorType,
  uniformValue,
  type Value,
} from "./graph.ts";
import { inferTypes } from "./infer.ts";
import { bodyOf, LAYER_HANDLE, parameterPosition } from "./layer.ts";
import { MAX_NESTING, MAX_PRIMITIVES, overLimit, requireRankWithinLimit, requireShapeWithinLimits } from "./limits.ts";
import {
  type BinaryFunction,
  type Combiner,
  type Comparison,
  LoopOutput,
  mapSizes,
  type Op,
  type PlainKind,
  type UnaryFunction,
} from "./primitives.ts";
import type { Size } from "./size.ts";
import * as sz from "./size.ts";
import { inOwnNames } from "./symbol-names.ts";

export interface LoopSpec {
  /** The most trips. Without it, the shortest scanned input or else the condition ends the loop. */
  readonly limit?: Size;
  /** A bool scalar: whether the first trip runs. */
  readonly condition?: Value;
  readonly state: readonly Value[];
  readonly scanned?: readonly Value[];
  /** For each state, the axes whose size may change from trip to trip. */
  readonly resizing?: readonly (readonly number[])[];
  /** How each emitted value is collected. Concatenate by default. */
  readonly orders?: readonly LoopOutput[];
}

export type LoopBody = (
  trip: Value,
  state: readonly Value[],
  slices: readonly Value[],
) => { readonly proceed?: Value; readonly state: readonly Value[]; readonly emitted?: readonly Value[] };

export interface LoopResult {
  readonly tripCount: Size;
  readonly final: readonly Value[];
  readonly collected: readonly Value[];
  readonly node: Node;
}

/** A graph or region that is still open. */
interface Scope {
  readonly inputs: Value[];
  readonly nodes: Node[];
  readonly ids: Map<Value, number>;
  readonly shared: Map<string, Node>;
  /** Whether a node that needs nothing of this region goes into the enclosing one. */
  hoists: boolean;
}

/** Constants up to this size are shared by content, and larger ones by identity. */
const MAX_COMPARED_BYTES = 64;

export class Builder {
  readonly facts: Facts;
  /** Whether the graph's reader understands layers and calls, so that a source may write its repeats with them. */
  readonly takesLayers: boolean;
  /** The `source` of the nodes that are added now. */
  source = "";
  /** Whether the contractions that are added now `mayRound`. */
  roundsProducts = false;
  private readonly scopes: Scope[] = [openScope(false)];
  private readonly constantIds: Map<TensorData, number> = new Map();
  private valueCount = 0;
  /** Goes in front of the messages of checks, which fail when their maker is long gone. */
  private label = "";

  constructor(facts: Facts = new Facts(), takesLayers = false) {
    this.facts = facts;
    this.takesLayers = takesLayers;
  }

  /** A new input of the graph. It may be added while a region is open, and is then captured by it. */
  input({ dtype, shape }: TensorType): Value {
    return this.addInput(this.scopes[0], { dtype, shape });
  }

  finish(outputs: readonly Value[]): Graph {
    invariant(this.scopes.length === 1, "a region is still open");
    return this.close(outputs);
  }

  /** Whether a value is of the innermost open region, and not of one around it. */
  isLocal(value: Value): boolean {
    return this.scope.ids.has(value);
  }

  emit(op: Op<PlainKind>, inputs: readonly Value[]): readonly Value[] {
    if (this.roundsProducts && op.kind === "contract" && !op.mayRound)
      return this.emit({ ...op, mayRound: true }, inputs);
    let key = this.keyOf(op);
    for (let i = 0; i < inputs.length; i++) key += ` %${this.idOf(inputs[i])}`;
    for (let level = 0; level < this.scopes.length; level++) {
      const node = this.scopes[level].shared.get(key);
      if (node) return node.outputs;
    }
    for (let i = 0; i < inputs.length; i++) requireRankWithinLimit(inputs[i].shape.length);
    const types = inferTypes(op, inputs, (condition, message) => this.require(condition, message));
    const scope = this.scopeFor(op, inputs);
    const node = this.append(op, inputs, types, [], scope);
    scope.shared.set(key, node);
    return node.outputs;
  }

  /** Makes a condition hold: by proof, by a guard, or by a check during the run. Otherwise a `shape` error. */
  require(condition: Condition, message: () => string): void {
    const answer = this.facts.decide(condition);
    this.facts.hasGuessed ||= answer === undefined;
    if (answer === undefined)
      this.emit({ kind: "check", condition, message: this.label + inOwnNames(message(), this.facts.inputs) }, []);
    if (answer !== false) return;
    const values = [...new Set(sz.namesOf(condition.size))].flatMap((name) => {
      const hint = this.facts.hint(sz.symbol(name));
      return hint === undefined || this.facts.inWords(name) === String(hint) ? [] : `${name} = ${hint}`;
    });
    throw new TensorkilnError(
      "shape",
      this.facts.inWords(values.length > 0 ? `${message()}, where ${values.join(", ")}` : message()),
    );
  }

  /** The nodes that `build` adds come from `source`, and the messages of its checks begin with `label`. */
  labelled<Result>(source: string, label: string, build: () => Result): Result {
    const outerSource = this.source;
    const outerLabel = this.label;
    this.source = source;
    this.label = `${label}: `;
    try {
      return build();
    } finally {
      this.source = outerSource;
      this.label = outerLabel;
    }
  }

  /** Answers a question about sizes. Where only the run will tell, the answer is `usual` and the run checks it. */
  decide(condition: Condition, usual: boolean, message: () => string): boolean {
    const answer = this.facts.decide(condition);
    if (answer === undefined) this.require(usual ? condition : negate(condition), message);
    return answer ?? usual;
  }

  /** Gives `x` a shape that must equal its own but may be spelt differently. */
  conform(x: Value, shape: readonly Size[], message: () => string): Value {
    if (sz.sameShape(x.shape, shape)) return x;
    if (x.shape.length !== shape.length) throw new TensorkilnError("shape", message());
    for (const [axis, size] of shape.entries()) this.require(equal(size, x.shape[axis]), message);
    return this.slice(
      x,
      shape.map(() => 0),
      shape,
    );
  }

  /** `name` is that of a weight in the source. */
  constant(data: Constant, name = ""): Value {
    const enclosing = this.source;
    this.source = name;
    const value = this.emit({ kind: "constant", data }, [])[0];
    this.source = enclosing;
    return value;
  }

  /** A tensor whose every element is `value`. */
  full(dtype: DType, shape: readonly Size[], value: Scalar): Value {
    return this.broadcast(
      this.constant(
        fromElements(
          dtype,
          shape.map(() => 1),
          [value],
        ),
      ),
      shape,
    );
  }

  /** A size as a scalar tensor. */
  size(size: Size, dtype: DType): Value {
    if (typeof size === "number") return this.full(dtype, [], size);
    return this.emit({ kind: "sizes", dtype, shape: [], values: [size] }, [])[0];
  }

  /** An integer scalar tensor as a size. Negative values give 0. */
  extent(x: Value): Size {
    return this.emit({ kind: "extent" }, [x])[0].shape[0];
  }

  iota(dtype: DType, length: Size): Value {
    return this.emit({ kind: "iota", dtype, length }, [])[0];
  }

  unary(fn: UnaryFunction, x: Value): Value {
    return this.emit({ kind: "unary", fn }, [x])[0];
  }

  binary(fn: BinaryFunction, a: Value, b: Value): Value {
    return this.emit({ kind: "binary", fn }, [a, b])[0];
  }

  compare(fn: Comparison, a: Value, b: Value): Value {
    return this.emit({ kind: "compare", fn }, [a, b])[0];
  }

  select(condition: Value, whenTrue: Value, whenFalse: Value): Value {
    return this.emit({ kind: "select" }, [condition, whenTrue, whenFalse])[0];
  }

  cast(x: Value, dtype: DType): Value {
    return x.dtype === dtype ? x : this.emit({ kind: "cast", dtype }, [x])[0];
  }

  reduce(fn: Combiner, x: Value, axes: readonly number[]): Value {
    return axes.length === 0 ? x : this.emit({ kind: "reduce", fn, axes }, [x])[0];
  }

  contract(a: Value, left: readonly number[], b: Value, right: readonly number[], rank: number): Value {
    return this.emit({ kind: "contract", left, right, rank }, [a, b])[0];
  }

  broadcast(x: Value, shape: readonly Size[]): Value {
    return sz.sameShape(x.shape, shape) ? x : this.emit({ kind: "broadcast", shape }, [x])[0];
  }

  reshape(x: Value, shape: readonly Size[]): Value {
    return sz.sameShape(x.shape, shape) ? x : this.emit({ kind: "reshape", shape }, [x])[0];
  }

  transpose(x: Value, axes: readonly number[]): Value {
    const unchanged = axes.length === x.shape.length && axes.every((axis, i) => axis === i);
    return unchanged ? x : this.emit({ kind: "transpose", axes }, [x])[0];
  }

  slice(
    x: Value,
    starts: readonly Size[],
    shape: readonly Size[],
    steps: readonly number[] = shape.map(() => 1),
  ): Value {
    return this.emit({ kind: "slice", starts, steps, shape }, [x])[0];
  }

  /** The regions give results of equal dtypes and ranks. Where their sizes differ, the result has a new symbol. */
  branch(condition: Value, whenTrue: () => readonly Value[], whenFalse: () => readonly Value[]): readonly Value[] {
    requirePredicate("branch", condition);
    this.facts.hasGuessed = true;
    this.idOf(condition);
    const [first, second] = [this.region([], whenTrue), this.region([], whenFalse)];
    requireAlike("both branches must give the same dtypes and ranks", first.outputs, second.outputs);
    const types = first.outputs.map(({ dtype, shape }, i) => ({
      dtype,
      // Each region's own symbols are unique to it, so a size that both spell alike is in scope outside.
      shape: shape.map((size, axis) => (sz.same(size, second.outputs[i].shape[axis]) ? size : null)),
    }));
    return this.append({ kind: "branch", whenTrue: first, whenFalse: second }, [condition], types).outputs;
  }

  loop(spec: LoopSpec, buildBody: LoopBody): LoopResult {
    const { state, scanned = [], resizing = [] } = spec;
    const condition = spec.condition ?? this.full("bool", [], 1);
    requirePredicate("loop", condition);
    this.facts.hasGuessed = true;
    const limit = this.tripLimit(spec.limit, scanned);
    const inputs = [condition, ...state, ...scanned];
    for (const input of inputs) this.idOf(input);

    const stateTypes: ResultType[] = state.map(({ dtype, shape }, i) => ({
      dtype,
      shape: shape.map((size, axis) => (resizing[i]?.includes(axis) ? null : size)),
    }));
    const sliceTypes = scanned.map(({ dtype, shape }) => ({ dtype, shape: shape.slice(1) }));
    const body = this.region([{ dtype: "int32", shape: [] }, ...stateTypes, ...sliceTypes], ([trip, ...rest]) => {
      const result = buildBody(trip, rest.slice(0, state.length), rest.slice(state.length));
      const proceed = result.proceed ?? this.full("bool", [], 1);
      requirePredicate("loop", proceed);
      requireAlike("a loop's state must keep its dtypes and ranks", state, result.state);
      const next = result.state.map((value, i) => {
        const shape = stateTypes[i].shape.map((size, axis) => size ?? value.shape[axis]);
        return this.conform(value, shape, () => `loop: state ${formatType(state[i])} became ${formatType(value)}`);
      });
      return [proceed, ...next, ...(result.emitted ?? [])];
    });

    const emitted = body.outputs.slice(1 + state.length);
    requireInvariantShapes(body, state, emitted);
    const counted = limit !== undefined && uniformValue(condition) === 1 && uniformValue(body.outputs[0]) === 1;
    const tripCount = counted ? limit : this.facts.fresh();
    const orders = emitted.map((_, i) => spec.orders?.[i] ?? LoopOutput.Concatenate);
    const node = this.append(
      { kind: "loop", body, limit, outputs: [...state.map(() => LoopOutput.LastValue), ...orders] },
      inputs,
      [
        { dtype: "int32", shape: [tripCount] },
        ...stateTypes,
        ...emitted.map(({ dtype, shape }) => ({ dtype, shape: [tripCount, ...shape] })),
      ],
      counted ? [] : [sz.keyOf(tripCount)],
    );
    const results = node.outputs.slice(1);
    return { tripCount, final: results.slice(0, state.length), collected: results.slice(state.length), node };
  }

  /**
   * Gives the handle of a region for `call`. What depends on neither its inputs nor its parameters, such as a mask or a
   * check, is added outside it, and so is still computed once in a run.
   */
  layer(types: readonly TensorType[], build: (inputs: readonly Value[]) => readonly Value[]): Value {
    return this.append({ kind: "layer", body: this.region(types, build, true) }, [], [LAYER_HANDLE]).outputs[0];
  }

  /** `inputs` are a layer's handle, and then arguments of exactly its types. */
  call(op: Op<"call">, inputs: readonly Value[]): readonly Value[] {
    for (const input of inputs) this.idOf(input);
    const { nodes, outputs } = bodyOf(inputs[0]);
    // The plan will have steps for each call, so each counts toward the limit.
    this.valueCount += nodes.length;
    return this.append(op, inputs, outputs).outputs;
  }

  private tripLimit(given: Size | undefined, scanned: readonly Value[]): Size | undefined {
    if (scanned.some(({ shape }) => shape.length === 0)) {
      throw new TensorkilnError("shape", "loop: a scalar has no axis to go over");
    }
    if (given === undefined)
      return scanned.length > 0 ? scanned.map(({ shape }) => shape[0]).reduce(sz.min) : undefined;
    const limit = this.facts.decide(atLeast(given, 0)) ? given : sz.max(given, 0);
    for (const x of scanned) {
      this.require(atLeast(x.shape[0], limit), () => `loop: ${formatType(x)} is short of ${sz.keyOf(limit)} trips`);
    }
    return limit;
  }

  private get scope(): Scope {
    return this.scopes[this.scopes.length - 1];
  }

  private scopeFor(op: Op, inputs: readonly Value[]): Scope {
    const { scope, scopes } = this;
    if (!scope.hoists || (op.kind === "constant" && parameterPosition(op.data) !== undefined)) return scope;
    for (let i = 0; i < inputs.length; i++) if (scope.ids.has(inputs[i])) return scope;
    return scopes[scopes.length - 2];
  }

  private region(
    types: readonly ResultType[],
    build: (inputs: readonly Value[]) => readonly Value[],
    hoists = false,
  ): Graph {
    if (this.scopes.length > MAX_NESTING) throw overLimit("loops and branches nest too deeply", MAX_NESTING);
    const scope = openScope(hoists);
    this.scopes.push(scope);
    try {
      return this.close(build(types.map((type) => this.addInput(scope, this.resolve(type, [])))));
    } finally {
      this.scopes.pop();
    }
  }

  /** Keeps the nodes that the outputs need, the checks, and the nodes that bind the symbols of either. */
  private close(outputs: readonly Value[]): Graph {
    const { inputs, nodes, ids } = this.scope;
    for (const output of outputs) {
      this.idOf(output);
      requireRankWithinLimit(output.shape.length);
    }
    const binds = nodes.some((node) => node.binds.length > 0);
    const values = new Set(outputs);
    const symbols = new Set<string>();
    const live: Node[] = [];
    for (const node of nodes.toReversed()) {
      const needed = node.outputs.some((output) => values.has(output)) || node.binds.some((name) => symbols.has(name));
      if (!needed && node.op.kind !== "check") continue;
      live.push(node);
      for (const operand of operandsOf(node)) values.add(operand);
      if (binds) for (const name of symbolsOf(node)) symbols.add(name);
    }
    return { inputs: [...inputs], nodes: live.reverse(), outputs, captures: [...values].filter((x) => !ids.has(x)) };
  }

  private addInput(scope: Scope, { dtype, shape }: TensorType): Value {
    const value = { dtype, shape, node: undefined };
    scope.inputs.push(value);
    scope.ids.set(value, this.valueCount++);
    return value;
  }

  private append(
    op: Op,
    inputs: readonly Value[],
    types: readonly ResultType[],
    binds: string[] = [],
    scope: Scope = this.scope,
  ): Node {
    const outputs: Value[] = [];
    const node: Node = { op, inputs, outputs, binds, source: this.source };
    const { ids, nodes } = scope;
    if (this.valueCount > MAX_PRIMITIVES) throw overLimit("the program has too many primitives", MAX_PRIMITIVES);
    for (let i = 0; i < types.length; i++) {
      // A constant has its memory already.
      if (op.kind !== "constant") requireShapeWithinLimits(types[i].shape);
      const { dtype, shape } = this.resolve(types[i], binds);
      outputs.push({ dtype, shape, node });
      ids.set(outputs[i], this.valueCount++);
    }
    nodes.push(node);
    // A later node may mention the new symbols, which are not in scope outside.
    if (binds.length > 0) scope.hoists = false;
    return node;
  }

  /** Gives each unknown size a new symbol, and notes it in `binds`. */
  private resolve({ dtype, shape }: ResultType, binds: string[]): TensorType {
    if (!shape.includes(null)) return { dtype, shape: shape.slice() as Size[] };
    const bind = (): Size => {
      const symbol = this.facts.fresh();
      binds.push(symbol.key);
      return symbol;
    };
    return { dtype, shape: shape.map((size) => size ?? bind()) };
  }

  private idOf(value: Value): number {
    for (let level = 0; level < this.scopes.length; level++) {
      const id = this.scopes[level].ids.get(value);
      if (id !== undefined) return id;
    }
    throw new TensorkilnError("argument", `a ${formatType(value)} is used outside the function or loop that made it`);
  }

  private keyOf(op: Op<PlainKind>): string {
    if (op.kind === "constant") {
      const { data } = op;
      if (isSealed(data)) return `weight ${data.number} ${formatType(data)}`;
      if (byteLengthOf(data.dtype, data.shape) <= MAX_COMPARED_BYTES) return `${formatType(data)}${data.bytes.join()}`;
      if (!this.constantIds.has(data)) this.constantIds.set(data, this.constantIds.size);
      return `constant ${this.constantIds.get(data)}`;
    }
    if (op.kind === "unary" || op.kind === "binary" || op.kind === "compare") return op.fn;
    if (op.kind === "broadcast" || op.kind === "reshape") return op.kind + sz.formatShape(op.shape);
    // JSON has no bigint, NaN, infinity or -0, all of which a pad's value can be.
    const plain = op.kind === "pad" ? { ...op, value: Object.is(op.value, -0) ? "-0" : String(op.value) } : op;
    const spell = (size: Size): Size => (typeof size === "number" ? size : { terms: [], key: size.key });
    return JSON.stringify(mapSizes(plain as Op, spell));
  }
}

const openScope = (hoists: boolean): Scope => ({ inputs: [], nodes: [], ids: new Map(), shared: new Map(), hoists });

function requirePredicate(operation: string, condition: Value): void {
  if (condition.dtype === "bool" && condition.shape.length === 0) return;
  const message = `${operation}: the condition must be a bool scalar, not ${formatType(condition)}`;
  throw new TensorkilnError(condition.dtype === "bool" ? "shape" : "dtype", message);
}

function requireAlike(rule: string, first: readonly Value[], second: readonly Value[]): void {
  const sameRanks = first.length === second.length && first.every((x, i) => x.shape.length === second[i].shape.length);
  if (sameRanks && first.every((x, i) => x.dtype === second[i].dtype)) return;
  const [a, b] = [first, second].map((values) => `(${values.map(formatType).join(", ")})`);
  throw new TensorkilnError(sameRanks ? "dtype" : "shape", `${rule}: expected ${a}, but got ${b}`);
}

function requireInvariantShapes(body: Graph, initial: readonly Value[], emitted: readonly Value[]): void {
  const resized = initial.flatMap(({ shape }, i) => body.inputs[1 + i].shape.filter((s, a) => !sz.same(s, shape[a])));
  const varying = new Set([...resized.map(sz.keyOf), ...body.nodes.flatMap((node) => node.binds)]);
  const culprit = emitted.find(({ shape }) => shape.flatMap(sz.namesOf).some((name) => varying.has(name)));
  if (culprit)
    throw new TensorkilnError("shape", `loop: the emitted ${formatType(culprit)} changes size between trips`);
}
