/**
 * ONNX Runtime's `InferenceSession`. It is a class of its own, and no back end registered with onnxruntime-common,
 * because that registry is global: "cpu" would be taken from a real ONNX Runtime in the same process.
 */

import type { InferenceSession, Tensor } from "onnxruntime-common";
import { HostMaker } from "#host/program/compiling/maker";
import { TensorkilnError } from "../error.ts";
import { AsyncRunner } from "../program/async-runner.ts";
import { memoryLimitOf } from "../program/memory-limit.ts";
import { fetching, type Model, requireSupported, withSpeedOptions } from "../program/model.ts";
import { loadWithLacks, withDevice } from "../program/read.ts";
import { inOrder } from "../program/signature.ts";
import { systemClock } from "../runtime/clock.ts";
import { Recent } from "../runtime/recent.ts";
import { optionsOf } from "../tensor/arguments.ts";
import { Variants } from "../variants/variants.ts";
import { registered } from "./backends.ts";
import { GPU_DTYPES } from "./lazy-tensor.ts";
import {
  chooseDevice,
  chooseThreads,
  externalDataOf,
  nameOfProvider,
  overrideSizes,
  residentOutputs,
  type SessionOptions,
} from "./options.ts";
import { borrow, copyInto, isTensorLike, toMetadata, toOrtValue } from "./values.ts";

type RunOptions = InferenceSession.RunOptions;
type Fetches = InferenceSession.FetchesType;

/** An output that the caller asks for: its position, and perhaps a tensor to put it in. */
type Wanted = readonly [position: number, target?: Tensor];

/** Each list of outputs that calls fetch has its own code. */
const MAX_FETCH_LISTS = 8;

export class Session implements InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  /** No part of the documented API, but transformers.js 3 frees a session only through it. */
  readonly handler: { dispose(): Promise<void> } = { dispose: () => this.release() };
  readonly #everyOutput: readonly Wanted[];
  readonly #runnerFor: (model: Model) => AsyncRunner;
  /** For calls that fetch only some outputs, by the positions of those. */
  readonly #partial: Recent<AsyncRunner> = new Recent(MAX_FETCH_LISTS, (runner) => runner.dispose());
  readonly #resident: ReadonlySet<string>;
  #runner: AsyncRunner | undefined;

  private constructor(model: Model, resident: ReadonlySet<string>, runnerFor: (model: Model) => AsyncRunner) {
    const { inputs, outputs } = model;
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.inputMetadata = inputs.map(toMetadata);
    this.outputMetadata = outputs.map(toMetadata);
    this.#everyOutput = outputs.map((_, position) => [position]);
    this.#resident = resident;
    this.#runnerFor = runnerFor;
    this.#runner = runnerFor(model);
  }

  /** Takes `(model, options?)` or `(buffer, byteOffset, byteLength?, options?)`. */
  static async create(
    model: string | Uint8Array | ArrayBufferLike,
    second?: SessionOptions | number,
    byteLength?: number,
    fourth?: SessionOptions,
  ): Promise<InferenceSession> {
    const sliced = typeof second === "number";
    const options = optionsOf("create", sliced ? fourth : second);
    const memoryLimit = memoryLimitOf(options);
    const resource = sliced ? new Uint8Array(model as ArrayBufferLike, second, byteLength) : model;
    const other = registered.get(nameOfProvider(options.executionProviders?.[0] ?? ""));
    if (other) return other(resource as never, options as never);
    const loading = loadWithLacks(resource, externalDataOf(options), options);
    // To start the compiler's thread and to open a device each take milliseconds, so the event loop gets a turn between.
    const [device, loaded] = await withDevice(
      systemClock.nextTurn().then(() => chooseDevice(options)),
      loading,
    );
    // An output that cannot be computed stops only the runs that fetch it.
    if (loaded.outputs.every(({ name }) => loaded.lacks.some(({ outputs }) => outputs.includes(name))))
      requireSupported(loaded);
    const [fixed, threads] = [
      withSpeedOptions(overrideSizes(loaded, options), options),
      chooseThreads(options, device),
    ];
    const resident = residentOutputs(options, fixed, device);
    if (device.target.kind === "reference") {
      const { Runner } = await import("../program/runner.ts");
      return new Session(fixed, resident, (part) => new Runner(part, device, threads, memoryLimit, options.seed));
    }
    const variantsOf = (part: Model): Variants => new Variants(new HostMaker(part), device, memoryLimit);
    return new Session(
      fixed,
      resident,
      (part) => new AsyncRunner(part, { threads, memoryLimit, seed: options.seed, variantsOf }),
    );
  }

  async run(
    feeds: InferenceSession.FeedsType,
    second?: Fetches | RunOptions,
    third?: RunOptions,
  ): Promise<InferenceSession.ReturnType> {
    const runner = this.#runner;
    if (runner === undefined) throw new TensorkilnError("disposed", "the session has been released");
    const fetched = second === undefined ? undefined : this.#fetched(second);
    const options = fetched === undefined && second !== undefined ? (second as RunOptions) : third;
    if (options !== undefined) checkRunOptions(options);

    const args = inOrder(runner.model.inputs, feeds, true).map((feed, i) => borrow(feed, runner.model.inputs[i]));
    const positions = fetched && [...new Set(fetched.map(([position]) => position))].sort((a, b) => a - b);
    const giving = this.#giving(runner, positions);
    requireSupported(giving.model);
    const isFilled = (name: string): boolean =>
      !!fetched?.some(([position, target]) => target && this.outputNames[position] === name);
    const wanted = giving.model.outputs.map(
      ({ name, dtype }) => !(this.#resident.has(name) && GPU_DTYPES.has(dtype)) || isFilled(name),
    );
    const results = await giving.runToHost(args, runner.keys?.next(), wanted);
    const outputs: Record<string, Tensor> = {};
    for (const [position, target] of fetched ?? this.#everyOutput) {
      const [name, result] = [this.outputNames[position], results[positions?.indexOf(position) ?? position]];
      outputs[name] = target ? copyInto(target, result, name) : toOrtValue(result, name);
    }
    return outputs;
  }

  /** Runs in flight still finish. */
  async release(): Promise<void> {
    this.#runner?.dispose();
    this.#runner = undefined;
    this.#partial.trim(0);
  }

  /** Has no effect, as in onnxruntime-node. `tensorkiln bench` gives the time of each kernel. */
  startProfiling(): void {}

  /** Has no effect, since no profile is recorded. */
  endProfiling(): void {}

  /** The runner that computes the outputs at these ascending positions, and no others. */
  #giving(whole: AsyncRunner, positions: readonly number[] | undefined): AsyncRunner {
    if (positions === undefined || positions.length === this.outputNames.length) return whole;
    const key = positions.join();
    return this.#partial.get(key) ?? this.#partial.add(key, this.#runnerFor(fetching(whole.model, positions)));
  }

  /** Undefined when `run`'s second argument is its options: an object that maps no output to a tensor or to null. */
  #fetched(second: Fetches | RunOptions): Wanted[] | undefined {
    if (Array.isArray(second)) {
      if (second.length === 0) throw new TensorkilnError("argument", "the list of outputs to fetch is empty");
      return second.map((name) => {
        if (this.outputNames.includes(name)) return [this.outputNames.indexOf(name)];
        const known = this.outputNames.map((output) => `"${output}"`).join(", ");
        throw new TensorkilnError("argument", `there is no output named "${name}"; the outputs are ${known}`);
      });
    }
    const entries = optionsOf("run", second as Record<string, unknown>);
    const wanted = this.outputNames.flatMap((name, position): Wanted[] => {
      const target = entries[name];
      return target === null || isTensorLike(target) ? [[position, target ?? undefined]] : [];
    });
    return wanted.length > 0 ? wanted : undefined;
  }
}

function checkRunOptions(options: RunOptions): void {
  const { activeLoraAdapters = [], terminate = false } = optionsOf("run", options);
  if (activeLoraAdapters.length > 0) throw new TensorkilnError("unsupported", "LoRA adapters are not supported");
  if (terminate) throw new TensorkilnError("argument", "the run was not started, because its terminate option is set");
}
