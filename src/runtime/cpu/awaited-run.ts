/** An awaited run on a CPU: it waits for the device, loads its weights if it must, waits for memory, and is paced to its end. */

import { present } from "../../error.ts";
import { byteLengthOf, fetchDataSync, type TensorData } from "../../graph/data.ts";
import type { Stages } from "../../stages.ts";
import type { Call } from "../device.ts";
import type { Account } from "../ledger.ts";
import { copyBytes, OutOfMemory } from "../out-of-memory.ts";
import { Pace } from "../pacing/pacer.ts";
import { type Budget, Stepwise, type Work } from "../pacing/work.ts";
import { FULL_TANK, type LoadedImage, type Sizing } from "./loaded.ts";
import type { Machine } from "./machine.ts";
import { Run } from "./run.ts";

/** A millisecond or two between looks at the clock. With less, most kernels would be cut into pieces. */
const INLINE_FUEL = 8e6;
/** For each thread, where an abort or another run may be waiting: a kernel can take a hundred times its fuel. */
const URGENT_FUEL = 5e5;

/** What a run needs of its executable. */
export interface Runnable {
  /** The image, once its code and weights are in the device's memory. */
  readonly ready: LoadedImage | undefined;
  /** The inputs that a run may write over. */
  readonly donated: readonly number[];
  /** Makes it ready. */
  prepare(call: Call): Stages;
}

export class AwaitedRun {
  readonly inputBytes: number;
  private readonly machine: Machine;
  private readonly program: Runnable;
  private call: Call;
  private run: Run | undefined;
  /** Who has the inputs: the caller still, `call` as copies, or `run` in the device's memory. */
  private inputsAre: "borrowed" | "copied" | "in the run";

  constructor(machine: Machine, program: Runnable, call: Call) {
    this.machine = machine;
    this.program = program;
    this.call = call;
    this.inputsAre = call.hasWaited ? "copied" : "borrowed";
    const borrowed = call.inputs.filter((_, position) => !call.growing?.has(position));
    this.inputBytes = borrowed.reduce((total, { dtype, shape }) => total + byteLengthOf(dtype, shape), 0);
  }

  async finish(signal: AbortSignal | undefined): Promise<TensorData[]> {
    const { pacer, queue } = this.machine;
    const pace = new Pace(pacer, { signal, queue, borrowed: this, hasPaused: this.call.hasWaited });
    try {
      const waiting = pace.waitForDevice();
      if (waiting) await waiting;
      // Even a run that ends inline holds the device over this `await`. So of many that are started at once, the rest queue.
      return (await this.attempt(pace, false)) ?? present(await this.attempt(pace, true), "results");
    } finally {
      pace.end();
    }
  }

  /** Stops using the caller's memory. */
  keep(): void {
    if (this.inputsAre !== "borrowed") return;
    if (this.run) this.run.copyInputs();
    else this.copyInputsFrom(this.call.inputs.map((input) => fetchDataSync(input).bytes));
    this.inputsAre = this.run ? "in the run" : "copied";
  }

  /** Gives nothing if it ran out of memory, and should be tried again with the whole device to itself. */
  private async attempt(pace: Pace, isAlone: boolean): Promise<TensorData[] | undefined> {
    const { machine, program } = this;
    const account = machine.ledger.open(this.call.memoryLimit);
    try {
      if (isAlone) {
        account.needsDevice = true;
        await pace.waitForMemory(account);
        machine.reclaim();
      }
      const loading = program.ready ? undefined : pace.drive(new Stepwise(program.prepare(this.call)));
      if (loading) await loading;

      const loaded = present(program.ready, "loaded image");
      const sizing = loaded.sizing(this.call.bindings);
      account.expect(sizing);
      const waiting = pace.waitForMemory(account);
      if (waiting) await waiting;

      const running = pace.drive(this.start(loaded, sizing, account), account);
      if (running) await running;
      const results = present(this.run, "run").results();
      this.call.onResults?.();
      return results;
    } catch (error) {
      if (isAlone || !(error instanceof OutOfMemory) || !this.recoverInputs()) throw error;
      return undefined;
    } finally {
      this.run?.end();
      this.run = undefined;
      account.close();
    }
  }

  private start(loaded: LoadedImage, sizing: Sizing, account: Account): Work {
    const { host, cores } = this.machine;
    const run = new Run(loaded, account);
    this.run = run;
    run.start(this.call, sizing);
    const fuelFor = (isUrgent: boolean): number =>
      Math.min((isUrgent ? URGENT_FUEL : host.sliceFuel) * run.threads, FULL_TANK);
    // New WebAssembly is slow until the engine has optimised it, and so is memory that has never been touched.
    const isCold = this.call.hasWaited === true;
    const canLeave = loaded.code.enterElsewhere !== undefined;
    return {
      history: sizing,
      usesEveryCore: run.threads >= cores,
      advance(budget: Budget): boolean {
        const fuel = canLeave && !budget.isUrgent ? INLINE_FUEL : fuelFor(budget.isUrgent || isCold);
        while (!run.advance(fuel)) if (account.mustWait || budget.isSpent()) return false;
        return true;
      },
      advanceElsewhere: canLeave ? (isUrgent) => run.advanceElsewhere(fuelFor(isUrgent), isUrgent) : undefined,
    };
  }

  /** Copies the inputs for a second attempt, unless the first may have written over one. */
  private recoverInputs(): boolean {
    const { run, call, inputsAre } = this;
    if (run?.hasAdvanced && this.program.donated.length > 0) return false;
    if (inputsAre === "borrowed") this.copyInputsFrom(call.inputs.map((input) => fetchDataSync(input).bytes));
    // An input that the plan never reads has no place in the run.
    if (inputsAre === "in the run") this.copyInputsFrom(call.inputs.map((_, i) => run?.input(i) ?? new Uint8Array()));
    this.inputsAre = "copied";
    return true;
  }

  private copyInputsFrom(sources: readonly Uint8Array[]): void {
    const inputs = this.call.inputs.map((input, i) =>
      this.call.growing?.has(i) ? input : { dtype: input.dtype, shape: input.shape, bytes: copyBytes(sources[i]) },
    );
    this.call = { ...this.call, inputs };
  }
}
