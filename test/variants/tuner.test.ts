/** The tuner, on a device whose times are made up. */

import { describe, expect, test } from "vitest";
import { planOf } from "../../src/compile/compile.ts";
import { openDevice } from "../../src/devices/devices.ts";
import { launchesOf } from "../../src/image/plan.ts";
import * as tk from "../../src/index.ts";
import { alternativesFor } from "../../src/schedule/alternatives.ts";
import { atOnce } from "../../src/stages.ts";
import { tune } from "../../src/variants/tuner.ts";
import { DEVICES } from "../devices.ts";
import { graphOf, noise } from "../schedule/plans.ts";
import { refusal } from "../scratch.ts";

/** The nth image to be loaded takes `times[n]`. The first is the default's. */
function withTimes(device, times) {
  let loaded = 0;
  return {
    ...device,
    load(image, weights) {
      const [real, ms] = [device.load(image, weights), times[loaded++] ?? 99];
      return { run: real.run.bind(real), dispose: () => real.dispose(), profile: async () => [{ ms, count: 1 }] };
    },
  };
}

describe.each(DEVICES.filter((name) => name !== "reference"))("on %s", (name) => {
  const device = openDevice(name);
  async function tuned(times, candidatesFor = alternativesFor) {
    const graph = graphOf((g, [a, b]) => [g.contract(a, [0, 2], b, [2, 1], 2)], [noise([70, 90]), noise([90, 80])]);
    const { plan } = atOnce(planOf(graph, device.target, []));
    const launch = launchesOf(plan).find(({ kernel }) => kernel.kind === "contraction");
    const [before, candidates] = [launch.kernel.tiling, candidatesFor(launch.kernel, device.target)];
    const report = await tune(plan, new Map(), { device: withTimes(device, times), threads: 2 }, candidatesFor);
    return { report, before, candidates, after: launch.kernel.tiling };
  }

  test("every candidate is right, and the fastest replaces a slow default", async () => {
    const { report, candidates, after } = await tuned([50, 40, 10, 30]);
    expect(report).toEqual({ tried: candidates.length, wrong: 0, improved: 1 });
    expect(after).toEqual(candidates[1]);
  });

  test("a gain that may be noise changes nothing", async () => {
    const { before, after } = await tuned([50, 49]);
    expect(after).toBe(before);
  });

  test("a tiling that gives other results loses, however fast it is", async () => {
    // On a CPU it sums in another order, and on a GPU its parts go to the wrong places.
    const planted = ({ tiling }) => [
      tiling.kind === "registers"
        ? { ...tiling, blockTerms: 16 }
        : { ...tiling, tiles: [{ ...tiling.tiles.at(-1), cells: [1, 3], isDoubleBuffered: false }] },
    ];
    const { report, before, after } = await tuned([50, 1], planted);
    expect(report).toEqual({ tried: 1, wrong: 1, improved: 0 });
    expect(after).toBe(before);
  });

  test("a model that is loaded with tune gives the same results", async () => {
    const weights = tk
      .arange(90 * 80)
      .reshape([90, 80])
      .remainder(7);
    const bytes = tk.trace(({ x }) => ({ y: x.matmul(weights) }), { x: { shape: ["n", 90] } }).encode();
    const x = tk
      .arange(70 * 90)
      .reshape([70, 90])
      .remainder(5)
      .astype("float32");
    const resultOf = async (options) =>
      (await (await tk.load(bytes, { device: name, ...options })).run({ x })).y.data();
    expect(await resultOf({ tune: true })).toEqual(await resultOf({}));
    expect(await refusal(() => resultOf({ tune: "yes" }))).toMatch(/^argument: tune/);
  });
});
