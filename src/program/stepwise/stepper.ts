/**
 * Runs a model a step at a time, where no one compilation can: it has strings or maps, or a rank, a broadcast or a sequence
 * that only its data decides. See `onnx/stepwise/spans.ts` for what a step is.
 */

import { attributedTo, present } from "../../error.ts";
import { treeOf } from "../../formats/saved/document.ts";
import { isSealed, type Weight } from "../../graph/constant.ts";
import { fetchAll, fetchDataSync, type TensorData, type TensorHandle } from "../../graph/data.ts";
import { requireMemory } from "../../graph/limits.ts";
import { allGraphs, type SourceGraph, type SourceNode } from "../../graph/source.ts";
import { describeNode } from "../../onnx/attributes.ts";
import { takesRunKeys } from "../../onnx/operators/random.ts";
import { HOST_CONTROL } from "../../onnx/stepwise/control.ts";
import { HostNode, type HostRun } from "../../onnx/stepwise/host-operator.ts";
import { inlined } from "../../onnx/stepwise/inline.ts";
import { findHostOperator } from "../../onnx/stepwise/operators.ts";
import type { Pattern } from "../../onnx/stepwise/pattern.ts";
import { Fixed, type Span } from "../../onnx/stepwise/spans.ts";
import { StringTable } from "../../onnx/stepwise/string-table.ts";
import { withStringsNumbered } from "../../onnx/stepwise/strings.ts";
import { type HostValue, isData } from "../../onnx/stepwise/values.ts";
import { threadPacer } from "../../runtime/pacing/pacer.ts";
import { HostWeight } from "../../runtime/weight.ts";
import type { Variants } from "../../variants/variants.ts";
import { graphOf } from "../compiling/outline.ts";
import { keysOfStep } from "../key-sequence.ts";
import type { Model } from "../model.ts";
import type { Operand } from "../operands.ts";
import { exportOutput, importInput } from "./edges.ts";

/** A call of generated code. The driver answers with its results, or with nothing if it `mayDecline` and does. */
interface Step {
  readonly variants: Variants;
  readonly inputs: readonly TensorHandle[];
  readonly mayDecline: boolean;
}

/** A run yields its steps, and nothing where it can pause. */
type Running<Result> = Generator<Step | void, Result, unknown>;

/** For one sequence or loop, unless the caller gives a limit. The engine ends the process when its heap is full. */
const MAX_HELD_BYTES = 2 ** 31;

export interface StepperOptions {
  readonly threads: number;
  readonly memoryLimit: number | undefined;
  /** Puts a part of the model on the device. */
  variantsOf(part: Model): Variants;
}

/** What all the runs of a model share. */
export class Stepper {
  readonly graph: SourceGraph;
  readonly fixed: Fixed;
  readonly vocabulary: StringTable = new StringTable();
  readonly patterns: Map<string, Pattern> = new Map();
  readonly model: Model;
  readonly options: StepperOptions;
  /** The fixed values that the host has asked for. */
  readonly known: Map<string, TensorData> = new Map();
  private readonly spans: Map<SourceGraph, Span> = new Map();
  private readonly compiled: Map<Span | string, { readonly variants: Variants; readonly takesKeys: boolean }> =
    new Map();
  private running = 0;
  private isDisposed = false;

  constructor(model: Model, options: StepperOptions) {
    this.model = model;
    this.options = options;
    this.graph = withStringsNumbered(inlined(graphOf(model.outline)), this.vocabulary);
    this.fixed = new Fixed(this.graph);
  }

  get compilations(): number {
    return [...this.compiled.values()].reduce((sum, { variants }) => sum + variants.compilations, 0);
  }

  runSync(args: readonly Operand[], keys: TensorHandle | undefined): Operand[] {
    const run = new Run(this, keys).whole(args);
    const options = { threads: this.options.threads };
    const take = ({ variants, inputs, mayDecline }: Step): TensorData[] | undefined =>
      (mayDecline ? variants.runSyncOr(inputs, options, () => undefined) : variants.runSync(inputs, options))?.map(
        fetchDataSync,
      );
    for (let next = run.next(); ; ) {
      if (next.done) return next.value;
      let results: TensorData[] | undefined;
      try {
        results = next.value ? take(next.value) : undefined;
      } catch (error) {
        next = run.throw(error);
        continue;
      }
      next = run.next(results);
    }
  }

  /** The arguments must be on the host, and must not change until it has ended. */
  async run(
    args: readonly Operand[],
    keys: TensorHandle | undefined,
    signal: AbortSignal | undefined,
  ): Promise<Operand[]> {
    const run = new Run(this, keys).whole(args);
    const options = { threads: this.options.threads, signal };
    const take = async ({ variants, inputs, mayDecline }: Step): Promise<TensorData[] | undefined> => {
      const results = await (mayDecline
        ? variants.runOr(inputs, options, async () => undefined)
        : variants.run(inputs, options));
      return results?.some(({ remote }) => remote) ? fetchAll(results) : (results as TensorData[] | undefined);
    };
    this.running++;
    try {
      for (let next = run.next(); ; ) {
        if (next.done) return next.value;
        const pause = threadPacer.yieldIfDue(undefined);
        if (pause) await pause;
        signal?.throwIfAborted();
        next = next.value
          ? await take(next.value).then(
              (results) => run.next(results),
              (error) => run.throw(error),
            )
          : run.next();
      }
    } finally {
      if (--this.running === 0 && this.isDisposed) this.dispose();
    }
  }

  /** Runs in flight still finish. */
  dispose(): void {
    this.isDisposed = true;
    if (this.running === 0) for (const { variants } of this.compiled.values()) variants.dispose();
  }

  spanOf(graph: SourceGraph): Span {
    const span = this.spans.get(graph) ?? this.fixed.spanOf(graph);
    this.spans.set(graph, span);
    return span;
  }

  /** The code of a span, or that which computes a fixed name. */
  codeOf(subject: Span | string): { readonly variants: Variants; readonly takesKeys: boolean } {
    const known = this.compiled.get(subject);
    if (known) return known;
    const part = this.partOf(typeof subject === "string" ? this.fixed.graphOf([], [], [subject]) : subject.graph);
    const code = { variants: this.options.variantsOf(part), takesKeys: part.takesKeys };
    this.compiled.set(subject, code);
    return code;
  }

  /** A model of its own, which shares the weights. */
  private partOf(graph: SourceGraph): Model {
    const { tree, constants } = treeOf(graph);
    const numbered = constants.map((data, number) => (isSealed(data) ? { ...data, number } : data));
    return {
      inputs: graph.inputs,
      outputs: graph.outputs,
      takesKeys: takesRunKeys(graph),
      needsHost: false,
      lacks: [],
      nodeCount: allGraphs(graph).reduce((count, { nodes }) => count + nodes.length, 0),
      outline: { text: JSON.stringify(tree), constants: numbered, declared: [] },
      weights: constants.map((data) => (isSealed(data) ? this.model.weights[data.number] : new HostWeight(data))),
    };
  }
}

/** The names of one graph in one run. */
interface Scope {
  readonly values: Map<string, HostValue>;
  readonly outer?: Scope;
}

const valueIn = (scope: Scope | undefined, name: string): HostValue =>
  scope && (scope.values.get(name) ?? valueIn(scope.outer, name));

class Run implements HostRun {
  readonly strings: StringTable;
  readonly patterns: Map<string, Pattern>;
  private readonly stepper: Stepper;
  private readonly keys: TensorHandle | undefined;
  private steps = 0;
  /** The bytes that steps have made, and that no result has taken yet. */
  private readonly made: WeakSet<Uint8Array> = new WeakSet();

  constructor(stepper: Stepper, keys: TensorHandle | undefined) {
    this.stepper = stepper;
    this.keys = keys;
    this.patterns = stepper.patterns;
    this.strings = new StringTable(stepper.vocabulary);
  }

  unseal({ number }: Weight): TensorData {
    return this.stepper.model.weights[number].pin();
  }

  afford(bytes: number): void {
    requireMemory(bytes, this.stepper.options.memoryLimit ?? MAX_HELD_BYTES);
  }

  *whole(args: readonly Operand[]): Running<Operand[]> {
    const { graph, model } = this.stepper;
    const values = args.map((arg, i) => importInput(model.inputs[i], arg, this.strings));
    const results: Operand[] = [];
    // A model that does not need the host has been tried as a whole already.
    for (const [i, value] of (yield* this.graph(graph, values, undefined, model.needsHost)).entries()) {
      results.push(yield* exportOutput(model.outputs[i], value, this.strings, ({ bytes }) => this.made.delete(bytes)));
    }
    return results;
  }

  private *graph(
    graph: SourceGraph,
    args: readonly HostValue[],
    outer: Scope | undefined,
    triesWhole = true,
  ): Running<HostValue[]> {
    const scope = { values: new Map(graph.inputs.map(({ name }, i) => [name, args[i]])), outer };
    // A loop whose body only passes values on must be able to pause too.
    yield;
    yield* this.span(this.stepper.spanOf(graph), scope, triesWhole);
    return yield* this.valuesOf(
      graph.outputs.map(({ name }) => name),
      scope,
    );
  }

  private *span(span: Span, scope: Scope, triesWhole = true): Running<void> {
    const inputs = span.inputs.map((name) => valueIn(scope, name));
    const { nodes, isDivisible } = span;
    const results =
      triesWhole && span.compiles && inputs.every(isData) ? yield* this.step(span, inputs, isDivisible) : undefined;
    if (results) for (const [i, name] of span.outputs.entries()) scope.values.set(name, results[i]);
    else if (nodes.length === 1) yield* this.node(nodes[0], scope);
    else for (const part of span.parts) yield* this.span(part, scope);
    for (const name of span.spent) scope.values.delete(name);
  }

  private *step(
    subject: Span | string,
    args: readonly TensorData[],
    mayDecline: boolean,
  ): Running<TensorData[] | undefined> {
    const { variants, takesKeys } = this.stepper.codeOf(subject);
    const inputs = takesKeys ? [...args, keysOfStep(present(this.keys, "keys"), this.steps++)] : args;
    const results = (yield { variants, inputs, mayDecline }) as TensorData[] | undefined;
    if (typeof subject !== "string") for (const { bytes } of results ?? []) this.made.add(bytes);
    return results;
  }

  /** Runs a node on the host. */
  private *node(source: SourceNode, scope: Scope): Running<void> {
    const n = new HostNode(source, yield* this.valuesOf(source.inputs, scope), this);
    const operator = findHostOperator(source);
    try {
      const outcome = operator
        ? operator(n)
        : Object.hasOwn(HOST_CONTROL, source.operator)
          ? HOST_CONTROL[source.operator](n, (graph, args) => this.graph(graph, args, scope))
          : n.fail("it takes only tensors");
      const results = "length" in outcome ? outcome : yield* outcome;
      for (const [i, name] of source.outputs.entries()) scope.values.set(name, results[i]);
    } catch (error) {
      throw attributedTo(describeNode(source), error);
    }
  }

  private *valuesOf(names: readonly string[], scope: Scope): Running<HostValue[]> {
    const { fixed, known } = this.stepper;
    const values: HostValue[] = [];
    for (const name of names) {
      const constant = fixed.constants.get(name);
      if (constant) values.push(isSealed(constant) ? this.unseal(constant) : constant);
      else if (name === "" || !fixed.has(name)) values.push(name === "" ? undefined : valueIn(scope, name));
      else {
        if (!known.has(name)) known.set(name, present(yield* this.step(name, [], false), "a fixed value")[0]);
        values.push(known.get(name));
      }
    }
    return values;
  }
}
