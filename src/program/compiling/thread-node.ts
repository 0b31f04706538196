/** The thread that compiles models, so that the event loop stays free. It starts on demand, and ends when it is idle. */

import { Worker } from "node:worker_threads";
import type { Image } from "../../image/image.ts";
import type { Answer, Job, Report } from "./messages.ts";
import { workerScript } from "./worker-script-node.ts";

/** An idle worker holds tens of megabytes, but a new one compiles at half the speed until the engine has warmed to it. */
const IDLE_MILLISECONDS = 1000;
/** A quarter of the usual young generation takes about 20 MB off the peak of the process, and compiles no slower. */
const YOUNG_MEGABYTES = 12;

interface Waiter {
  /** Whether the process must stay alive for the answer. */
  readonly isAwaited: boolean;
  resolve(answer: Answer | undefined): void;
  readonly onPacking: ((image: Image) => void) | undefined;
}

class CompilerThread {
  isGone = false;
  private readonly worker: Worker;
  /** In the order of their jobs. */
  private readonly waiters: Waiter[] = [];
  private retirement: NodeJS.Timeout | undefined;

  constructor() {
    // It needs none of the loaders that this process was started with.
    this.worker = new Worker(workerScript(), {
      eval: true,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_MEGABYTES },
    });
    this.worker.on("message", (report: Report) => {
      if (report.kind === "packing") this.waiters[0]?.onPacking?.(report.image);
      else this.waiters.shift()?.resolve(report);
      this.update();
    });
    for (const event of ["error", "messageerror", "exit"]) this.worker.on(event, () => this.end());
    this.update();
  }

  send(job: Job, isAwaited: boolean, onPacking: Waiter["onPacking"]): Promise<Answer | undefined> {
    return new Promise((resolve) => {
      this.worker.postMessage(job);
      this.waiters.push({ isAwaited, resolve, onPacking });
      this.update();
    });
  }

  private update(): void {
    if (this.waiters.some(({ isAwaited }) => isAwaited)) this.worker.ref();
    else this.worker.unref();
    clearTimeout(this.retirement);
    if (this.waiters.length === 0) this.retirement = setTimeout(() => this.end(), IDLE_MILLISECONDS).unref();
  }

  private end(): void {
    if (this.isGone) return;
    this.isGone = true;
    void this.worker.terminate();
    for (const { resolve } of this.waiters.splice(0)) resolve(undefined);
  }
}

let current: CompilerThread | undefined;

function openThread(): CompilerThread | undefined {
  try {
    if (!hasThread()) current = new CompilerThread();
    return current;
  } catch {
    // A sandbox may forbid workers.
    return undefined;
  }
}

/** Advice that a job is coming. A thread takes tens of milliseconds to start. */
export const expectJob = (): void => void openThread();

/** Whether a job would find a thread that has already started. */
export const hasThread = (): boolean => current?.isGone === false;

/** Gives nothing if no thread could do it, and then the caller must. */
export const compileElsewhere = async (
  job: Job,
  isAwaited: boolean,
  onPacking?: Waiter["onPacking"],
): Promise<Answer | undefined> => openThread()?.send(job, isAwaited, onPacking);
