import { expect, test } from "vitest";
import { elementsOf, fromElements } from "../../../src/graph/data.ts";
import { asCompilerSees, sampleOf } from "../../../src/program/compiling/messages.ts";
import { Compiled } from "../../../src/variants/compiled.ts";
import { MockGpu } from "../../tensor/mock-gpu.ts";

test("a small input on a GPU that cannot block is awaited for a call, and is zeros for compiling ahead", async () => {
  const identity = new Compiled({ declared: [], expand: (_, inputs) => inputs }, new MockGpu("gpu", false));
  const [rate] = identity.runSync([fromElements("int32", [1], [16000])], { threads: 1 });
  expect([...elementsOf(sampleOf(rate))]).toEqual([0]);
  expect([...elementsOf(await asCompilerSees(rate))]).toEqual([16000]);
  expect([...elementsOf(sampleOf(rate))]).toEqual([16000]);
});
