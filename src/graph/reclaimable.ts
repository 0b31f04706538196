/**
 * Weights whose memory a device may take back, once it holds them in a form from which it can write them again.
 *
 * To all other code they are plain data. Reading `bytes` brings them back, and keeps them for good, since the reader may
 * hold on to the array. So code that overlooks this file costs memory, and never gets a wrong byte.
 */

import type { TensorData } from "./data.ts";

export class Reclaimable {
  /** Where the bytes belong. They may be absent. */
  readonly place: Uint8Array;
  private isPinned = false;
  private refill: (() => void) | undefined;

  constructor(place: Uint8Array) {
    this.place = place;
  }

  get canGiveUp(): boolean {
    return !this.isPinned && this.refill === undefined;
  }

  /** From now on `place` may hold anything, until `refill` has been called. */
  giveUp(refill: () => void): void {
    this.refill = refill;
  }

  /** The bytes, until the next `giveUp`. */
  lend(): Uint8Array {
    this.refill?.();
    this.refill = undefined;
    return this.place;
  }

  pin(): Uint8Array {
    this.isPinned = true;
    return this.lend();
  }
}

const reclaimables = new WeakMap<TensorData, Reclaimable>();

export const reclaimableOf = (data: TensorData): Reclaimable | undefined => reclaimables.get(data);

/** Nothing but the result may reach the data's bytes afterward. */
export const reclaimable = ({ dtype, shape, bytes }: TensorData): TensorData =>
  viewOf(new Reclaimable(bytes), { dtype, shape });

/** The same elements in another shape, without reading them. */
export function reshaped(data: TensorData, shape: readonly number[]): TensorData {
  const weights = reclaimables.get(data);
  return weights ? viewOf(weights, { dtype: data.dtype, shape }) : { ...data, shape };
}

function viewOf(weights: Reclaimable, { dtype, shape }: Omit<TensorData, "bytes">): TensorData {
  const data = {
    dtype,
    shape,
    get bytes(): Uint8Array {
      return weights.pin();
    },
  };
  reclaimables.set(data, weights);
  return data;
}
