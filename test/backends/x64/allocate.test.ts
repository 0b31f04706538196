/** The loops in which models spend their time keep everything in registers. */

import { describe, expect, test } from "vitest";
import { listModule } from "../../../src/backends/machine/module.ts";
import { AVX2, AVX512, x64 } from "../../../src/backends/x64/x64.ts";
import { lowerKernel } from "../../../src/lower/cpu/kernel.ts";
import * as ops from "../../../src/ops/index.ts";
import type { Target } from "../../../src/ssa/ssa.ts";
import { type Expand, graphOf, launchesIn, noise, planOf, weights } from "../../schedule/plans.ts";

const multiplyAdds = (lines: readonly string[]): number => lines.filter((line) => line.includes("vfmadd")).length;

/** Of the innermost loops in a plan's one contraction, that with the most multiply-adds. */
function hottestLoop(expand: Expand, shape: number[], symbolic: number[], target: Target): string[] {
  const { steps } = planOf(graphOf(expand, [noise(shape)], symbolic), target);
  const contractions = launchesIn(steps).filter(({ kernel }) => kernel.kind === "contraction");
  expect(contractions).toHaveLength(1);
  const { fn } = lowerKernel("kernel", contractions[0].kernel, target);
  const lines = listModule({ functions: [fn], exports: [] }, x64(target)).split("\n");
  const loops = lines.flatMap((line, end) => {
    const start = /^ +j/.test(line) ? lines.indexOf(`${line.split(" ").at(-1)}:`) : end;
    return start < end ? { start, end } : [];
  });
  return loops
    .filter(({ start, end }) => !loops.some((inner) => start < inner.start && inner.end < end))
    .map(({ start, end }) => lines.slice(start, end))
    .reduce((best, loop) => (multiplyAdds(loop) > multiplyAdds(best) ? loop : best));
}

const channelsLast = (...[g, [x]]: Parameters<Expand>) => g.transpose(x, [0, 3, 1, 2]);

const LAYERS: Record<string, [Expand, number[], number[]]> = {
  "a matrix product": [(g, [x]) => [ops.matmul(g, x, weights(g, [384, 192]))], [128, 384], [0]],
  "a dense convolution": [
    (g, inputs) =>
      [ops.relu(g, ops.conv(g, channelsLast(g, inputs), weights(g, [96, 32, 3, 3])))].map((y) =>
        g.transpose(y, [0, 2, 3, 1]),
      ),
    [1, 40, 40, 32],
    [1, 2],
  ],
  "a depthwise convolution": [
    (g, inputs) => [
      g.transpose(ops.conv(g, channelsLast(g, inputs), weights(g, [96, 1, 5, 5]), { groups: 96 }), [0, 2, 3, 1]),
    ],
    [1, 40, 40, 96],
    [1, 2],
  ],
};

describe.each(Object.entries({ AVX2, AVX512 }))("on %s", (_, target) => {
  test.each(Object.entries(LAYERS))("the inner loop of %s has no stack traffic", (_, [expand, shape, symbolic]) => {
    const loop = hottestLoop(expand, shape, symbolic, target);
    // Fewer independent multiply-adds than this cannot hide their latency.
    expect(multiplyAdds(loop)).toBeGreaterThanOrEqual(4);
    expect(loop.filter((line) => /rsp|vmovaps .mm\d+,.mm/.test(line))).toEqual([]);
  });
});
