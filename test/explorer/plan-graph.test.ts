import { expect, test } from "vitest";
import { openDevice } from "../../src/devices/devices.ts";
import { explore } from "../../src/explorer/explore.ts";
import { overlap } from "../../src/explorer/page/layout.ts";
import { Lookup } from "../../src/explorer/page/lookup.ts";
import { sceneBuilder } from "../../src/explorer/page/scene.ts";
import { planGraphOf } from "../../src/explorer/plan-graph.ts";
import * as tk from "../../src/index.ts";
import { modelOf } from "../../src/program/describe.ts";
import { Runner } from "../../src/program/runner.ts";
import { sampleTensor } from "../../src/program/samples.ts";
import { atOnce } from "../../src/stages.ts";
import { dataOf } from "../../src/tensor/tensor.ts";
import { traceSource } from "../../src/tensor/trace.ts";
import { Compiled } from "../../src/variants/compiled.ts";
import { parseOnnx } from "../onnx/parse.ts";
import { sourceOf } from "../runtime/fuzz/check.ts";
import { generate } from "../runtime/fuzz/generate.ts";
import { HOSTILE, sampler, tower } from "./models.ts";

const wasm = openDevice("wasm");

const runnerOf = (graph) => new Runner(atOnce(modelOf(graph, false)), wasm, 1);

function describePlan(source, inputs) {
  const inspection = new Compiled(source, wasm).inspect(inputs);
  const blueprint = inspection.blueprint();
  const names = {
    inputs: inputs.map((_, i) => ({ name: `in${i}`, type: "" })),
    outputs: blueprint.plan.outputs.map((_, i) => `out${i}`),
  };
  const planGraph = planGraphOf({ ...blueprint, list: () => ({ ssa: "", code: "" }) }, inspection.bindings, names);
  return { ...planGraph, explanation: inspection.explain() };
}

function partsOf(f, tensors) {
  const inputs = Object.values(tensors).map(dataOf);
  return describePlan(runnerOf(traceSource(f, tensors)).sourceTaking(new Map()), inputs).parts;
}

async function exploreModel(model, shape) {
  const runner = runnerOf(parseOnnx(model));
  const limits = { operationsPerMs: 1000, bandwidths: [{ footprint: 1, bytesPerMs: 1000 }] };
  const args = runner.model.inputs.map(() => sampleTensor("float32", shape));
  return explore("", runner, args, async () => limits).finally(() => runner.dispose());
}

test("a model's parts have their names, nests, sources, nodes, trips and floors", async () => {
  const exploration = await exploreModel(sampler(), [24, 32]);
  const lookup = new Lookup(JSON.parse(JSON.stringify(exploration)));
  const named = (name) => lookup.parts.findIndex((part) => part.name === name);
  const sourcesOf = (name) => lookup.parts[named(name)].sources.map((id) => lookup.parts[id].name);

  const product = lookup.kernel(named("contract_erf"));
  expect(product.nodes.map(({ role, name, sources }) => [role, name, sources])).toEqual([
    ["load", HOSTILE.input, []],
    ["weight", HOSTILE.weight, []],
    ["operation", "contract", [0, 1]],
    ["operation", "erf", [2]],
  ]);
  expect(product.floor).toEqual({ bound: "arithmetic", ms: (24 * 32 * (2 * 32 + 1)) / 1000 });
  expect(exploration.planGraph.listings[product.listing].code).toMatch(/^\(func \$contract_erf_0 /);

  expect(lookup.kernel(named("tanh"))).toMatchObject({ count: 3, parent: named("loop") });
  expect(lookup.kernel(named("tanh")).floor).toEqual({ bound: "memory", ms: 3 * ((2 * 4 * 24 * 32) / 1000) });
  expect(["tanh", "next state", "branch", HOSTILE.output].map(sourcesOf)).toEqual([
    ["state"],
    ["tanh"],
    ["condition"],
    ["sqrt", "cos"],
  ]);
  expect(lookup.ancestorsOf(named("cos"))).toEqual([named("if false"), named("branch")]);
  expect(["sqrt", "cos"].map((name) => lookup.kernel(named(name)).count)).toEqual([1, 0]);
  expect(lookup.search("ERF 24x32")).toEqual([product.id]);
  expect(lookup.search("#1")).toEqual([product.id]);
});

test("a gather's work is the rows that it takes, and not its table", () => {
  const inputs = { table: tk.ones([1000, 16]), rows: tk.tensor([3, 1, 4], { dtype: "int32" }) };
  const [gather] = partsOf(({ table, rows }) => ({ y: table.take(rows) }), inputs).filter(
    ({ kind }) => kind === "kernel",
  );
  expect(gather).toMatchObject({ family: "indexing", operations: 0, bytes: 2 * 3 * 16 * 4 + 3 * 4 });
});

test("a convolution reads each element once, however many windows meet it", () => {
  const inputs = { x: tk.ones([1, 1, 20]), w: tk.ones([1, 1, 5]) };
  const [, , kernel] = partsOf(({ x, w }) => ({ y: tk.conv1d(x, w) }), inputs);
  expect(kernel).toMatchObject({ operations: 2 * 16 * 5, bytes: 4 * (20 + 5 + 16) });
});

test("two rows of one tensor both count, and the passes over one row do not", () => {
  const bytesOf = (f) => partsOf(({ x }) => ({ y: f(x) }), { x: tk.ones([4, 100]) })[1].bytes;
  expect(bytesOf((x) => x.slice(0).add(x.slice(2)))).toBe(3 * 400);
  expect(bytesOf((x) => x.slice([1, 3]).softmax())).toBe(4 * 400);
});

test("updates in place make a chain, and the parts of a concatenation do not", () => {
  const inputs = { x: tk.ones([8]), at: tk.tensor([1, 2], { dtype: "int32" }) };
  const parts = partsOf(({ x, at }) => {
    const y = tk.concat([x.exp(), x.log()]).scatterAdd(0, at, 1).scatterMax(0, at, 2);
    return { y };
  }, inputs);
  expect(parts.map(({ name, sources }) => [name, sources])).toEqual([
    ["in0", []],
    ["exp", [0]],
    ["log", [0]],
    ["in1", []],
    ["scatter", [1, 2, 3]],
    ["scatter", [4, 3]],
    ["out0", [5]],
  ]);
});

test("scatters that share a launch both show in it, and both results come from it", () => {
  const inputs = { x: tk.ones([8]), at: tk.tensor([1, 2], { dtype: "int32" }), updates: tk.ones([2]) };
  const parts = partsOf(
    ({ x, at, updates }) => ({ a: x.scatterAdd(0, at, updates), b: x.scatterMax(0, at, updates) }),
    inputs,
  );
  const joined = parts.findIndex(({ name }) => name === "scatter");
  expect(parts[joined].nodes.filter(({ role }) => role === "operation").map(({ name }) => name)).toEqual([
    "scatter.add",
    "scatter.max",
  ]);
  expect(parts.slice(-2).map(({ sources }) => sources)).toEqual([[joined], [joined]]);
});

test("layers that share their code keep their own weights' names", async () => {
  const { planGraph } = await exploreModel(tower(3), [16, 16]);
  const names = planGraph.parts.flatMap(({ nodes = [] }) =>
    nodes.filter(({ role }) => role === "weight").map(({ name }) => name),
  );
  expect(names).toEqual([0, 0, 1, 1, 2, 2].map((layer) => `layer.${layer}.weight`));
});

test("random graphs agree with explain, and can be drawn with no box over another", () => {
  const kinds = new Set();
  for (let seed = 0; seed < 6 || (seed < 60 && !kinds.has("branch")); seed++) {
    const { graph, calls } = generate(seed, 60);
    const { explanation, ...planGraph } = describePlan(sourceOf(graph), calls[0].inputs);
    const { parts, blocks, arenaBytes } = planGraph;
    const kernels = parts.filter(({ kind }) => kind === "kernel");
    expect(kernels.map(({ name }) => name)).toEqual(explanation.kernels.map(({ name }) => name));
    expect(arenaBytes).toBe(explanation.arenaBytes);
    const spans = blocks.map(({ first, last, offset, bytes }) => ({
      x: first,
      width: last + 1 - first,
      y: offset,
      height: bytes,
    }));
    expect(
      spans.filter((a, i) => a.height > 0 && spans.slice(0, i).some((b) => b.height > 0 && overlap(a, b))),
    ).toEqual([]);

    const timings = kernels.map(() => ({ ms: 1, count: 1, floor: { ms: 0, bound: "memory" } }));
    const boxes = [...sceneBuilder(new Lookup({ planGraph, timings }))(new Set(parts.keys())).boxes.values()];
    expect(boxes).toHaveLength(parts.length);
    const siblings = (a, b) => a !== b && parts[a.id].parent === parts[b.id].parent;
    expect(boxes.filter((a) => boxes.some((b) => siblings(a, b) && overlap(a, b)))).toEqual([]);
    for (const { kind } of parts) kinds.add(kind);
  }
  expect([...kinds]).toEqual(expect.arrayContaining(["loop", "branch", "state", "scalar"]));
});
