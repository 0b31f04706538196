/**
 * The native device on emulated platforms. Emulation shows that the code is right, and nothing of its speed or its memory order.
 *
 *   npm run check:platforms -- [--only PART]... [--fuzz 20] [--seed 0] [--shard 1/40] [--cases DIR]... [PLATFORM...]
 *
 * The parts are doctor, threads, fuzz, cases, models and chat, which runs only when named, since it needs `scripts/zoo/make.sh`.
 * `--shard` takes a share of each folder that has over 400 cases.
 */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { PLUGINS } from "../../scripts/bundle.ts";
import { GUESTS, installGuests, PLATFORMS, runOn } from "./emulators.ts";
import { checkChat, checkModels } from "./models.ts";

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
    remote: "checks/platforms/remote-server.ts",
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
  plugins: PLUGINS,
});

const PARTS: Readonly<Record<string, (platform: string) => string | Promise<string>>> = {
  doctor(platform): string {
    assert.equal(JSON.parse(runOn(platform, "cli.mjs", ["devices", "native", "--json"])).cpu, "native");
    const [{ detail, selfTest }] = JSON.parse(runOn(platform, "cli.mjs", ["doctor", "native", "--json"])).devices;
    assert.match(detail, PLATFORMS[platform][1]);
    assert.equal(selfTest, "passed");
    return `the default is ${detail}, and it passes the self-test`;
  },
  threads: (platform) => runOn(platform, "server.mjs", ["native", "workers.fourWorkers"]),
  fuzz(platform): string {
    const range = ["--seed", values.seed, "--count", values.fuzz];
    // Wine runs JavaScript at full speed, and qemu at a tenth of it.
    if (platform === "windows") return runOn(platform, "fuzz.mjs", ["--device", "native-guarded", ...range]);
    return execFileSync("npx", ["tsx", "scripts/fuzz.ts", "--device", platform, ...range], {
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  },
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
  chat: checkChat,
};

for (const platform of positionals.length > 0 ? positionals : Object.keys(PLATFORMS)) {
  for (const part of values.only ?? Object.keys(PARTS).slice(0, -1))
    console.log(`ok   ${platform}, ${part}: ${await PARTS[part](platform)}`);
}
