/**
 * `npm run check:naga`, after a build and on lavapipe: `webgpu` under the shader compiler of Firefox and Deno. Each must run MiniLM,
 * and Deno must accept every shader of the GPU cases and of random graphs.
 */

import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import * as peer from "onnxruntime-node";
import { relativeError } from "../../bench/agreement.ts";
import { MODELS, sentences } from "../../bench/models.ts";
import { compile } from "../../src/compile/compile.ts";
import { DEFAULT_FEATURES } from "../../src/devices/webgpu.ts";
import { TensorkilnError } from "../../src/error.ts";
import type { Graph } from "../../src/graph/graph.ts";
import type { GpuImage } from "../../src/image/image.ts";
import { specialize } from "../../src/optimize/specialize.ts";
import { atOnce } from "../../src/stages.ts";
import { CASES } from "../../test/lower/gpu/cases.ts";
import { sourceOf } from "../../test/runtime/fuzz/check.ts";
import { generate } from "../../test/runtime/fuzz/generate.ts";
import { graphOf } from "../../test/schedule/plans.ts";
import { visitOffline } from "../applications/offline.ts";
import { install, packBuild, shell } from "../project.ts";
import { inTurn, withSessions } from "../sessions.ts";

const DENO = "@deno/linux-x64-glibc";
const RANDOM_GRAPHS = 100;
/** The validation layer objects to the SPIR-V that naga writes, which is none of ours. */
const UNVALIDATED = ["env", "--unset=VK_INSTANCE_LAYERS"] as const;

const project = install(
  "naga",
  { dependencies: { tensorkiln: `file:${packBuild()}`, [DENO]: "^2.9.6" } },
  "--ignore-scripts",
);
function inDeno(script: string): string {
  writeFileSync(join(project, "script.mjs"), script);
  return shell(
    project,
    ...UNVALIDATED,
    join(project, "node_modules", DENO, "deno"),
    "run",
    "--allow-all",
    "script.mjs",
  );
}

function shadersOf(graph: Graph): string[] {
  const features = { ...DEFAULT_FEATURES, widensHalves: true, dotsBytes: true };
  const target = { kind: "gpu", features, language: { name: "wgsl" }, watchesLoops: false, clocked: false } as const;
  try {
    const { kernels } = atOnce(compile(graph, { target, donated: [], numbers: new Map() })) as GpuImage;
    return kernels.flatMap(({ grids }) => grids.map(({ shader }) => shader.code as string));
  } catch (error) {
    if (error instanceof TensorkilnError && /has no float64/.test(error.message)) return [];
    throw error;
  }
}

const random = Array.from({ length: RANDOM_GRAPHS }, (_, seed) => generate(seed, 2000));
const graphs = [
  ...Object.values(CASES).map(({ expand, inputs, symbolic }) => graphOf(expand, inputs, symbolic)),
  ...random.map(({ graph, calls }) => specialize(sourceOf(graph), calls[0].inputs).graph),
];
const shaders = [...new Set(graphs.flatMap(shadersOf))];
const refusals = inDeno(`
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  for (const code of ${JSON.stringify(shaders)}) {
    device.pushErrorScope("validation");
    device.createShaderModule({ code });
    const error = await device.popErrorScope();
    if (error) console.log(error.message);
  }`);
assert.equal(refusals, "");
console.log(`ok   naga accepts ${shaders.length} shaders`);

const [model, feeds] = [await MODELS.minilm(), sentences(2, 21, (row) => 21 - 8 * row)];
const [expected] = await withSessions(peer, "cpu", 1, async (open) => inTurn(await open(model), [feeds]));
const application = (path: string): string => `
  import * as tk from "tensorkiln";
  export async function main() {
    const program = await tk.load(${JSON.stringify(path)}, { device: "webgpu" });
    const given = ${JSON.stringify(Object.entries(feeds).map(([name, { dims, data }]) => [name, dims, Array.from<number | bigint, number>(data, Number)]))};
    const { last_hidden_state } = await program.run(Object.fromEntries(given.map(([name, shape, data]) => [name, tk.tensor(data, { shape, dtype: "int64" })])));
    return { device: (await tk.devices("webgpu"))[0].detail, states: [...(await last_hidden_state.data())] };
  }`;

function judge(host: string, answer: string): void {
  const { error, device, states } = JSON.parse(answer);
  assert.equal(error, undefined);
  const gap = relativeError(
    { last_hidden_state: { ...expected.last_hidden_state, data: Float32Array.from(states) } },
    expected,
  );
  assert(gap < 1e-4, `the relative error in ${host} is ${gap}`);
  console.log(`ok   MiniLM in ${host}, on ${device}: ${gap.toExponential(1)}`);
}

judge("Deno", inDeno(`${application(model)}\nconsole.log(JSON.stringify(await main()));`));

const site = join(project, "site");
mkdirSync(site);
symlinkSync(model, join(site, "minilm.onnx"));
buildSync({
  stdin: { contents: application("/minilm.onnx"), resolveDir: project },
  bundle: true,
  format: "esm",
  outfile: join(site, "main.js"),
});
judge("Firefox", shell(".", ...UNVALIDATED, ...visitOffline("firefox", site)));
