/**
 * Shares a device among its asynchronous runs. One has the turn at a time, for a slice, since each can use every thread.
 *
 * Runs queue, and only the first in the queue starts, so the others hold no memory. One that proves long steps aside,
 * and from then on the long runs take slices in rotation, in half of the time. The queue has the other half.
 */

/** How long the first in the queue may keep the others from starting. */
const PATIENCE_MILLISECONDS = 50;
/** Patience doubles for each long run that holds this much, so their number grows with the logarithm of their length. */
const LARGE_BYTES = 16 * 2 ** 20;

/** A run's place. */
export interface Ticket {
  readonly signal: AbortSignal | undefined;
  /** The time that it has had. */
  milliseconds: number;
  /** The memory that it holds. */
  bytes: number;
  /** While it waits. */
  sleeper?: { wake(): void; fail(reason: unknown): void };
}

export class Turns {
  private readonly queue: Set<Ticket> = new Set();
  private readonly long: Set<Ticket> = new Set();
  /** How many runs have each signal. It gets one listener for them all, since Node warns of more than ten. */
  private readonly signals: Map<AbortSignal, number> = new Map();
  private readonly now: () => number;
  private holder: Ticket | undefined;
  private since = 0;
  /** The milliseconds that the queue is owed. */
  private credit = 0;

  constructor(now: () => number = () => performance.now()) {
    this.now = now;
  }

  /** The runs that have joined and not left. */
  get count(): number {
    return this.queue.size + this.long.size;
  }

  /** On an idle device it has the turn at once. Call `leave` afterward, whatever happens. */
  join(signal: AbortSignal | undefined): Ticket {
    const ticket = { signal, milliseconds: 0, bytes: 0, sleeper: undefined };
    this.queue.add(ticket);
    if (signal) this.watch(signal, 1);
    if (!this.holder) [this.holder, this.since] = [ticket, this.now()];
    return ticket;
  }

  /** Ends when the run has the turn, or at once with the signal's reason. */
  async wait(ticket: Ticket): Promise<void> {
    ticket.signal?.throwIfAborted();
    if (this.holder === ticket) return;
    await new Promise<void>((wake, fail) => {
      ticket.sleeper = { wake, fail };
    });
  }

  /** Offers the turn to the others after a slice, and waits for it again. */
  pause(ticket: Ticket, bytes: number): Promise<void> {
    ticket.bytes = bytes;
    this.charge(ticket);
    if (this.long.delete(ticket) || (ticket.milliseconds > this.patience() && this.queue.delete(ticket))) {
      this.long.add(ticket);
    }
    this.handOn();
    return this.wait(ticket);
  }

  leave(ticket: Ticket): void {
    if (this.holder === ticket && this.count > 1) this.charge(ticket);
    this.queue.delete(ticket);
    this.long.delete(ticket);
    if (ticket.signal) this.watch(ticket.signal, -1);
    if (this.holder === ticket) this.handOn();
  }

  private patience(): number {
    let doublings = 0;
    for (const { bytes } of this.long) doublings += Math.min(1, bytes / LARGE_BYTES);
    return PATIENCE_MILLISECONDS * 2 ** doublings;
  }

  /** Neither side saves up time, nor pays for long: a compilation is one turn. */
  private charge(ticket: Ticket): void {
    const spent = this.now() - this.since;
    this.since += spent;
    ticket.milliseconds += spent;
    if (this.long.has(ticket)) this.credit = Math.min(this.credit, 0) + spent;
    else this.credit = this.long.size === 0 ? 0 : Math.max(this.credit - spent, -PATIENCE_MILLISECONDS);
  }

  private handOn(): void {
    const isQueueNext = this.long.size === 0 || (this.queue.size > 0 && this.credit > 0);
    const [next] = isQueueNext ? this.queue : this.long;
    this.holder = next;
    next?.sleeper?.wake();
  }

  private watch(signal: AbortSignal, change: 1 | -1): void {
    const runs = (this.signals.get(signal) ?? 0) + change;
    if (runs === 0) {
      this.signals.delete(signal);
      signal.removeEventListener("abort", this.onAbort);
    } else {
      this.signals.set(signal, runs);
      signal.addEventListener("abort", this.onAbort);
    }
  }

  private readonly onAbort = (): void => {
    for (const { signal, sleeper } of [...this.queue, ...this.long]) if (signal?.aborted) sleeper?.fail(signal.reason);
  };
}
