/** Constants and packed weights in a device's memory. Every variant that needs one shares it. */

import { unsealed } from "../graph/constant.ts";
import { reclaimableOf } from "../graph/reclaimable.ts";
import * as sz from "../graph/size.ts";
import { pointsOf } from "../kernel/strides.ts";
import type { Launch, PlanBuffer } from "../schedule/plan.ts";
import type { Stages } from "./stages.ts";

/** A piece of a device's memory. */
interface Freeable {
  free(): void;
}

export interface Resident<Block> {
  readonly block: Block;
  release(): void;
}

/** Fills a block for a constant, or for a derived buffer whose sources are among `held`. */
export type Maker<Block> = (buffer: PlanBuffer, held: ReadonlyMap<PlanBuffer, Resident<Block>>) => Block;

/** Stands for a buffer's contents: a constant's bytes, or kernels applied to other contents. */
interface Contents<Block> {
  readonly id: number;
  /** What has been made from these and older contents, by recipe. So it is forgotten when they are. */
  readonly derived: Map<string, Contents<Block>>;
  entry?: { readonly block: Block; users: number };
}

export class Residents<Block extends Freeable> {
  /** By a constant's bytes, or by a derived buffer. */
  private readonly known: WeakMap<Uint8Array | PlanBuffer, Contents<Block>> = new WeakMap();
  /** What a buffer with no sources is made from. */
  private readonly nothing: Contents<Block> = { id: 0, derived: new Map() };
  private count = 0;

  /** Holds the constants and derived buffers among a run's buffers, and makes those that nobody holds yet. */
  *hold(buffers: readonly PlanBuffer[], make: Maker<Block>): Stages<ReadonlyMap<PlanBuffer, Resident<Block>>> {
    const wanted = buffers.filter(({ storage }) => storage.kind === "constant" || storage.kind === "derived");
    // Each buffer after its sources, and how often each is needed. One that a run reads never gets to 0.
    const order: { buffer: PlanBuffer; sources: readonly PlanBuffer[] }[] = [];
    const needs = new Map<PlanBuffer, number>();
    const need = (buffer: PlanBuffer, change: number): number => {
      const count = (needs.get(buffer) ?? 0) + change;
      needs.set(buffer, count);
      return count;
    };
    const held = new Map<PlanBuffer, Resident<Block>>();
    const take = (buffer: PlanBuffer): unknown =>
      held.set(
        buffer,
        this.acquire(buffer, () => make(buffer, held)),
      );
    const visit = (buffer: PlanBuffer): void => {
      if (need(buffer, 1) > 1) return;
      // At once, since it could be freed during a pause, and its sources are not being gathered.
      if (this.has(buffer)) return void take(buffer);
      const launches = buffer.storage.kind === "derived" ? buffer.storage.launches : [];
      const sources = launches.flatMap(({ buffers }) => buffers.slice(1));
      sources.forEach(visit);
      order.push({ buffer, sources });
    };
    wanted.forEach(visit);

    let finished = false;
    try {
      for (const { buffer, sources } of order) {
        take(buffer);
        // What only feeds other buffers, such as the weights before they are packed, is let go as soon as it can be.
        for (const source of sources.filter((each) => need(each, -1) === 0)) {
          held.get(source)?.release();
          held.delete(source);
        }
        yield;
      }
      finished = true;
      return held;
    } finally {
      if (!finished) for (const resident of held.values()) resident.release();
    }
  }

  /** The derived buffers among these that nobody holds yet. */
  lacking(buffers: readonly PlanBuffer[]): PlanBuffer[] {
    return buffers.filter((buffer) => buffer.storage.kind === "derived" && !this.has(buffer));
  }

  private has(buffer: PlanBuffer): boolean {
    return this.contentsOf(buffer).entry !== undefined;
  }

  private acquire(buffer: PlanBuffer, make: () => Block): Resident<Block> {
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

  private contentsOf(buffer: PlanBuffer): Contents<Block> {
    const { storage } = buffer;
    const key =
      storage.kind === "constant"
        ? (reclaimableOf(unsealed(storage.data))?.place ?? unsealed(storage.data).bytes)
        : buffer;
    const contents =
      this.known.get(key) ?? (storage.kind === "derived" ? this.derive(buffer, storage.launches) : this.create());
    this.known.set(key, contents);
    return contents;
  }

  private derive({ dtype, length }: PlanBuffer, launches: readonly Launch[]): Contents<Block> {
    const sources = launches.map(({ buffers }) => buffers.slice(1).map((source) => this.contentsOf(source)));
    const steps = launches.map(({ key }, i) => `${renumbered(key)} <- ${sources[i].map(({ id }) => id)}`);
    const recipe = `${dtype}[${length}] ${steps}`;
    const { derived } = sources.flat().reduce((a, b) => (b.id > a.id ? b : a), this.nothing);
    const contents = derived.get(recipe) ?? this.create();
    derived.set(recipe, contents);
    return contents;
  }

  private create(): Contents<Block> {
    return { id: ++this.count, derived: new Map() };
  }
}

/** Numbers a kernel's variables by first appearance. In a variant with an axis of size 1, the later ones have moved up. */
function renumbered(key: string): string {
  const variables = [...new Set(key.match(/\$\d+/g))];
  return key.replace(/\$\d+/g, (variable) => `$${variables.indexOf(variable)}`);
}

/** Whether a derived buffer has elements that none of its launches writes. No element is written by two. */
export function hasGaps({ length }: PlanBuffer, launches: readonly Launch[]): boolean {
  const written = launches.map(({ kernel }) => pointsOf(kernel.axes));
  return !sz.same(sz.sum(written), length);
}
