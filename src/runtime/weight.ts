/**
 * A weight in the host's memory.
 *
 * Packing moves each element of a weight to one new place, so a device that has packed one holds it twice. If nobody else
 * has the original's bytes, the device may give their pages back, and write them again from the packed copy on demand.
 */

import type { TensorData } from "../graph/data.ts";
import { atOnce, type Stages } from "../stages.ts";

/** A packed copy from which a weight can be written again. */
export interface Backup {
  restore(bytes: Uint8Array): Stages;
  release(): void;
}

/** Lets go of a packed copy once nothing can ask for its original. */
const orphans = new FinalizationRegistry<Backup>((backup) => backup.release());

export class HostWeight {
  /** Where the bytes belong, which identifies the weight. They are there only after `lend` or `pin`. */
  readonly place: Uint8Array;
  private readonly data: TensorData;
  private isPinned: boolean;
  private loans = 0;
  private backup: Backup | undefined;
  /** While the bytes are absent, what is left to do to bring them back. */
  private restoring: Stages | undefined;

  /** If `isOurs`, nothing else may reach the data's bytes afterward. */
  constructor(data: TensorData, isOurs = false) {
    this.place = data.bytes;
    this.data = data;
    this.isPinned = !isOurs;
  }

  get wantsBackup(): boolean {
    return !this.isPinned && this.backup === undefined;
  }

  backUp(backup: Backup): void {
    this.backup = backup;
    orphans.register(this, backup, this);
  }

  /** Ends a loan. After the last, `discard` drops the bytes, if they can be brought back. */
  takeBack(discard?: (bytes: Uint8Array) => void): void {
    if (--this.loans > 0 || !this.backup || !discard) return;
    discard(this.place);
    this.restoring = this.backup.restore(this.place);
  }

  /** The bytes, until `takeBack`. If it is dropped at a pause nothing is lent, and the next call carries on. */
  *lend(): Stages<Uint8Array> {
    while (this.restoring?.next().done === false) yield;
    this.restoring = undefined;
    this.loans++;
    return this.place;
  }

  /** The tensor, for good: for a reader that may hold on to it. */
  pin(): TensorData {
    atOnce(this.lend());
    this.isPinned = true;
    orphans.unregister(this);
    this.backup?.release();
    this.backup = undefined;
    return this.data;
  }
}
