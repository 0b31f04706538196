/**
 * `npm run gpu:kit -- [FILE]`: packs all that a bare Linux machine with a GPU's driver needs to test and time it: Node, the Vulkan
 * loader, and the programs that `run` starts. There: `tar xf gpu-kit.tar.xz && gpu-kit/run`.
 */

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { PLUGINS } from "../bundle.ts";

const [archive = "gpu-kit.tar.xz"] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "tensorkiln-kit-"));
process.once("exit", () => rmSync(folder, { recursive: true }));
const kit = join(folder, "gpu-kit");

await build({
  entryPoints: {
    cli: "src/cli/main.ts",
    suite: "scripts/gpu-kit/suite.ts",
    tuning: "scripts/gpu-kit/tuning.ts",
    gpu: "bench/gpu.ts",
    "gpu-measure": "bench/gpu-measure.ts",
  },
  outdir: kit,
  outExtension: { ".js": ".mjs" },
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  banner: {
    js: 'import { createRequire as requiring } from "node:module"; const require = requiring(import.meta.url);',
  },
  external: ["sharp"],
  plugins: PLUGINS,
  logLevel: "error",
});

const loader = /libvulkan\.so\.1 .*=> (.*)/.exec(execFileSync("/sbin/ldconfig", ["-p"], { encoding: "utf8" }))?.[1];
if (loader === undefined) throw new Error("there is no Vulkan loader to pack: install libvulkan1");
const FILES = {
  node: process.execPath,
  "lib/libvulkan.so.1": loader,
  "node_modules/koffi": "node_modules/koffi",
  "node_modules/@koromix": "node_modules/@koromix",
  "gpu_peer.py": "bench/gpu_peer.py",
  run: "scripts/gpu-kit/run",
};
for (const [name, source] of Object.entries(FILES))
  cpSync(source, join(kit, name), { recursive: true, dereference: true });
execFileSync("tar", ["-cJf", archive, "-C", folder, "gpu-kit"], { env: { ...process.env, XZ_OPT: "-2 -T0" } });
console.log(`${archive}: ${(statSync(archive).size / 1e6).toFixed(0)} MB`);
