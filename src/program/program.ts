/** `Program`: a loaded model or a traced function, with named tensors in and out. */

/// <reference lib="esnext.disposable" preserve="true" />

import { writeAtomically } from "#host/formats/files";
import { saveOnnx } from "#host/program/onnx-file";
import type { Explanation } from "../compile/explanation.ts";
import { TensorkilnError } from "../error.ts";
import { allocate, concatenate, isShape } from "../formats/bytes.ts";
import { requireNameFor } from "../formats/extensions.ts";
import { encodeProgram } from "../formats/saved/binary.ts";
import { hashOf } from "../formats/saved/hash.ts";
import { programToJson } from "../formats/saved/json.ts";
import { formatSignature, formatSource } from "../formats/source-text.ts";
import { byteLengthOf, fetchDataSync, type TensorData, type TensorHandle } from "../graph/data.ts";
import type { DType } from "../graph/dtype.ts";
import type { TensorType } from "../graph/graph.ts";
import type { SourceValue } from "../graph/source.ts";
import type { Device } from "../runtime/device.ts";
import { atOnce } from "../stages.ts";
import { optionsOf } from "../tensor/arguments.ts";
import { callSource } from "../tensor/call.ts";
import { holdForRun } from "../tensor/donation.ts";
import { compute, computeAsync } from "../tensor/evaluate.ts";
import { dataExpression, type Expression, isOnGpu, release } from "../tensor/expression.ts";
import { stack } from "../tensor/functions/layout.ts";
import { dataIn, handleOf, holding, inputFrom, isAtHand, untilAtHand } from "../tensor/inputs.ts";
import { INSPECT } from "../tensor/print.ts";
import { currentDevice, currentScope } from "../tensor/scope.ts";
import {
  dataOf,
  expressionOf,
  fromData,
  isTensor,
  markDonated,
  type Tensor,
  typeOf,
  withKnownShape,
} from "../tensor/tensor.ts";
import { graphOf } from "./compiling/outline.ts";
import { modelOf } from "./describe.ts";
import { wholeGraph } from "./model.ts";
import { type Arguments, argumentsOf, type ModelValue, modelValueOf } from "./model-values.ts";
import type { Operand } from "./operands.ts";
import { Runner } from "./runner.ts";
import { checkArgument, completeShapes, inOrder, misnamed } from "./signature.ts";
import { entriesOf } from "./tensor-files.ts";
import { weightsOf, withoutWeights } from "./weights.ts";

export type NamedTensors = Readonly<Record<string, Tensor>>;

export type NamedValues = Readonly<Record<string, ModelValue>>;

/** An input or output, as the program declares it. */
export interface ValueInfo {
  readonly name: string;
  /** Undefined where the model does not say. */
  readonly dtype: DType | undefined;
  /** Each axis is a size, a name, or null for any size. Undefined where the model does not give the rank. */
  readonly shape: readonly (number | string | null)[] | undefined;
  /** Only for what is no `Tensor`: its type in words, such as "string tensor" or "sequence of float32 tensor". */
  readonly type?: string;
}

export interface RunSyncOptions {
  /** Inputs whose memory the results may take. Their tensors cannot be used afterwards. */
  readonly donate?: readonly string[];
}

export interface RunOptions extends RunSyncOptions {
  /** Stops the run, which then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

export interface CallOptions {
  /** A key of `tk.random`, which decides a model's random draws. Inside a traced function, a model that draws needs one. */
  readonly key?: Tensor;
  /** Tensors to use in the place of the weights of these names. The results have a gradient in them. */
  readonly weights?: NamedTensors;
}

/** @internal */
export let createProgram: (runner: Runner) => Program;

/** Made by `load` and `trace`. It compiles when it first runs, and one compilation serves nearly all sizes. */
export class Program {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  /** The name of the device that runs it, and that holds its results. */
  readonly device: string;
  /** The most threads that a run uses. */
  readonly threads: number;
  #runner: Runner | undefined;
  #hash: string | undefined;

  static {
    createProgram = (runner) => new Program(runner);
  }

  private constructor(runner: Runner) {
    if (!(runner instanceof Runner))
      throw new TensorkilnError("argument", "Program: use tk.load or tk.trace to make one");
    const describe = ({ name, dtype, shape, foreign }: SourceValue): ValueInfo => ({
      name,
      dtype,
      shape: shape?.slice(),
      ...(foreign && { type: foreign }),
    });
    this.inputs = runner.model.inputs.map(describe);
    this.outputs = runner.model.outputs.map(describe);
    this.device = runner.compiled.device.name;
    this.threads = runner.threads;
    this.#runner = runner;
  }

  /** Never blocks the event loop for long. Inputs may be on any device. Give `Results` for a model with outputs that are no tensors. */
  async run<Results extends NamedValues = Record<string, Tensor>>(
    feeds: NamedValues,
    options?: RunOptions,
  ): Promise<NoInfer<Results>> {
    const { donate, signal } = optionsOf("run", options, { donate: "any", signal: "any" });
    signal?.throwIfAborted();
    const runner = this.#open("run");
    const { tensors, fill } = this.#arguments("run", feeds);
    const donated = this.#donated(donate);
    const args = tensors.map((tensor) => untraced("run", tensor));
    const { device } = runner.compiled;
    // Taken now, so that overlapping runs draw in the order of their calls, however long their inputs take.
    const keys = runner.keys?.next();
    const start = async (): Promise<Operand[]> => {
      const inputs = takeInputs(runner, args, donated);
      try {
        const compiling =
          donated.length > 0 ? donateAndCompile(runner, tensors, args, inputs, donated, signal) : undefined;
        if (compiling) await compiling;
        if (!inputs.every((input) => isAtHand(input, device))) await untilAtHand(inputs, device);
        return await runner.run(fill(inputs.map(inputFrom)), donated, signal, keys);
      } finally {
        release(inputs);
      }
    };
    try {
      const ready = args.every((arg) => isAtHand(arg, device));
      const results = ready ? start() : holding(args, () => computeInBackground(args, device).then(start));
      return resultsOf(runner, await results);
    } finally {
      // If the program was disposed of while its inputs were computed, this run has compiled it again.
      if (this.#runner === undefined) runner.dispose();
    }
  }

  runSync<Results extends NamedValues = Record<string, Tensor>>(
    feeds: NamedValues,
    options?: RunSyncOptions,
  ): NoInfer<Results> {
    const { donate } = optionsOf("runSync", options, { donate: "any" });
    const runner = this.#open("runSync");
    const { tensors, fill } = this.#arguments("runSync", feeds);
    const donated = this.#donated(donate);
    const args = tensors.map((tensor) => untraced("runSync", tensor));
    for (const group of byDevice(args)) compute(group);
    const inputs = takeInputs(runner, args, donated);
    try {
      // A call that the compiler refuses must cost the caller no tensor.
      if (donated.length > 0) runner.prepare(inputs.map(handleOf), donated);
      for (const i of donated) markDonated(tensors[i]);
      return resultsOf(runner, runner.runSync(fill(inputs.map(inputFrom)), donated));
    } finally {
      release(inputs);
    }
  }

  /** Applies the program to lazy or traced tensors, so that it fuses with what is around it and has a gradient. */
  call(feeds: NamedTensors, options?: CallOptions): Record<string, Tensor> {
    const { key, weights = {} } = optionsOf("call", options, { key: "any", weights: "any" });
    const runner = this.#open("call");
    const source = runner.sourceTaking(typesOf("call", weights));
    const { tensors } = this.#arguments("call", feeds);
    for (const [i, input] of runner.model.inputs.entries()) {
      const { dtype, shape } = typeOf("call", tensors[i]);
      checkArgument(input, dtype, shape);
    }
    const keys = keysOfCall(runner, key, tensors);
    return named(runner, callSource(source, [...tensors, ...Object.values(weights)], keys));
  }

  /** Its constants by name, those of shapes and axes too. A traced program has made the names up. */
  get weights(): NamedTensors {
    const { model, compiled } = this.#open("weights");
    // Each has a copy, made when it is first asked for, since a tensor may be donated.
    const all = {};
    for (const [name, data] of weightsOf(wholeGraph(model)) as Map<string, TensorData>) {
      let tensor: Tensor | undefined;
      const get = (): Tensor => (tensor ??= fromData({ ...data, bytes: data.bytes.slice() }, compiled.device));
      Object.defineProperty(all, name, { get, enumerable: true });
    }
    return all;
  }

  /** A new program with these tensors in the place of the weights of their names. They must have the same dtypes and shapes. */
  withWeights(weights: NamedTensors): Program {
    const runner = this.#open("withWeights");
    const whole = wholeGraph(runner.model);
    const graph = withoutWeights("withWeights", whole, typesOf("withWeights", weights));
    const constants = new Map(whole.constants);
    for (const [name, tensor] of Object.entries(weights)) {
      const data = dataOf(tensor, "withWeights");
      constants.set(name, { ...data, bytes: data.bytes.slice() });
    }
    return new Program(runner.like(atOnce(modelOf({ ...graph, constants }, false))));
  }

  /**
   * The kernels that a run would launch. Give each input a shape, or a tensor where its values choose what runs. An
   * input whose sizes are fixed, or are named by another's, can be left out.
   */
  explain(inputs: Readonly<Record<string, readonly number[] | Tensor>> = {}, options?: RunSyncOptions): Explanation {
    const { donate } = optionsOf("explain", options, { donate: "any" });
    const runner = this.#open("explain");
    const shapes = Object.entries(inputs).map(([name, given]): [string, readonly number[]] => {
      if (isTensor(given) || isShape(given)) return [name, isTensor(given) ? given.shape : given];
      throw new TensorkilnError("argument", `explain: input "${name}" needs a shape or a tensor, not ${given}`);
    });
    const args = completeShapes(runner.model.inputs, new Map(shapes)).map((shape, i) => {
      const { name, dtype = "float32" } = runner.model.inputs[i];
      const given = inputs[name];
      return isTensor(given) ? sampleOf(given) : { dtype, shape, bytes: allocate(byteLengthOf(dtype, shape)) };
    });
    return runner.inspect(args, this.#donated(donate)).explain();
  }

  /** The bytes of a .tkp file, which `load` reads. */
  encode(): Uint8Array {
    return concatenate(encodeProgram(wholeGraph(this.#open("encode").model)));
  }

  /** Writes a .tkp file of any size, or an ONNX model if the name ends in .onnx. If that fails, a file that was already there is unchanged. */
  async save(path: string | URL): Promise<void> {
    if (/\.onnx$/i.test(String(path))) return void (await saveOnnx(path, wholeGraph(this.#open("save").model)));
    requireNameFor("save", path, ".tkp");
    await writeAtomically(path, encodeProgram(wholeGraph(this.#open("save").model)));
  }

  /** JSON text, weights included, which `load` reads. */
  toJSON(): string {
    return programToJson(wholeGraph(this.#open("toJSON").model));
  }

  /** A listing for people. */
  toString(): string {
    return this.#runner ? formatSource(graphOf(this.#runner.model.outline)) : "program (disposed)";
  }

  /** SHA-256 of the interface, operations and weights, in hexadecimal. It is the same in every process. */
  hash(): string {
    const { model } = this.#open("hash");
    this.#hash ??= hashOf(wholeGraph(model));
    return this.#hash;
  }

  /** Whether the two have the same interface, operations and weights. The device does not count. */
  equals(other: Program): boolean {
    return other instanceof Program && this.hash() === other.hash();
  }

  /** Frees the code and weights, once the runs in flight have ended. Results stay valid. */
  dispose(): void {
    this.#runner?.dispose();
    this.#runner = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  [INSPECT](): string {
    return this.#runner ? `Program${formatSignature(this.#runner.model)} on ${this.device}` : "Program (disposed)";
  }

  #open(operation: string): Runner {
    if (this.#runner === undefined)
      throw new TensorkilnError("disposed", `${operation}: the program has been disposed`);
    return this.#runner;
  }

  #arguments(operation: string, feeds: NamedValues): Arguments {
    const { inputs } = this.#open(operation).model;
    return argumentsOf(operation, inputs, inOrder(inputs, feeds));
  }

  /** Positions in ascending order, so that the order of the names makes no other variant. */
  #donated(donate: readonly string[] | undefined): number[] {
    if (donate === undefined) return [];
    const [names, { inputs, needsHost }] = [[donate].flat(), this.#open("donate").model];
    if (!names.every((name) => inputs.some((input) => input.name === name))) throw misnamed(inputs, names);
    // The steps of a run may each read an input, so none takes its memory.
    return needsHost ? [] : [...inputs.keys()].filter((i) => names.includes(inputs[i].name));
  }
}

const typesOf = (operation: string, weights: NamedTensors): Map<string, TensorType> =>
  new Map(entriesOf(operation, weights).map(([name, tensor]) => [name, typeOf(operation, tensor)]));

const named = <T>({ model }: Runner, results: readonly T[]): Record<string, T> =>
  Object.fromEntries(model.outputs.map(({ name }, i) => [name, results[i]]));

function resultsOf<Results extends NamedValues>(runner: Runner, results: readonly Operand[]): Results {
  const toTensor = (data: TensorHandle): Tensor => fromData(data, runner.compiled.device);
  return named(
    runner,
    results.map((result) => modelValueOf(result, toTensor)),
  ) as Results;
}

/**
 * The last input of a model that draws random numbers. A traced function would keep the program's next keys as a
 * constant, and repeat its draws. So there a call with no `key` has none, and fails if it comes to a draw.
 */
function keysOfCall({ keys }: Runner, key: Tensor | undefined, args: readonly Tensor[]): Tensor | undefined {
  if (key !== undefined) {
    if (isTensor(key) && key.dtype === "uint32" && String(key.shape) === "2") return keys && stack([key, key]);
    throw new TensorkilnError("argument", "call: the key must be a uint32[2], as tk.random.key gives");
  }
  if (keys === undefined || currentScope()) return undefined;
  return fromData(keys.next(), args.length > 0 ? expressionOf(args[0]).device : currentDevice());
}

function untraced(operation: string, tensor: Tensor): Expression {
  const expression = expressionOf(tensor, operation);
  const { scope } = expression;
  if (scope === undefined) return expression;
  throw new TensorkilnError("argument", `${operation}: a tensor traced by ${scope.operation} has no value; use call`);
}

/** The pending ones, in groups that one run can compute. */
function byDevice(args: readonly Expression[]): Expression[][] {
  const pending = args.filter(({ state }) => state.kind === "pending");
  return [...new Set(pending.map(({ device }) => device))].map((home) =>
    pending.filter(({ device }) => device === home),
  );
}

async function computeInBackground(args: readonly Expression[], device: Device): Promise<void> {
  // The caller may donate its tensors to another run meanwhile.
  for (const arg of args) arg.shared = true;
  for (const group of byDevice(args)) await computeAsync(group);
  await untilAtHand(args, device);
}

/** Every device takes what is on the host, but only its own GPU can use a GPU's tensor. */
function moved(arg: Expression, device: Device): Expression {
  if (arg.device === device || !isOnGpu(arg)) return arg;
  const copy = dataExpression(fetchDataSync(dataIn(arg)), device);
  copy.shared = true;
  return copy;
}

function sampleOf(tensor: Tensor): TensorHandle {
  const expression = withKnownShape(untraced("explain", tensor));
  compute([expression]);
  return handleOf(expression);
}

/** The inputs of a run, held for it. */
const takeInputs = (runner: Runner, args: readonly Expression[], donated: readonly number[]): Expression[] =>
  holdForRun(
    args.map((arg) => moved(arg, runner.compiled.device)),
    donated,
  );

/**
 * Takes the donated tensors from the caller at once, and gives them back if the compiler refuses the call. Gives a promise
 * only if the call has yet to be compiled.
 */
function donateAndCompile(
  runner: Runner,
  tensors: readonly Tensor[],
  args: readonly Expression[],
  inputs: readonly Expression[],
  donated: readonly number[],
  signal: AbortSignal | undefined,
): Promise<void> | undefined {
  const compiling = runner.prepareAsync(inputs.map(handleOf), donated, signal);
  const giveBack =
    (undos: readonly (() => void)[]) =>
    (error: unknown): never => {
      for (const undo of undos) undo();
      throw error;
    };
  const donate = (): (() => void)[] => donated.map((i) => markDonated(tensors[i]));
  if (!compiling) return void donate();
  // The caller may donate the others to another run meanwhile.
  for (const [i, input] of inputs.entries()) input.shared ||= !donated.includes(i);
  return holding(args, () => compiling.catch(giveBack(donate())));
}
