/** The choice of memory types, on tables in the shape of real drivers'. */

import { expect, test } from "vitest";
import { chooseTypes } from "../../../src/runtime/vulkan/memory.ts";

const [LOCAL, VISIBLE, COHERENT, CACHED, PROTECTED, AMD_COHERENT] = [1, 2, 4, 8, 32, 64];
const [HOST, WINDOW] = [VISIBLE | COHERENT, LOCAL | VISIBLE | COHERENT];

/** Each type is its flags and its heap's gigabytes. Gives the types for the device and for staging. */
function choose(types: number[][], unified: boolean, allowed = -1) {
  const table = types.map(([flags, gigabytes], index) => ({ index, flags, heapBytes: gigabytes * 2 ** 30 }));
  const { device, staging } = chooseTypes(table, allowed, unified);
  return [device.index, staging.index];
}

test.each([0.25, 24])("a discrete card with a window of %d GB keeps buffers out of it", (window) => {
  expect(
    choose(
      [
        [0, 48],
        [WINDOW, window],
        [LOCAL, 24],
        [HOST, 48],
        [HOST | CACHED, 48],
      ],
      false,
    ),
  ).toEqual([2, 4]);
});

test("unified memory is mapped, and cached where it can be", () => {
  expect(
    choose(
      [
        [LOCAL, 12],
        [WINDOW, 12],
        [WINDOW | CACHED, 12],
      ],
      true,
    ),
  ).toEqual([2, 2]);
  expect(
    choose(
      [
        [WINDOW, 8],
        [LOCAL | VISIBLE | CACHED, 8],
      ],
      true,
    ),
  ).toEqual([1, 1]);
});

test("an integrated GPU takes its largest heap, though that is not called local", () => {
  expect(
    choose(
      [
        [LOCAL, 2],
        [HOST, 8],
        [WINDOW, 0.25],
        [HOST | CACHED, 8],
      ],
      true,
    ),
  ).toEqual([1, 3]);
});

test("types that need a feature, or that buffers cannot have, are passed over", () => {
  const types = [
    [LOCAL, 16],
    [LOCAL | PROTECTED, 16],
    [LOCAL, 16],
    [HOST | CACHED | AMD_COHERENT, 32],
    [HOST, 32],
  ];
  expect(choose(types, false, 0b11110)).toEqual([2, 4]);
});
