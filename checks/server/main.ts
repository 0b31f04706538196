/**
 * `npm run check:server -- [NAME...]`: concurrency, endings, flat memory, large runs, limits and fallbacks, in real processes. The
 * names choose some of `CHECKS`. It needs Linux and qemu-user.
 */

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { build } from "esbuild";
import { PRECOMPUTED } from "../../scripts/bundle.ts";
import { scratch } from "../project.ts";
import type { Case } from "./cases.ts";

/** Only a hang takes this long. */
const LIMIT = { timeout: 180_000, killSignal: "SIGKILL" } as const;

/** A gigabyte of memory and ten seconds of processor time. A cap on addresses would stop WebAssembly from starting. */
const CAPPED = ["prlimit", `--data=${2 ** 30}`, "--cpu=10"];

const PERMISSION = process.allowedNodeEnvironmentFlags.has("--permission")
  ? "--permission"
  : "--experimental-permission";

const V8_FLAGS = ["--expose-gc", "--min-semi-space-size=8", "--max-semi-space-size=8"];

// Bundled, since every process and worker would otherwise load TypeScript.
const script = join(scratch, "cases.mjs");
symlinkSync(resolve("node_modules"), join(scratch, "node_modules"));
await build({
  entryPoints: ["checks/server/cases.ts"],
  outfile: script,
  bundle: true,
  minifyWhitespace: true,
  lineLimit: 120,
  format: "esm",
  platform: "node",
  target: "node20.19",
  external: ["koffi", "webgpu"],
  plugins: [PRECOMPUTED],
});

/** `launcher` is a command to run Node under. Node's own flags may follow it, after `process.execPath`. */
function run(device: string, cases: readonly Case[], ...launcher: string[]): void {
  const node = launcher.includes(process.execPath) ? launcher : [...launcher, process.execPath];
  const [command, ...args] = [...node, ...V8_FLAGS, script, device, ...cases];
  execFileSync(command, args, { ...LIMIT, stdio: "inherit" });
}

/** Gives the exit status and signal of a process that is stopped in mid-run. */
async function ending(device: string, name: Case, stop: (child: ChildProcess) => unknown): Promise<unknown[]> {
  const child = spawn(process.execPath, [script, device, name], { ...LIMIT, stdio: ["pipe", "pipe", "inherit"] });
  const exit = once(child, "exit");
  await Promise.race([once(child.stdout, "data"), exit]);
  await sleep(30);
  stop(child);
  return exit;
}

async function checkEndings(device: string): Promise<void> {
  for (const name of ["workers.busy", "workers.busySync"] as const) {
    assert.deepEqual(await ending(device, name, (child) => child.kill("SIGINT")), [null, "SIGINT"]);
  }
  assert.deepEqual(await ending(device, "workers.busyUntilTold", (child) => child.stdin?.write("exit")), [3, null]);
  console.log(`ok   ${device}: Ctrl-C and process.exit end a process in mid-run`);
}

const checksOn = (device: string): Record<string, () => unknown> => ({
  [`${device}-concurrency`]: () =>
    run(device, ["concurrency.concurrent", "concurrency.aborted", "concurrency.abandoned"]),
  [`${device}-workers`]: () => run(device, ["workers.fourWorkers", "workers.terminated"]),
  [`${device}-endings`]: () => checkEndings(device),
  [`${device}-runs`]: () => run(device, ["memory.manyRuns"]),
  [`${device}-loads`]: () => run(device, ["memory.manyLoads"]),
  // A process has one peak, so each case gets its own.
  [`${device}-overlap`]: () => {
    for (const name of ["overlapping", "overlappingUnforeseen"] as const) run(device, [`largeRuns.${name}`]);
  },
  [`${device}-release`]: () => run(device, ["largeRuns.givenBack", "largeRuns.neverRefused"]),
  [`${device}-container`]: () => run(device, ["container.withinQuotas"]),
  [`${device}-limits`]: () => run(device, ["limits.refused"], ...CAPPED),
  [`${device}-chains`]: () => run(device, ["limits.longChains"]),
});

const CHECKS: Record<string, () => unknown> = {
  ...checksOn("native"),
  ...checksOn("wasm"),
  refusal: () => run("cpu", ["fallback.withoutExecutableMemory"]),
  platform: () => run("cpu", ["fallback.onAnotherPlatform"]),
  electron: () => run("cpu", ["fallback.withoutExternalBuffers"]),
  permission: () => run("cpu", ["fallback.withoutPermissions"], process.execPath, PERMISSION, "--allow-fs-read=*"),
  addresses(): void {
    const capped = ["prlimit", `--as=${3 * 2 ** 30}`, process.execPath];
    run("wasm", ["fallback.withNoAddressesForWasm"], ...capped);
    run("wasm", ["fallback.withFewAddresses"], ...capped, "--disable-wasm-trap-handler");
  },
  // This processor has AVX, and neither AVX2 nor FMA.
  processor: () => run("cpu", ["fallback.withoutAvx2"], "qemu-x86_64", "-cpu", "Nehalem,+xsave,+avx"),
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CHECKS)) {
  assert(name in CHECKS, `there is no check "${name}"; they are ${Object.keys(CHECKS).join(", ")}`);
  await CHECKS[name]();
}
