/** Graphs and plans from small functions, for tests of structure. */

import { expect } from "vitest";
import { SIMD128 } from "../../src/backends/wasm/wasm.ts";
import { AVX2, AVX512 } from "../../src/backends/x64/x64.ts";
import type { Builder } from "../../src/graph/builder.ts";
import { countOf, fetchDataSync, type TensorData } from "../../src/graph/data.ts";
import type { Graph, Value } from "../../src/graph/graph.ts";
import { allSteps } from "../../src/image/plan.ts";
import { optimize } from "../../src/optimize/optimize.ts";
import { type Source, specialize } from "../../src/optimize/specialize.ts";
import { cpuDevice } from "../../src/runtime/cpu/device.ts";
import { referenceDevice } from "../../src/runtime/reference/device.ts";
import { forCpu } from "../../src/schedule/cpu.ts";
import type { Launch, Plan, Step } from "../../src/schedule/plan.ts";
import { schedule } from "../../src/schedule/schedule.ts";
import { TUNINGS } from "../../src/schedule/tuning.ts";
import type { Target } from "../../src/ssa/ssa.ts";
import { Compiled } from "../../src/variants/compiled.ts";
import { Random } from "../random.ts";
import { difference, within } from "../runtime/compare.ts";
import { EVERY_HOST, openHost } from "../runtime/targets.ts";

export type Expand = Source["expand"];

export const TARGETS: [string, Target][] = Object.entries({ AVX2, AVX512, SIMD128 });

/** Floats from 0.5 to 1.5. */
export function noise(shape: readonly number[], seed = 1): TensorData {
  const random = new Random(seed);
  const elements = Float32Array.from({ length: countOf(shape) }, () => 0.5 + random.bits() / 2 ** 32);
  return { dtype: "float32", shape, bytes: new Uint8Array(elements.buffer) };
}

export const weights = (g: Builder, shape: readonly number[], seed = 2): Value => g.constant(noise(shape, seed));

/** Each input keeps its sizes, but for those of `symbolic` axes. */
export function sourceOf(expand: Expand, inputs: readonly TensorData[], symbolic: readonly number[] = []): Source {
  const declared = inputs.map(({ shape }) => shape.map((size, axis) => (symbolic.includes(axis) ? `d${axis}` : size)));
  return { declared, expand };
}

export const graphOf = (expand: Expand, inputs: readonly TensorData[], symbolic?: readonly number[]): Graph =>
  specialize(sourceOf(expand, inputs, symbolic), inputs).graph;

const tuningOf = (target: Target) =>
  TUNINGS[target.lanes === SIMD128.lanes ? "wasm" : target === AVX2 ? "avx2" : "avx512"];

export const planOf = (graph: Graph, target: Target, donated: readonly number[] = []): Plan =>
  schedule(optimize(graph), forCpu(target, tuningOf(target)), donated);

export const launchesIn = (steps: readonly Step[]): Launch[] =>
  allSteps(steps).filter((step) => step.kind === "launch");

/** Expects every instruction set to give the reference's results, to within `tolerance`. */
export function expectReferenceResults(
  source: Source,
  inputs: readonly TensorData[],
  tolerance = 0,
  donated: readonly number[] = [],
): void {
  const [expected, ...others] = ["reference", ...EVERY_HOST].map((name) => {
    const compiled = new Compiled(source, name === "reference" ? referenceDevice : cpuDevice(openHost(name)));
    const copies = inputs.map((input) => ({ ...input, bytes: input.bytes.slice() }));
    const results = compiled.runSync(copies, { threads: 1, donated }).map(fetchDataSync);
    compiled.dispose();
    return results;
  });
  for (const [i, results] of others.entries()) {
    const problems = results.flatMap((result, output) => difference(result, expected[output], within(tolerance)) ?? []);
    expect(problems, EVERY_HOST[i]).toEqual([]);
  }
}
