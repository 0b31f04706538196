/** A device that runs shaders. Its `Gpu` says through which API. */

import { interpret } from "../../backends/reference/interpret.ts";
import { invariant, TensorkilnError } from "../../error.ts";
import { fetchDataSync, type RemoteTensor, type TensorData, type TensorHandle } from "../../graph/data.ts";
import type { GpuImage, HostTables, Image } from "../../image/image.ts";
import { allSteps, launchesOf } from "../../image/plan.ts";
import { CLOCK, CLOCK_WORDS, STATUS_WORDS } from "../../image/status.ts";
import type { Call, Device, Executable, KernelTime } from "../device.ts";
import { type Pacer, threadPacer } from "../pacing/pacer.ts";
import { Tally } from "../tally.ts";
import type { HostWeight } from "../weight.ts";
import { finishAwaited } from "./awaited-run.ts";
import type { Gpu } from "./gpu.ts";
import { LoadedImage } from "./loaded.ts";
import { Machine } from "./machine.ts";
import { tensorOn } from "./memory.ts";
import { type Instruments, Run, type Waiting } from "./run.ts";

/** Frees what a program that was never disposed has left. */
const backstop = new FinalizationRegistry<LoadedImage>((loaded) => loaded.release());

/** With `watchesLoops`, a run in which the driver has cut a loop short is an error. */
export function gpuDevice(gpu: Gpu, watchesLoops = false, pacer: Pacer = threadPacer): Device {
  const machine = new Machine(gpu, pacer);
  return {
    name: gpu.name,
    description: gpu.description,
    blocks: gpu.readSync !== undefined,
    get closed(): boolean | undefined {
      return gpu.closed;
    },
    target: { kind: "gpu", features: gpu.features, language: gpu.language, watchesLoops, clocked: false },
    load(image: Image, weights: readonly HostWeight[]): Executable {
      invariant(image.kind === "gpu", "the image is for another device");
      return new GpuExecutable(machine, image, weights);
    },
    upload({ dtype, shape, bytes }: TensorData): RemoteTensor {
      const lease = machine.pool.take(bytes.length);
      const tensor = tensorOn(machine, dtype, shape, { lease, bytes });
      if (bytes.length > 0) gpu.write(lease.buffer, bytes);
      return tensor;
    },
  };
}

class GpuExecutable implements Executable {
  readonly runsSync: boolean;
  private readonly gpu: Gpu;
  private readonly image: GpuImage;
  private readonly loaded: LoadedImage;

  constructor(machine: Machine, image: GpuImage, weights: readonly HostWeight[]) {
    const { plan } = image;
    this.gpu = machine.gpu;
    this.image = image;
    this.loaded = new LoadedImage(machine, image, weights);
    this.runsSync =
      !!this.gpu.readSync || allSteps(plan.steps).every(({ kind }) => kind !== "read" && kind !== "routine");
    backstop.register(this, this.loaded, this);
  }

  runSync(call: Call): TensorHandle[] {
    const { gpu } = this;
    if (!this.runsSync) {
      const reason = "its control flow or its sizes depend on values, which only an awaited run can read";
      throw new TensorkilnError("device", `this program cannot run synchronously on ${gpu.name}: ${reason}`);
    }
    // With no way to wait, all that a run asks for is its status, which is taken to be clear until a result is read.
    const finish = <T>(waiting: Waiting<T>): T => {
      let step = waiting.next();
      while (!step.done) {
        const wanted = step.value;
        step = waiting.next(wanted ? (gpu.readSync?.(wanted) ?? wanted.map(({ bytes }) => new Uint8Array(bytes))) : []);
      }
      return step.value;
    };
    const run = new Run(this.loaded, call);
    try {
      run.start(withHostTables(call, this.image.hostTables));
      finish(run.submit());
      return gpu.readSync ? finish(run.results()) : run.pendingResults();
    } finally {
      run.end();
    }
  }

  async run(call: Call, signal: AbortSignal | undefined): Promise<TensorHandle[]> {
    return (await this.runWith({}, call, signal)).results;
  }

  async profile(call: Call): Promise<KernelTime[]> {
    const spent = new Tally<number>();
    const batches: Promise<void>[] = [];
    const sink: Instruments["sink"] = (commands, launches) => {
      const timed = this.gpu.time(commands).then((times) => times.forEach((ms, i) => void spent.add(launches[i], ms)));
      // If the run fails, its own error is the one to report.
      timed.catch(() => {});
      batches.push(timed);
    };
    await this.measure({ sink }, call);
    await Promise.all(batches);
    return launchesOf(this.image.plan).map((_, number) => spent.of(number));
  }

  async clocks(call: Call): Promise<number[]> {
    const { statusWords } = await this.measure({ clocked: true }, call);
    return launchesOf(this.image.plan).map((_, number) => {
      const record = statusWords.subarray(STATUS_WORDS + number * CLOCK_WORDS);
      return (record[CLOCK.ticksHigh] * 2 ** 32 + record[CLOCK.ticksLow]) / record[CLOCK.groups] || 0;
    });
  }

  dispose(): void {
    if (backstop.unregister(this)) this.loaded.release();
  }

  private async measure(instruments: Instruments, call: Call): Promise<Run> {
    const { run, results } = await this.runWith(instruments, call, undefined);
    for (const { remote } of results) remote?.dispose();
    return run;
  }

  private async runWith(
    instruments: Instruments,
    call: Call,
    signal: AbortSignal | undefined,
  ): Promise<{ run: Run; results: TensorHandle[] }> {
    const run = new Run(this.loaded, call, instruments);
    try {
      run.start(withHostTables(call, this.image.hostTables));
      return { run, results: await finishAwaited(this.loaded.machine, run, signal) };
    } finally {
      run.end();
    }
  }
}

/** The call as the plan takes it, with the tables and lengths that the host works out for it. */
function withHostTables(call: Call, tables: HostTables | undefined): Call {
  if (!tables) return call;
  const { inputs, graph, lengths } = tables;
  const made = interpret(
    graph,
    inputs.map((position) => fetchDataSync(call.inputs[position])),
    call.bindings,
  );
  const measured = made.splice(made.length - lengths.length).map(({ shape }, i) => [lengths[i], shape[0]] as const);
  return { ...call, inputs: [...call.inputs, ...made], bindings: new Map([...call.bindings, ...measured]) };
}
