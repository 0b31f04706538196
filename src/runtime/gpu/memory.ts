/** A tensor's elements on a GPU, and on the host too once they have been fetched. */

import { TensorkilnError, WouldBlock } from "../../error.ts";
import { byteLengthOf, type Remote, type RemoteTensor } from "../../graph/data.ts";
import type { DType } from "../../graph/dtype.ts";
import type { Readback } from "./gpu.ts";
import type { Machine } from "./machine.ts";
import type { Lease } from "./pool.ts";

/** Frees what a tensor that was never disposed has left. */
const backstop = new FinalizationRegistry<Lease>((lease) => lease.free());

export interface Contents {
  /** The tensor takes it over. */
  readonly lease: Lease;
  readonly bytes?: Uint8Array;
  /** Of the runs that made the tensor, if nobody has waited for them. It rejects with their error. */
  readonly outcome?: Promise<unknown>;
}

export function tensorOn(machine: Machine, dtype: DType, shape: readonly number[], contents: Contents): RemoteTensor {
  return { dtype, shape, remote: new GpuMemory(machine, byteLengthOf(dtype, shape), contents) };
}

export class GpuMemory implements Remote {
  readonly machine: Machine;
  readonly length: number;
  readonly outcome: Promise<unknown> | undefined;
  private lease: Lease | undefined;
  private bytes: Uint8Array | undefined;

  constructor(machine: Machine, length: number, { lease, bytes, outcome }: Contents) {
    this.machine = machine;
    this.length = length;
    this.outcome = outcome;
    this.lease = lease;
    this.bytes = bytes;
    backstop.register(this, lease, this);
  }

  get device(): string {
    return this.machine.gpu.name;
  }

  get gpuBuffer(): unknown {
    return this.lease?.buffer.handle;
  }

  get fetched(): boolean {
    return this.bytes !== undefined;
  }

  /** Another hold on the buffer, if the tensor still has one. */
  borrow(): Lease | undefined {
    return this.lease?.hold();
  }

  async fetch(): Promise<Uint8Array> {
    if (this.bytes) return this.bytes;
    // The read takes its place in the queue now, so the buffer may go to another use at once.
    const [[bytes]] = await Promise.all([this.machine.gpu.read([this.readback()]), this.outcome]);
    this.bytes ??= bytes;
    return this.bytes;
  }

  fetchSync(): Uint8Array {
    const { gpu } = this.machine;
    if (this.bytes) return this.bytes;
    const readback = this.readback();
    if (!gpu.readSync) {
      throw new WouldBlock(`a tensor on ${gpu.name} cannot be read synchronously; await its data()`);
    }
    [this.bytes] = gpu.readSync([readback]);
    return this.bytes;
  }

  dispose(): void {
    backstop.unregister(this);
    this.lease?.free();
    this.lease = undefined;
  }

  private readback(): Readback {
    if (!this.lease) throw new TensorkilnError("disposed", `this tensor's memory on ${this.device} has been freed`);
    return { buffer: this.lease.buffer, bytes: this.length };
  }
}
