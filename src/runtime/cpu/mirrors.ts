/**
 * Where code can reach only the device's own memory, a key-value cache would be copied in and out for every token. So the
 * device keeps its copies from the last run, as *mirrors*, and only the new positions are copied out. A mirror is never the
 * only copy, so it can be dropped at any time.
 */

import type { GrowingInput } from "../device.ts";
import type { Block } from "./host.ts";

interface Mirror {
  readonly block: Block;
  /** The positions that it has. */
  readonly length: number;
}

export class Mirrors {
  /** By the bytes that each is a copy of. */
  private byOriginal: WeakMap<Uint8Array, Mirror> = new WeakMap();
  private readonly blocks: Set<Block> = new Set();

  get bytes(): number {
    return [...this.blocks].reduce((total, { length }) => total + length, 0);
  }

  /** The caller then owns the block. */
  take({ bytes, before }: GrowingInput): Block | undefined {
    const mirror = this.byOriginal.get(bytes);
    return mirror?.length === before && this.blocks.delete(mirror.block) ? mirror.block : undefined;
  }

  /** Takes over a run's blocks, in the place of any others. */
  keep(grown: ReadonlyMap<GrowingInput, Block>): void {
    this.free();
    for (const [{ bytes, after }, block] of grown) {
      this.byOriginal.set(bytes, { block, length: after });
      this.blocks.add(block);
    }
  }

  free(): void {
    for (const block of this.blocks) block.free();
    this.blocks.clear();
    this.byOriginal = new WeakMap();
  }
}
