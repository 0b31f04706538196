import { expect, test } from "vitest";
import { AVX2 } from "../../src/backends/x64/x64.ts";
import * as sz from "../../src/graph/size.ts";
import { attention } from "../../src/ops/attention.ts";
import { matmul } from "../../src/ops/contraction.ts";
import { softmax } from "../../src/ops/normalization.ts";
import { optimize } from "../../src/optimize/optimize.ts";
import { findAttention } from "../../src/schedule/attention.ts";
import { forCpu } from "../../src/schedule/cpu.ts";
import { forGpu } from "../../src/schedule/gpu.ts";
import { schedule } from "../../src/schedule/schedule.ts";
import { findTraits } from "../../src/schedule/traits.ts";
import { TUNINGS } from "../../src/schedule/tuning.ts";
import { MINIMAL_GPU } from "../../src/ssa/shader.ts";
import { graphOf, launchesIn, noise } from "./plans.ts";

const operands = (head: number) => [noise([2, 20, head]), noise([2, 30, head]), noise([2, 30, 5])];
const causal = (g, [q, k, v]) => [attention(g, q, k, v, { causal: true })];
const found = (expand, inputs) => findAttention(findTraits(optimize(graphOf(expand, inputs))));
const kindsOn = (strategy, head: number): string[] =>
  launchesIn(schedule(optimize(graphOf(causal, operands(head))), strategy, []).steps).map(({ kernel }) => kernel.kind);

test("attention is found with its sizes, whether or not any target would fuse it", () => {
  const [{ sizes }, ...others] = found(causal, operands(100));
  expect(Object.values(sizes).map(sz.keyOf)).toEqual(["20", "30", "100", "5"]);
  expect(others).toEqual([]);
});

test("it is not found where the weights are used again, or normalised over the queries", () => {
  const by =
    (axis: number, keepsWeights: boolean) =>
    (g, [q, k, v]) => {
      const weights = softmax(g, matmul(g, q, k, { transposeB: true }), axis);
      return [matmul(g, weights, v), ...(keepsWeights ? [weights] : [])];
    };
  expect([by(2, false), by(2, true), by(1, false)].map((f) => found(f, operands(8)).length)).toEqual([1, 0, 0]);
});

test("each strategy says which attention is one kernel", () => {
  const contractions = (kinds: string[]): number => kinds.filter((kind) => kind === "contraction").length;
  expect(kindsOn(forGpu(MINIMAL_GPU), 8)).toEqual(["attention"]);
  expect(kindsOn(forGpu(MINIMAL_GPU), 100)).not.toContain("attention");
  expect(contractions(kindsOn(forCpu(AVX2, TUNINGS.avx2), 8))).toBe(2);
  expect(kindsOn({ ...forCpu(AVX2, TUNINGS.avx2), fusesAttention: () => true }, 8)).toEqual(["attention"]);
});
