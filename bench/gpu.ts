/**
 * `npm run bench:gpu`: a GPU device beside PyTorch on CUDA. Each side runs in its own process, in turn, from inputs on the
 * GPU to results there, and the two must agree in every round.
 */

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command, Option } from "commander";
import * as tk from "tensorkiln";
import { askPython } from "../checks/python.ts";
import { quantile } from "../src/cli/measuring.ts";
import { table } from "../src/cli/report.ts";
import { node, writeModel } from "../test/onnx/write.ts";
import { relativeError } from "./agreement.ts";
import type { GpuJob, GpuTiming } from "./gpu-measure.ts";
import { MODELS, sentences, type Tensors } from "./models.ts";
import { gatedScan, maskedChain, messagePassing } from "./programs.ts";
import { noise, randomGraph, sequence } from "./workloads.ts";

const TOLERANCES = { usual: 1e-4, float16: 1e-3 } as const;

interface GpuWorkload {
  /** A path, or the model itself. */
  model(shrinking: number): Promise<string> | Uint8Array;
  /** Of its inputs, if they are to be converted. */
  readonly dtype?: tk.DType;
  /** At full size, the shrinking is 1. */
  inputs(shrinking: number): Tensors;
}

const square = (seed: number, side: number): Tensors[string] => noise(seed, [side, side]);

const product = (dtype: "float32" | "float16"): GpuWorkload => ({
  dtype,
  // A model's inner sizes are known, and so its loads are vectors.
  model: (by) =>
    writeModel({
      inputs: { a: [dtype, ["m", 4096 / by]], b: [dtype, [4096 / by, 4096 / by]] },
      outputs: { c: [dtype, ["m", 4096 / by]] },
      nodes: [node("MatMul", ["a", "b"], "c")],
    }),
  inputs: (by) => ({ a: square(1, 4096 / by), b: square(2, 4096 / by) }),
});

const WORKLOADS: Readonly<Record<string, GpuWorkload>> = {
  product: product("float32"),
  "half-product": product("float16"),
  minilm: { model: MODELS.minilm, inputs: (by) => sentences(64 / by, 128 / by) },
  "masked-chain": {
    model: () => maskedChain(),
    inputs: (by) => ({ x: square(1, 2048 / by), y: square(2, 2048 / by) }),
  },
  "message-passing": { model: () => messagePassing(), inputs: (by) => randomGraph(20_000 / by, 200_000 / by) },
  "gated-scan": { model: () => gatedScan(), inputs: (by) => sequence(2000 / by) },
};

const METHODS = {
  full: { shrinking: 1, rounds: 3, warmUpMs: 1000, measuringMs: 1500 },
  small: { shrinking: 16, rounds: 1, warmUpMs: 0, measuringMs: 0 },
} as const;

const command = new Command("npm run bench:gpu --")
  .argument("[workloads...]", Object.keys(WORKLOADS).join(", "))
  .addOption(new Option("--device <name>", "our device").choices(["vulkan", "webgpu"]).default("vulkan"))
  .option("--small", "one round at small sizes, only to show that both sides run and agree", false)
  .parse();
const { device, small } = command.opts();
const { shrinking, rounds, ...durations } = small ? METHODS.small : METHODS.full;
const names = command.args.length > 0 ? command.args : Object.keys(WORKLOADS);
for (const name of names) if (!Object.hasOwn(WORKLOADS, name)) command.error(`error: there is no workload "${name}"`);

const folder = mkdtempSync(join(tmpdir(), "tensorkiln-bench-"));
process.once("exit", () => rmSync(folder, { recursive: true }));

function timeOurs(job: GpuJob): GpuTiming {
  const script = fileURLToPath(new URL(`gpu-measure${extname(import.meta.url)}`, import.meta.url));
  const options = { input: JSON.stringify(job), stdio: ["pipe", "pipe", "inherit"] as ("pipe" | "inherit")[] };
  return JSON.parse(execFileSync(process.execPath, [...process.execArgv, script], options).toString());
}

async function readOutputs(path: string): Promise<Tensors> {
  const tensors = Object.entries(await tk.loadSafetensors(path));
  return Object.fromEntries(
    tensors.map(([name, x]) => [
      name,
      { type: x.dtype === "float16" ? "float32" : x.dtype, dims: x.shape, data: x.dataSync() },
    ]),
  ) as Tensors;
}

interface Side extends Omit<GpuTiming, "times"> {
  readonly ms: number;
}

function summarise(timings: readonly GpuTiming[]): Side {
  const medians = timings.map(({ times }) => quantile(times, 0.5));
  return { ...timings[0], ms: quantile(medians, 0.5) };
}

async function compare(workload: string): Promise<{ workload: string; error: number; ours: Side; peer: Side }> {
  const [stored, inputs, actual, expected] = ["model", "inputs", "ours", "peer"].map((file) => join(folder, file));
  const model = await WORKLOADS[workload].model(shrinking);
  if (typeof model !== "string") writeFileSync(stored, model);
  const feeds = Object.entries(WORKLOADS[workload].inputs(shrinking));
  await tk.saveSafetensors(
    inputs,
    Object.fromEntries(
      feeds.map(([name, x]) => [name, tk.tensor(x.data, { shape: x.dims, dtype: WORKLOADS[workload].dtype })]),
    ),
  );

  const job = { workload, device, model: typeof model === "string" ? model : stored, inputs, ...durations };
  const [ours, peer]: GpuTiming[][] = [[], []];
  let error = 0;
  for (let round = 0; round < rounds; round++) {
    ours.push(timeOurs({ ...job, outputs: actual }));
    peer.push(askPython(new URL("gpu_peer.py", import.meta.url), { ...job, outputs: expected }));
    error = Math.max(error, relativeError(await readOutputs(actual), await readOutputs(expected)));
  }
  return { workload, error, ours: summarise(ours), peer: summarise(peer) };
}

const results = [];
for (const name of names) results.push(await compare(name));

const rows = results.map(({ workload, error, ours, peer }) => {
  if (!(error < TOLERANCES[WORKLOADS[workload].dtype === "float16" ? "float16" : "usual"])) {
    process.exitCode = 1;
    return [workload, error.toExponential(1), "WRONG", "", ""];
  }
  const [ourMs, peerMs] = [ours, peer].map(({ hardware, ms }) => (hardware && !small ? ms : undefined));
  const figures = [ourMs, peerMs, ourMs && peerMs && peerMs / ourMs].map((figure) => figure?.toPrecision(3) ?? "-");
  return [workload, error.toExponential(1), ...figures];
});
const [{ ours, peer }] = results;
console.log(`${device}: ${ours.description}\npeer: ${peer.description}\n`);
console.log(table([["Workload", "Relative error", "Ours, ms", "Peer, ms", "Ratio"], ...rows], [1, 2, 3, 4]));
if (!ours.hardware) console.log("\nThis is a software driver, whose speed says nothing of a GPU's, so none is given.");
if (!peer.hardware) console.log("PyTorch has no CUDA here, so it only checks the answers.");
if (small) console.log("The sizes are too small to time.");
