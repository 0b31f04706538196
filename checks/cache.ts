/** `npm run check:cache`, after a build: the cache and the compiler's thread, in real processes that meet bad luck. */

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, readdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { MODELS } from "../bench/models.ts";
import { scratch } from "./project.ts";

/** It prints a digest of its answer, and how many threads compiled for it. */
const APPLICATION = `
import { createHash } from "node:crypto";
import * as tk from "./dist/index.js";
let threads = 0;
process.on("worker", () => threads++);
const program = await tk.load("model.onnx", { device: "native" });
const of = (value) => tk.tensor(new BigInt64Array(8).fill(value), { shape: [1, 8] });
const outputs = await program.run({ input_ids: of(2000n), attention_mask: of(1n), token_type_ids: of(0n) });
console.log(createHash("sha256").update(Object.values(outputs)[0].dataSync()).digest("hex"), threads);
`;

const NOBODY = 65534;
const at = (...names: string[]): string => join(scratch, ...names);

// Copies, so that a user other than this one can read them.
chmodSync(scratch, 0o755);
cpSync("dist", at("dist"), { recursive: true });
for (const name of ["koffi", "@koromix", "commander"])
  cpSync(resolve("node_modules", name), at("node_modules", name), { recursive: true, dereference: true });
cpSync(await MODELS.minilmInt8(), at("model.onnx"), { dereference: true });
cpSync(process.execPath, at("node"), { dereference: true });
chmodSync(at("model.onnx"), 0o644);
writeFileSync(at("package.json"), JSON.stringify({ type: "module" }));
writeFileSync(at("app.js"), APPLICATION);

interface Outcome {
  readonly answer: string;
  readonly compiled: boolean;
  readonly warning: string;
}

async function run(
  env: object,
  { command = "./node app.js", uid }: { command?: string; uid?: number } = {},
): Promise<Outcome> {
  const options = { cwd: scratch, env: { PATH: process.env.PATH, ...env }, uid, gid: uid };
  const { stdout, stderr } = await promisify(execFile)("sh", ["-c", command], options);
  const [answer, threads] = stdout.trim().split(" ");
  return { answer, compiled: threads !== "0", warning: stderr };
}

const { answer } = await run({ TENSORKILN_CACHE: "off" });
const [COLD, WARM] = [true, false].map((compiled) => ({ answer, compiled, warning: "" }));
const unprivileged = process.geteuid?.() === 0 ? NOBODY : undefined;

const CHECKS: Record<string, () => Promise<void>> = {
  "a second process compiles nothing, from a private folder in the home": async () => {
    mkdirSync(at("home"));
    assert.deepEqual(await run({ HOME: at("home") }), COLD);
    assert.deepEqual(await run({ HOME: at("home") }), WARM);
    assert.equal(statSync(at("home/.cache/tensorkiln/images")).mode & 0o777, 0o700);
  },

  "twenty processes race for one folder": async () => {
    const env = { TENSORKILN_CACHE: at("raced") };
    const outcomes = await Promise.all(Array.from({ length: 20 }, () => run(env)));
    for (const outcome of outcomes) assert.deepEqual({ ...outcome, compiled: true }, COLD);
    assert.deepEqual(await run(env), WARM);
  },

  "a read-only home costs only the compiling": async () => {
    mkdirSync(at("locked"), { mode: 0o555 });
    assert.deepEqual(await run({ HOME: at("locked") }, { uid: unprivileged }), COLD);
  },

  "a disk that takes only part of an entry is left clean": async () => {
    const env = { TENSORKILN_CACHE: at("full") };
    assert.deepEqual(await run(env, { command: "trap '' XFSZ; ulimit -f 8; ./node app.js" }), COLD);
    assert.deepEqual(
      readdirSync(at("full")).filter((name) => statSync(at("full", name)).size > 1000),
      [],
    );
    assert.deepEqual(await run(env), COLD);
  },

  "a folder that `compile` filled serves another user, read-only, until others may write to it": async () => {
    const env = { TENSORKILN_CACHE: at("shipped") };
    execFileSync("./node", ["dist/cli.js", "compile", "model.onnx"], { cwd: scratch, env });
    execFileSync("chmod", ["-R", "a+rX,a-w", at("shipped")]);
    assert.deepEqual(await run(env, { uid: unprivileged }), WARM);
    chmodSync(at("shipped"), 0o777);
    const refused = await run(env, { uid: unprivileged });
    assert.deepEqual({ ...refused, warning: "" }, COLD);
    assert.match(refused.warning, /^tensorkiln: .*others can write to [^\n]*\n$/);
  },

  "the compiler's thread survives a bundler": async () => {
    mkdirSync(at("bundled"));
    symlinkSync(at("node_modules"), at("bundled/node_modules"));
    const format = { bundle: true, minify: true, format: "esm", platform: "node" } as const;
    buildSync({ ...format, entryPoints: [at("app.js")], outfile: at("bundled/app.js"), external: ["koffi", "webgpu"] });
    assert.deepEqual(await run({ TENSORKILN_CACHE: "off" }, { command: "./node bundled/app.js" }), COLD);
  },
};

for (const [name, check] of Object.entries(CHECKS)) {
  await check();
  console.log(`ok   ${name}`);
}
