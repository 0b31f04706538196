/** A first-fit allocator over address ranges that a host supplies. */

import { present } from "../../error.ts";
import { aligned } from "../../image/arena.ts";
import { FreeList, type Range } from "../free-list.ts";
import type { Block } from "./host.ts";

export interface AddressSpace {
  /** A new range of at least this length. */
  grow(length: number): Range;
  /** Where the next range will start, in a space that only ever grows at its end. */
  readonly end?: number;
  view(address: number, length: number): Uint8Array;
  /** Told of each range that falls free, and of the whole free range that it has joined, so that it can give the pages back. */
  release?(range: Range, joined: Readonly<Range>): void;
}

export class Heap {
  private readonly space: AddressSpace;
  private readonly freeList: FreeList = new FreeList();

  constructor(space: AddressSpace) {
    this.space = space;
  }

  allocate(length: number): Block {
    const size = aligned(Math.max(1, length));
    const address = this.freeList.take(size) ?? this.grow(size);
    return {
      address,
      length,
      bytes: () => this.space.view(address, length),
      free: () => {
        const range = { start: address, end: address + size };
        const joined = this.freeList.add(range);
        this.space.release?.(range, joined);
      },
    };
  }

  /** Where the next blocks are likely to go, if they come to this length. */
  foresee(length: number): Range {
    const start = this.freeList.take(length) ?? this.grow(length);
    this.freeList.add({ start, end: start + length });
    return { start, end: start + length };
  }

  /** The free bytes that the space's next range will join. */
  get freeAtEnd(): number {
    return this.space.end === undefined ? 0 : this.freeList.sizeBefore(this.space.end);
  }

  private grow(size: number): number {
    this.freeList.add(this.space.grow(size - this.freeAtEnd));
    return present(this.freeList.take(size), "room in a new range");
  }
}
