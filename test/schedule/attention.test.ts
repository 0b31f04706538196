import { describe, expect, test } from "vitest";
import { AVX2 } from "../../src/backends/x64/x64.ts";
import * as sz from "../../src/graph/size.ts";
import * as tk from "../../src/index.ts";
import { expressionsOf } from "../../src/kernel/kernel.ts";
import { attention } from "../../src/ops/attention.ts";
import { matmul } from "../../src/ops/contraction.ts";
import * as ops from "../../src/ops/index.ts";
import { softmax } from "../../src/ops/normalization.ts";
import { optimize } from "../../src/optimize/optimize.ts";
import { specialize } from "../../src/optimize/specialize.ts";
import { modelOf } from "../../src/program/describe.ts";
import { Runner } from "../../src/program/runner.ts";
import { referenceDevice } from "../../src/runtime/reference/device.ts";
import { findAttention } from "../../src/schedule/attention.ts";
import { forCpu } from "../../src/schedule/cpu.ts";
import { forGpu } from "../../src/schedule/gpu.ts";
import { schedule } from "../../src/schedule/schedule.ts";
import { findTraits } from "../../src/schedule/traits.ts";
import { TUNINGS } from "../../src/schedule/tuning.ts";
import { MINIMAL_GPU } from "../../src/ssa/shader.ts";
import { atOnce } from "../../src/stages.ts";
import { traceSource } from "../../src/tensor/trace.ts";
import { FORMS, inputsOf } from "../runtime/attention-forms.ts";
import { digits } from "../runtime/trial.ts";
import { expectReferenceResults, graphOf, launchesIn, noise } from "./plans.ts";

const [CPU, GPU] = [forCpu(AVX2, TUNINGS.avx2), forGpu(MINIMAL_GPU)];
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

test.each([8, 100])("attention with heads of %i is one kernel on either strategy", (head) => {
  expect([kindsOn(GPU, head), kindsOn(CPU, head)]).toEqual([["attention"], ["attention"]]);
});

describe.each(Object.entries({ CPU, GPU }))("on a %s, attention is one launch", (_, strategy) => {
  test.each(Object.keys(FORMS))("%s", (name) => {
    const inputs = inputsOf({ queries: 20, keys: 30, head: 8, columns: 5 });
    const { steps } = schedule(optimize(graphOf(FORMS[name], inputs)), strategy, []);
    const kinds = launchesIn(steps).map(({ kernel }) => kernel.kind);
    // The scale of the queries would be in the epilogue of whatever made them.
    expect(kinds).toEqual(name === "as PyTorch exports it" ? ["map", "attention"] : ["attention"]);
  });

  test.each(["bool", "float32"])("from tk.attention, with shared heads, causality and a mask of %s", (dtype) => {
    const [q, k, v] = [4, 2, 2].map((heads) => noise([2, heads, 40, 8]));
    const inputs = { q, k, v, mask: digits(dtype, 2, 1, 1, 40) };
    const specs = Object.fromEntries(
      Object.entries(inputs).map(([name, { dtype, shape }]) => [name, { dtype, shape }]),
    );
    const traced = traceSource(({ q, k, v, mask }) => ({ y: tk.attention(q, k, v, { mask, causal: true }) }), specs);
    const source = new Runner(atOnce(modelOf(traced, false)), referenceDevice, 1).sourceTaking(new Map());
    const { graph } = specialize(source, Object.values(inputs));
    const { steps } = schedule(optimize(graph), strategy, []);
    expect(launchesIn(steps).map(({ kernel }) => kernel.kind)).toEqual(["attention"]);
  });
});

test.each([
  ["plain", undefined],
  ["causal", "select"],
  ["with a mask of bools", "select"],
  ["with a bias", "sum"],
  ["with a bias, under a negative scale", undefined],
  ["in a window, with capped scores", "select"],
  ["as PyTorch exports it", "sum"],
])("a CPU looks for hidden keys in attention %s by: %s", (name, masking) => {
  const inputs = inputsOf({ queries: 20, keys: 30, head: 8, columns: 5 });
  const { kernel } = launchesIn(schedule(optimize(graphOf(FORMS[name], inputs)), CPU, []).steps).at(-1);
  expect(kernel.tiling.masking).toBe(masking);
});

test("for one query, heads that share keys take each chunk together, and one more kernel joins the chunks", () => {
  const kernelsFor = (head: number) => {
    const inputs = inputsOf({ queries: 1, keys: 600, head, columns: 32 });
    return launchesIn(schedule(optimize(graphOf(FORMS["with a bias"], inputs)), CPU, []).steps).map(
      ({ kernel }) => kernel,
    );
  };
  expect(kernelsFor(16)).toMatchObject([{ kind: "attention", tiling: { kind: "chunks", height: 2 } }, { kind: "map" }]);
  expect(kernelsFor(5).map(({ kind }) => kind)).not.toContain("attention");
});

test("positions that are compared in 64 bits are compared in vectors", () => {
  const inputs = [20, 30, 30].map((length) => noise([4, length, 8]));
  const expand = (g, [q, k, v]) => {
    const [rows, keys] = [q, k].map(({ shape }) => g.iota("int64", shape[1]));
    const isSeen = ops.lessEqual(g, keys, ops.unsqueeze(g, ops.add(g, rows, g.size(k.shape[1], "int64")), 1));
    const scores = ops.where(g, isSeen, matmul(g, q, k, { transposeB: true }), -Infinity);
    return [matmul(g, softmax(g, scores, -1), v)];
  };
  const declared = ["n", "m", "m"].map((length) => [4, length, 8]);
  const [{ kernel }] = launchesIn(schedule(optimize(specialize({ declared, expand }, inputs).graph), CPU, []).steps);
  expect(expressionsOf(kernel).map(({ dtype }) => dtype)).not.toContain("int64");
  expectReferenceResults({ declared, expand }, inputs, 1e-5);
});
