/** Constants and packed weights in a device's memory. Every variant that needs one shares it. */

import type { Launch, PlanBuffer } from "../../schedule/plan.ts";
import type { Block } from "./host.ts";

export interface Resident {
  readonly block: Block;
  release(): void;
}

/** Stands for a buffer's contents: a constant's bytes, or kernels applied to other contents. */
interface Contents {
  readonly id: number;
  /** What has been made from these and older contents, by recipe. So it is forgotten when they are. */
  readonly derived: Map<string, Contents>;
  entry?: { readonly block: Block; users: number };
}

export class Residents {
  /** By a constant's bytes, or by a derived buffer. */
  private readonly known: WeakMap<Uint8Array | PlanBuffer, Contents> = new WeakMap();
  /** What a buffer with no sources is made from. */
  private readonly nothing: Contents = { id: 0, derived: new Map() };
  private count = 0;

  has(buffer: PlanBuffer): boolean {
    return this.contentsOf(buffer).entry !== undefined;
  }

  /** The block that holds a constant or derived buffer. `make` fills one if there is none. */
  acquire(buffer: PlanBuffer, make: () => Block): Resident {
    const contents = this.contentsOf(buffer);
    contents.entry ??= { block: make(), users: 0 };
    const { entry } = contents;
    entry.users++;
    const release = (): void => {
      if (--entry.users > 0) return;
      contents.entry = undefined;
      entry.block.free();
    };
    return { block: entry.block, release };
  }

  private contentsOf(buffer: PlanBuffer): Contents {
    const { storage } = buffer;
    const key = storage.kind === "constant" ? storage.data.bytes : buffer;
    const contents =
      this.known.get(key) ?? (storage.kind === "derived" ? this.derive(buffer, storage.launches) : this.create());
    this.known.set(key, contents);
    return contents;
  }

  private derive({ dtype, length }: PlanBuffer, launches: readonly Launch[]): Contents {
    const sources = launches.map(({ buffers }) => buffers.slice(1).map((source) => this.contentsOf(source)));
    const steps = launches.map(({ key }, i) => `${renumbered(key)} <- ${sources[i].map(({ id }) => id)}`);
    const recipe = `${dtype}[${length}] ${steps}`;
    const { derived } = sources.flat().reduce((a, b) => (b.id > a.id ? b : a), this.nothing);
    const contents = derived.get(recipe) ?? this.create();
    derived.set(recipe, contents);
    return contents;
  }

  private create(): Contents {
    return { id: ++this.count, derived: new Map() };
  }
}

/** Numbers a kernel's variables by first appearance. In a variant with an axis of size 1, the later ones have moved up. */
function renumbered(key: string): string {
  const variables = [...new Set(key.match(/\$\d+/g))];
  return key.replace(/\$\d+/g, (variable) => `$${variables.indexOf(variable)}`);
}
