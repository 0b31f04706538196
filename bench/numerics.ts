/** `npm run bench:numerics`: `jit` functions beside eager PyTorch. The two take turns, and must agree on their first result. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import * as tk from "tensorkiln";
import { askPython } from "../checks/python.ts";
import { quantile } from "../src/cli/measuring.ts";
import { WORKLOADS } from "./numerics-workloads.ts";

const THREADS = 2;
/** Of the sum of the result's magnitudes. */
const TOLERANCE = 1e-3;

const command = new Command("npm run bench:numerics --")
  .description("The variable PYTHON names an interpreter that has torch and safetensors.")
  .argument("[workloads...]", Object.keys(WORKLOADS).join(", "))
  .option("--quick", "one short round", false)
  .parse();
const { rounds, ...durations } = command.opts().quick
  ? { rounds: 1, warmUpMs: 100, measuringMs: 500 }
  : { rounds: 3, warmUpMs: 500, measuringMs: 1500 };
const names = command.args.length > 0 ? command.args : Object.keys(WORKLOADS);
for (const name of names) if (!Object.hasOwn(WORKLOADS, name)) command.error(`error: there is no workload "${name}"`);

const folder = mkdtempSync(join(tmpdir(), "tensorkiln-bench-"));
process.once("exit", () => rmSync(folder, { recursive: true }));
await tk.useDevice("cpu", { threads: THREADS });

/** A `jit` call has computed its results when it returns. */
async function timeRuns(step: () => unknown, duration: number): Promise<number[]> {
  const times: number[] = [];
  for (const end = performance.now() + duration; times.length < 3 || performance.now() < end; ) {
    const start = performance.now();
    step();
    times.push(performance.now() - start);
    await new Promise(setImmediate);
  }
  return times;
}

const ratios: number[] = [];
console.log("| Program | Ours, ms | PyTorch, ms | Ratio |\n|---|--:|--:|--:|");
for (const workload of names) {
  const { title, isLibrary, inputs, prepare } = WORKLOADS[workload];
  const [tensors, file] = [inputs(), join(folder, "inputs.safetensors")];
  await tk.saveSafetensors(file, tensors);
  const step = prepare(tensors);
  const size = step().astype("float64").abs().sum().item();
  const [ours, peers]: number[][] = [[], []];
  for (let round = 0; round < rounds; round++) {
    await timeRuns(step, durations.warmUpMs);
    ours.push(quantile(await timeRuns(step, durations.measuringMs), 0.5));
    const job = { workload, inputs: file, threads: THREADS, ...durations };
    const peer = askPython<{ size: number; times: number[] }>(new URL("numerics_peer.py", import.meta.url), job);
    if (!(Math.abs(size - peer.size) <= TOLERANCE * peer.size))
      command.error(`error: ${workload} gives ${size} for ${peer.size}`);
    peers.push(quantile(peer.times, 0.5));
  }
  const [our, their] = [ours, peers].map((medians) => quantile(medians, 0.5));
  if (!isLibrary) ratios.push(their / our);
  console.log(
    `| ${title} | ${Number(our.toPrecision(3))} | ${Number(their.toPrecision(3))} | ${(their / our).toFixed(2)}× |`,
  );
}
const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
if (ratios.length > 1)
  console.log(`\nThe geometric mean, without factorisations and transforms, is ${mean.toFixed(2)}×.`);
