/** A device that runs generated code on this machine's processor. Its host says which code, and how. */

import type { TensorData } from "../../graph/data.ts";
import type { Graph } from "../../graph/graph.ts";
import { printGraph } from "../../graph/print.ts";
import type { Bindings } from "../../graph/size.ts";
import { lowerKernel } from "../../lower/cpu/kernel.ts";
import { lowerPlan } from "../../lower/cpu/plan.ts";
import { optimize } from "../../optimize/optimize.ts";
import { forCpu } from "../../schedule/cpu.ts";
import { allSteps } from "../../schedule/plan.ts";
import { printPlan } from "../../schedule/print.ts";
import { schedule } from "../../schedule/schedule.ts";
import { printFunction } from "../../ssa/print.ts";
import type { Blueprint, Call, Device, Executable, Explanation, KernelTime, Stage } from "../device.ts";
import { launchesOf, listKernels, reportLaunch } from "../report.ts";
import { Tally } from "../tally.ts";
import type { Host } from "./host.ts";
import { FULL_TANK, LoadedPlan, type Sizing } from "./loaded.ts";
import { Machine } from "./machine.ts";
import { Run } from "./run.ts";

/** An asynchronous run keeps the event loop this long, in which most small ones finish. */
const INLINE_MILLISECONDS = 8;
/** Leaving the thread means copying the inputs, which blocks it too, at about this rate. */
const COPIED_BYTES_PER_MILLISECOND = 1e6;
/** Fuel, for about a millisecond between looks at the clock. */
const INLINE_SLICE = 2e6;

/** Frees what a program that was never disposed has left. */
const backstop = new FinalizationRegistry<LoadedPlan>((loaded) => loaded.release());

export function cpuDevice(host: Host): Device {
  const machine = new Machine(host);
  const { name, description } = host;
  return { name, description, blocks: true, compile: (graph, donated) => new CpuExecutable(machine, graph, donated) };
}

class CpuExecutable implements Executable {
  readonly runsSync: boolean = true;
  private readonly graph: Graph;
  private readonly loaded: LoadedPlan;

  constructor(machine: Machine, graph: Graph, donated: readonly number[]) {
    this.graph = graph;
    this.loaded = new LoadedPlan(machine, schedule(optimize(graph), forCpu(machine.host.target), donated));
    backstop.register(this, this.loaded, this);
  }

  runSync(call: Call): TensorData[] {
    return this.withRun(call, (run) => {
      while (!run.advance(FULL_TANK));
      return run.results();
    });
  }

  async run(call: Call, signal: AbortSignal | undefined): Promise<TensorData[]> {
    const { loaded } = this;
    const sizing = loaded.sizing(call.bindings);
    // A run that must wait for its turn cannot borrow the caller's memory meanwhile.
    const borrows = loaded.machine.isIdle;
    const inputs = borrows
      ? call.inputs
      : call.inputs.map((input) => ({ ...input, bytes: new Uint8Array(input.bytes) }));
    loaded.hold();
    try {
      return await loaded.machine.inTurn(() => this.runInTurn({ ...call, inputs }, sizing, borrows, signal), signal);
    } finally {
      loaded.release();
    }
  }

  private async runInTurn(
    call: Call,
    sizing: Sizing,
    borrows: boolean,
    signal: AbortSignal | undefined,
  ): Promise<TensorData[]> {
    signal?.throwIfAborted();
    const run = new Run(this.loaded);
    try {
      run.start(call, sizing);
      const started = performance.now();
      const inputBytes = call.inputs.reduce((total, { bytes }) => total + bytes.length, 0);
      // Runs that have queued start one after another with no turn of the event loop between, so they get no inline time.
      const allowance = borrows ? INLINE_MILLISECONDS + inputBytes / COPIED_BYTES_PER_MILLISECOND : 0;
      let done = false;
      if (sizing.milliseconds < allowance) {
        while (!done && performance.now() - started < allowance) done = run.advance(INLINE_SLICE);
      }
      if (!done && borrows) run.copyInputs();
      while (!done) {
        done = await run.advanceLater(this.loaded.machine.host.backgroundSlice);
        signal?.throwIfAborted();
      }
      sizing.milliseconds = performance.now() - started;
      return run.results();
    } finally {
      run.end();
    }
  }

  async profile(call: Call): Promise<KernelTime[]> {
    const { plan, lowered } = this.loaded;
    const spent = new Tally<unknown>();
    this.withRun(call, (run) => {
      for (let done = false; !done; ) {
        const number = run.singleStep();
        const started = performance.now();
        done = run.advance(FULL_TANK);
        const ms = performance.now() - started;
        // A launch that has run out of fuel is not over yet.
        spent.add(lowered.steps[number].step, ms, run.singleStep() === number ? 0 : 1);
      }
    });
    return launchesOf(plan).map((launch) => spent.of(launch));
  }

  explain(bindings: Bindings): Explanation {
    const { plan } = this.loaded;
    return {
      kernels: launchesOf(plan).map((launch) => reportLaunch(launch, bindings)),
      routines: allSteps(plan.steps).flatMap((step) => (step.kind === "routine" ? step.routine.name : [])),
      arenaBytes: this.loaded.sizing(bindings).arena.bytes,
    };
  }

  /** Only the plan is kept after compiling, so the other stages are made again. */
  listing(stage: Stage): string {
    const { plan, machine } = this.loaded;
    const { host } = machine;
    const listings: Record<Stage, () => string> = {
      graph: () => printGraph(this.graph),
      optimized: () => printGraph(optimize(this.graph)),
      plan: () => printPlan(plan),
      kernels: () => listKernels(plan),
      ssa: () => lowerPlan(plan, host.target, 0).module.functions.map(printFunction).join("\n\n"),
      code: () => host.list(lowerPlan(plan, host.target, 0).module),
    };
    return listings[stage]();
  }

  blueprint(): Blueprint {
    const { plan, machine } = this.loaded;
    const list: Blueprint["list"] = ({ kernel }, name) => {
      const { fn } = lowerKernel(name, kernel, machine.host.target);
      return { ssa: printFunction(fn), code: machine.host.list({ functions: [fn], exports: [] }) };
    };
    return { plan, list };
  }

  dispose(): void {
    if (backstop.unregister(this)) this.loaded.release();
  }

  private withRun<T>(call: Call, body: (run: Run) => T): T {
    const run = new Run(this.loaded);
    try {
      run.start(call, this.loaded.sizing(call.bindings));
      return body(run);
    } finally {
      run.end();
    }
  }
}
