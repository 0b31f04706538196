/** Real models on an emulated platform, beside onnxruntime-node on this one. */

import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import * as peer from "onnxruntime-node";
import { relativeError } from "../../bench/agreement.ts";
import { floats, images, integers, LINES, MODELS, passage, sentences, type Tensors } from "../../bench/models.ts";
import { ZOO } from "../../bench/pipelines/catalogue.ts";
import { withSessions } from "../sessions.ts";
import { GUESTS, runOn } from "./emulators.ts";
import type { Job } from "./guest.ts";

/** The outputs of each call, which must have the same bits on one thread and on two. */
function outputsOn(platform: string, model: string, calls: readonly Tensors[]): Tensors[] {
  const path = join(GUESTS, `${platform}.job`);
  writeFileSync(path, serialize([1, 2].map((threads): Job => ({ model, calls, threads }))));
  runOn(platform, "guest.mjs", [path]);
  const [alone, shared] = deserialize(readFileSync(path));
  rmSync(path);
  assert.deepEqual(shared, alone, `${model} on two threads`);
  return alone;
}

/** With the error that each may have. A last bit can move an int8 value to its next level. */
const SUBJECTS = [
  ["MiniLM", MODELS.minilm, () => sentences(1, 12), 1e-4],
  ["MiniLM in int8", MODELS.minilmInt8, () => passage(12), 0.14],
  ["OCR recognition", MODELS.recognition, () => images([[LINES[0]]], 48, 96), 1e-4],
] as const;

export async function checkModels(platform: string): Promise<string> {
  const errors: string[] = [];
  for (const [name, path, inputs, tolerance] of SUBJECTS) {
    const [model, call] = [await path(), await inputs()];
    const expected = await withSessions(peer, "cpu", 1, async (open) => (await open(model))(call));
    const error = relativeError(outputsOn(platform, model, [call])[0], expected);
    assert(error <= tolerance, `${name} is ${error} from onnxruntime-node`);
    errors.push(`${name} ${error.toExponential(1)}`);
  }
  return `${errors.join(", ")}, and the same bits on two threads`;
}

/** "The capital of France is", and the shape of SmolLM2's cache. */
const PROMPT = [504, 3575, 282, 4649, 314];
const [LAYERS, HEADS, HEAD_SIZE, TOKENS] = [30, 3, 64, 4];

function likeliest({ logits }: Tensors): number {
  const last = (logits.data as Float32Array).subarray(-logits.dims[2]);
  return last.indexOf(Math.max(...last));
}

export async function checkChat(platform: string): Promise<string> {
  const model = join(ZOO, "smollm2-genai", "onnx", "model_q4.onnx");
  const caches = Array.from({ length: LAYERS }, (_, layer) => [`${layer}.key`, `${layer}.value`]).flat();
  const [calls, expected]: [Tensors[], Tensors[]] = [[], []];
  await withSessions(peer, "cpu", 1, async (open) => {
    const run = await open(model);
    for (let step = 0; step < TOKENS; step++) {
      const last = expected.at(-1);
      const ids = last ? [likeliest(last)] : PROMPT;
      const pasts = caches.map((name) => {
        const { type, dims, data } = last?.[`present.${name}`] ?? floats([1, HEADS, 0, HEAD_SIZE], () => 0);
        return [`past_key_values.${name}`, { type, dims, data }];
      });
      calls.push({
        input_ids: integers([1, ids.length], (i) => ids[i]),
        attention_mask: integers([1, PROMPT.length + step], () => 1),
        ...Object.fromEntries(pasts),
      });
      expected.push(await run(calls[step]));
    }
  });
  assert.deepEqual(outputsOn(platform, model, calls).map(likeliest), expected.map(likeliest));
  return `the 4-bit model gives the peer's tokens, ${expected.map(likeliest)}, and the same bits on two threads`;
}
