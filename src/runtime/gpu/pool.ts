/**
 * A GPU's buffers, which runs take and give back. Runs of the same sizes get the same buffers in the same order, which
 * lets them use the same recorded commands.
 */

import { TensorkilnError } from "../../error.ts";
import { roundUp } from "../alignment.ts";
import type { Gpu, GpuBuffer } from "./gpu.ts";

/** Shaders count elements in an `i32`, and an element may be one byte. */
const MAX_BYTES = 2 ** 31 - 16;
/** A buffer serves a request for half its size or more. */
const MAX_SLACK = 2;
/** Small requests are all alike, so that the scalars of a loop share a few buffers. */
const GRANULE = 256;
/** A buffer that this many runs have left unused goes back to the driver. */
const MAX_IDLE_RUNS = 64;

interface Slot {
  readonly id: number;
  readonly buffer: GpuBuffer;
  lastRun: number;
}

/** The use of a buffer, which ends when all its holders have freed it. */
export class Lease {
  /** No other buffer of the pool ever has it. */
  readonly id: number;
  readonly buffer: GpuBuffer;
  private readonly end: () => void;
  private holders = 1;

  constructor({ id, buffer }: Slot, end: () => void) {
    this.id = id;
    this.buffer = buffer;
    this.end = end;
  }

  get isShared(): boolean {
    return this.holders > 1;
  }

  hold(): this {
    this.holders++;
    return this;
  }

  free(): void {
    if (--this.holders === 0) this.end();
  }
}

export class Pool {
  /** The largest buffer. */
  readonly maxBytes: number;
  /** Of the buffers that nothing holds. */
  idleBytes = 0;
  private readonly gpu: Gpu;
  private readonly onIdle: () => void;
  /** By size, and then by age. */
  private idle: Slot[] = [];
  private slots = 0;
  private runs = 0;
  private runsAtLastTrim = 0;

  /** `onIdle` is called whenever a buffer comes back. */
  constructor(gpu: Gpu, onIdle: () => void) {
    this.gpu = gpu;
    this.onIdle = onIdle;
    this.maxBytes = Math.min(gpu.maxBufferBytes, MAX_BYTES) & -16;
  }

  /** When memory runs out the idle buffers are freed, after `flush` has submitted any commands that still name them. */
  take(bytes: number, flush: () => void = () => {}): Lease {
    const limit = this.maxBytes;
    if (bytes > limit) {
      throw new TensorkilnError(
        "limit",
        `a tensor of ${bytes} bytes is over this GPU's limit of ${limit} for a buffer`,
      );
    }
    const wanted = Math.min(roundUp(Math.max(bytes, 1), GRANULE), limit);
    const at = this.idle.findIndex(({ buffer }) => buffer.bytes >= wanted);
    const fits = at >= 0 && this.idle[at].buffer.bytes <= MAX_SLACK * wanted;
    const slot = fits ? this.idle.splice(at, 1)[0] : this.allocate(wanted, flush);
    if (fits) this.idleBytes -= slot.buffer.bytes;
    return new Lease(slot, () => this.giveBack(slot));
  }

  /** Call it between runs. */
  age(): void {
    this.runs++;
    this.freeIdle(MAX_IDLE_RUNS);
  }

  /** Frees the buffers that no run has used since the last call. */
  trim(): void {
    const runs = this.runs - this.runsAtLastTrim;
    this.runsAtLastTrim = this.runs;
    this.freeIdle(runs === 0 ? 0 : runs + 1);
  }

  freeIdle(leastRuns = 0): void {
    const isStale = ({ lastRun }: Slot): boolean => this.runs - lastRun >= leastRuns;
    for (const { buffer } of this.idle.filter(isStale)) {
      this.idleBytes -= buffer.bytes;
      buffer.free();
    }
    this.idle = this.idle.filter((slot) => !isStale(slot));
  }

  private allocate(bytes: number, flush: () => void): Slot {
    try {
      return { id: this.slots++, buffer: this.gpu.allocate(bytes), lastRun: this.runs };
    } catch (error) {
      if (!(error instanceof TensorkilnError && error.code === "limit") || this.idle.length === 0) throw error;
      flush();
      this.freeIdle();
      return this.allocate(bytes, flush);
    }
  }

  private giveBack(slot: Slot): void {
    slot.lastRun = this.runs;
    const after = this.idle.findLastIndex(({ id, buffer }) => (buffer.bytes - slot.buffer.bytes || id - slot.id) < 0);
    this.idle.splice(after + 1, 0, slot);
    this.idleBytes += slot.buffer.bytes;
    this.onIdle();
  }
}
