/**
 * `npm run check:tokens -- [DEVICE...]`, after a build: under transformers.js, the 4-bit chat model and Whisper give a GPU the CPU's
 * words. On `webgpu` it also counts the waits and the bytes that come back. It needs the models of `scripts/zoo/make.sh`.
 */

import assert from "node:assert/strict";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { ZOO } from "../../bench/pipelines/catalogue.ts";
import { install, pack, packBuild, runScript } from "../project.ts";
import { speak } from "../speech.ts";

const TOKENS = 6;

const dependencies = { tensorkiln: `file:${packBuild()}`, "@huggingface/transformers": "4.3.2" };
const alias = `file:${pack("alias")}`;
const project = install(
  "tokens",
  { dependencies, overrides: { "onnxruntime-node": alias, "onnxruntime-web": alias } },
  "--ignore-scripts",
);
symlinkSync(resolve("node_modules/webgpu"), join(project, "node_modules/webgpu"));
writeFileSync(join(project, "speech.bin"), Float32Array.from(speak("The weather is cold today.", 16_000)));

// The chat model's `accuracy_level` lets a CPU round activations to 8 bits, which tips near ties. A GPU does not round them,
// so the CPU gets a copy of the model that forbids it.
const UNROUNDED = join(project, "unrounded");
cpSync(join(ZOO, "smollm2-genai"), UNROUNDED, { recursive: true });
const model = join(UNROUNDED, "onnx/model_q4.onnx");
writeFileSync(
  model,
  readFileSync(model, "latin1").replaceAll("accuracy_level\x18\x04", "accuracy_level\x18\x00"),
  "latin1",
);

const SCRIPT = `
import { readFileSync } from "node:fs";
import { env, pipeline } from "@huggingface/transformers";
import { globals } from "webgpu";
Object.assign(env, { allowRemoteModels: false, localModelPath: ${JSON.stringify(ZOO)} });
const [task, device] = process.argv.slice(2);

const traffic = { waits: 0, bytes: 0 };
const watch = (prototype, name, note) => {
  const original = prototype[name];
  prototype[name] = function (...args) { note(this); return original.apply(this, args); };
};
watch(globals.GPUQueue.prototype, "onSubmittedWorkDone", () => traffic.waits++);
watch(globals.GPUBuffer.prototype, "mapAsync", ({ size }) => (traffic.bytes += size));

// The library has no name for Vulkan, and keeps a cache on the GPU only for WebGPU.
const options = { device: device === "cpu" ? "cpu" : "webgpu", session_options: { executionProviders: [device] } };
const steps = [];
const streamer = { put: () => steps.push({ ...traffic }), end() {} };
let words;
if (task === "chat") {
  const chat = await pipeline("text-generation", device === "cpu" ? ${JSON.stringify(UNROUNDED)} : "smollm2-genai", { ...options, dtype: "q4" });
  words = (await chat("The capital of France is", { max_new_tokens: ${TOKENS}, do_sample: false, streamer }))[0].generated_text;
} else {
  const listen = await pipeline("automatic-speech-recognition", "whisper-tiny.en", { ...options, dtype: "fp32" });
  words = (await listen(new Float32Array(new Uint8Array(readFileSync("speech.bin")).buffer), { max_new_tokens: ${TOKENS}, streamer })).text;
}
const [before, last] = steps.slice(-2);
console.log(JSON.stringify({ words, waits: last.waits - before.waits, bytes: last.bytes - before.bytes }));
`;

/** Of one token's logits, with a run's status. Whisper's model also gives the weights of its 24 heads, over 1,500 frames and the tokens. */
const MOST_BYTES = { chat: 4 * 49_152 + 32, whisper: 4 * (51_864 + 24 * (1500 + TOKENS + 1)) + 32 };

for (const [task, mostBytes] of Object.entries(MOST_BYTES)) {
  const answerOn = (device: string): { words: string; waits: number; bytes: number } =>
    JSON.parse(runScript(project, "main.mjs", SCRIPT, task, device));
  const expected = answerOn("cpu").words;
  for (const device of process.argv.length > 2 ? process.argv.slice(2) : ["vulkan", "webgpu"]) {
    const { words, waits, bytes } = answerOn(device);
    assert.equal(words, expected);
    if (device === "webgpu")
      assert(waits === 1 && bytes <= mostBytes, `a token of ${task} has ${waits} waits and reads ${bytes} bytes`);
    console.log(
      `ok   ${task} on ${device}: "${words}"${device === "webgpu" ? `; a token waits once, for ${bytes} bytes` : ""}`,
    );
  }
}
