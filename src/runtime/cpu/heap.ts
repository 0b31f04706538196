/** A first-fit allocator over address ranges that a host supplies. */

import { present } from "../../error.ts";
import { aligned } from "../../schedule/arena.ts";
import { type Range, Vacancies } from "../vacancies.ts";
import type { Block } from "./host.ts";

export interface AddressSpace {
  /** A new range of at least this length. */
  grow(length: number): Range;
  /** Where the next range will start, in a space that only ever grows at its end. */
  readonly end?: number;
  view(address: number, length: number): Uint8Array;
  /** Told of each range that falls free, and of the vacancy around it, so that it can give the pages back. */
  release?(range: Range, vacancy: Readonly<Range>): void;
}

export class Heap {
  private readonly space: AddressSpace;
  private readonly vacancies: Vacancies = new Vacancies();

  constructor(space: AddressSpace) {
    this.space = space;
  }

  allocate(length: number): Block {
    const size = aligned(Math.max(1, length));
    const address = this.vacancies.take(size) ?? this.grow(size);
    return {
      address,
      length,
      bytes: () => this.space.view(address, length),
      free: () => {
        const range = { start: address, end: address + size };
        const vacancy = this.vacancies.add(range);
        this.space.release?.(range, vacancy);
      },
    };
  }

  /** Where the next blocks are likely to go, if they come to this length. */
  foresee(length: number): Range {
    const start = this.vacancies.take(length) ?? this.grow(length);
    this.vacancies.add({ start, end: start + length });
    return { start, end: start + length };
  }

  /** The free bytes that the space's next range will join. */
  get vacantAtEnd(): number {
    return this.space.end === undefined ? 0 : this.vacancies.sizeBefore(this.space.end);
  }

  private grow(size: number): number {
    this.vacancies.add(this.space.grow(size - this.vacantAtEnd));
    return present(this.vacancies.take(size), "room in a new range");
  }
}
