/** Constants and packed weights in a device's memory. Every variant that needs one shares it. */

import { present } from "../error.ts";
import { isSealed } from "../graph/constant.ts";
import type { ImageLaunch } from "../image/image.ts";
import type { PlanBuffer } from "../image/plan.ts";
import type { Stages } from "../stages.ts";
import { HostWeight } from "./weight.ts";

/** A piece of a device's memory. */
interface Freeable {
  free(): void;
}

export interface Resident<Block> {
  readonly block: Block;
  release(): void;
}

/** How a device fills blocks. Either may pause, and frees its block if it is dropped there. */
export interface Filler<Block> {
  constant(weight: HostWeight): Stages<Block>;
  /** `blockOf` gives the blocks of the buffers that the launches read. */
  derived(buffer: PlanBuffer, launches: readonly ImageLaunch[], blockOf: (source: PlanBuffer) => Block): Stages<Block>;
}

/** Stands for a buffer's contents: a constant's bytes, or kernels applied to other contents. */
interface Contents<Block> {
  readonly id: number;
  /** What has been made from these and older contents, by recipe. So it is forgotten when they are. */
  readonly derived: Map<string, Contents<Block>>;
  entry?: { readonly block: Block; users: number };
}

/** The weight that a buffer holds, if it is a constant. */
export function weightIn({ storage }: PlanBuffer, weights: readonly HostWeight[]): HostWeight | undefined {
  if (storage.kind !== "constant") return undefined;
  return isSealed(storage.data) ? weights[storage.data.number] : new HostWeight(storage.data);
}

const launchesFor = ({ storage }: PlanBuffer): readonly ImageLaunch[] =>
  storage.kind === "derived" ? storage.launches : [];

export class WeightCache<Block extends Freeable> {
  /** By the bytes of a constant. */
  private readonly constants: WeakMap<Uint8Array, Contents<Block>> = new WeakMap();
  /** What a buffer with no sources is made from. */
  private readonly nothing: Contents<Block> = { id: 0, derived: new Map() };
  private count = 0;

  /** Holds the constants and derived buffers among a run's buffers, and makes those that nobody holds yet. */
  *hold(
    buffers: readonly PlanBuffer[],
    weights: readonly HostWeight[],
    filler: Filler<Block>,
    expect?: (lacking: readonly PlanBuffer[]) => void,
  ): Stages<ReadonlyMap<PlanBuffer, Resident<Block>>> {
    const contentsOf = this.identifier(weights);
    // Each buffer after its sources, and how often each is needed. One that a run reads never gets to 0.
    const order: { buffer: PlanBuffer; sources: readonly PlanBuffer[] }[] = [];
    const needs = new Map<PlanBuffer, number>();
    const need = (buffer: PlanBuffer, change: number): number => {
      const count = (needs.get(buffer) ?? 0) + change;
      needs.set(buffer, count);
      return count;
    };
    const held = new Map<PlanBuffer, Resident<Block>>();
    const visit = (buffer: PlanBuffer): void => {
      if (need(buffer, 1) > 1) return;
      // At once, since it could be freed during a pause, and its sources are not being gathered.
      if (contentsOf(buffer).entry) return void held.set(buffer, acquire(contentsOf(buffer)));
      const sources = launchesFor(buffer).flatMap((launch) => launch.buffers.slice(1));
      sources.forEach(visit);
      order.push({ buffer, sources });
    };
    const fill = (buffer: PlanBuffer): Stages<Block> => {
      const weight = weightIn(buffer, weights);
      const blockOf = (source: PlanBuffer): Block => present(held.get(source), "source").block;
      return weight ? filler.constant(weight) : filler.derived(buffer, launchesFor(buffer), blockOf);
    };

    let finished = false;
    try {
      for (const buffer of buffers) {
        if (buffer.storage.kind !== "constant" && buffer.storage.kind !== "derived") continue;
        visit(buffer);
        yield;
      }
      expect?.(order.map(({ buffer }) => buffer));
      for (const { buffer, sources } of order) {
        const contents = contentsOf(buffer);
        const block = contents.entry ? undefined : yield* fill(buffer);
        const spare = block && contents.entry ? block : undefined;
        if (block) contents.entry ??= { block, users: 0 };
        held.set(buffer, acquire(contents));
        // Another run has made the same during a pause.
        spare?.free();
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

  /** Gives the contents of the buffers of one image, with these weights. */
  private identifier(weights: readonly HostWeight[]): (buffer: PlanBuffer) => Contents<Block> {
    const known = new Map<PlanBuffer, Contents<Block>>();
    const contentsOf = (buffer: PlanBuffer): Contents<Block> => {
      const contents = known.get(buffer) ?? identify(buffer);
      known.set(buffer, contents);
      return contents;
    };
    const identify = (buffer: PlanBuffer): Contents<Block> => {
      const place = weightIn(buffer, weights)?.place;
      if (place) return this.findOrCreate(this.constants, place);
      const launches = launchesFor(buffer);
      const sources = launches.map((launch) => launch.buffers.slice(1).map(contentsOf));
      const steps = launches.map(({ setup }, i) => `${setup?.recipe} <- ${sources[i].map(({ id }) => id)}`);
      const youngest = sources.flat().reduce((a, b) => (b.id > a.id ? b : a), this.nothing);
      return this.findOrCreate(youngest.derived, `${buffer.dtype}[${buffer.length}] ${steps}`);
    };
    return contentsOf;
  }

  private findOrCreate<Key>(
    table: Pick<Map<Key, Contents<Block>>, "get"> & { set(key: Key, contents: Contents<Block>): unknown },
    key: Key,
  ): Contents<Block> {
    const contents = table.get(key) ?? { id: ++this.count, derived: new Map() };
    table.set(key, contents);
    return contents;
  }
}

function acquire<Block extends Freeable>(contents: Contents<Block>): Resident<Block> {
  const entry = present(contents.entry, "block");
  entry.users++;
  const release = (): void => {
    if (--entry.users > 0) return;
    contents.entry = undefined;
    entry.block.free();
  };
  return { block: entry.block, release };
}

/** Whether a derived buffer has elements that none of its launches writes. No element is written by two. */
export const hasGaps = ({ length }: PlanBuffer, launches: readonly ImageLaunch[]): boolean =>
  launches.reduce((written, { setup }) => written + (setup?.elements ?? 0), 0) !== length;
