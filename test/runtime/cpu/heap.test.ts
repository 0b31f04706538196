/** The allocator behind arenas and weights. */

import { expect, test } from "vitest";
import { ALIGNMENT } from "../../../src/image/arena.ts";
import { Heap } from "../../../src/runtime/cpu/heap.ts";
import type { Block } from "../../../src/runtime/cpu/host.ts";
import type { Range } from "../../../src/runtime/free-list.ts";
import { Random } from "../../random.ts";

const SEGMENT = 4096;

/** A heap whose segments are `gap` bytes apart, in descending order if that is negative. */
function heapWith(gap: number) {
  const [segments, released]: Range[][] = [[], []];
  const heap = new Heap({
    grow(length) {
      const [size, last] = [Math.ceil(length / SEGMENT) * SEGMENT, segments.at(-1) ?? { start: 2 ** 40, end: 2 ** 40 }];
      const start = gap < 0 ? last.start + gap - size : last.end + gap;
      segments.push({ start, end: start + size });
      return { start, end: start + size };
    },
    view: (_, length) => new Uint8Array(length),
    release: (_, vacancy) => released.push(vacancy),
  });
  return { heap, segments, released };
}

test.each([0, SEGMENT, -SEGMENT])("blocks are aligned, disjoint and in segments that lie %i bytes apart", (gap) => {
  const [random, { heap, segments, released }] = [new Random(1), heapWith(gap)];
  const live: Block[] = [];
  const overlapping = (start: number, end: number) =>
    live.filter(({ address, length }) => address < end && start < address + Math.max(length, 1));
  const isMapped = (address: number) => segments.some(({ start, end }) => start <= address && address < end);
  for (let turn = 0; turn < 1000; turn++) {
    if (random.chance(live.length / 60)) {
      live.splice(random.integer(0, live.length - 1), 1)[0].free();
      const { start, end } = released.pop() as Range;
      expect(overlapping(start, end)).toEqual([]);
      continue;
    }
    const block = heap.allocate(random.pick([0, 1, ALIGNMENT, random.integer(1, 500), random.integer(1, 3 * SEGMENT)]));
    const [start, end] = [block.address, block.address + Math.max(block.length, 1)];
    expect([start % ALIGNMENT, isMapped(start), isMapped(end - 1), overlapping(start, end)]).toEqual([
      0,
      true,
      true,
      [],
    ]);
    live.push(block);
  }
});

test("freed neighbours join, in any order", () => {
  const { heap, segments } = heapWith(0);
  const blocks = Array.from({ length: 100 }, () => heap.allocate(200));
  for (const block of new Random(1).shuffled(blocks)) block.free();
  const count = segments.length;
  expect(heap.allocate(count * SEGMENT).address).toBe(segments[0].start);
  expect(segments).toHaveLength(count);
});
