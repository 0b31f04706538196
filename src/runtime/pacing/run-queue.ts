/**
 * The order in which a CPU device's awaited runs get its threads. One run holds the device at a time, for a slice.
 *
 * Runs queue, and normally each finishes before the next starts. One that proves long is moved out of the queue, so that
 * it holds up no other. The long runs then take slices in rotation in half of the time, and the queue has the other half.
 */

import { sleepUntil } from "../abortable.ts";
import type { Clock } from "../clock.ts";

/** A run that has had this much time is a long one. */
const LONG_MILLISECONDS = 50;

/** A run's place. */
export interface Ticket {
  readonly signal: AbortSignal | undefined;
  /** The time that it has had. */
  milliseconds: number;
  /** Ends its latest wait. */
  wake: (() => void) | undefined;
}

export class RunQueue {
  private readonly queue: Set<Ticket> = new Set();
  private readonly long: Set<Ticket> = new Set();
  private readonly clock: Pick<Clock, "now">;
  private readonly hurry: (() => void) | undefined;
  private holder: Ticket | undefined;
  /** When the holder's slice began. */
  private since = 0;
  /** The milliseconds that the long runs have had more than the queue. */
  private credit = 0;

  /** `hurry` is called when a run finds the device held, so that the holder's slice can be cut short. */
  constructor(clock: Pick<Clock, "now">, hurry?: () => void) {
    this.clock = clock;
    this.hurry = hurry;
  }

  /** The runs that have joined and not left. */
  get count(): number {
    return this.queue.size + this.long.size;
  }

  /** On an idle device the run holds it at once. Call `leave` afterward, whatever happens. */
  join(signal: AbortSignal | undefined): Ticket {
    const ticket = { signal, milliseconds: 0, wake: undefined };
    this.queue.add(ticket);
    if (this.holder) this.hurry?.();
    else [this.holder, this.since] = [ticket, this.clock.now()];
    return ticket;
  }

  /** Ends when the run holds the device, or at once with the signal's reason. */
  async wait(ticket: Ticket): Promise<void> {
    ticket.signal?.throwIfAborted();
    if (this.holder === ticket) return;
    await sleepUntil((wake) => {
      ticket.wake = wake;
    }, ticket.signal);
  }

  /** Offers the device to the others after a slice, and waits for it again. */
  pause(ticket: Ticket): Promise<void> {
    this.charge(ticket);
    if (ticket.milliseconds > LONG_MILLISECONDS) {
      this.queue.delete(ticket);
      this.long.delete(ticket);
      this.long.add(ticket);
    }
    this.handOn();
    return this.wait(ticket);
  }

  leave(ticket: Ticket): void {
    if (this.holder === ticket && this.count > 1) this.charge(ticket);
    this.queue.delete(ticket);
    this.long.delete(ticket);
    if (this.holder === ticket) this.handOn();
  }

  /** The credit is bounded both ways. Otherwise one very long slice, such as a compilation, would stall its side. */
  private charge(ticket: Ticket): void {
    const spent = this.clock.now() - this.since;
    this.since += spent;
    ticket.milliseconds += spent;
    if (this.long.has(ticket)) this.credit = Math.min(this.credit, 0) + spent;
    else this.credit = this.long.size === 0 ? 0 : Math.max(this.credit - spent, -LONG_MILLISECONDS);
  }

  private handOn(): void {
    const isQueueNext = this.long.size === 0 || (this.queue.size > 0 && this.credit > 0);
    const [next] = isQueueNext ? this.queue : this.long;
    this.holder = next;
    next?.wake?.();
  }
}
