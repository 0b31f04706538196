/**
 * The native device on emulated platforms. Emulation shows that the code is right, and nothing of its speed or its memory order.
 *
 *   npm run check:platforms -- [--only PART]... [--fuzz 20] [--seed 0] [--shard 1/40] [--cases DIR]... [PLATFORM...]
 *
 * The parts are doctor, threads, fuzz, cases and models. `--shard` takes a share of each folder that has over 400 cases.
 */

import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { serialize } from "node:v8";
import { build } from "esbuild";
import * as peer from "onnxruntime-node";
import { relativeError } from "../../bench/agreement.ts";
import { images, LINES, MODELS, passage, sentences } from "../../bench/models.ts";
import { EXPLORER_ASSETS, PRECOMPUTED } from "../../scripts/bundle.ts";
import { inTurn, withSessions } from "../sessions.ts";
import { GUESTS, installGuests, PLATFORMS, runOn } from "./emulators.ts";
import type { Job } from "./guest.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: "string", multiple: true },
    fuzz: { type: "string", default: "20" },
    seed: { type: "string", default: "0" },
    shard: { type: "string", default: "1/40" },
    cases: { type: "string", multiple: true, default: [] },
  },
});

installGuests();
await build({
  entryPoints: {
    cli: "src/cli/main.ts",
    fuzz: "scripts/fuzz.ts",
    conformance: "scripts/conformance.ts",
    server: "checks/server/cases.ts",
    guest: "checks/platforms/guest.ts",
  },
  outdir: GUESTS,
  outExtension: { ".js": ".mjs" },
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node22",
  external: ["koffi", "webgpu"],
  banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
  plugins: [EXPLORER_ASSETS, PRECOMPUTED],
});

/** With the error that each may have. A last bit can move an int8 value to its next level. */
const SUBJECTS = [
  ["MiniLM", MODELS.minilm, () => sentences(1, 12), 1e-4],
  ["MiniLM in int8", MODELS.minilmInt8, () => passage(12), 0.14],
  ["OCR recognition", MODELS.recognition, () => images([[LINES[0]]], 48, 96), 1e-4],
] as const;

async function checkModels(platform: string): Promise<string> {
  const jobs: Job[] = [];
  for (const [, model, call] of SUBJECTS)
    for (const threads of [1, 2]) jobs.push({ model: await model(), calls: [await call()], threads });
  const path = join(GUESTS, `${platform}.job`);
  writeFileSync(path, serialize(jobs));
  runOn(platform, "guest.mjs", [path]);
  const outputs = JSON.parse(readFileSync(path, "utf8"));
  const errors: string[] = [];
  for (const [i, [name, , , tolerance]] of SUBJECTS.entries()) {
    const { model, calls } = jobs[2 * i];
    const [expected] = await withSessions(peer, "cpu", 1, async (open) => inTurn(await open(model), calls));
    const error = relativeError(outputs[2 * i][0], expected);
    assert(error <= tolerance, `${name} is ${error} from onnxruntime-node`);
    assert.deepEqual(outputs[2 * i + 1], outputs[2 * i], `${name} on two threads`);
    errors.push(`${name} ${error.toExponential(1)}`);
  }
  return `${errors.join(", ")}, and the same bits on two threads`;
}

const PARTS: Readonly<Record<string, (platform: string) => string | Promise<string>>> = {
  doctor(platform): string {
    assert.equal(JSON.parse(runOn(platform, "cli.mjs", ["devices", "native", "--json"])).cpu, "native");
    const [{ detail, selfTest }] = JSON.parse(runOn(platform, "cli.mjs", ["doctor", "native", "--json"])).devices;
    assert.match(detail, PLATFORMS[platform][1]);
    assert.equal(selfTest, "passed");
    return `the default is ${detail}, and it passes the self-test`;
  },
  threads: (platform) => runOn(platform, "server.mjs", ["native", "workers.fourWorkers"]),
  fuzz: (platform) =>
    runOn(platform, "fuzz.mjs", ["--device", "native-guarded", "--seed", values.seed, "--count", values.fuzz]),
  cases: (platform) =>
    values.cases
      .map((folder) =>
        runOn(platform, "conformance.mjs", [
          resolve(folder),
          "--device",
          "native",
          "--shard",
          readdirSync(folder).length > 400 ? values.shard : "1/1",
        ]),
      )
      .join("\n"),
  models: checkModels,
};

for (const platform of positionals.length > 0 ? positionals : Object.keys(PLATFORMS)) {
  for (const part of values.only ?? Object.keys(PARTS))
    console.log(`ok   ${platform}, ${part}: ${await PARTS[part](platform)}`);
}
