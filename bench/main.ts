/** `npm run bench`: tensorkiln beside onnxruntime-node and onnxruntime-web. */

import { availableParallelism, cpus } from "node:os";
import { Command, Option } from "commander";
import { table } from "../src/cli/report.ts";
import { counted } from "../src/formats/quantities.ts";
import { compare, type DeviceName, type Method, PEERS, type Row } from "./compare.ts";
import { PIPELINES, type Pipeline } from "./pipelines/catalogue.ts";
import { comparePipeline, lackOf, projectsFor } from "./pipelines/compare.ts";
import { Processes } from "./processes.ts";
import { formatFinding, formatProgress, formatResults, geometricMeans, type Results } from "./results.ts";
import { conduct, type Finding, STUDIES, type Study } from "./scaling.ts";
import { WORKLOADS, type Workload } from "./workloads.ts";

type Listed = Workload | Pipeline | Study;
const LISTED: readonly Listed[] = [...PIPELINES, ...WORKLOADS, ...STUDIES];

const command = new Command("npm run bench --")
  .argument("[filters...]", "run only the workloads of these groups, or whose names contain these words")
  .addOption(new Option("--device <name>", "only this device and its peer").choices(Object.keys(PEERS)))
  .option("--threads <count>", "threads for each side", Number, 2)
  .option("--rounds <count>", "processes for each side (default: 3, or 1 with --quick)", Number)
  .option("--quick", "short runs, for tuning and not for reporting", false)
  .option("--no-peers", "time only tensorkiln")
  .option("--json", "print JSON")
  .addHelpText(
    "after",
    `\nWorkloads:\n${table(LISTED.map(({ group, name, description }) => ["", group, name, description]))}`,
  )
  .parse();

const { device, threads, quick, rounds = quick ? 1 : 3, peers, json } = command.opts();
const method: Method = {
  devices: device ? [device] : (Object.keys(PEERS) as DeviceName[]),
  threads,
  rounds,
  peers,
  quick,
};
if (![threads, rounds].every((count) => Number.isInteger(count) && count >= 1)) {
  command.error("error: --threads and --rounds take a whole number of at least 1");
}

const isGroup = (filter: string): boolean => LISTED.some(({ group }) => group === filter);
const matches = ({ name, group }: Listed, filter: string): boolean =>
  isGroup(filter) ? group === filter : name.includes(filter);
const filters = command.args;
const unknown = filters.find((filter) => !LISTED.some((each) => matches(each, filter)));
if (unknown !== undefined) command.error(`error: no workload matches "${unknown}"; --help lists them`);
const isChosen = (each: Listed): boolean => filters.length === 0 || filters.some((filter) => matches(each, filter));
const studies = device === "wasm" ? [] : STUDIES.filter(isChosen);

const rows: Row[] = [];
const findings: Finding[] = [];
const processes = await Processes.open();
try {
  const projects = projectsFor(processes.folder);
  for (const pipeline of PIPELINES.filter(isChosen)) {
    if (lackOf(pipeline)) {
      console.error(`SKIPPING ${pipeline.name}: ${lackOf(pipeline)}`);
      continue;
    }
    for (const each of method.devices.filter((name) => name === "native" || pipeline.onWasm)) {
      rows.push(await comparePipeline(projects, pipeline, each, method));
      console.error(formatProgress(rows[rows.length - 1]));
    }
  }
  for (const workload of WORKLOADS.filter(isChosen)) {
    if (workload.missing) {
      console.error(`SKIPPING ${workload.name}: ${workload.missing}`);
      continue;
    }
    for (const row of await compare(processes, workload, method)) {
      console.error(formatProgress(row));
      rows.push(row);
    }
  }
  for (const study of studies) {
    findings.push(await conduct(processes, study, method));
    console.error(formatFinding(findings[findings.length - 1]));
  }
} finally {
  await processes.close();
}

const machine = { processor: cpus()[0].model.trim(), cores: availableParallelism(), node: process.version };
if (json) {
  console.log(JSON.stringify({ machine, method, rows, means: geometricMeans(rows), findings } satisfies Results));
} else {
  const how = `${counted(threads, "thread")} each, ${counted(rounds, quick ? "quick round" : "round")}`;
  console.log(`\n${machine.processor}, ${counted(machine.cores, "core")}, Node ${machine.node}; ${how}\n`);
  console.log(formatResults(rows, findings));
}
const sides = [...rows.map(({ ours }) => ours), ...findings.flatMap(({ before, after }) => [before, after])];
if (sides.some(({ failure }) => failure !== undefined)) process.exitCode = 1;
