/** `npm run bench:llama`: the example language model's tokens a second, beside PyTorch's on the same CPU. */

import assert from "node:assert/strict";
import { Command } from "commander";
import * as tk from "tensorkiln";
import { type Decoded, decodeWithPyTorch, QUESTION } from "../checks/llama-peer.ts";
import { chatPrompt, loadLlama } from "../examples/llama-model.ts";

const { device, threads, rounds, tokens } = new Command("npm run bench:llama --")
  .description("The variable PYTHON names an interpreter that has torch and transformers.")
  .option("--device <name>", "cpu, native or wasm", "cpu")
  .option("--threads <count>", "threads for each side", Number, 2)
  .option("--rounds <count>", "turns for each side", Number, 3)
  .option("--tokens <count>", "tokens in each turn", Number, 64)
  .parse()
  .opts<{ device: string; threads: number; rounds: number; tokens: number }>();

await tk.useDevice(device, { threads });
const { model, tokenizer, folder } = await loadLlama();
const prompt = chatPrompt(tokenizer, QUESTION);

function decode(): Decoded {
  const result: Decoded = { tokens: [], milliseconds: [] };
  let start = performance.now();
  for (const token of model.generate(prompt, tokens)) {
    result.tokens.push(token);
    result.milliseconds.push(performance.now() - start);
    start = performance.now();
  }
  return result;
}

const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];
/** The first token reads the prompt, and the second is the first of its kind. */
const tokensPerSecond = (turns: readonly Decoded[]): number =>
  1000 / median(turns.map(({ milliseconds }) => median(milliseconds.slice(2))));

const turns = Array.from({ length: rounds }, () => ({
  ours: decode(),
  peer: decodeWithPyTorch(folder, prompt, tokens, threads),
}));
for (const { ours, peer } of turns) assert.deepEqual(ours.tokens, peer.tokens);
const [ours, peer] = (["ours", "peer"] as const).map((side) => tokensPerSecond(turns.map((turn) => turn[side])));
const [first, second] = turns[0].ours.milliseconds;
console.log(`SmolLM2-135M, computed in float32: ${prompt.length} tokens of prompt, ${tokens} more, ${threads} threads`);
console.log(`tensorkiln on ${tk.tensor(0).device}: ${ours.toFixed(1)} tokens a second`);
console.log(`PyTorch ${turns[0].peer.version}: ${peer.toFixed(1)} tokens a second`);
console.log(
  `Ratio: ${(ours / peer).toFixed(2)}. The first two tokens, with compilation, took ${((first + second) / 1000).toFixed(1)} s.`,
);
