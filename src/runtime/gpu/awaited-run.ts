/** An awaited run on a GPU: it waits for memory, and is paced while it makes its commands and waits for its reads. */

import { present } from "../../error.ts";
import type { TensorHandle } from "../../graph/data.ts";
import { Pace } from "../pacing/pacer.ts";
import type { Budget, Work } from "../pacing/work.ts";
import type { Gpu } from "./gpu.ts";
import type { Machine } from "./machine.ts";
import type { Run, Waiting } from "./run.ts";

/** For a run that has taken its inputs. */
export async function finishAwaited(
  { gpu, pacer }: Machine,
  run: Run,
  signal: AbortSignal | undefined,
): Promise<TensorHandle[]> {
  const pace = new Pace(pacer, { signal });
  const waiting = pace.waitForMemory(run.account);
  if (waiting) await waiting;
  const work = new Reading(gpu, run);
  await pace.drive(work, run.account);
  return present(work.results, "results");
}

/** Answers each read that a run asks for. */
class Reading implements Work {
  results: TensorHandle[] | undefined;
  private readonly gpu: Gpu;
  private readonly run: Run;
  private readonly steps: Waiting<void>;
  private fetched: Uint8Array[] = [];

  constructor(gpu: Gpu, run: Run) {
    this.gpu = gpu;
    this.run = run;
    this.steps = this.toTheEnd();
  }

  advance(budget: Budget): boolean | Promise<boolean> {
    do {
      const { done, value: wanted } = this.steps.next(this.fetched);
      if (done) return true;
      if (!wanted) continue;
      return Promise.all([this.gpu.read(wanted), ...this.run.inherited]).then(([fetched]) => {
        this.fetched = fetched;
        return false;
      });
    } while (!this.run.account.mustWait && !budget.isSpent());
    return false;
  }

  abandon(): void {
    this.steps.return();
  }

  private *toTheEnd(): Waiting<void> {
    yield* this.run.submit();
    this.results = yield* this.run.results();
  }
}
