import { expect, test } from "vitest";
import { typical } from "../../src/explorer/explore.ts";

test("a typical time ignores interruptions, and sees through a coarse clock", () => {
  expect(typical([2, 2.2, 40, 1.8, 9])).toBeCloseTo(2);
  expect(typical([0, 0, 0.1, 0, 0, 7])).toBeCloseTo(0.02);
});
