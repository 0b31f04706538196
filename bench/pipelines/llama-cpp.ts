/** The steps of `decoding.ts` in node-llama-cpp, on its own 4-bit form of the same weights, Q4_0. */

import { join } from "node:path";
import { quantile } from "../../src/cli/measuring.ts";
import { type Pipeline, ZOO } from "./catalogue.ts";
import { tokenAt } from "./decoding.ts";

/** As much of the library as is used here. It is no dependency of this repository. */
interface Sequence {
  evaluate(tokens: number[]): AsyncGenerator<number>;
  clearHistory(): Promise<void>;
}
interface Context {
  getSequence(): Sequence;
  dispose(): Promise<void>;
}
interface Library {
  getLlama(options: object): Promise<{
    loadModel(options: object): Promise<{ createContext(options: object): Promise<Context> }>;
  }>;
}

const LIBRARY: string = "node-llama-cpp";
const CONTEXT_TOKENS = 2048;

/** The median of some warm calls, with flash attention on or off, whichever is faster. */
export async function timeLlamaCpp(
  { decoding: [known, added] = [0, 1] }: Pipeline,
  threads: number,
  calls: number,
): Promise<number> {
  const library: Library = await import(LIBRARY);
  const llama = await library.getLlama({ gpu: false, build: "never", maxThreads: threads });
  const model = await llama.loadModel({ modelPath: join(ZOO, "smollm2", "q4_0.gguf") });
  const medians: number[] = [];
  for (const flashAttention of [false, true]) {
    const context = await model.createContext({ contextSize: CONTEXT_TOKENS, threads, flashAttention });
    const sequence = context.getSequence();
    const step = async (start: number, count: number): Promise<void> => {
      for await (const _ of sequence.evaluate(Array.from({ length: count }, (_, i) => tokenAt(start + i)))) break;
    };
    if (known > 0) await step(0, known);
    const times: number[] = [];
    for (let call = 0; call <= calls; call++) {
      if (known === 0) await sequence.clearHistory();
      const before = performance.now();
      await step(known > 0 ? known + call * added : 0, added);
      times.push(performance.now() - before);
    }
    medians.push(quantile(times.slice(1), 0.5));
    await context.dispose();
  }
  return Math.min(...medians);
}
