/** The native device's memory. */

import { present } from "../../error.ts";
import { roundDown, roundUp } from "../alignment.ts";
import { Heap } from "../cpu/heap.ts";
import type { Block, Host } from "../cpu/host.ts";
import type { Range } from "../free-list.ts";
import { OutOfMemory } from "../out-of-memory.ts";
import type { Prefault } from "./prefault.ts";
import { mapPages, type System } from "./system-node.ts";
import { viewableMemory } from "./viewable.ts";

type Memory = Pick<
  Host,
  "guardsBuffers" | "allocate" | "expect" | "borrow" | "allocateResult" | "keep" | "discard" | "view"
>;

const HUGE_PAGE_BYTES = 2 * 1024 * 1024;
/** Weights lie side by side in segments this large, so that huge pages can hold them. Untouched pages cost nothing. */
const SEGMENT_BYTES = 64 * 1024 * 1024;
/** Smaller blocks are likely to be wanted again at once, so their pages are kept. */
const MIN_RELEASED_BYTES = 256 * 1024;
/** These pages are had before the originals of the weights are dropped, and so add to the peak of memory. */
const MAX_PREFAULTED_BYTES = 32 * 1024 * 1024;

/** Tensors are read and written where the garbage collector has them. Arenas and weights are in pages of our own. */
export function nativeMemory(system: System, prefault: Prefault): Memory {
  const [{ os }, pages] = [system, viewableMemory(system)];
  const { view } = pages;
  const discard = ({ start, end }: Range): void => {
    const [first, last] = [roundUp(start, os.pageBytes), roundDown(end, os.pageBytes)];
    if (first < last) os.advise(first, last - first, "discard");
  };
  const mapHugePages = (length: number): Block => {
    const size = roundUp(length, HUGE_PAGE_BYTES);
    const mapping = pages.map(size + HUGE_PAGE_BYTES);
    const address = roundUp(mapping.address, HUGE_PAGE_BYTES);
    os.advise(address, size, "hugePages");
    return { address, length, bytes: () => view(address, length), free: mapping.free };
  };
  const heap = new Heap({
    grow(): Range {
      const { address } = mapHugePages(SEGMENT_BYTES);
      return { start: address, end: address + SEGMENT_BYTES };
    },
    view,
    release({ start, end }, joined) {
      if (end - start < MIN_RELEASED_BYTES) return;
      // Its free neighbours go too, since Linux in time makes a whole huge page of any small one that is left in it.
      const [first, last] = [roundDown(start, HUGE_PAGE_BYTES), roundUp(end, HUGE_PAGE_BYTES)];
      discard({ start: Math.max(first, joined.start), end: Math.min(last, joined.end) });
    },
  });
  const borrow = (bytes: Uint8Array): Block => ({
    address: system.addressOf(bytes),
    length: bytes.length,
    isInPlace: true,
    bytes: () => bytes,
    free: () => {},
  });
  return {
    guardsBuffers: false,
    // A block that no segment can hold gets its own mapping, so that freeing it gives back its addresses too.
    allocate: (length) => (length > SEGMENT_BYTES ? mapHugePages(length) : heap.allocate(length)),
    expect(length): void {
      const whole = Math.min(roundDown(length, HUGE_PAGE_BYTES), MAX_PREFAULTED_BYTES);
      if (whole > 0) prefault(heap.foresee(whole));
    },
    borrow,
    allocateResult(length): Block {
      const block = borrow(newBytes(system, length));
      // A large array is fresh from the system, and would otherwise fault in 4 KB at a time.
      const first = roundUp(block.address, HUGE_PAGE_BYTES);
      const whole = Math.floor((block.address + length - first) / HUGE_PAGE_BYTES);
      if (whole > 0) os.advise(first, whole * HUGE_PAGE_BYTES, "hugePages");
      return block;
    },
    keep: (block) => block.bytes(),
    discard(bytes): void {
      const start = system.addressOf(bytes);
      discard({ start, end: start + bytes.length });
    },
    view,
  };
}

/** A run writes every byte of its results, or fails and gives none. */
function newBytes(system: System, length: number): Uint8Array {
  try {
    return system.uninitialized(length);
  } catch (cause) {
    throw new OutOfMemory(`a result of ${length} bytes cannot be allocated`, { cause });
  }
}

/** For tests: every buffer ends at a page that faults, and starts filled with NaN. */
export function guardedMemory(system: System, prefault: Prefault): Memory {
  const [{ os }, view] = [system, present(system.view, "views of the system's pages")];
  const guarded = (length: number): Block => {
    const usable = roundUp(length, os.pageBytes);
    const start = mapPages(system, usable + 2 * os.pageBytes);
    const end = start + os.pageBytes + usable;
    for (const guard of [start, end]) os.protect(guard, os.pageBytes, "none");
    const bytes = (): Uint8Array => view(end - length, length);
    bytes().fill(0xff);
    return { address: end - length, length, bytes, free: () => os.unmap(start, usable + 2 * os.pageBytes) };
  };
  return {
    ...nativeMemory(system, prefault),
    guardsBuffers: true,
    borrow(bytes): Block {
      const block = guarded(bytes.length);
      block.bytes().set(bytes);
      return block;
    },
    allocateResult: guarded,
    keep: (block, length) => block.bytes().slice(0, length),
  };
}
