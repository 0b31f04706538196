/** `npm run bench:browser`: the `wasm` device beside onnxruntime-web, in cross-origin isolated pages of Chromium. */

import { mkdtemp, rm, symlink } from "node:fs/promises";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import { BLANK_PAGE, ISOLATION, serve, visit, withBrowser } from "../checks/browser/harness.ts";
import { LIBRARY } from "../scripts/bundle.ts";
import { bundleForBrowser } from "../scripts/bundle-browser.ts";
import { quantile } from "../src/cli/measuring.ts";
import { compare, type Row } from "./compare.ts";
import type { Measurement } from "./measure.ts";
import { Processes, type Runtime } from "./processes.ts";
import { formatProgress, formatResults } from "./results.ts";
import type { Job, Timing } from "./timing.ts";
import { WORKLOADS } from "./workloads.ts";

const command = new Command("npm run bench:browser --")
  .argument("[workloads...]", "names from `npm run bench -- --help`", ["minilm-1x128"])
  .option("--threads <count>", "threads for each side", Number, 2)
  .option("--quick", "one short round, for tuning and not for reporting", false)
  .parse();
const { threads, quick } = command.opts();
const workloads = (command.processedArgs[0] as string[]).map(
  (name) => WORKLOADS.find((workload) => workload.name === name) ?? command.error(`error: no workload is "${name}"`),
);

/** The peer's entry for the CPU alone, which is what a page that wants only `wasm` would load. */
const MODULES: Partial<Record<Runtime, string>> = {
  tensorkiln: "ort.js",
  "onnxruntime-web": "onnxruntime-web/ort.wasm.min.mjs",
};

const site = await mkdtemp(join(tmpdir(), "tensorkiln-bench-"));
const url = await serve(site, ISOLATION);
const processes = await Processes.open();
let version = "";

/** Each measurement has a browser to itself, so that no idle thread of one spins during the next. */
async function measure(runtime: Runtime, job: Omit<Job, "runtime">): Promise<Measurement> {
  if (MODULES[runtime] === undefined) return processes.measure(runtime, job);
  await rm(join(site, "model.onnx"), { force: true });
  await symlink(resolve(job.model), join(site, "model.onnx"));
  const { times, outputs } = await withBrowser(async (browser) => {
    version = browser.version();
    const { page } = await visit(browser, url + BLANK_PAGE);
    const served: Job = { ...job, runtime: url + MODULES[runtime], model: `${url}model.onnx` };
    return page.evaluate(async ([timing, served]): Promise<Timing> => (await import(timing)).time(served), [
      `${url}timing.js`,
      served,
    ] as const);
  });
  return { ms: quantile(times, 0.5), peakBytes: 0, outputs };
}

const rows: Row[] = [];
try {
  await bundleForBrowser({ ...LIBRARY, timing: "bench/timing.ts" }, site);
  await symlink(resolve("node_modules/onnxruntime-web/dist"), join(site, "onnxruntime-web"));
  const method = { devices: ["wasm"], threads, rounds: quick ? 1 : 3, peers: true, quick } as const;
  for (const workload of workloads) {
    for (const row of await compare({ measure, store: (...file) => processes.store(...file) }, workload, method)) {
      console.error(formatProgress(row));
      rows.push(row);
    }
  }
} finally {
  await Promise.all([processes.close(), rm(site, { recursive: true })]);
}

console.log(`\n${cpus()[0].model.trim()}, ${availableParallelism()} cores, Chromium ${version}; threads: ${threads}\n`);
console.log(formatResults(rows));
if (rows.some(({ ours }) => ours.failure !== undefined)) process.exitCode = 1;
