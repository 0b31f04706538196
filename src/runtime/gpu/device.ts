/** A device that runs shaders. Its `Gpu` says through which API. */

import { TensorkilnError } from "../../error.ts";
import type { TensorData } from "../../graph/data.ts";
import type { Graph } from "../../graph/graph.ts";
import type { Bindings } from "../../graph/size.ts";
import { gridsOf, lowerShader } from "../../lower/gpu/shader.ts";
import { CLOCK, CLOCK_WORDS, STATUS_WORDS } from "../../lower/gpu/status.ts";
import { optimize } from "../../optimize/optimize.ts";
import { layOutArena } from "../../schedule/arena.ts";
import { forGpu } from "../../schedule/gpu.ts";
import { allSteps, type Launch } from "../../schedule/plan.ts";
import { schedule } from "../../schedule/schedule.ts";
import { printFunction } from "../../ssa/print.ts";
import type { Shader } from "../../ssa/shader.ts";
import type { Blueprint, Call, Device, Executable, Explanation, KernelTime, Stage } from "../device.ts";
import { type Pacer, threadPacer } from "../pacing/pacer.ts";
import { explainPlan, launchesOf, listEarlyStage } from "../report.ts";
import { Tally } from "../tally.ts";
import { finishAwaited } from "./awaited-run.ts";
import type { Gpu } from "./gpu.ts";
import { LoadedPlan } from "./loaded.ts";
import { Machine } from "./machine.ts";
import { tensorOn } from "./memory.ts";
import { cutsLoops } from "./probe.ts";
import { type Instruments, Run, type Waiting } from "./run.ts";
import { type Tabulated, tabulate } from "./tables.ts";

/** Frees what a program that was never disposed has left. */
const backstop = new FinalizationRegistry<LoadedPlan>((loaded) => loaded.release());

export const openGpuDevice = async (gpu: Gpu): Promise<Device> => gpuDevice(gpu, await cutsLoops(gpu));

/** With `watchesLoops`, a run in which the driver has cut a loop short is an error. */
export function gpuDevice(gpu: Gpu, watchesLoops = false, pacer: Pacer = threadPacer): Device {
  const machine = new Machine(gpu, watchesLoops, pacer);
  return {
    name: gpu.name,
    description: gpu.description,
    blocks: gpu.readSync !== undefined,
    get closed(): boolean | undefined {
      return gpu.closed;
    },
    compile: (graph, donated) => new GpuExecutable(machine, graph, donated),
    upload({ dtype, shape, bytes }: TensorData): TensorData {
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
  private readonly graph: Graph;
  private readonly donated: readonly number[];
  private readonly loaded: LoadedPlan;
  private readonly complete: Tabulated["complete"];

  constructor(machine: Machine, graph: Graph, donated: readonly number[]) {
    const tabulated = machine.gpu.target.float64 ? undefined : tabulate(graph);
    const plan = schedule(optimize(tabulated?.graph ?? graph), forGpu(machine.gpu.target), donated);
    this.gpu = machine.gpu;
    this.graph = graph;
    this.donated = donated;
    this.complete = tabulated?.complete ?? ((call) => call);
    this.loaded = new LoadedPlan(machine, plan);
    this.runsSync =
      !!this.gpu.readSync || allSteps(plan.steps).every(({ kind }) => kind !== "read" && kind !== "routine");
    backstop.register(this, this.loaded, this);
  }

  runSync(call: Call): TensorData[] {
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
      run.start(this.complete(call), this.donated);
      finish(run.submit());
      return gpu.readSync ? finish(run.results()) : run.pendingResults();
    } finally {
      run.end();
    }
  }

  async run(call: Call, signal: AbortSignal | undefined): Promise<TensorData[]> {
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
    return launchesOf(this.loaded.plan).map((_, number) => spent.of(number));
  }

  async clocks(call: Call): Promise<number[]> {
    if (this.gpu.target.clockBits === 0) {
      throw new TensorkilnError("unsupported", `shaders have no clock on ${this.gpu.description}`);
    }
    const { statusWords } = await this.measure({ clocked: true }, call);
    return launchesOf(this.loaded.plan).map((_, number) => {
      const record = statusWords.subarray(STATUS_WORDS + number * CLOCK_WORDS);
      return (record[CLOCK.ticksHigh] * 2 ** 32 + record[CLOCK.ticksLow]) / record[CLOCK.groups] || 0;
    });
  }

  explain(bindings: Bindings): Explanation {
    return explainPlan(this.loaded.plan, bindings, layOutArena(this.loaded.lifetimes, bindings).bytes);
  }

  listing(stage: Stage): string {
    const { plan, launches } = this.loaded;
    if (stage !== "ssa" && stage !== "code") return listEarlyStage(stage, this.graph, plan);
    const distinct = [...new Map(launches.map((launch) => [launch.key, launch])).values()];
    return distinct.map((launch) => this.list(launch, stage)).join("\n\n");
  }

  blueprint(): Blueprint {
    return {
      plan: this.loaded.plan,
      list: (launch) => ({ ssa: this.list(launch, "ssa"), code: this.list(launch, "code") }),
    };
  }

  dispose(): void {
    if (backstop.unregister(this)) this.loaded.release();
  }

  /** A launch has a shader for each of its grids. */
  private list({ kernel }: Launch, stage: "ssa" | "code"): string {
    const { gpu } = this;
    const text = (shader: Shader): string => (stage === "ssa" ? printFunction(shader.fn) : gpu.list(shader));
    return gridsOf(kernel, gpu.target)
      .map((grid) => text(lowerShader(kernel, grid, gpu.target).shader))
      .join("\n\n");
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
  ): Promise<{ run: Run; results: TensorData[] }> {
    const run = new Run(this.loaded, call, instruments);
    try {
      run.start(this.complete(call), this.donated);
      return { run, results: await finishAwaited(this.loaded.machine, run, signal) };
    } finally {
      run.end();
    }
  }
}
