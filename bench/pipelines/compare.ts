/** Times transformers.js over tensorkiln and over onnxruntime-node, each installed as a user would install it. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { install, pack, packBuild, scratch } from "../../checks/project.ts";
import manifest from "../../package.json" with { type: "json" };
import { type Method, type Round, type Row, type Side, summarise } from "../compare.ts";
import { type Pipeline, ZOO } from "./catalogue.ts";
import type { Answer, PipelineJob, PipelineMeasurement } from "./measure.ts";

const TRANSFORMERS = { "@huggingface/transformers": "4.3.2" };
/** A first answer gives one sample in each process, so it has more rounds. */
const EXTRA_ROUNDS = 4;
const TIMEOUT_MS = 300_000;

/** The folders of the two projects. */
export interface Projects {
  readonly ours: string;
  readonly peer: string;
}

/** `dist` is the build to time. */
export async function installProjects(dist: string): Promise<Projects> {
  const project = async (name: string, dependencies: object, runtime: string): Promise<string> => {
    const overrides = { "onnxruntime-node": runtime };
    const folder = install(name, { dependencies: { ...TRANSFORMERS, ...dependencies }, overrides }, "--ignore-scripts");
    const output = { outfile: join(folder, "measure.mjs"), format: "esm", platform: "node" } as const;
    await build({ entryPoints: ["bench/pipelines/measure.ts"], bundle: true, ...output });
    return folder;
  };
  return {
    ours: await project("ours", { tensorkiln: `file:${packBuild(dist)}` }, `file:${pack("alias")}`),
    peer: await project("peer", {}, manifest.devDependencies["onnxruntime-node"].replace("^", "")),
  };
}

/** Why it cannot be run here, if so. */
export const lackOf = ({ model }: Pipeline): string | undefined =>
  existsSync(join(ZOO, model, "onnx")) ? undefined : `run scripts/zoo/make.sh ${ZOO}`;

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

const normOf = (vector: readonly number[]): number => Math.sqrt(vector.reduce((sum, x) => sum + x * x, 0));

/** A vector's relative L2 error, or the share of the first words that differ. */
function errorOf(actual: Answer, expected: Answer, words: number): number {
  if (typeof actual === "string" || typeof expected === "string") {
    const [got, wanted] = [actual, expected].map((text) => String(text).trim().split(/\s+/).slice(0, words));
    return wanted.filter((word, i) => word !== got[i]).length / wanted.length;
  }
  return normOf(expected.map((x, i) => x - actual[i])) / normOf(expected);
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

export async function comparePipeline(projects: Projects, pipeline: Pipeline, method: Method): Promise<Row> {
  const { name, group } = pipeline;
  const job = { pipeline, threads: method.threads, calls: warmCallsOf(pipeline) };
  const tolerance = toleranceOf(pipeline);
  const [ourRounds, peerRounds]: Round[][] = [[], []];
  let failure: string | undefined;
  try {
    const expected = (
      await measure(projects.peer, { ...job, threads: 1, calls: pipeline.decoding?.[0] ? job.calls : 0 }, "off")
    ).answer;
    const round = async (project: string, cache: string): Promise<Round> => {
      const { ms, peakBytes, answer } = await measure(project, job, cache);
      const relativeError = errorOf(answer, expected, tolerance.words);
      if (project === projects.peer || relativeError < tolerance.error) return { ms, peakBytes, relativeError };
      throw new Error(`wrong answer: ${typeof answer === "string" ? answer : `the error is ${relativeError}`}`);
    };
    for (let i = method.rounds + (method.quick || job.calls > 0 ? 0 : EXTRA_ROUNDS); i > 0; i--) {
      const cache = await mkdtemp(join(scratch, "cache-"));
      if (group === "warm-cache") await round(projects.ours, cache);
      ourRounds.push(await round(projects.ours, cache));
      if (method.peers) peerRounds.push(await round(projects.peer, cache));
    }
  } catch (error) {
    failure = (error as Error).message;
  }
  const ours = summarise({ rounds: ourRounds, failure });
  const peer: Side | undefined = peerRounds.length > 0 ? summarise({ rounds: peerRounds }) : undefined;
  return { workload: name, group, device: "native", ours, peer, ratio: ours.ms && peer?.ms && peer.ms / ours.ms };
}
