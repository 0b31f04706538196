/** A model on a device, for awaited runs on plain data. It loads the compiler only if the cache lacks a variant. */

import { whileBusy } from "#host/program/compiling/maker";
import { TensorkilnError } from "../error.ts";
import { fetchData, type TensorHandle } from "../graph/data.ts";
import { threadPacer } from "../runtime/pacing/pacer.ts";
import { spell } from "../tensor/plain-data.ts";
import type { Variants } from "../variants/variants.ts";
import { KeySequence } from "./key-sequence.ts";
import type { Model } from "./model.ts";
import { checkArgument } from "./signature.ts";

/** Arguments are in the order of the model's inputs, and results in that of its outputs. */
export class AsyncRunner<Kind extends Variants = Variants> {
  readonly model: Model;
  readonly threads: number;
  readonly compiled: Kind;
  /** For a model that draws random numbers, which takes a run's keys as one more input. */
  readonly keys: KeySequence | undefined;

  constructor(model: Model, compiled: Kind, threads: number, seed?: number | bigint) {
    if (seed !== undefined && typeof seed !== "bigint" && !Number.isInteger(seed)) {
      throw new TensorkilnError("argument", `the seed must be an integer, not ${spell(seed)}`);
    }
    this.model = model;
    this.threads = threads;
    this.keys = model.takesKeys ? new KeySequence(seed) : undefined;
    this.compiled = compiled;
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

  /** `run`, for a caller that will read the results synchronously. */
  async runToHost(args: readonly TensorHandle[], keys?: TensorHandle): Promise<TensorHandle[]> {
    const results = await this.run(args, undefined, undefined, keys);
    // Only a GPU has memory of its own.
    if (!this.compiled.device.upload) return results;
    try {
      return await Promise.all(results.map(fetchData));
    } finally {
      for (const { remote } of results) remote?.dispose();
    }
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
