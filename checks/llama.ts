/** `npm run check:llama [-- DEVICE]`: the example model picks PyTorch's tokens, and compiles for the first two only. */

import assert from "node:assert/strict";
import { mock } from "node:test";
import * as tk from "tensorkiln";
import { chatPrompt, loadLlama } from "../examples/llama-model.ts";
import { openDevice } from "../src/devices/devices.ts";
import { decodeWithPyTorch, QUESTION } from "./llama-peer.ts";

const STEPS = 32;

const [device = "cpu"] = process.argv.slice(2);
await tk.useDevice(device);
const { model, tokenizer, folder } = await loadLlama();
const prompt = chatPrompt(tokenizer, QUESTION);
const expected = decodeWithPyTorch(folder, prompt, STEPS, 2);

const compile = mock.method(openDevice(device), "load");
const tokens: number[] = [];
for (const token of model.generate(prompt, STEPS)) {
  if (tokens.push(token) === 2) compile.mock.resetCalls();
}
assert.deepEqual(tokens, expected.tokens);
// Another prompt has another length, and so has its cache.
Array.from(model.generate(chatPrompt(tokenizer, "Hello"), 3));
assert.equal(compile.mock.callCount(), 0, "compilations after the second token");
console.log(`${STEPS} greedy tokens match PyTorch ${expected.version}, with no compilation after the second:`);
console.log(tokenizer.decode(tokens));
