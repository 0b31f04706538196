/**
 * A program on a device. A *variant* is its image for one kind of call, loaded there. Variants are made on demand, and
 * those that calls keep using are kept.
 */

import { TensorkilnError, Unforeseen } from "../error.ts";
import type { TensorHandle } from "../graph/data.ts";
import type { Graph } from "../graph/graph.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import type { Bindings } from "../graph/size.ts";
import { admit, type Guards } from "../image/guards.ts";
import { sleepUntil } from "../runtime/abortable.ts";
import type { Call, Device, Executable, KernelTime } from "../runtime/device.ts";
import { copyBytes } from "../runtime/out-of-memory.ts";
import { checksSizes } from "./checks.ts";
import { CompilationWatch, sketchOf } from "./compilation-watch.ts";
import type { Made, Pack, Request, VariantMaker } from "./maker.ts";

export interface RunOptions {
  readonly threads: number;
  /** The positions of inputs whose memory the results may take. */
  readonly donated?: readonly number[];
  readonly signal?: AbortSignal;
  /** As in a `Call`. */
  readonly wanted?: readonly boolean[];
}

export interface Variant {
  readonly guards: Guards;
  readonly donated: string;
  readonly executable: Executable;
  readonly graph: Graph | undefined;
  /** Whether a run may find that the compiler has guessed wrongly. */
  readonly hasChecks: boolean;
}

/** A variant, and the values that a call gives its symbols. */
export type Match = readonly [Variant, Bindings];

/** Real models need two or three variants. A source that needs one for each size must not hoard code. */
const MAX_VARIANTS = 16;

export class Variants {
  readonly device: Device;
  /** How many variants have been made so far, from the cache too. */
  compilations = 0;
  protected readonly maker: VariantMaker;
  private readonly memoryLimit: number | undefined;
  /** Most recently used first. */
  private readonly variants: Variant[] = [];
  /** For an executable that has been promised to runs which have yet to start, when the last of them ends. */
  private readonly bookings: WeakMap<Executable, Promise<unknown>> = new WeakMap();
  /** Awaited calls that lack a variant take turns, since one often makes it for the next. This is the end of the last turn. */
  private making: Promise<unknown> = Promise.resolve();
  /** How many such calls there are, and whether their variants are to be freed when none is left. */
  private waiting = 0;
  private isDisposed = false;
  /** The packing image of the first variant. It holds the weights until a variant is freed, as that one may not have run yet. */
  private packed: Executable | undefined;
  /** By `sketchOf`: the calls that the compiler could not foresee, and that were served otherwise. */
  private readonly declined: Set<string> = new Set();
  private readonly watch: CompilationWatch = new CompilationWatch();

  constructor(maker: VariantMaker, device: Device, memoryLimit?: number) {
    this.maker = maker;
    this.memoryLimit = memoryLimit;
    this.device = device;
  }

  runSync(inputs: readonly TensorHandle[], options: RunOptions): TensorHandle[] {
    const [executable, call] = this.prepare(inputs, options);
    return executable.runSync(call);
  }

  /** The caller may change inputs on the host as soon as this returns, and keeps those on a GPU until it has ended. */
  async run(inputs: readonly TensorHandle[], options: RunOptions): Promise<TensorHandle[]> {
    const { donated = [], signal } = options;
    signal?.throwIfAborted();
    const match = this.find(inputs, donated);
    if (match) return match[0].executable.run(this.callOf(inputs, match, options), signal);
    const own = inputs.map(kept);
    return this.whenMade(own, options, (made) =>
      made[0].executable.run({ ...this.callOf(own, made, options), hasWaited: true }, signal),
    );
  }

  /** `runSync`, which leaves to `otherwise` a call that turns out `Unforeseen`. */
  runSyncOr<Other>(
    inputs: readonly TensorHandle[],
    options: RunOptions,
    otherwise: () => Other,
  ): TensorHandle[] | Other {
    const { donated = [] } = options;
    let match = this.find(inputs, donated);
    try {
      if (match || !this.declined.has(sketchOf(inputs))) {
        match ??= this.make(inputs, donated);
        // The inputs must outlast a failed check.
        if (match[0].hasChecks && donated.length > 0)
          return this.runSyncOr(inputs, { ...options, donated: [] }, otherwise);
        return match[0].executable.runSync(this.callOf(inputs, match, options));
      }
    } catch (error) {
      if (!(error instanceof Unforeseen)) throw error;
    }
    const other = otherwise();
    if (!match) this.declined.add(sketchOf(inputs));
    return other;
  }

  /** The same for `run`. `otherwise` is given the inputs as they were. Only a call that may come to that has them copied. */
  async runOr<Other>(
    inputs: readonly TensorHandle[],
    options: RunOptions,
    otherwise: (inputs: readonly TensorHandle[]) => Promise<Other>,
  ): Promise<TensorHandle[] | Other> {
    const { donated = [], signal } = options;
    signal?.throwIfAborted();
    let match = this.find(inputs, donated);
    if (match && !match[0].hasChecks) return match[0].executable.run(this.callOf(inputs, match, options), signal);
    // The inputs must outlast a failed check.
    if (match && donated.length > 0) return this.runOr(inputs, { ...options, donated: [] }, otherwise);
    let hasResults = false;
    const onResults = (): void => {
      hasResults = true;
    };
    const running = match?.[0].executable.run({ ...this.callOf(inputs, match, options), onResults }, signal);
    if (running && hasResults) return running;
    // If the copy fails, nobody is left to hear how the run ends.
    running?.catch(() => {});
    const own = inputs.map(kept);
    const start = (made: Match): Promise<TensorHandle[] | Other> => {
      match = made;
      if (made[0].hasChecks && donated.length > 0) return this.runOr(own, { ...options, donated: [] }, otherwise);
      return made[0].executable.run({ ...this.callOf(own, made, options), hasWaited: true }, signal);
    };
    try {
      if (running) return await running;
      if (!this.declined.has(sketchOf(own))) return await this.whenMade(own, options, start);
    } catch (error) {
      if (!(error instanceof Unforeseen)) throw error;
    }
    const other = await otherwise(own);
    // Not before, since the call may have been a wrong one of a kind that does compile.
    if (!match) this.declined.add(sketchOf(own));
    return other;
  }

  /** Whether a call would find its variant at once. */
  isReadyFor(inputs: readonly TensorHandle[], donated: readonly number[]): boolean {
    return this.find(inputs, donated) !== undefined;
  }

  /** `prepare`, with the event loop left free. The inputs must not change meanwhile. */
  prepareAsync(inputs: readonly TensorHandle[], options: RunOptions): Promise<void> {
    return this.whenMade(inputs, options, async () => {});
  }

  /** The variant that serves a call, made now if there is none. It is valid until the next call. */
  prepare(inputs: readonly TensorHandle[], options: RunOptions): [Executable, Call] {
    const { donated = [] } = options;
    const match = this.find(inputs, donated) ?? this.make(inputs, donated);
    return [match[0].executable, this.callOf(inputs, match, options)];
  }

  /** Runs once, and gives the time spent in each launch. */
  profile(inputs: readonly TensorHandle[], options: RunOptions): Promise<KernelTime[]> {
    const [executable, call] = this.prepare(inputs, options);
    return executable.profile(call);
  }

  /** Frees every variant, once the calls that have begun no longer need it. A later call makes its own again. */
  dispose(): void {
    this.maker.dispose?.();
    this.isDisposed = this.waiting > 0;
    if (this.waiting > 0) return;
    this.dropPacked();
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

  /** Calls `use` as soon as the variant is there, before anything can evict it. An abort ends the wait, not the making. */
  private async whenMade<Result>(
    inputs: readonly TensorHandle[],
    { donated = [], signal, threads }: RunOptions,
    use: (match: Match) => Promise<Result>,
  ): Promise<Result> {
    const request = { inputs, donated, target: this.device.target };
    const takeTurn = async (): Promise<{ readonly result: Promise<Result> }> => {
      try {
        signal?.throwIfAborted();
        const made = this.find(inputs, donated) ? undefined : await this.makeAndPack(request, threads);
        // A synchronous call may have made the same meanwhile.
        const match = this.find(inputs, donated) ?? this.add(request, made as Made);
        signal?.throwIfAborted();
        return { result: use(match) };
      } finally {
        if (--this.waiting === 0 && this.isDisposed) this.dispose();
      }
    };
    this.waiting++;
    const turn = this.making.then(takeTurn);
    this.making = turn.catch(() => {});
    // If the wait below is aborted, nobody is left to hear how the run ends.
    turn.then(({ result }) => result).catch(() => {});
    await sleepUntil((wake) => void turn.then(wake, wake), signal);
    return (await turn).result;
  }

  /** The first variant's weights are packed while it is compiled, on the threads that this leaves. Later ones mostly share them. */
  private async makeAndPack(request: Request, threads: number): Promise<Made> {
    let packing: Promise<unknown> | undefined;
    const pack: Pack = (image, weights) => {
      this.dropPacked();
      this.packed = this.device.load(image, weights);
      const call = {
        inputs: [],
        bindings: new Map(),
        threads: Math.max(1, threads - 1),
        memoryLimit: this.memoryLimit,
        hasWaited: true,
      };
      // If this fails, so will the variant's own packing, whose caller hears of it.
      packing = this.packed.run(call, undefined).catch(() => {});
    };
    const made = await this.maker.makeAsync(
      request,
      this.maker.hasOwnThread && this.compilations === 0 ? pack : undefined,
      {
        device: this.device,
        threads,
      },
    );
    await packing;
    return made;
  }

  private dropPacked(): void {
    this.packed?.dispose();
    this.packed = undefined;
  }

  private callOf(inputs: readonly TensorHandle[], [, bindings]: Match, { threads, wanted }: RunOptions): Call {
    return { inputs, bindings, threads, wanted, memoryLimit: this.memoryLimit };
  }

  protected find(inputs: readonly TensorHandle[], donated: readonly number[]): Match | undefined {
    const { variants } = this;
    const spelt = donated.join();
    for (const [position, variant] of variants.entries()) {
      const bindings = variant.donated === spelt ? admit(variant.guards, inputs) : undefined;
      if (!bindings) continue;
      if (position > 0) variants.unshift(...variants.splice(position, 1));
      return [variant, bindings];
    }
    return undefined;
  }

  private make(inputs: readonly TensorHandle[], donated: readonly number[]): Match {
    const request = { inputs, donated, target: this.device.target };
    return this.add(request, this.maker.make(request));
  }

  private add(request: Request, { guards, image, weights, graph }: Made): Match {
    const bindings = bind(guards, request.inputs);
    const hasChecks = checksSizes(image);
    const variant = {
      guards,
      donated: request.donated.join(),
      executable: this.device.load(image, weights),
      graph,
      hasChecks,
    };
    if (this.maker.inputNames) this.watch.note(guards, request.inputs, this.maker.inputNames);
    this.compilations++;
    this.variants.unshift(variant);
    for (const evicted of this.variants.splice(MAX_VARIANTS)) this.free(evicted.executable);
    this.maker.anticipate?.(request);
    return [variant, bindings];
  }

  private free(executable: Executable): void {
    this.dropPacked();
    const booked = this.bookings.get(executable);
    if (booked) booked.then(() => executable.dispose());
    else executable.dispose();
  }
}

/** An input that stays as it is, whatever its caller does next. */
export const kept = (input: TensorHandle): TensorHandle =>
  input.remote ? input : { ...input, bytes: copyBytes(input.bytes) };

/** For guards that were made for this very call, which fails them only by being too large for any. */
export function bind(guards: Guards, inputs: readonly TensorHandle[]): Bindings {
  const bindings = admit(guards, inputs);
  if (bindings) return bindings;
  throw new TensorkilnError("limit", `an input has an axis of more than ${MAX_SYMBOL} elements`);
}
