/** Loads a model from a URL and runs it, while a timer watches how long the thread is kept. */

import * as tk from "tensorkiln";
import type { PlainTensor, Tensors } from "../../../bench/models.ts";

export interface Trial {
  readonly model: string;
  readonly device: string;
  readonly calls: readonly Tensors[];
}

export interface Outcome {
  readonly outputs: readonly Tensors[];
  readonly progress: readonly tk.Progress[];
  /** For each call, its time and the longest that a timer had to wait during it. */
  readonly runs: readonly { readonly ms: number; readonly longestMs: number }[];
}

export async function perform({ model, device, calls }: Trial): Promise<Outcome> {
  const progress: tk.Progress[] = [];
  const program = await tk.load(model, { device, threads: 2, onProgress: (report) => progress.push(report) });
  const outputs: Tensors[] = [];
  const runs: Outcome["runs"][number][] = [];
  for (const call of calls) {
    const feeds = Object.entries(call).map(([name, { data, dims }]) => [name, tk.tensor(data, { shape: dims })]);
    const beats = [performance.now()];
    const timer = setInterval(() => beats.push(performance.now()), 1);
    const results = await Promise.all(Object.entries(await program.run(Object.fromEntries(feeds))).map(toPlain));
    clearInterval(timer);
    beats.push(performance.now());
    const waits = beats.slice(1).map((beat, i) => beat - beats[i]);
    runs.push({ ms: performance.now() - beats[0], longestMs: Math.max(...waits) });
    outputs.push(Object.fromEntries(results));
  }
  program.dispose();
  return { outputs, progress, runs };
}

const toPlain = async ([name, tensor]: [string, tk.Tensor]): Promise<[string, PlainTensor]> => [
  name,
  { type: tensor.dtype, dims: tensor.shape, data: await tensor.data() } as PlainTensor,
];
