import { describe, expect, test } from "vitest";
import { requestDevice } from "../../../src/devices/devices.ts";
import { cutsLoops } from "../../../src/devices/gpu-probe.ts";
import { openVulkan } from "../../../src/devices/vulkan-node.ts";
import { elementsOf, fetchData, fetchDataSync } from "../../../src/graph/data.ts";
import { gpuDevice } from "../../../src/runtime/gpu/device.ts";
import { Compiled } from "../../../src/variants/compiled.ts";
import { difference, within } from "../../runtime/compare.ts";
import { sourceOf } from "../../schedule/plans.ts";
import { CASES, type Case } from "./cases.ts";

async function resultsOn(device: string, { expand, inputs, symbolic }: Case) {
  const compiled = new Compiled(sourceOf(expand, inputs, symbolic), await requestDevice(device));
  const results = await Promise.all((await compiled.run(inputs, { threads: 1 })).map(fetchData));
  compiled.dispose();
  return results;
}

describe.each(["vulkan", "webgpu"])("on %s", (device) => {
  test.each(Object.entries(CASES))("%s", async (_, given) => {
    const [expected, actual] = [await resultsOn("cpu", given), await resultsOn(device, given)];
    const problems = actual.flatMap((result, i) => difference(result, expected[i], within(given.tolerance ?? 0)) ?? []);
    expect(problems).toEqual([]);
  });
});

test("where a driver may have cut a loop short, a run gives the right answer or an error", async () => {
  const { expand, inputs } = CASES["a thread's loop of 70,000 trips"];
  const gpu = openVulkan();
  const compiled = new Compiled(sourceOf(expand, inputs), gpuDevice(gpu, true));
  const run = () => [...elementsOf(compiled.runSync(inputs, { threads: 1 }).map(fetchDataSync)[0])];
  if (await cutsLoops(gpu)) expect(run).toThrow("cannot run a loop this long");
  else expect(run()).toEqual([69_998n, 69_999n]);
  compiled.dispose();
});
