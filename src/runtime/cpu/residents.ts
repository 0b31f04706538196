/** Constants and packed weights in a device's memory. Every variant that needs one shares it. */

import type { PlanBuffer } from "../../schedule/plan.ts";
import type { Block } from "./host.ts";

export interface Resident {
  readonly block: Block;
  release(): void;
}

export class Residents {
  private readonly entries: Map<string, { block: Block; users: number }> = new Map();
  private readonly constantIds: WeakMap<Uint8Array, number> = new WeakMap();
  private constantCount = 0;

  /** The block that holds a constant or derived buffer. `make` fills one if there is none. */
  acquire(buffer: PlanBuffer, make: () => Block): Resident {
    const key = this.keyOf(buffer);
    const entry = this.entries.get(key) ?? { block: make(), users: 0 };
    this.entries.set(key, entry);
    entry.users++;
    const release = (): void => {
      if (--entry.users > 0) return;
      this.entries.delete(key);
      entry.block.free();
    };
    return { block: entry.block, release };
  }

  /** A constant is known by the identity of its bytes, and a derived buffer by how it is made. */
  private keyOf(buffer: PlanBuffer): string {
    const { storage } = buffer;
    if (storage.kind === "constant") {
      const { bytes } = storage.data;
      if (!this.constantIds.has(bytes)) this.constantIds.set(bytes, this.constantCount++);
      return `#${this.constantIds.get(bytes)}`;
    }
    const recipe = storage.kind === "derived" ? storage.launches : [];
    const sources = (buffers: readonly PlanBuffer[]): string[] => buffers.slice(1).map((source) => this.keyOf(source));
    return `${buffer.dtype}[${buffer.length}]{${recipe.map(({ key, buffers }) => `${key} <- ${sources(buffers)}`)}}`;
  }
}
