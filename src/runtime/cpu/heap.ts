/** A first-fit allocator over address ranges that a host supplies. */

import { ALIGNMENT } from "../../schedule/arena.ts";
import type { Block } from "./host.ts";

export interface Range {
  start: number;
  end: number;
}

export interface AddressSpace {
  /** A new range of at least this length. */
  grow(length: number): Range;
  view(address: number, length: number): Uint8Array;
  /** Told of each range that falls free, so that it can give the pages back. */
  release?(range: Range): void;
}

export class Heap {
  private readonly space: AddressSpace;
  /** Ascending, and never adjacent. */
  private readonly vacant: Range[] = [];

  constructor(space: AddressSpace) {
    this.space = space;
  }

  allocate(length: number): Block {
    const size = Math.max(1, Math.ceil(length / ALIGNMENT)) * ALIGNMENT;
    const fits = ({ start, end }: Range): boolean => end - start >= size;
    if (!this.vacant.some(fits)) this.vacate(this.space.grow(size));
    const at = this.vacant.findIndex(fits);
    const address = this.vacant[at].start;
    this.vacant[at].start += size;
    if (this.vacant[at].start === this.vacant[at].end) this.vacant.splice(at, 1);
    return {
      address,
      length,
      bytes: () => this.space.view(address, length),
      free: () => {
        this.space.release?.({ start: address, end: address + size });
        this.vacate({ start: address, end: address + size });
      },
    };
  }

  private vacate({ start, end }: Range): void {
    const at = this.vacant.findLastIndex((range) => range.start < start) + 1;
    const [before, after] = [this.vacant[at - 1]?.end === start, this.vacant[at]?.start === end];
    const joined = { start: before ? this.vacant[at - 1].start : start, end: after ? this.vacant[at].end : end };
    this.vacant.splice(at - Number(before), Number(before) + Number(after), joined);
  }
}
