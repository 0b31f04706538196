/** Packing moves each element of a weight to one new place. So the original can be dropped, and written again on demand. */

import { bytesOf } from "../../graph/dtype.ts";
import type { Reclaimable } from "../../graph/reclaimable.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import type { Expr, Kernel } from "../../kernel/kernel.ts";
import { strideAlong } from "../../kernel/strides.ts";
import type { Launch } from "../../schedule/plan.ts";
import type { Block } from "./host.ts";

/** Lets go of a packed copy once nothing can ask for its original. */
const orphans = new FinalizationRegistry<() => void>((release) => release());

/** Makes `packed`, which the launches have filled, stand in for the original. It lasts for as long as either is needed. */
export function standIn(packed: Block, original: Reclaimable, launches: readonly Launch[]): Block {
  const release = afterTwoCalls(packed);
  orphans.register(original, release, original);
  original.giveUp(() => {
    for (const { kernel } of launches) runBackward(kernel, packed.bytes(), original.place);
    orphans.unregister(original);
    release();
  });
  return { ...packed, free: release };
}

/** A function of its own, so that the closure does not keep the original alive. */
function afterTwoCalls(block: Block): () => void {
  let holders = 2;
  return () => {
    if (--holders === 0) block.free();
  };
}

/** Undoes a kernel that copies, at constant strides. */
function runBackward({ axes, store }: Kernel, stored: Uint8Array, loaded: Uint8Array): void {
  const width = bytesOf(store.buffer.dtype);
  const [from, to] = [store.offset, (store.value as Expr<"load">).offset];
  const bytesAlong = (offset: Size, name: string): number => (strideAlong(offset, name) as number) * width;
  const loops = axes.map(({ name, extent }) => ({
    trips: extent as number,
    fromStep: bytesAlong(from, name),
    toStep: bytesAlong(to, name),
  }));
  const isRun = loops.at(-1)?.fromStep === width && loops.at(-1)?.toStep === width;
  const runBytes = width * ((isRun ? loops.pop()?.trips : undefined) ?? 1);

  const copy = (level: number, source: number, target: number): void => {
    if (level === loops.length) {
      for (let i = 0; i < runBytes; i++) loaded[target + i] = stored[source + i];
      return;
    }
    const { trips, fromStep, toStep } = loops[level];
    for (let i = 0; i < trips; i++) copy(level + 1, source + i * fromStep, target + i * toStep);
  };
  copy(0, sz.constantOf(from) * width, sz.constantOf(to) * width);
}
