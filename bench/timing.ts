/** Times a runtime that has ONNX Runtime's API. It runs in Node and in a browser. */

import type * as Ort from "onnxruntime-common";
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

export interface Timing {
  /** In milliseconds. */
  readonly times: readonly number[];
  /** For each call, from the last time it was made. */
  readonly outputs: readonly Tensors[];
}

const LEAST_RUNS = 3;

const mapValues = <A, B>(record: Readonly<Record<string, A>>, convert: (value: A) => B): Record<string, B> =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, convert(value)]));

export async function time({ runtime, provider, threads, model, calls, repeat }: Job): Promise<Timing> {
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
  let times = [performance.now() - start];

  const timeRuns = async (duration: number): Promise<number[]> => {
    const each: number[] = [];
    for (const end = performance.now() + duration; each.length < LEAST_RUNS || performance.now() < end; ) {
      const before = performance.now();
      for (let i = 0; i < feeds.length; i++) results[i] = await session.run(feeds[i]);
      each.push(performance.now() - before);
    }
    return each;
  };
  if (repeat) {
    await timeRuns(repeat.warmUpMs);
    times = await timeRuns(repeat.measuringMs);
  }
  const outputs = results.map((result) =>
    mapValues(result, ({ type, data, dims }) => ({ type, data, dims }) as PlainTensor),
  );
  return { times, outputs };
}
