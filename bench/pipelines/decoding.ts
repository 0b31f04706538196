/** A language model through `session.run` alone, with each `present` output fed back as the next `past`. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type * as Runtime from "onnxruntime-node";
import { type Pipeline, ZOO } from "./catalogue.ts";

type Tensors = Runtime.InferenceSession.ReturnType;

/** Whichever runtime the project has under this name. */
const RUNTIME: string = "onnxruntime-node";
const FILES = { fp32: "model", q8: "model_quantized", q4: "model_q4" } as const;

/** The tokens are fixed, so that every side reads the same. */
export const tokenAt = (position: number): number => 1000 + (position % 23) * 37;

/** Gives the call to time, which gives the logits of its last token. */
export async function openDecoder(
  { model, dtype, decoding: [context, tokens] = [0, 1] }: Pipeline,
  threads: number,
): Promise<() => Promise<ArrayLike<number>>> {
  const { InferenceSession, Tensor }: typeof Runtime = await import(RUNTIME);
  const config = JSON.parse(readFileSync(join(ZOO, model, "config.json"), "utf8"));
  const path = join(ZOO, model, "onnx", `${FILES[dtype]}.onnx`);
  const session = await InferenceSession.create(path, { intraOpNumThreads: threads });
  const head = config.hidden_size / config.num_attention_heads;
  const empty = new Tensor("float32", [], [1, config.num_key_value_heads, 0, head]);
  const row = (length: number, element: (i: number) => number): Runtime.Tensor =>
    new Tensor(
      "int64",
      BigInt64Array.from({ length }, (_, i) => BigInt(element(i))),
      [1, length],
    );

  const step = (before: Tensors | undefined, start: number, count: number): Promise<Tensors> => {
    const own: Tensors = {
      input_ids: row(count, (i) => tokenAt(start + i)),
      position_ids: row(count, (i) => start + i),
      attention_mask: row(start + count, () => 1),
    };
    const feedFor = (name: string): Runtime.Tensor =>
      own[name] ?? before?.[name.replace("past_key_values", "present")] ?? empty;
    return session.run(Object.fromEntries(session.inputNames.map((name) => [name, feedFor(name)])));
  };

  let [latest, length] = [context > 0 ? await step(undefined, 0, context) : undefined, context];
  return async () => {
    const outputs = await step(latest, length, tokens);
    if (context > 0) [latest, length] = [outputs, length + tokens];
    return (outputs.logits.data as Float32Array).slice(-config.vocab_size);
  };
}
