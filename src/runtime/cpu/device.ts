/** A device that runs generated code on this machine's processor. Its host says which code, and how. */

import { invariant, present } from "../../error.ts";
import type { TensorData } from "../../graph/data.ts";
import type { CpuImage, Image } from "../../image/image.ts";
import { launchesOf } from "../../image/plan.ts";
import { atOnce, type Stages } from "../../stages.ts";
import type { Call, Device, Executable, KernelTime } from "../device.ts";
import { OutOfMemory } from "../out-of-memory.ts";
import { type Pacer, threadPacer } from "../pacing/pacer.ts";
import { Tally } from "../tally.ts";
import type { HostWeight } from "../weight.ts";
import { withAppends } from "./appends.ts";
import { AwaitedRun, type Runnable } from "./awaited-run.ts";
import type { Host } from "./host.ts";
import { FULL_TANK, LoadedImage } from "./loaded.ts";
import { Machine } from "./machine.ts";
import { Run } from "./run.ts";

/** A worker can be terminated only when it is back in JavaScript. */
const SYNCHRONOUS_FUEL = 1e8;

/** Frees what a program that was never disposed has left. */
const backstop = new FinalizationRegistry<LoadedImage>((loaded) => loaded.free());

export function cpuDevice(host: Host, pacer: Pacer = threadPacer): Device {
  const machine = new Machine(host, pacer);
  const { name, description, target } = host;
  const load = (image: Image, weights: readonly HostWeight[]): Executable => {
    invariant(image.kind === "cpu", "the image is for another device");
    return withAppends(new CpuExecutable(machine, image, weights), image.plan, name);
  };
  return { name, description, target, blocks: true, load };
}

/** It takes no memory until its first run, which can make room if the device is full. */
class CpuExecutable implements Executable, Runnable {
  readonly runsSync: boolean = true;
  readonly donated: readonly number[];
  private readonly machine: Machine;
  private readonly image: CpuImage;
  private readonly weights: readonly HostWeight[];
  private loaded: LoadedImage | undefined;
  private runsInFlight = 0;
  private isDisposed = false;

  constructor(machine: Machine, image: CpuImage, weights: readonly HostWeight[]) {
    this.machine = machine;
    this.image = image;
    this.weights = weights;
    this.donated = image.donated;
  }

  get ready(): LoadedImage | undefined {
    return this.loaded?.hasWeights ? this.loaded : undefined;
  }

  runSync(call: Call): TensorData[] {
    return this.withRun(call, (run) => {
      while (!run.advance(SYNCHRONOUS_FUEL));
      return run.results();
    });
  }

  async run(call: Call, signal: AbortSignal | undefined): Promise<TensorData[]> {
    this.runsInFlight++;
    try {
      return await new AwaitedRun(this.machine, this, call).finish(signal);
    } finally {
      this.runsInFlight--;
      if (this.isDisposed) this.dispose();
    }
  }

  async profile(call: Call): Promise<KernelTime[]> {
    const { plan, steps } = this.image;
    const spent = new Tally<unknown>();
    this.withRun(call, (run) => {
      for (let done = false; !done; ) {
        const number = run.singleStep();
        const started = performance.now();
        done = run.advance(FULL_TANK);
        const ms = performance.now() - started;
        // A launch that has run out of fuel is not over yet.
        spent.add(steps[number].step, ms, run.singleStep() === number ? 0 : 1);
      }
    });
    return launchesOf(plan).map((launch) => spent.of(launch));
  }

  dispose(): void {
    this.isDisposed = true;
    if (this.runsInFlight === 0 && backstop.unregister(this)) this.loaded?.free();
  }

  *prepare({ bindings, threads, memoryLimit }: Call): Stages {
    if (!this.loaded) {
      this.loaded = new LoadedImage(this.machine, this.image, this.weights);
      backstop.register(this, this.loaded, this);
      yield;
    }
    const { loaded } = this;
    this.machine.ledger.require(loaded.sizing(bindings).bytes, memoryLimit);
    if (!loaded.hasWeights) yield* loaded.loadWeights(loaded.recruit(loaded.sizing(bindings), threads));
  }

  /** A run that is out of memory is tried once more, after the device has made room, unless it has spoilt an input. */
  private withRun<T>(call: Call, body: (run: Run) => T): T {
    for (let isRetry = false; ; isRetry = true) {
      const account = this.machine.ledger.open(call.memoryLimit);
      let run: Run | undefined;
      try {
        if (isRetry) this.machine.reclaim();
        if (!this.ready) atOnce(this.prepare(call));
        const loaded = present(this.ready, "loaded image");
        const sizing = loaded.sizing(call.bindings);
        account.expect(sizing);
        run = new Run(loaded, account);
        run.start(call, sizing);
        return body(run);
      } catch (error) {
        if (isRetry || !(error instanceof OutOfMemory) || (run?.hasAdvanced && this.donated.length > 0)) throw error;
      } finally {
        run?.end();
        account.close();
      }
    }
  }
}
