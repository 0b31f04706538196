/** Times transformers.js over tensorkiln and over its peers, each installed as a user would install it. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { install, pack, packBuild, scratch } from "../../checks/project.ts";
import manifest from "../../package.json" with { type: "json" };
import { l2Error } from "../agreement.ts";
import {
  type DeviceName,
  type Method,
  type PEERS,
  peerOf,
  type Round,
  type Row,
  type Side,
  summarise,
} from "../compare.ts";
import { type Pipeline, ZOO } from "./catalogue.ts";
import type { Answer, PipelineJob, PipelineMeasurement } from "./measure.ts";

const TRANSFORMERS = { "@huggingface/transformers": "4.3.2" };
/** A first answer gives one sample in each process, so it has more rounds. */
const EXTRA_ROUNDS = 4;
const TIMEOUT_MS = 300_000;

const overriding = (runtime: string, more = {}): object => ({
  dependencies: { ...TRANSFORMERS, ...more },
  overrides: { "onnxruntime-node": runtime },
});

const versionOf = (name: (typeof PEERS)[DeviceName]): string => manifest.devDependencies[name].replace("^", "");

/** The manifest of each side's project. `dist` is the build to time. */
const MANIFESTS = {
  tensorkiln: (dist: string) => overriding(`file:${pack("alias")}`, { tensorkiln: `file:${packBuild(dist)}` }),
  "onnxruntime-node": () => overriding(versionOf("onnxruntime-node")),
  "onnxruntime-web": () => overriding(`npm:onnxruntime-web@${versionOf("onnxruntime-web")}`),
  "node-llama-cpp": () => ({ dependencies: { "node-llama-cpp": "3.21.1" } }),
} as const;

type SideName = keyof typeof MANIFESTS;

/** Gives the folder of a side's project, which is installed when it is first asked for. */
export type Projects = (side: SideName) => string;

export function projectsFor(dist: string): Projects {
  const folders = new Map<SideName, string>();
  return (side) => {
    const known = folders.get(side);
    if (known) return known;
    const folder = install(`over-${side}`, MANIFESTS[side](dist), "--ignore-scripts");
    const output = { outfile: join(folder, "measure.mjs"), format: "esm", platform: "node" } as const;
    buildSync({ entryPoints: ["bench/pipelines/measure.ts"], bundle: true, ...output });
    folders.set(side, folder);
    return folder;
  };
}

/** Why it cannot be run here, if so. */
export const lackOf = ({ model, group }: Pipeline): string | undefined =>
  existsSync(join(ZOO, group === "llama.cpp" ? "smollm2/q4_0.gguf" : `${model}/onnx`))
    ? undefined
    : `run scripts/zoo/make.sh ${ZOO}`;

async function measure(project: string, job: PipelineJob, cache: string): Promise<PipelineMeasurement> {
  const options = {
    cwd: project,
    env: { ...process.env, TENSORKILN_CACHE: cache },
    timeout: TIMEOUT_MS,
    maxBuffer: Infinity,
  };
  const { stdout } = await promisify(execFile)(process.execPath, ["measure.mjs", JSON.stringify(job)], options);
  return JSON.parse(stdout);
}

/** A vector's relative L2 error, or the share of the first words that differ. */
function errorOf(actual: Answer, expected: Answer, words: number): number {
  if (typeof actual === "string" || typeof expected === "string") {
    const [got, wanted] = [actual, expected].map((text) => String(text).trim().split(/\s+/).slice(0, words));
    return wanted.filter((word, i) => word !== got[i]).length / wanted.length;
  }
  return l2Error(actual, expected);
}

/** Rounding moves a quantised model's values to other levels, and one other token changes all that a model says after it. */
const toleranceOf = ({ dtype, task }: Pipeline): { readonly error: number; readonly words: number } =>
  dtype === "fp32"
    ? { error: 1e-4, words: Infinity }
    : { error: 0.14, words: task === "text-generation" ? 6 : Infinity };

function warmCallsOf({ group, decoding }: Pipeline): number {
  if (decoding) return decoding[1] === 1 ? 40 : 1;
  return group === "pipelines" ? 3 : 0;
}

/** By the model and the work, since several groups and devices time the same. */
const expectations = new Map<string, Answer>();

/** onnxruntime-node's answer, on one thread. */
async function expectedOf(projects: Projects, pipeline: Pipeline): Promise<Answer> {
  const { model, dtype, passages, decoding } = pipeline;
  const key = JSON.stringify([model, dtype, passages, decoding]);
  const job = { pipeline, provider: "cpu", threads: 1, calls: decoding?.[0] ? warmCallsOf(pipeline) : 0 } as const;
  const answer = expectations.get(key) ?? (await measure(projects("onnxruntime-node"), job, "off")).answer;
  expectations.set(key, answer);
  return answer;
}

export async function comparePipeline(
  projects: Projects,
  pipeline: Pipeline,
  device: DeviceName,
  method: Method,
): Promise<Row> {
  const { name, group } = pipeline;
  const calls = warmCallsOf(pipeline);
  const tolerance = toleranceOf(pipeline);
  const [ourRounds, peerRounds]: Round[][] = [[], []];
  let failure: string | undefined;
  try {
    const expected = await expectedOf(projects, pipeline);
    const round = async (side: SideName, cache: string): Promise<Round> => {
      const provider = side === "node-llama-cpp" ? "llama.cpp" : device === "wasm" ? "wasm" : "cpu";
      const job = { pipeline, provider, threads: method.threads, calls } as const;
      const { ms, peakBytes, answer } = await measure(projects(side), job, cache);
      const relativeError = errorOf(answer, expected, tolerance.words);
      if (side !== "tensorkiln" || relativeError < tolerance.error) return { ms, peakBytes, relativeError };
      throw new Error(`wrong answer: ${typeof answer === "string" ? answer : `the error is ${relativeError}`}`);
    };
    for (let i = method.rounds + (method.quick || calls > 0 ? 0 : EXTRA_ROUNDS); i > 0; i--) {
      const cache = await mkdtemp(join(scratch, "cache-"));
      if (group === "warm-cache") await round("tensorkiln", cache);
      ourRounds.push(await round("tensorkiln", cache));
      if (method.peers) peerRounds.push(await round(peerOf({ group, device }), cache));
    }
  } catch (error) {
    failure = (error as Error).message;
  }
  const ours = summarise({ rounds: ourRounds, failure });
  const peer: Side | undefined = peerRounds.length > 0 ? summarise({ rounds: peerRounds }) : undefined;
  return { workload: name, group, device, ours, peer, ratio: ours.ms && peer?.ms && peer.ms / ours.ms };
}
