/** A device that runs generated code on this machine's processor. Its host says which code, and how. */

import type { TensorData } from "../../graph/data.ts";
import type { Graph } from "../../graph/graph.ts";
import type { Bindings } from "../../graph/size.ts";
import { lowerKernel } from "../../lower/cpu/kernel.ts";
import { lowerPlan } from "../../lower/cpu/plan.ts";
import { optimize } from "../../optimize/optimize.ts";
import type { Rule } from "../../optimize/rewrite.ts";
import { winograd } from "../../optimize/winograd.ts";
import { bytesIn } from "../../schedule/arena.ts";
import { forCpu } from "../../schedule/cpu.ts";
import { runBuffers } from "../../schedule/plan.ts";
import { schedule } from "../../schedule/schedule.ts";
import { printFunction } from "../../ssa/print.ts";
import type { Blueprint, Call, Device, Executable, Explanation, KernelTime, Stage } from "../device.ts";
import { OutOfMemory } from "../out-of-memory.ts";
import { type Pacer, threadPacer } from "../pacing/pacer.ts";
import { explainPlan, launchesOf, listEarlyStage } from "../report.ts";
import { atOnce, type Stages } from "../stages.ts";
import { Tally } from "../tally.ts";
import { AwaitedRun, type Runnable } from "./awaited-run.ts";
import type { Host } from "./host.ts";
import { FULL_TANK, LoadedPlan } from "./loaded.ts";
import { Machine } from "./machine.ts";
import { Run } from "./run.ts";

/** A worker can be terminated only when it is back in JavaScript. */
const SYNCHRONOUS_FUEL = 1e8;

/** Frees what a program that was never disposed has left. */
const backstop = new FinalizationRegistry<LoadedPlan>((loaded) => loaded.free());

export function cpuDevice(host: Host, pacer: Pacer = threadPacer): Device {
  const machine = new Machine(host, pacer);
  const { name, description } = host;
  return { name, description, blocks: true, compile: (graph, donated) => new CpuExecutable(machine, graph, donated) };
}

const rulesFor = ({ target }: Host): Rule[] => [winograd(target.lanes)];

/** It compiles when it is first used, so that an awaited run can do that in stages. */
class CpuExecutable implements Executable, Runnable {
  readonly runsSync: boolean = true;
  readonly donated: readonly number[];
  private readonly machine: Machine;
  private readonly graph: Graph;
  private compiled: LoadedPlan | undefined;
  private runsInFlight = 0;
  private isDisposed = false;

  constructor(machine: Machine, graph: Graph, donated: readonly number[]) {
    this.machine = machine;
    this.graph = graph;
    this.donated = donated;
  }

  get ready(): LoadedPlan | undefined {
    return this.compiled?.hasWeights ? this.compiled : undefined;
  }

  private get loaded(): LoadedPlan {
    return this.compiled ?? atOnce(this.compile(1));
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
    return explainPlan(this.loaded.plan, bindings, this.loaded.sizing(bindings).arena.bytes);
  }

  listing(stage: Stage): string {
    const { plan, machine } = this.loaded;
    if (stage !== "ssa" && stage !== "code") return listEarlyStage(stage, this.graph, plan, rulesFor(machine.host));
    const { module } = lowerPlan(plan, machine.host.target, 0);
    return stage === "ssa" ? module.functions.map(printFunction).join("\n\n") : machine.host.list(module);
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
    this.isDisposed = true;
    if (this.runsInFlight === 0 && backstop.unregister(this)) this.loaded.free();
  }

  private *compile(threads: number): Stages<LoadedPlan> {
    const { host, residents } = this.machine;
    const optimized = optimize(this.graph, rulesFor(host));
    yield;
    const plan = schedule(optimized, forCpu(host.target), this.donated);
    if (threads > 1) {
      const lacking = residents.lacking(runBuffers(plan));
      host.expect?.(lacking.reduce((total, buffer) => total + bytesIn(buffer, new Map()), 0));
    }
    yield;
    const id = host.nextModuleId();
    const lowered = lowerPlan(plan, host.target, id);
    yield;
    // A synchronous call may have done all this during a pause.
    if (this.compiled) return this.compiled;
    this.compiled = new LoadedPlan(this.machine, plan, lowered, id);
    backstop.register(this, this.compiled, this);
    yield;
    return this.compiled;
  }

  *prepare({ bindings, threads, memoryLimit }: Call): Stages {
    const loaded = this.compiled ?? (yield* this.compile(threads));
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
        const sizing = this.loaded.sizing(call.bindings);
        account.expect(sizing);
        run = new Run(this.loaded, account);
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
