/**
 * The ledger of one device's memory, on a CPU or a GPU. Each run has an account in it, and it does three things:
 *
 * - It holds each run to its `memoryLimit`, and to what the device has.
 * - It admits runs. They share one set of threads, so overlapping them gains no speed and only multiplies memory. Beside
 *   the largest run in flight, the others may together hold a fraction of its size. The rest wait, in order.
 * - It has the device give back the memory that it keeps between runs, once runs have stopped needing it.
 */

import { TensorkilnError } from "../error.ts";
import { MAX_MEMORY, requireMemory } from "../graph/limits.ts";
import { sleepUntil } from "./abortable.ts";
import type { Clock } from "./clock.ts";

const MEGABYTE = 2 ** 20;
/** A run this small does not wait for memory. */
const NEGLIGIBLE_BYTES = MEGABYTE;
/** What the other runs may hold beside the largest: these bytes, and this share of its size. */
const [OVERLAP_BYTES, OVERLAP_SHARE] = [64 * MEGABYTE, 0.5];
/** How often the ledger looks at what is waiting and what is spare, while there is any. */
const SWEEP_MILLISECONDS = 2000;
/** A run that has been through this many sweeps may never end. The share is then 1, so that its equal can start. */
const ENDLESS_SWEEPS = 3;
/** Less spare memory than this is not worth giving back and faulting in again. */
export const KEPT_BYTES: number = 16 * MEGABYTE;

/** What a run allocates before any buffer grows. */
export interface Needs {
  /** What `memoryLimit` counts: intermediate values, results, and what is made from the weights. */
  readonly bytes: number;
  /** What one more such run would add: intermediate values, results and inputs. Weights are shared. */
  readonly ownBytes: number;
}

/** The memory that a device keeps between runs, to save allocating it again. */
export interface SpareMemory {
  readonly spareBytes: number;
  /** Gives back what recent runs have not needed. The largest of them had `recentBytes` of its own. */
  trim(recentBytes: number): void;
}

export class Ledger {
  /** The most bytes that the device could hold. */
  readonly capacity: number;
  private readonly spare: SpareMemory;
  private readonly clock: Clock;
  /** The runs in flight, in the order of their admission. */
  private readonly admitted: Set<Account> = new Set();
  /** The runs that wait to start or to grow, each with what wakes it. */
  private readonly waiting: Map<Account, () => void> = new Map();
  private opened = 0;
  /** The most that one run has held since the last sweep. */
  private recentBytes = 0;
  private isSweepPending = false;

  constructor(spare: SpareMemory, capacity: number, clock: Clock) {
    this.spare = spare;
    this.capacity = capacity;
    this.clock = clock;
  }

  /** Close it afterward, whatever happens. */
  open(memoryLimit: number | undefined): Account {
    return new Account(this, this.opened++, memoryLimit);
  }

  /** Throws a `limit` error unless a run of this many bytes could go ahead by itself. */
  require(bytes: number, memoryLimit: number | undefined): void {
    requireMemory(bytes, memoryLimit);
    if (bytes <= this.capacity) return;
    const message = `out of memory: the run needs ${bytes} bytes, and this process can have at most ${this.capacity}`;
    throw new TensorkilnError("limit", message);
  }

  /** Grants an account what it wants, if there is room now. */
  tryAdmit(account: Account): boolean {
    if (account.wantedBytes <= (account.grantedBytes ?? -1)) return true;
    if (!this.hasRoomFor(account)) return false;
    account.grantedBytes = account.wantedBytes;
    this.admitted.add(account);
    return true;
  }

  /** The same, but gives a promise if it must wait. A synchronous run cannot wait, and so never asks. */
  admit(account: Account, signal: AbortSignal | undefined): Promise<void> | undefined {
    if (this.tryAdmit(account)) return undefined;
    this.sweepSoon();
    return sleepUntil((wake) => this.waiting.set(account, wake), signal);
  }

  close(account: Account): void {
    this.recentBytes = Math.max(this.recentBytes, account.wantedBytes);
    this.admitted.delete(account);
    // It has nothing more to ask for.
    account.grantedBytes = account.wantedBytes;
    if (this.waiting.size > 0) {
      this.waiting.delete(account);
      this.admitWaiting();
    }
    this.noteSpare();
  }

  /** Call it when the device may have more spare memory than before. */
  noteSpare(): void {
    if (this.spare.spareBytes > KEPT_BYTES) this.sweepSoon();
  }

  private hasRoomFor(account: Account): boolean {
    if (this.admitted.size === 0) return true;
    // The oldest run never waits, so runs that have grown cannot all wait for each other.
    const [oldest] = this.admitted;
    if (oldest === account) return true;
    if (account.needsDevice || oldest.needsDevice || this.wouldStarveAnother(account)) return false;
    let [total, largest] = [account.wantedBytes, account.wantedBytes];
    for (const other of this.admitted) {
      const bytes = other === account ? 0 : (other.grantedBytes ?? 0);
      [total, largest] = [total + bytes, Math.max(largest, bytes)];
    }
    const share = oldest.sweeps < ENDLESS_SWEEPS ? OVERLAP_SHARE : 1;
    // Half of what the largest run leaves is set aside for the weights, and for the rest of the process.
    const allowed = Math.min(OVERLAP_BYTES + share * largest, (this.capacity - largest) / 2);
    return account.wantedBytes <= NEGLIGIBLE_BYTES || total - largest <= allowed;
  }

  /** A run may overtake one that waits, unless such overtakers are all that the waiting one is still waiting for. */
  private wouldStarveAnother(account: Account): boolean {
    const [first] = this.waiting.keys();
    if (first === undefined || first === account || this.admitted.has(account)) return false;
    return [...this.admitted].every(({ number }) => number > first.number);
  }

  private admitWaiting(): void {
    for (const [account, wake] of this.waiting) {
      if (!this.tryAdmit(account)) continue;
      this.waiting.delete(account);
      wake();
    }
  }

  private sweepSoon(): void {
    if (this.isSweepPending) return;
    this.isSweepPending = true;
    this.clock.callLater(SWEEP_MILLISECONDS, () => this.sweep());
  }

  private sweep(): void {
    this.isSweepPending = false;
    for (const account of this.admitted) {
      account.sweeps++;
      this.recentBytes = Math.max(this.recentBytes, account.wantedBytes);
    }
    this.spare.trim(this.recentBytes);
    this.recentBytes = 0;
    this.admitWaiting();
    if (this.waiting.size > 0) this.sweepSoon();
    this.noteSpare();
  }
}

/** One run's memory. */
export class Account {
  /** Earlier runs have lower numbers. */
  readonly number: number;
  /** Its `ownBytes`, with any growth that it has asked for. */
  wantedBytes = 0;
  /** The `wantedBytes` that it was last admitted with. */
  grantedBytes: number | undefined = undefined;
  /** Whether it must be the only run in flight, as after it has run out of memory beside others. */
  needsDevice = false;
  /** How many sweeps have found it in flight. */
  sweeps = 0;
  private readonly ledger: Ledger;
  private readonly memoryLimit: number | undefined;
  /** As in `Needs`, with what its buffers have grown by. */
  private bytes = 0;
  private ownBytes = 0;

  constructor(ledger: Ledger, number: number, memoryLimit: number | undefined) {
    this.ledger = ledger;
    this.number = number;
    this.memoryLimit = memoryLimit;
  }

  /** Records what the run starts with, or throws a `limit` error. */
  expect({ bytes, ownBytes }: Needs): void {
    this.ledger.require(bytes, this.memoryLimit);
    this.bytes = bytes;
    this.ownBytes = ownBytes;
    this.wantedBytes = ownBytes;
  }

  /**
   * The size for a buffer that has `held` bytes and needs `needed`, or a `limit` error. It doubles where the limits allow,
   * so that a buffer which grows on every trip of a loop costs constant time for each.
   */
  roomFor(held: number, needed: number): number {
    const others = this.bytes - held;
    this.ledger.require(others + needed, this.memoryLimit);
    const most = Math.min(this.memoryLimit ?? MAX_MEMORY, this.ledger.capacity) - others;
    return Math.max(needed, Math.min(2 * held, most));
  }

  /** Whether it has been admitted, and must be admitted again before it goes on. */
  get mustWait(): boolean {
    return this.wantedBytes > (this.grantedBytes ?? Infinity);
  }

  /** Asks before growing. If the answer is no, the run should pause, and ask again once it has been admitted. */
  mayAdd(bytes: number): boolean {
    this.wantedBytes = Math.max(this.wantedBytes, this.ownBytes + bytes);
    return !this.mustWait || this.ledger.tryAdmit(this);
  }

  /** Records growth that `roomFor` has allowed. */
  add(bytes: number): void {
    this.bytes += bytes;
    this.ownBytes += bytes;
    this.wantedBytes = Math.max(this.wantedBytes, this.ownBytes);
  }

  admit(signal: AbortSignal | undefined): Promise<void> | undefined {
    return this.ledger.admit(this, signal);
  }

  /** It may be called twice. */
  close(): void {
    this.ledger.close(this);
  }
}
