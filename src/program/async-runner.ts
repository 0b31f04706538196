/** A model on a device, for awaited runs on plain data. It loads the compiler only if the cache lacks a variant. */

import { whileBusy } from "#host/program/compiling/maker";
import { TensorkilnError } from "../error.ts";
import { formatSignature } from "../formats/source-text.ts";
import { fetchAll, fetchData, type TensorHandle } from "../graph/data.ts";
import { threadPacer } from "../runtime/pacing/pacer.ts";
import { spell } from "../tensor/plain-data.ts";
import { kept, type Variants } from "../variants/variants.ts";
import { KeySequence } from "./key-sequence.ts";
import type { Model } from "./model.ts";
import { handlesIn, isHandle, mapHandles, type Operand } from "./operands.ts";
import { checkArgument } from "./signature.ts";
import type { Stepper, StepperOptions } from "./stepwise/stepper.ts";

export interface RunnerOptions<Kind extends Variants> extends StepperOptions {
  readonly seed: number | bigint | undefined;
  variantsOf(model: Model): Kind;
}

/** Arguments are in the order of the model's inputs, and results in that of its outputs. */
export class AsyncRunner<Kind extends Variants = Variants> {
  readonly model: Model;
  readonly threads: number;
  /** The model as a whole. */
  readonly compiled: Kind;
  /** For a model that draws random numbers, which takes a run's keys as one more input. */
  readonly keys: KeySequence | undefined;
  protected readonly options: RunnerOptions<Kind>;
  /** Made for the first call that `compiled` cannot serve. */
  protected stepper: Stepper | undefined;
  private isDisposed = false;

  constructor(model: Model, options: RunnerOptions<Kind>) {
    const { seed, threads } = options;
    if (seed !== undefined && typeof seed !== "bigint" && !Number.isInteger(seed)) {
      throw new TensorkilnError("argument", `the seed must be an integer, not ${spell(seed)}`);
    }
    this.model = model;
    this.options = options;
    this.threads = threads;
    this.keys = model.takesKeys ? new KeySequence(seed) : undefined;
    this.compiled = options.variantsOf(model);
  }

  /** How many variants have been made so far, of the whole and of its steps. */
  get compilations(): number {
    return this.compiled.compilations + (this.stepper?.compilations ?? 0);
  }

  /** Throws at once, with the arguments untouched, if they are wrong. The caller may change them as soon as it returns. */
  run(
    args: readonly Operand[],
    donated?: readonly number[],
    signal?: AbortSignal,
    keys: TensorHandle | undefined = this.keys?.next(),
    wanted?: readonly boolean[],
  ): Promise<Operand[]> {
    this.check(args);
    const running = this.model.needsHost
      ? this.runInSteps(
          args.map((arg) => mapHandles(arg, kept)),
          keys,
          signal,
        )
      : this.compiled.runOr(withKeys(args, keys), { threads: this.threads, donated, signal, wanted }, (own) =>
          this.runInSteps(own.slice(0, args.length), keys, signal),
        );
    return whileBusy(running).then(threadPacer.yieldIfDue);
  }

  /** `run`, for a caller that will read the `wanted` results synchronously. */
  async runToHost(
    args: readonly Operand[],
    keys?: TensorHandle,
    wanted: readonly boolean[] = this.model.outputs.map(() => true),
  ): Promise<Operand[]> {
    const results = await this.run(args, undefined, undefined, keys, wanted);
    // Only a GPU has memory of its own.
    if (!this.compiled.device.upload || !results.every(isHandle)) return results;
    return Promise.all(results.map(async (result, i) => (wanted[i] ? (await fetchAll([result]))[0] : result)));
  }

  /** Frees the generated code. An owner then drops the runner, so that the weights can be collected. */
  dispose(): void {
    this.isDisposed = true;
    this.compiled.dispose();
    this.stepper?.dispose();
  }

  /** What `compiled` takes: the arguments, once they are checked, and then any keys. */
  inputsFor(
    args: readonly TensorHandle[],
    keys: TensorHandle | undefined = this.keys?.peek(),
  ): readonly TensorHandle[] {
    requireOneProgram(this.model);
    this.check(args);
    return withKeys(args, keys);
  }

  /** What is no plain tensor is checked as the run takes it in. */
  protected check(args: readonly Operand[]): void {
    for (let i = 0; i < args.length; i++) {
      const [input, arg] = [this.model.inputs[i], args[i]];
      if (input.foreign === undefined && isHandle(arg)) checkArgument(input, arg.dtype, arg.shape);
    }
  }

  private async runInSteps(
    args: readonly Operand[],
    keys: TensorHandle | undefined,
    signal: AbortSignal | undefined,
  ): Promise<Operand[]> {
    if (!this.stepper) {
      const { Stepper } = await import("./stepwise/stepper.ts");
      this.stepper ??= new Stepper(this.model, this.options);
    }
    if (this.compiled.device.upload) await Promise.all(args.flatMap(handlesIn).map(fetchData));
    const running = this.stepper.run(args, keys, signal);
    if (this.isDisposed) this.stepper.dispose();
    return running;
  }
}

/** For a model that does not need the host, so that its arguments are all tensors. */
export const withKeys = (args: readonly Operand[], keys: TensorHandle | undefined): readonly TensorHandle[] =>
  (keys ? [...args, keys] : args) as readonly TensorHandle[];

/** For whatever looks at a model's compiled form, or takes it into another. */
export function requireOneProgram(model: Model): void {
  if (!model.needsHost) return;
  const reason = "it has strings, maps or sequences that only the host can handle";
  throw new TensorkilnError("unsupported", `the model ${formatSignature(model)} can only be run, since ${reason}`);
}
