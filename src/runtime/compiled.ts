/** A source on a device: it specialises and compiles on demand, and keeps the variants that calls keep using. */

import { TensorkilnError } from "../error.ts";
import type { TensorData } from "../graph/data.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import type { Bindings } from "../graph/size.ts";
import { admit, type Guards, type Source, specialize } from "../optimize/specialize.ts";
import type { Call, Device, Executable, Explanation, KernelTime, Stage } from "./device.ts";

export interface RunOptions {
  readonly threads: number;
  /** The positions of inputs whose memory the results may take. */
  readonly donated?: readonly number[];
  readonly signal?: AbortSignal;
}

interface Variant {
  readonly guards: Guards;
  readonly donated: string;
  readonly executable: Executable;
}

/** Real models need two or three variants. A source that needs one for each size must not hoard code. */
const MAX_VARIANTS = 16;

export class Compiled {
  readonly device: Device;
  /** How many variants have been compiled so far. */
  compilations = 0;
  private readonly source: Source;
  private readonly memoryLimit: number | undefined;
  /** Most recently used first. */
  private readonly variants: Variant[] = [];

  /** For an executable that has been promised to runs which have yet to start, when the last of them ends. */
  private readonly bookings: WeakMap<Executable, Promise<unknown>> = new WeakMap();

  constructor(source: Source, device: Device, memoryLimit?: number) {
    this.source = source;
    this.memoryLimit = memoryLimit;
    this.device = device;
  }

  runSync(inputs: readonly TensorData[], options: RunOptions): TensorData[] {
    const [executable, call] = this.prepare(inputs, options);
    return executable.runSync(call);
  }

  async run(inputs: readonly TensorData[], options: RunOptions): Promise<TensorData[]> {
    options.signal?.throwIfAborted();
    const [executable, call] = this.prepare(inputs, options);
    return executable.run(call, options.signal);
  }

  profile(inputs: readonly TensorData[], options: RunOptions): Promise<KernelTime[]> {
    const [executable, call] = this.prepare(inputs, options);
    return executable.profile(call);
  }

  explain(inputs: readonly TensorData[], donated?: readonly number[]): Explanation {
    const [executable, call] = this.prepare(inputs, { threads: 1, donated });
    return executable.explain(call.bindings);
  }

  listing(inputs: readonly TensorData[], stage: Stage): string {
    return this.prepare(inputs, { threads: 1 })[0].listing(stage);
  }

  /** Frees every variant. A later call compiles again. */
  dispose(): void {
    for (const { executable } of this.variants.splice(0)) this.free(executable);
  }

  /** Keeps what `prepare` gave valid until `done`, whatever is evicted or disposed of meanwhile. */
  keepUntil(executable: Executable, done: Promise<void>): void {
    const earlier = this.bookings.get(executable);
    this.bookings.set(
      executable,
      done.then(() => earlier),
    );
  }

  private free(executable: Executable): void {
    const booked = this.bookings.get(executable);
    if (booked) booked.then(() => executable.dispose());
    else executable.dispose();
  }

  /** The variant that serves a call, compiled now if there is none. It is valid until the next call. */
  prepare(inputs: readonly TensorData[], { threads, donated = [] }: RunOptions): [Executable, Call] {
    const [variant, bindings] = this.find(inputs, donated.join()) ?? this.compile(inputs, donated);
    if (this.variants[0] !== variant) {
      this.variants.splice(this.variants.indexOf(variant), 1);
      this.variants.unshift(variant);
    }
    return [variant.executable, { inputs, bindings, threads, memoryLimit: this.memoryLimit }];
  }

  private find(inputs: readonly TensorData[], donated: string): [Variant, Bindings] | undefined {
    for (const variant of this.variants) {
      const bindings = variant.donated === donated ? admit(variant.guards, inputs) : undefined;
      if (bindings) return [variant, bindings];
    }
    return undefined;
  }

  private compile(inputs: readonly TensorData[], donated: readonly number[]): [Variant, Bindings] {
    const { graph, guards } = specialize(this.source, inputs, this.device.name !== "reference");
    const bindings = admit(guards, inputs);
    if (!bindings) throw new TensorkilnError("limit", `an input has an axis of more than ${MAX_SYMBOL} elements`);
    const variant = { guards, donated: donated.join(), executable: this.device.compile(graph, donated) };
    this.compilations++;
    this.variants.unshift(variant);
    for (const evicted of this.variants.splice(MAX_VARIANTS)) this.free(evicted.executable);
    return [variant, bindings];
  }
}
