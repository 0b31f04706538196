/** Compiles and runs away from the page, which stays responsive and can stop anything by ending the worker. */

import { requestDevice, resolveThreads } from "../src/devices/devices.ts";
import { TensorkilnError } from "../src/error.ts";
import { explore } from "../src/explorer/explore.ts";
import { type Limits, measureLimits } from "../src/explorer/roofline.ts";
import { formatDeclared } from "../src/formats/source-text.ts";
import { elementsOf, fetchDataSync, type TensorData } from "../src/graph/data.ts";
import type { SourceGraph } from "../src/graph/source.ts";
import { modelOf } from "../src/program/describe.ts";
import { isHandle } from "../src/program/operands.ts";
import { readSource } from "../src/program/read.ts";
import { Runner } from "../src/program/runner.ts";
import { atOnce } from "../src/stages.ts";
import type { Job, ModelSource, Reply } from "./messages.ts";
import { argumentsFor, needsSetting } from "./model-inputs.ts";
import { lineOf, traceProgram } from "./program.ts";

/** Runs are timed for this long. One that took several times as long with compilation is not timed again. */
const [TIMING_MS, TOO_SLOW_MS] = [400, 4000];

const limits = new Map<string, Limits>();
const reply = (message: Reply): void => postMessage(message);

// A program's frame lies below all of the library's.
Error.stackTraceLimit = 100;

addEventListener("message", ({ data }: MessageEvent<Job>) => {
  perform(data).catch(async (thrown) => {
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    const blamesInputs =
      data.source.kind === "model" && error instanceof TensorkilnError && ["shape", "index"].includes(error.code);
    const advice = blamesInputs
      ? "\nThe made-up inputs may not suit this model. Set their shapes or values above, and run it again."
      : "";
    const line = data.source.kind === "program" ? await lineOf(error, data.source.text) : undefined;
    // The parser ends its message with the place.
    const message = "loc" in error ? error.message.replace(/ \(\d+:\d+\)$/, "") : error.message;
    reply({ kind: "failed", failure: { message: message + advice, line } });
  });
});

async function perform({ source, device: name }: Job): Promise<void> {
  const [graph, args] = await (source.kind === "program" ? traceProgram(source.text) : readModel(source));
  if (args === undefined) return reply({ kind: "waiting" });
  const device = await requestDevice(name);
  const threads = resolveThreads(undefined);
  const runner = new Runner(atOnce(modelOf(graph, source.kind !== "program")), device, threads);
  try {
    const [results, firstRunMs] = await timedRun(runner, args);
    const outputs = results.map((data, i) => {
      const { dtype, shape } = data;
      return { name: graph.outputs[i].name, dtype, shape, elements: elementsOf(data) };
    });
    const outcome = { device: `${name}: ${device.description}`, outputs, firstRunMs, runMs: undefined };
    reply({ kind: "ran", outcome });

    const times: number[] = [];
    const end = performance.now() + (firstRunMs < TOO_SLOW_MS ? TIMING_MS : 0);
    while (performance.now() < end) times.push((await timedRun(runner, args))[1]);
    reply({ kind: "ran", outcome: { ...outcome, runMs: times.sort((a, b) => a - b)[times.length >> 1] } });

    const measure = async (): Promise<Limits> => {
      if (!limits.has(name)) limits.set(name, await measureLimits(device, threads));
      return limits.get(name) as Limits;
    };
    reply({ kind: "done", exploration: name === "reference" ? undefined : await explore("", runner, args, measure) });
  } finally {
    runner.dispose();
  }
}

async function readModel({
  files: [model, ...rest],
  settings,
  isSettled,
}: ModelSource): Promise<[SourceGraph, TensorData[]?]> {
  const graph = await readSource(model, Object.fromEntries(rest.map((file) => [file.name, file])));
  reply({ kind: "loaded", inputs: graph.inputs.map((input) => ({ name: input.name, type: formatDeclared(input) })) });
  return !isSettled && graph.inputs.some(needsSetting) ? [graph] : [graph, argumentsFor(graph.inputs, settings)];
}

/** A run has ended when its results can be read. */
async function timedRun(runner: Runner, args: readonly TensorData[]): Promise<[TensorData[], number]> {
  const start = performance.now();
  const results = await runner.runToHost(args);
  return [results.filter(isHandle).map(fetchDataSync), performance.now() - start];
}
