/** One measurement, in a process of its own: it receives a `Job` and answers with a `Measurement` or an error. */

import type * as Ort from "onnxruntime-common";
import { peakMemoryBytes, quantile } from "../src/cli/measuring.ts";
import type { PlainTensor, Tensors } from "./models.ts";

export interface Job {
  /** The URL of a module with ONNX Runtime's API. */
  readonly runtime: string;
  readonly provider: string;
  readonly threads: number;
  readonly model: string;
  readonly calls: readonly Tensors[];
  /** Without it, each call is made once, and the time is that of everything from the import on. */
  readonly repeat?: { readonly warmUpMs: number; readonly measuringMs: number };
}

export interface Measurement {
  readonly ms: number;
  readonly peakBytes: number;
  /** For each call, from the last time it was made. */
  readonly outputs: readonly Tensors[];
}

const LEAST_RUNS = 3;

const mapValues = <A, B>(record: Readonly<Record<string, A>>, convert: (value: A) => B): Record<string, B> =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, convert(value)]));

async function measure({ runtime, provider, threads, model, calls, repeat }: Job): Promise<Measurement> {
  const start = performance.now();
  const ort: typeof Ort = await import(runtime);
  // onnxruntime-web takes its thread count from here.
  ort.env.wasm.numThreads = threads;
  const session = await ort.InferenceSession.create(model, {
    executionProviders: [provider],
    intraOpNumThreads: threads,
  });
  const feeds = calls.map((call) => mapValues(call, ({ type, data, dims }) => new ort.Tensor(type, data, dims)));
  const results: Ort.InferenceSession.ReturnType[] = [];
  for (const feed of feeds) results.push(await session.run(feed));
  let ms = performance.now() - start;

  const timeRuns = async (duration: number): Promise<number[]> => {
    const times: number[] = [];
    for (const end = performance.now() + duration; times.length < LEAST_RUNS || performance.now() < end; ) {
      const before = performance.now();
      results[0] = await session.run(feeds[0]);
      times.push(performance.now() - before);
    }
    return times;
  };
  if (repeat) {
    await timeRuns(repeat.warmUpMs);
    ms = quantile(await timeRuns(repeat.measuringMs), 0.5);
  }
  const peakBytes = peakMemoryBytes();
  const outputs = results.map((result) =>
    mapValues(result, ({ type, data, dims }) => ({ type, data, dims }) as PlainTensor),
  );
  return { ms, peakBytes, outputs };
}

process.once("message", async (job: Job) => {
  const answer = await measure(job).catch((error: Error) => ({ error: error.message ?? String(error) }));
  process.send?.(answer, () => process.exit());
});
