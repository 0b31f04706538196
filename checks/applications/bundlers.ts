/** `npm run check:bundlers`, after a build: the packed package under the tools that build and test applications for Node. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { buildSync } from "esbuild";
import { node, tensor, writeModel } from "../../test/onnx/write.ts";
import { install, pack, packBuild, runScript, scratch, shell } from "../project.ts";

const tarball = `file:${packBuild()}`;
const tools = {
  next: "16.5.3",
  react: "19.3.1",
  "react-dom": "19.3.1",
  webpack: "5.114.5",
  "webpack-cli": "7.3.4",
  jest: "30.5.2",
};
const dependencies = { tensorkiln: tarball, twin: tarball, "onnxruntime-node": `file:${pack("alias")}`, ...tools };
const project = install("servers", { dependencies }, "--ignore-scripts");

function write(name: string, contents: string | Uint8Array): void {
  mkdirSync(dirname(join(project, name)), { recursive: true });
  writeFileSync(join(project, name), contents);
}

const MODEL = join(project, "model.onnx");
write(
  "model.onnx",
  writeModel({
    inputs: { x: ["float32", ["n", 2]] },
    outputs: { y: ["float32", ["n", 3]] },
    constants: { w: tensor("float32", [2, 3], [1, 2, 3, 4, 5, -6]) },
    nodes: [node("MatMul", ["x", "w"], "product"), node("Relu", ["product"], "y")],
  }),
);

/** The source of a function that runs the model, through a module that is named `tk`. */
const ANSWER = `async function answer() {
  const { y } = await (await tk.load(${JSON.stringify(MODEL)})).run({ x: tk.tensor([[1, 2]]) });
  return { device: y.device, y: await y.array() };
}`;
const answerOn = (device: string): object => ({ device, y: [[9, 12, 0]] });

/** Moves a build's output to where no node_modules is above it. */
function deploy(folder: string, name: string): string {
  cpSync(join(project, folder), join(scratch, name), { recursive: true, verbatimSymlinks: true });
  rmSync(join(project, folder), { recursive: true });
  return join(scratch, name);
}

/** While the project is gone, as it is from a server. A bundle may hold its path. */
async function withoutProject<T>(act: () => T): Promise<Awaited<T>> {
  shell(project, "mv", "node_modules", "hidden");
  try {
    return await act();
  } finally {
    shell(project, "mv", "hidden", "node_modules");
  }
}

async function freePort(): Promise<string> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as { port: number };
  await once(probe.close(), "close");
  return String(port);
}

async function askServer(folder: string): Promise<unknown> {
  const env = { ...process.env, HOSTNAME: "127.0.0.1", PORT: await freePort() };
  const server = spawn(process.execPath, ["server.js"], { cwd: folder, env, stdio: ["ignore", "ignore", "inherit"] });
  try {
    for (let tries = 0; ; tries++, await sleep(200)) {
      const response = await fetch(`http://127.0.0.1:${env.PORT}/api/answer`).catch((error) =>
        assert(tries < 150, error),
      );
      if (response) return await response.json();
    }
  } finally {
    server.kill();
  }
}

write(
  "app/api/answer/route.js",
  `import * as tk from "tensorkiln";\n${ANSWER}\nexport const GET = async () => Response.json(await answer());`,
);
// Next.js leaves transformers.js out of its bundles, and so tensorkiln too when it is underneath.
for (const [bundler, external] of [
  ["turbopack", false],
  ["turbopack", true],
  ["webpack", false],
] as const) {
  write(
    "next.config.js",
    `module.exports = ${JSON.stringify({ output: "standalone", serverExternalPackages: external ? ["tensorkiln"] : [] })};`,
  );
  shell(project, "env", "NEXT_TELEMETRY_DISABLED=1", "npx", "next", "build", `--${bundler}`);
  const folder = deploy(".next/standalone", `next-${bundler}-${external}`);
  assert.deepEqual(await withoutProject(() => askServer(folder)), answerOn("native"));
  console.log(`ok   a standalone build of Next.js by ${bundler} runs on native, ${external ? "unbundled" : "bundled"}`);
}

const PRINT = `${ANSWER}\nanswer().then((result) => console.log(JSON.stringify(result)));`;
write("main.mjs", `import * as tk from "tensorkiln";\n${PRINT}`);
write("main.cjs", `const tk = require("tensorkiln");\n${PRINT}`);
const BUNDLERS: Readonly<Record<string, (main: string, isModule: boolean) => void>> = {
  webpack(main, isModule): void {
    const format = isModule ? ["--output-module"] : [];
    const chunks = ["--output-chunk-filename", `[id].${main}`, "--output-filename", main, "--output-path", "out"];
    shell(
      project,
      "npx",
      "webpack",
      `./${main}`,
      "--mode",
      "production",
      "--target",
      "node20",
      "--fail-on-warnings",
      ...format,
      ...chunks,
    );
  },
  esbuild(main, isModule): void {
    const options = { bundle: true, minify: true, platform: "node", format: isModule ? "esm" : "cjs" } as const;
    assert.deepEqual(
      buildSync({ ...options, absWorkingDir: project, entryPoints: [main], outfile: `out/${main}` }).warnings,
      [],
    );
  },
};
for (const [name, bundle] of Object.entries(BUNDLERS)) {
  for (const main of ["main.cjs", "main.mjs"]) {
    bundle(main, main.endsWith("mjs"));
    const folder = deploy("out", `${name}-${main}`);
    const run = (): Promise<unknown> =>
      withoutProject(() => JSON.parse(shell("/", process.execPath, join(folder, main))));
    assert.deepEqual(await run(), answerOn("wasm"));
    for (const each of ["koffi", "@koromix"])
      cpSync(join(project, "node_modules", each), join(folder, "node_modules", each), { recursive: true });
    assert.deepEqual(await run(), answerOn("native"));
    console.log(`ok   ${name}'s ${main} runs on native with koffi beside it, and on wasm without`);
  }
}

for (const name of ["first", "second"]) {
  write(
    `${name}.test.js`,
    `const [tk, ort, { readFileSync }] = [require("tensorkiln"), require("onnxruntime-node"), require("node:fs")];
    ${ANSWER}
    test("a model", async () => expect(await answer()).toEqual(${JSON.stringify(answerOn("native"))}));
    test("a gradient", () => expect(tk.jit(tk.grad((x) => x.mul(x).sum()))(tk.tensor(Float32Array.of(1, 2))).toArray()).toEqual([2, 4]));
    test.each(["native", "wasm"])("a session on %s", async (device) => {
      const session = await ort.InferenceSession.create(readFileSync("model.onnx"), { executionProviders: [device] });
      const { y } = await session.run({ x: new ort.Tensor("float32", Float32Array.of(1, 2), [1, 2]) });
      expect(y.data).toEqual(Float32Array.of(9, 12, 0));
      await expect(session.run({})).rejects.toThrow(tk.TensorkilnError);
    });`,
  );
}
// The second run finds its code in the cache.
for (let round = 0; round < 2; round++)
  shell(
    project,
    "env",
    `TENSORKILN_CACHE=${scratch}/jest`,
    "npx",
    "jest",
    "--runInBand",
    "--testPathIgnorePatterns",
    "/\\.next/",
  );
console.log("ok   Jest requires the package and the alias, and runs on native");

const TWINS = `import * as tk from "tensorkiln"; import * as twin from "twin";
  const [x, half] = [twin.tensor([[1, 2]]), twin.tensor([0.5, 65504], { dtype: "float16" })];
  const { y } = await (await tk.load("model.onnx")).run({ x });
  const results = [y, tk.ones([2]).add(x), tk.grad((x) => x.mul(x).sum())(x), twin.neg(y), tk.abs(half)];
  console.log(JSON.stringify([tk.Tensor === twin.Tensor, results[4].dtype, ...results.map((t) => t.toArray())]));`;
assert.deepEqual(JSON.parse(runScript(project, "twins.mjs", TWINS)), [
  false,
  "float16",
  [[9, 12, 0]],
  [[2, 3]],
  [[2, 4]],
  [[-9, -12, 0]],
  [0.5, 65504],
]);
console.log("ok   a tensor from a second copy of the package is accepted");

// The steps of the recipes for a container and a serverless function.
const cache = resolve(project, "kiln-cache");
const withCache = (...command: string[]): string => shell(project, "env", `TENSORKILN_CACHE=${cache}`, ...command);
const entries = (): string[] => readdirSync(cache).map((name) => `${name} ${statSync(join(cache, name)).size}`);
withCache("npx", "tensorkiln", "compile", "model.onnx", "--target", "x64", "arm64");
shell(project, "chmod", "-R", "a+rX", cache);
const shipped = entries();
BUNDLERS.esbuild("main.mjs", true);
for (const main of ["main.mjs", "out/main.mjs"])
  assert.deepEqual(JSON.parse(withCache(process.execPath, main)), answerOn("native"));
assert.deepEqual(entries(), shipped);
console.log("ok   with a cache that was filled ahead, a script and its bundle compile nothing");
