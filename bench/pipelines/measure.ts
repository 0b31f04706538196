/**
 * One measurement of a pipeline, in a process of its own. It is copied into a project that has transformers.js, over one
 * runtime or the other. It takes a `PipelineJob` as its argument, and prints a `PipelineMeasurement`.
 */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { peakMemoryBytes, quantile } from "../../src/cli/measuring.ts";
import { type Pipeline, ZOO } from "./catalogue.ts";
import { openDecoder } from "./decoding.ts";
import { timeLlamaCpp } from "./llama-cpp.ts";

export interface PipelineJob {
  readonly pipeline: Pipeline;
  readonly provider: "cpu" | "wasm" | "llama.cpp";
  readonly threads: number;
  /** The warm calls to time. With none, the time is that of everything from the import to the first answer. */
  readonly calls: number;
}

/** An embedding, logits, or words. */
export type Answer = readonly number[] | string;

export interface PipelineMeasurement {
  readonly ms: number;
  readonly peakBytes: number;
  readonly answer: Answer;
}

/** As much of the library as is used here. It is no dependency of this repository. */
type Callable = <Result>(input: unknown, options?: object) => Promise<Result>;
interface Library {
  readonly env: {
    allowRemoteModels: boolean;
    localModelPath: string;
    backends: { onnx: { wasm: { numThreads: number; wasmPaths: undefined } } };
  };
  pipeline(task: string, model: string, options: object): Promise<Callable>;
}

type Given = ArrayLike<number> | string;
type Asker = (pipe: Callable) => Promise<Given>;

const LIBRARY: string = "@huggingface/transformers";
const TOKENS = 40;
const SENTENCE = "A potter loads the kiln in the evening, and keeps the fire low through the night. ";

/** The zoo's speech, from the 16-bit samples at 22,050 Hz that espeak-ng writes to Whisper's 16 kHz. */
function readSpeech(): Float32Array {
  const [file, header, step] = [readFileSync(join(ZOO, "inputs", "speech.wav")), 44, 22_050 / 16_000];
  const count = Math.floor((file.length - header) / 2 / step) - 1;
  const sample = (i: number): number => file.readInt16LE(header + 2 * i) / 32768;
  return Float32Array.from({ length: count }, (_, i) => {
    const before = Math.floor(i * step);
    return sample(before) + (sample(before + 1) - sample(before)) * (i * step - before);
  });
}

/** The input is made now, so that no measurement includes it. */
function askerFor({ task, passages }: Pipeline): Asker {
  switch (task) {
    case "feature-extraction": {
      const texts = passages ? Array(passages).fill(SENTENCE.repeat(40)) : "How hot is a kiln?";
      return async (pipe) => (await pipe<{ data: Float32Array }>(texts, { pooling: "mean" })).data;
    }
    case "text-generation": {
      const question = [{ role: "user", content: "Why is the sky blue?" }];
      const options = { min_new_tokens: TOKENS, max_new_tokens: TOKENS, do_sample: false };
      type Chats = { generated_text: { content: string }[] }[];
      return async (pipe) => (await pipe<Chats>(question, options))[0].generated_text[1].content;
    }
    case "automatic-speech-recognition": {
      const speech = readSpeech();
      return async (pipe) => (await pipe<{ text: string }>(speech)).text;
    }
    case "image-classification":
      return async (pipe) => (await pipe<{ label: string }[]>(join(ZOO, "inputs", "chelsea.png")))[0].label;
  }
}

async function openPipeline({ pipeline, provider, threads }: PipelineJob, ask: Asker): Promise<() => Promise<Given>> {
  const library: Library = await import(LIBRARY);
  library.env.allowRemoteModels = false;
  library.env.localModelPath = ZOO;
  // onnxruntime-web takes its thread count from here. With no paths it loads its installed files, and nothing from the network.
  Object.assign(library.env.backends.onnx.wasm, { numThreads: threads, wasmPaths: undefined });
  const options = {
    dtype: pipeline.dtype,
    session_options: { executionProviders: [provider], intraOpNumThreads: threads },
  };
  const pipe = await library.pipeline(pipeline.task, pipeline.model, options);
  return () => ask(pipe);
}

async function measure(job: PipelineJob): Promise<PipelineMeasurement> {
  const { pipeline, provider, threads, calls } = job;
  if (provider === "llama.cpp")
    return { ms: await timeLlamaCpp(pipeline, threads, calls), peakBytes: peakMemoryBytes(), answer: [] };
  const ask = askerFor(pipeline);
  const start = performance.now();
  const call = await (pipeline.decoding ? openDecoder(pipeline, threads) : openPipeline(job, ask));
  let answer = await call();
  const times = calls > 0 ? [] : [performance.now() - start];
  while (times.length < calls) {
    const before = performance.now();
    answer = await call();
    times.push(performance.now() - before);
  }
  return {
    ms: quantile(times, 0.5),
    peakBytes: peakMemoryBytes(),
    answer: typeof answer === "string" ? answer : Array.from(answer),
  };
}

const measurement = await measure(JSON.parse(process.argv[2]));
process.stdout.write(JSON.stringify(measurement), () => process.exit());
