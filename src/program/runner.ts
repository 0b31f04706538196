/** A model on a device, run on plain data. `Program`, the ONNX Runtime API and the command line stand on it. */

import type { Inspection } from "../compile/inspect.ts";
import { TensorkilnError } from "../error.ts";
import { fetchData, type TensorData, type TensorHandle } from "../graph/data.ts";
import type { Source } from "../optimize/specialize.ts";
import type { Device, KernelTime } from "../runtime/device.ts";
import { threadPacer } from "../runtime/pacing/pacer.ts";
import { spell } from "../tensor/plain-data.ts";
import { Compiled } from "../variants/compiled.ts";
import { whileBusy } from "./compiling/idle.ts";
import { ModelMaker } from "./compiling/model-maker.ts";
import { sourceOf } from "./compiling/outline.ts";
import { KeySequence } from "./key-sequence.ts";
import { type Model, wholeGraph } from "./model.ts";
import { checkArgument } from "./signature.ts";

/** Arguments are in the order of the graph's inputs, and results in that of its outputs. */
export class Runner {
  readonly model: Model;
  readonly threads: number;
  readonly compiled: Compiled;
  /** For a model that draws random numbers. Its `source` takes a run's keys as one more input, after the graph's. */
  readonly keys: KeySequence | undefined;
  private wholeSource: Source | undefined;

  /** Nothing is compiled until the first call gives sizes. */
  constructor(model: Model, device: Device, threads: number, memoryLimit?: number, seed?: number | bigint) {
    if (seed !== undefined && typeof seed !== "bigint" && !Number.isInteger(seed)) {
      throw new TensorkilnError("argument", `the seed must be an integer, not ${spell(seed)}`);
    }
    this.model = model;
    this.threads = threads;
    this.keys = model.takesKeys ? new KeySequence(seed) : undefined;
    // The interpreter defines the right answer, so it takes the model whole and shares no short cut with the compiler.
    const program = device.target.kind === "reference" ? this.source : new ModelMaker(model);
    this.compiled = new Compiled(program, device, memoryLimit);
  }

  /** The model as a function that another program can take in, weights and all. */
  get source(): Source {
    this.wholeSource ??= sourceOf(wholeGraph(this.model), this.model.outline.declared);
    return this.wholeSource;
  }

  runSync(args: readonly TensorHandle[], donated?: readonly number[]): TensorHandle[] {
    return this.compiled.runSync(this.inputsFor(args, this.keys?.next()), { threads: this.threads, donated });
  }

  /** Throws at once, with the arguments untouched, if they are wrong. The caller may change them as soon as it returns. */
  run(
    args: readonly TensorHandle[],
    donated?: readonly number[],
    signal?: AbortSignal,
    keys: TensorHandle | undefined = this.keys?.next(),
  ): Promise<TensorHandle[]> {
    const running = this.compiled.run(this.inputsFor(args, keys), { threads: this.threads, donated, signal });
    return whileBusy(running).then(threadPacer.yieldIfDue);
  }

  /** `run`, for a caller that wants plain bytes. Only the `wanted` results are downloaded from a GPU, and given. */
  async runToHost(args: readonly TensorHandle[], wanted?: readonly number[]): Promise<TensorData[]> {
    const results = await this.run(args);
    const chosen = wanted?.map((position) => results[position]) ?? results;
    try {
      return await Promise.all(chosen.map(fetchData));
    } finally {
      for (const { remote } of results) remote?.dispose();
    }
  }

  /** Compiles for these arguments, or throws what a run would throw before it starts. */
  prepare(args: readonly TensorHandle[], donated: readonly number[]): void {
    this.compiled.prepare(this.inputsFor(args), { threads: this.threads, donated });
  }

  /** `prepare`, with the event loop left free. Gives nothing if there is nothing to wait for. */
  prepareAsync(
    args: readonly TensorHandle[],
    donated: readonly number[],
    signal?: AbortSignal,
  ): Promise<void> | undefined {
    const inputs = this.inputsFor(args);
    if (this.compiled.isReadyFor(inputs, donated)) return undefined;
    return this.compiled.prepareAsync(inputs, { threads: this.threads, donated, signal });
  }

  profile(args: readonly TensorHandle[]): Promise<KernelTime[]> {
    return this.compiled.profile(this.inputsFor(args), { threads: this.threads });
  }

  /** For a GPU. */
  clocks(args: readonly TensorHandle[]): Promise<number[]> {
    return this.compiled.clocks(this.inputsFor(args), { threads: this.threads });
  }

  inspect(args: readonly TensorHandle[], donated?: readonly number[]): Inspection {
    return this.compiled.inspect(this.inputsFor(args), donated);
  }

  /** Frees the generated code. An owner then drops the runner, so that the weights can be collected. */
  dispose(): void {
    this.compiled.dispose();
  }

  /** What `compiled` takes: the arguments, once they are checked, and then any keys. */
  inputsFor(
    args: readonly TensorHandle[],
    keys: TensorHandle | undefined = this.keys?.peek(),
  ): readonly TensorHandle[] {
    for (let i = 0; i < args.length; i++) checkArgument(this.model.inputs[i], args[i].dtype, args[i].shape);
    return keys ? [...args, keys] : args;
  }
}
