/**
 * `npm run check:queue`: the queue example loses and repeats no result when a worker is killed in the middle of a job,
 * and refuses what it cannot do. It needs redis-server and the hub.
 */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { InferenceSession, Tensor } from "onnxruntime-node";
import { fetchModel, readTokenizer } from "../examples/minilm.ts";
import { readSentences } from "../examples/queue/sentences.ts";
import { scratch } from "./project.ts";

const TOLERANCE = 1e-5;
const TIMEOUT_MS = 180_000;

const [input, output] = [join(scratch, "sentences.txt"), join(scratch, "embeddings.jsonl")];

/** Runs the example. The first worker to take a job is killed, while it still has the model to compile. */
async function runExample(env = process.env): Promise<{ status: number; errors: string; taken: string[] }> {
  const args = [...process.execArgv, "examples/queue/main.ts", input, "--output", output, "--verbose"];
  const example = spawn(process.execPath, args, { env, timeout: TIMEOUT_MS });
  const taken: string[] = [];
  createInterface(example.stdout).on("line", (line) => {
    const [, pid, job] = /^Worker (\d+) takes (.+)/.exec(line) ?? [];
    if (job !== undefined && taken.push(job) === 1) process.kill(Number(pid), "SIGKILL");
  });
  const [errors, [status]] = await Promise.all([text(example.stderr), once(example, "close")]);
  return { status, errors, taken };
}

const paths = await fetchModel();
const [tokenizer, peer] = [await readTokenizer(paths), await InferenceSession.create(paths.model)];

/** By onnxruntime-node, with no batch and no padding. */
async function expectedEmbedding(sentence: string): Promise<number[]> {
  const { ids } = tokenizer.encode(sentence);
  const row = (values: number[]): Tensor => new Tensor("int64", values, [1, ids.length]);
  const feeds = { input_ids: row(ids), attention_mask: row(ids.map(() => 1)), token_type_ids: row(ids.map(() => 0)) };
  const { data, dims } = (await peer.run(feeds)).last_hidden_state;
  const sums = new Array<number>(dims[2]).fill(0);
  for (const [i, state] of (data as Float32Array).entries()) sums[i % sums.length] += state;
  const length = Math.hypot(...sums);
  return sums.map((sum) => sum / length);
}

for (const bytes of [
  Buffer.from("\ufeffcafé", "utf16le"),
  Buffer.from("tea", "utf16le"),
  Buffer.from("café", "latin1"),
]) {
  writeFileSync(input, bytes);
  await assert.rejects(readSentences(input), /not UTF-8/);
}
console.log("ok   other encodings are refused");

// As a Windows editor saves it, with blank lines, repeats, and no end to the last line.
const lines = Array.from({ length: 90 }, (_, i) =>
  i % 9 === 4 ? " ".repeat(i % 2) : i % 7 === 0 ? 'The "café" again.' : `Kiln ${i} is ${"very ".repeat(i % 5)}hot.`,
);
writeFileSync(input, `\ufeff${lines.join("\r\n")}`);

const refused = await runExample({ ...process.env, PATH: scratch });
assert.equal(refused.status, 1);
assert.match(refused.errors, /^error: redis-server is not on the PATH/);
assert.deepEqual(readdirSync(scratch), ["sentences.txt"]);
console.log("ok   a missing Redis is named");

const { status, errors, taken } = await runExample();
assert.equal(status, 0, errors);
assert.match(errors, /stopped \(SIGKILL\)/);
assert(taken.lastIndexOf(taken[0]) > 0, "the killed worker's job was not taken again, so it had finished");

const written = readFileSync(output, "utf8").trimEnd().split("\n");
const expected = lines.map((text, i) => ({ line: i + 1, text })).filter(({ text }) => text.trim() !== "");
assert.equal(written.length, expected.length);
for (const [i, json] of written.entries()) {
  const { embedding, ...sentence } = JSON.parse(json);
  assert.deepEqual(sentence, expected[i]);
  const errors = (await expectedEmbedding(sentence.text)).map((value, j) => Math.abs(value - embedding[j]));
  assert(Math.max(...errors) < TOLERANCE, `line ${sentence.line} is off by ${Math.max(...errors)}`);
}
console.log(
  `ok   a worker was killed in ${taken[0]}; all ${written.length} results are there once, in order, and right`,
);
