import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { cubeSuite } from "./cube-suite.ts";
import { onDevices } from "./harness.ts";

onDevices("cube maps", cubeSuite);

test("wrong shapes are refused by name", () => {
  expect(() => tk.cubeFaceIndex([1, 2])).toThrow("cubeFaceIndex: the directions float32[2] must have a last axis of 3");
  expect(() => tk.cubeFaceCoord(1)).toThrow("cubeFaceCoord: the directions must have rank 1 or more");
  for (const shape of [
    [5, 2, 2, 3],
    [6, 2, 4, 3],
    [6, 0, 0, 3],
  ])
    expect(() => tk.sampleCubemap(tk.zeros(shape), [0, 0, 1])).toThrow("must be [6, size, size, channels]");
});
