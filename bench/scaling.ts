/** The `scaling` group sets tensorkiln beside itself: on ten times the work, and on more threads when a core is taken. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { type Method, prepare, type Round, type Side, summarise } from "./compare.ts";
import { images, LINES, MODELS, sentences, type Tensors } from "./models.ts";
import type { Processes } from "./processes.ts";
import { gatedScan, messagePassing } from "./programs.ts";
import { randomGraph, sequence, type Workload } from "./workloads.ts";

export interface Study extends Pick<Workload, "name" | "description" | "model"> {
  readonly group: "scaling";
  /** What differs between its two settings. With `threads`, another process keeps one core busy in both. */
  readonly varies: "work" | "threads";
  /** `scale` is 1, or `SCALE` for the greater work. */
  inputs(scale: number): Tensors | Promise<Tensors>;
}

export interface Finding extends Pick<Study, "name" | "description"> {
  readonly before: Side;
  readonly after: Side;
  /** The most that time and memory should grow by. */
  readonly limit: number;
}

const SCALE = 10;
/** Two threads that share one core with a stranger should lose little to one thread that has it. */
const BUSY_LIMIT = 1.5;
/** Shorter than a comparison's, since there are ten settings. */
const REPEAT = { warmUpMs: 400, measuringMs: 600 } as const;

const study = (varies: Study["varies"], rest: Omit<Study, "group" | "varies">): Study => ({
  group: "scaling",
  varies,
  ...rest,
});

export const STUDIES: readonly Study[] = [
  study("work", {
    name: "batch",
    description: "MiniLM, from 2×32 tokens to 20×32",
    model: MODELS.minilm,
    inputs: (scale) => sentences(2 * scale, 32),
  }),
  study("work", {
    name: "nodes",
    description: "Message passing, from 20,000 nodes to 200,000",
    model: messagePassing,
    inputs: (scale) => randomGraph(20_000 * scale, 200_000 * scale),
  }),
  study("work", {
    name: "steps",
    description: "A recurrent cell, from 2,000 steps to 20,000",
    model: gatedScan,
    inputs: (scale) => sequence(2000 * scale),
  }),
  study("threads", {
    name: "busy-text",
    description: "One core busy: MiniLM, 1×16, from one thread to two",
    model: MODELS.minilm,
    inputs: () => sentences(1, 16),
  }),
  study("threads", {
    name: "busy-image",
    description: "One core busy: PP-OCRv4 recognition, from one thread to two",
    model: MODELS.recognition,
    inputs: () => images([[LINES[0]]], 48, 320),
  }),
];

export function growthOf({ before, after }: Finding, field: "ms" | "peakBytes"): number | undefined {
  const [first, second] = [before[field], after[field]];
  return first && second && second / first;
}

export async function conduct(processes: Processes, chosen: Study, method: Method): Promise<Finding> {
  const { name, description, varies, model, inputs } = chosen;
  const heading = { name, description, limit: varies === "work" ? SCALE : BUSY_LIMIT };
  const at = (scale: number): ReturnType<typeof prepare> =>
    prepare(processes, { name, model, calls: async () => [await inputs(scale)] });
  const rounds: Round[][] = [[], []];
  try {
    const usual = await at(1);
    const measures = [usual, varies === "work" ? await at(SCALE) : usual];
    const threads = varies === "work" ? [method.threads, method.threads] : [1, 2];
    const takeTurns = async (): Promise<void> => {
      for (let round = 0; round < method.rounds; round++) {
        for (const [i, measure] of measures.entries()) {
          rounds[i].push(await measure("tensorkiln", { provider: "native", threads: threads[i], repeat: REPEAT }));
        }
      }
    };
    await (varies === "work" ? takeTurns() : withBusyCore(takeTurns));
  } catch (error) {
    const failed = { failure: (error as Error).message };
    return { ...heading, before: failed, after: failed };
  }
  return { ...heading, before: summarise({ rounds: rounds[0] }), after: summarise({ rounds: rounds[1] }) };
}

/** It ends by itself if we are killed, since it then has another parent. */
const SPINNER = `while (process.ppid === ${process.pid}) for (let i = 0; i < 1e8; i++);`;

async function withBusyCore(body: () => Promise<void>): Promise<void> {
  const spinner = spawn(process.execPath, ["--eval", SPINNER], { stdio: "ignore" });
  const ended = once(spinner, "exit");
  try {
    await body();
  } finally {
    spinner.kill();
    await ended;
  }
}
