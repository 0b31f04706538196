/**
 * `npm run check:browser`, after a build: the packed package in Chromium, with and without a bundler, isolation and a
 * policy. It needs the hub.
 */

import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import * as peer from "onnxruntime-node";
import type { Browser } from "playwright-core";
import { relativeError } from "../../bench/agreement.ts";
import { floats, MODELS, sentences, speechStep, type Tensors } from "../../bench/models.ts";
import { inTurn, withSessions } from "../sessions.ts";
import type { Outcome } from "./app/trial.ts";
import { BLANK_PAGE, ISOLATION, visit, withBrowser } from "./harness.ts";
import { BROWSER_BUILD, bundleOf, serveEsbuild, servePlain, serveViteBuild, withViteDev } from "./project.ts";

const TOLERANCE = 1e-4;
const MAX_GZIPPED_BYTES = 240_000;
/** Of a run, compiling included, for which a timer may have to wait. Unlike a time, a slow machine does not change it. */
const MAX_WAIT_SHARE = 0.75;

const CALLS = {
  // One variant serves both, since a software GPU is slow to compile.
  minilm: [sentences(2, 21, (row) => 21 - 8 * row), sentences(3, 17)],
  silero: [speechStep(), { ...speechStep(), state: floats([2, 1, 128], Math.sin) }],
} as const;
type Model = keyof typeof CALLS;

const expectedOf = (model: Model): Promise<Tensors[]> =>
  withSessions(peer, "cpu", 1, async (open) => inTurn(await open(await MODELS[model]()), CALLS[model]));

const EXPECTED = { minilm: await expectedOf("minilm"), silero: await expectedOf("silero") };

async function check(what: string, body: () => Promise<string | void> | string | void): Promise<void> {
  try {
    console.log(["ok  ", what, (await body()) ?? []].flat().join(" "));
  } catch (error) {
    console.log(`FAIL ${what}: ${(error as Error).message.replace(/\n +at .*/g, "")}`);
    process.exitCode = 1;
  }
}

interface Setting {
  readonly model: Model;
  readonly device?: string;
  readonly inWorker?: boolean;
  /** How many helper threads should have started. */
  readonly helpers?: number;
  /** The one warning that is expected, if any. */
  readonly warning?: RegExp;
}

/** Runs a model in the application at `url`, and requires onnxruntime-node's results. */
async function agrees(browser: Browser, url: string, setting: Setting): Promise<string> {
  const { model, device = "wasm", inWorker = false, helpers, warning } = setting;
  const { page, complaints } = await visit(browser, url);
  try {
    const trial = { model: `/${model}.onnx`, device, calls: CALLS[model] };
    const { outputs, progress, runs }: Outcome = await page.evaluate((args) => attempt(...args), [
      trial,
      inWorker,
    ] as const);
    const error = Math.max(...outputs.map((output, i) => relativeError(output, EXPECTED[model][i])));
    assert(error < TOLERANCE, `the relative error is ${error}`);
    const { size } = statSync(await MODELS[model]());
    assert.deepEqual(progress.at(-1), { url: new URL(trial.model, url).href, loaded: size, total: size });
    if (helpers !== undefined) assert.equal(page.workers().length, helpers, "the number of helpers");
    if (warning) assert.match(complaints.join("\n"), warning);
    else assert.deepEqual(complaints, []);
    const waits = runs.map(({ ms, longestMs }) => `${longestMs.toFixed(0)} of ${ms.toFixed(0)} ms`);
    // Silero's steps are too short to divide.
    const isResponsive = model === "silero" || runs[0].longestMs < MAX_WAIT_SHARE * runs[0].ms;
    assert(isResponsive, `a timer had to wait ${waits.join(", ")}`);
    return `(relative error ${error.toExponential(1)}; a timer's longest wait ${waits.join(", ")})`;
  } finally {
    await page.close();
  }
}

/** Gives what an expression evaluates to, in a page where `tk`, `k` and `ort` are the three entries. */
async function evaluate(browser: Browser, url: string, expression: string): Promise<unknown> {
  const { page } = await visit(browser, url + BLANK_PAGE);
  const entries = `Promise.all(["index", "kernel", "ort"].map((name) => import("/tensorkiln/" + name + ".js")))`;
  return page.evaluate(`${entries}.then(async ([tk, k, ort]) => ${expression})`).finally(() => page.close());
}

const refusalOf = (call: string): string =>
  `(async () => ${call})().then(() => "no error", (e) => e instanceof tk.TensorkilnError && e.code + ": " + e.message)`;

await check("the build has no eval or dynamic import, and nothing of Node, x86-64, Vulkan or SPIR-V", () => {
  const files = readdirSync(BROWSER_BUILD, { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".js"),
  );
  const code = files.map((name) => readFileSync(join(BROWSER_BUILD, name), "utf8")).join("\n");
  assert.match(code, /f32x4/);
  const forbidden = /\b(eval|Function|import)\(|["`]node:|\bprocess\.[a-z]|koffi|vfmadd|vkCreate|OpTypeFloat|SPV_/g;
  assert.deepEqual(code.match(forbidden), null);
});

for (const [entry, script] of Object.entries({
  tensorkiln: `import * as tk from "tensorkiln";
    const program = await tk.load("model.onnx", { device: "wasm" });
    console.log(await (await program.run({ x: tk.tensor([1]) })).y.data());`,
  "tensorkiln/ort": `import { InferenceSession, Tensor } from "tensorkiln/ort";
    const session = await InferenceSession.create("model.onnx", { executionProviders: ["wasm"] });
    console.log(await session.run({ x: new Tensor("float32", [1]) }));`,
})) {
  await check(`a bundle that runs a model through ${entry} is small`, () => {
    const { length } = gzipSync(bundleOf(script));
    assert(length < MAX_GZIPPED_BYTES, `it is ${length} bytes gzipped`);
    return `(${(length / 1000).toFixed(1)} KB gzipped)`;
  });
}

await withBrowser(async (browser) => {
  const [open, isolated] = [await servePlain({}), await servePlain(ISOLATION)];
  for (const model of ["minilm", "silero"] as const) {
    const helpers = model === "minilm" ? 1 : undefined;
    await check(`${model} on wasm, isolated`, () => agrees(browser, isolated, { model, helpers }));
    await check(`${model} on wasm, not isolated`, () => agrees(browser, open, { model, helpers: 0 }));
    await check(`${model} on wasm in a worker, isolated`, () => agrees(browser, isolated, { model, inWorker: true }));
    await check(`${model} on webgpu`, () => agrees(browser, open, { model, device: "webgpu" }));
  }
  const model = "silero";
  await check(`${model} on wasm in a worker, not isolated`, () => agrees(browser, open, { model, inWorker: true }));
  await check(`${model} on webgpu in a worker`, () =>
    agrees(browser, open, { model, device: "webgpu", inWorker: true }),
  );

  await check("esbuild", async () => agrees(browser, await serveEsbuild({}), { model }));
  const throughVite = async (how: string, url: string): Promise<void> => {
    await check(how, () => agrees(browser, url, { model }));
    await check(`${how}, in a worker`, () => agrees(browser, url, { model, inWorker: true }));
    await check(`${how}, on webgpu`, () => agrees(browser, url, { model, device: "webgpu" }));
  };
  await withViteDev({}, (url) => throughVite("Vite's development server", url));
  await throughVite("Vite's build", await serveViteBuild(ISOLATION));

  const under = (policy: string): Promise<string> =>
    servePlain({ ...ISOLATION, "Content-Security-Policy": `default-src 'self'; ${policy}` });
  await check("the policy that the manual gives allows threads", async () =>
    agrees(browser, await under("script-src 'self' 'wasm-unsafe-eval'; worker-src blob:"), {
      model: "minilm",
      helpers: 1,
    }),
  );
  await check("a policy that blocks workers leaves one thread, and a warning", async () => {
    const url = await under("script-src 'self' 'wasm-unsafe-eval'");
    return agrees(browser, url, { model: "minilm", helpers: 0, warning: /one thread.*`worker-src blob:`/ });
  });

  const strict = await under("");
  const refusals: readonly [url: string, call: string, RegExp][] = [
    [strict, "tk.tensor(1).add(1).item()", /^device: .*'wasm-unsafe-eval'/],
    [strict, `tk.load("${open}silero.onnx", { device: "reference" })`, /^io: .*CORS.*connect-src/],
    [open, 'tk.useDevice("native")', /^device: a browser cannot/],
    [open, 'tk.useDevice("vulkan")', /^device: a browser cannot/],
    [open, 'ort.InferenceSession.create("absent.onnx")', /^io: http.*\/absent\.onnx: .*404/],
    [open, 'tk.saveNpy("x.npy", tk.tensor(1))', /^io: a browser cannot write/],
  ];
  for (const [url, call, message] of refusals) {
    await check(`${call} says why it fails`, async () =>
      assert.match(String(await evaluate(browser, url, refusalOf(call))), message),
    );
  }

  await check("where Wasm is forbidden, the other devices are still offered", async () => {
    const available = "(await tk.devices()).flatMap(({ name, available }) => (available ? name : []))";
    assert.deepEqual(await evaluate(browser, strict, available), ["reference", "webgpu"]);
  });
  await check("the entries share one core", async () => {
    const negated = `k.unary("neg", k.load(0, { shape: [2], strides: [1], offset: 0 }, "float32"))`;
    assert.deepEqual(await evaluate(browser, open, `k.apply(${negated}, [tk.tensor([1, 2])]).add(1).array()`), [0, -1]);
  });
  const feeds = Object.entries(CALLS[model][0]).map(
    ([name, { type, data, dims }]) => `${name}: new ort.Tensor("${type}", [${data.join()}], [${dims}])`,
  );
  for (const device of ["wasm", "webgpu"]) {
    await check(`${model} through tensorkiln/ort on ${device}`, async () => {
      const session = `ort.InferenceSession.create("silero.onnx", { executionProviders: ["${device}"] })`;
      const speech = await evaluate(browser, open, `(await (await ${session}).run({ ${feeds} })).output.data[0]`);
      assert(Math.abs(Number(speech) / Number(EXPECTED[model][0].output.data[0]) - 1) < TOLERANCE, `it gave ${speech}`);
    });
  }
  await check("a program has Node's hash, after being saved as bytes and as JSON", async () => {
    const saved = `tk.load((await tk.load((await tk.load("silero.onnx")).encode())).toJSON())`;
    const { load } = await import("tensorkiln");
    assert.equal(await evaluate(browser, open, `(await ${saved}).hash()`), (await load(await MODELS.silero())).hash());
  });
  await check("a later visit takes its code from the browser's storage, and gets the same bits", async () => {
    const { page } = await visit(browser, open + BLANK_PAGE);
    const visitOnce = `import("/tensorkiln/ort.js").then(async (ort) => {
      const { output } = await (await ort.InferenceSession.create("silero.onnx")).run({ ${feeds} });
      const resultOf = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
      const rows = await resultOf((await resultOf(indexedDB.open("tensorkiln"))).transaction("images").objectStore("images").getAll());
      return { speech: output.data[0], times: rows.map(({ written }) => written) };
    })`;
    const first = await page.evaluate<{ times: number[] }>(visitOnce);
    assert(first.times.length > 0, "nothing was stored");
    await page.reload();
    // To compile would be to write again.
    assert.deepEqual(await page.evaluate(visitOnce).finally(() => page.close()), first);
  });
  await check("a timer can abort a run that would never end", async () => {
    const forever = `({ x }) => ({ y: tk.whileLoop((y) => y.less(2), (y) => y.cos(), x) })`;
    const run = `tk.trace(${forever}, { x: { shape: [] } }).run({ x: tk.tensor(0) }, { signal: AbortSignal.timeout(300) })`;
    assert.equal(await evaluate(browser, isolated, `${run}.catch((reason) => reason.name)`), "TimeoutError");
  });
});
