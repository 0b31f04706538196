import { describe, expect, test } from "vitest";
import { verifyKernel } from "../../../src/kernel/verify.ts";
import { gridsOf, lowerShader } from "../../../src/lower/gpu/shader.ts";
import { optimize } from "../../../src/optimize/optimize.ts";
import { forGpu } from "../../../src/schedule/gpu.ts";
import { schedule } from "../../../src/schedule/schedule.ts";
import { printFunction } from "../../../src/ssa/print.ts";
import { type GpuTarget, MINIMAL_GPU } from "../../../src/ssa/shader.ts";
import { verifyShader } from "../../../src/ssa/verify.ts";
import { digits } from "../../runtime/trial.ts";
import { graphOf, launchesIn } from "../../schedule/plans.ts";
import { CASES, type Case } from "./cases.ts";

const FULL: GpuTarget = {
  ...MINIMAL_GPU,
  threads: 1024,
  bindings: 32,
  int64: true,
  subgroups: true,
  floatAtomics: true,
  sharedWords: 12288,
  dotsBytes: true,
  matrixUnits: { rows: 16, columns: 16, depth: 16, subgroup: 32 },
};

const launchesOf = ({ expand, inputs, symbolic }: Case, target: GpuTarget) =>
  launchesIn(schedule(optimize(graphOf(expand, inputs, symbolic)), forGpu(target), []).steps);

const shadersOf = (given: Case, target: GpuTarget) =>
  launchesOf(given, target).flatMap(({ kernel }) =>
    gridsOf(kernel, target).map((grid) => lowerShader(kernel, grid, target).shader),
  );

const textOf = (name: string, target: GpuTarget): string =>
  shadersOf(CASES[name], target)
    .map(({ fn }) => printFunction(fn))
    .join("\n");

describe.each(Object.entries({ minimal: MINIMAL_GPU, full: FULL }))("on a %s GPU", (_, target) => {
  test.each(Object.entries(CASES))("%s is within its limits", (_, given) => {
    const launches = launchesOf(given, target);
    if (given.launches) expect(launches).toHaveLength(given.launches);
    for (const { kernel } of launches) verifyKernel(kernel);
    for (const shader of shadersOf(given, target)) expect(() => verifyShader(shader, target)).not.toThrow();
  });
});

test("a long row is reduced through subgroups where there are any", () => {
  const name = "extremes of rows with NaN and negative numbers";
  expect(textOf(name, FULL)).toContain("subgroupReduce.max");
  expect(textOf(name, MINIMAL_GPU)).not.toContain("subgroupReduce");
});

test("quads of narrow elements are stored as whole words, with no atomics", () => {
  const text = textOf("quads of every width, with a ragged end", FULL);
  expect(text).not.toContain("update");
  expect(text).toMatch(/(%\d+: i32, ){3}%\d+: i32 = read\.\d/);
});

test("a float sum is one atomic where the GPU has it", () => {
  expect(textOf("contended float sums", FULL)).not.toContain("compareExchange");
  expect(textOf("contended float sums", MINIMAL_GPU)).toContain("compareExchange");
});

test("float64 is refused where the GPU lacks it", () => {
  const given: Case = { expand: (g, [x]) => [g.unary("neg", x)], inputs: [digits("float64", 3)] };
  expect(() => shadersOf(given, FULL)).toThrow("no float64");
  expect(shadersOf(given, { ...FULL, float64: true })).toHaveLength(1);
});
