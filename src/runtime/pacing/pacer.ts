/**
 * The one policy for when awaited work pauses, on every device.
 *
 * A run starts inline: on the calling thread, before `run` returns. Most small runs finish there. One that does not goes
 * on in slices, on another thread if the device has one, and otherwise between turns of the event loop. Between slices it
 * can be aborted, the device's other runs get their share, and it waits for any memory that it must grow by.
 *
 * Where a method gives a promise or nothing, nothing means that it has not paused. Await only a promise: until its first
 * pause a run reads its caller's inputs in place, and any `await` lets the caller change them.
 */

import type { Stages } from "../../stages.ts";
import { type Clock, systemClock } from "../clock.ts";
import type { Account } from "../ledger.ts";
import type { RunQueue, Ticket } from "./run-queue.ts";
import { type Budget, Stepwise, type Work } from "./work.ts";

/** How long a run may go on inline. */
const INLINE_MILLISECONDS = 8;
/** Pausing means copying the inputs, which blocks the thread too, at about this rate. So large inputs buy more time. */
const COPIED_BYTES_PER_MILLISECOND = 1e6;
/** After that, the event loop gets a turn this often. */
const SLICE_MILLISECONDS = 4;
/**
 * A run that uses every core stays on the calling thread this long. No core is free for the thread that it would move to,
 * so the system often puts that beside a helper, and takes milliseconds to part them.
 */
const CROWDED_MILLISECONDS = 24;

/** Knows when the event loop last had a turn. */
export class Pacer {
  readonly clock: Clock;
  /** When the event loop is due its next turn. */
  due = 0;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /**
   * Passes a value on, after a turn of the event loop if one is due. Callers put their results through it, since a loop
   * that awaits one inline run after another would otherwise never let a timer fire.
   */
  readonly yieldIfDue = <T>(value: T): T | Promise<T> => {
    if (this.clock.now() < this.due) return value;
    return this.clock.nextTurn().then(() => {
      this.due = this.clock.now() + SLICE_MILLISECONDS;
      return value;
    });
  };
}

/** A thread has one event loop, so its devices share this. */
export const threadPacer: Pacer = new Pacer(systemClock);

export interface PaceOptions {
  readonly signal: AbortSignal | undefined;
  /** Of a device that runs one thing at a time. */
  readonly queue?: RunQueue;
  /** The caller's inputs, if the run reads them in place. `keep` copies them, and is called before the first pause. */
  readonly borrowed?: { readonly inputBytes: number; keep(): void };
  /** Whether the run has already waited for something else. It then gets no inline time. */
  readonly hasPaused?: boolean;
}

/** The pacing of one awaited run. Call `end` afterward, whatever happens. */
export class Pace {
  private readonly pacer: Pacer;
  private readonly signal: AbortSignal | undefined;
  private readonly queue: RunQueue | undefined;
  private readonly borrowed: PaceOptions["borrowed"];
  private ticket: Ticket | undefined;
  private hasPaused: boolean;
  /** When the first work was driven. All of a run's work shares one inline time. */
  private began: number | undefined;

  constructor(pacer: Pacer, { signal, queue, borrowed, hasPaused = false }: PaceOptions) {
    this.hasPaused = hasPaused;
    this.pacer = pacer;
    this.signal = signal;
    this.queue = queue;
    this.borrowed = borrowed;
    this.ticket = queue?.join(signal);
  }

  /** Waits until the run holds the device. */
  waitForDevice(): Promise<void> | undefined {
    if (!this.ticket || !this.isContended) return undefined;
    this.beforePause();
    return this.queue?.wait(this.ticket);
  }

  /** Waits until the ledger admits the account. Meanwhile the run leaves the queue, so that smaller ones can pass. */
  waitForMemory(account: Account): Promise<void> | undefined {
    const admission = account.admit(this.signal);
    if (!admission) return undefined;
    // If the copy fails, nobody waits for this any more.
    admission.catch(() => {});
    this.beforePause();
    this.end();
    return admission.then(() => {
      this.ticket = this.queue?.join(this.signal);
      return this.waitForDevice();
    });
  }

  /** Does the work to its end. `account` is the one that it may add to. */
  drive(work: Work, account?: Account): Promise<void> | undefined {
    this.signal?.throwIfAborted();
    const { clock } = this.pacer;
    const started = clock.now();
    this.began ??= started;
    const inline = INLINE_MILLISECONDS + (this.borrowed?.inputBytes ?? 0) / COPIED_BYTES_PER_MILLISECOND;
    const stay = work.usesEveryCore && !this.signal ? CROWDED_MILLISECONDS : 0;
    // Runs that have waited start one after another with no turn of the event loop between, so they get no inline time.
    const isInline = !this.hasPaused && (work.history?.milliseconds ?? 0) < Math.max(inline, stay);
    const progress = isInline && work.advance(this.budgetUntil(this.began + inline));
    const record = (): void => {
      if (work.history) work.history.milliseconds = clock.now() - started;
    };
    if (progress === true) return void record();
    try {
      // Not in `inSlices`: its failure would be seen only after the caller had had the chance to change the inputs.
      this.beforePause();
    } catch (error) {
      work.abandon?.();
      throw error;
    }
    return this.inSlices(work, account, progress, isInline ? started + stay : 0).then(record);
  }

  end(): void {
    if (this.ticket) this.queue?.leave(this.ticket);
    this.ticket = undefined;
  }

  private get isContended(): boolean {
    return this.queue !== undefined && this.queue.count > 1;
  }

  private get isUrgent(): boolean {
    return this.signal !== undefined || this.isContended;
  }

  /** Until the time `stayUntil`, a run that has the device to itself does not move to another thread. */
  private async inSlices(
    work: Work,
    account: Account | undefined,
    first: boolean | Promise<boolean>,
    stayUntil: number,
  ): Promise<void> {
    let done = false;
    try {
      if (first !== false) done = await first;
      while (!done) {
        const stays = !this.isContended && this.pacer.clock.now() < stayUntil;
        done = await (work.advanceElsewhere && !stays ? work.advanceElsewhere(this.isUrgent) : this.sliceHere(work));
        this.signal?.throwIfAborted();
        if (done || work.keepsDevice) continue;
        await ((account && this.waitForMemory(account)) ?? (this.ticket && this.queue?.pause(this.ticket)));
      }
    } finally {
      if (!done) work.abandon?.();
    }
  }

  private async sliceHere(work: Work): Promise<boolean> {
    await this.pacer.yieldIfDue(undefined);
    this.signal?.throwIfAborted();
    return work.advance(this.budgetUntil(this.pacer.due));
  }

  private budgetUntil(deadline: number): Budget {
    return { isUrgent: this.isUrgent, isSpent: () => this.pacer.clock.now() >= deadline };
  }

  private beforePause(): void {
    if (!this.hasPaused) this.borrowed?.keep();
    this.hasPaused = true;
  }
}

/** Does work that needs no device, such as reading or compiling a model, between turns of the event loop. */
export async function inSlices<Result>(stages: Stages<Result>): Promise<Result> {
  const work = new Stepwise(stages);
  await threadPacer.yieldIfDue(undefined);
  await new Pace(threadPacer, { signal: undefined }).drive(work);
  return threadPacer.yieldIfDue(work.result as Result);
}
