/**
 * `npm run example:queue -- FILE`: embeds a file of sentences with BullMQ workers, each of which loads one saved program.
 *
 * A dead worker's job is given to another, so a job may run twice. But Redis keeps one result for each job, and only
 * this process writes, taking the results in order. So none is lost or repeated.
 */

import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { availableParallelism, constants, tmpdir } from "node:os";
import { join } from "node:path";
import { type Job, Queue, QueueEvents } from "bullmq";
import { SingleBar } from "cli-progress";
import { Command, InvalidArgumentError } from "commander";
import * as tk from "tensorkiln";
import { directions, FILES, fetchModel, reportFailure } from "../minilm.ts";
import { type Batch, type Embeddings, QUEUE } from "./jobs.ts";
import { startRedis, startWorkers } from "./processes.ts";
import { readSentences, type Sentence } from "./sentences.ts";

/** Enough rows to keep the products efficient, and few enough that little of a batch is padding. */
const BATCH_SIZE = 16;
/** How far the queue runs ahead of the file, which bounds Redis's memory. It covers the wait for a dead worker's job. */
const JOBS_AHEAD = 256;

function positive(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number from 1 up.");
}

const command = new Command("npm run example:queue --")
  .argument("<file>", "UTF-8 text with a sentence on each line, of which the first 512 tokens count")
  .option("--output <file>", "a new file, with { line, text, embedding } on each line", "embeddings.jsonl")
  .option("--workers <count>", "how many processes share the work", positive, 2)
  .option("--model <folder>", `a local copy of the model: a folder with ${FILES.join(", ")}`)
  .option("--verbose", "say which worker takes each job", false)
  .parse();
const { output, workers, model, verbose } = command.opts<{
  output: string;
  workers: number;
  model?: string;
  verbose: boolean;
}>();

/** Only its owner can enter it, which guards Redis's socket. */
const scratch = mkdtempSync(join(tmpdir(), "tensorkiln-queue-"));
const partial = `${output}.${process.pid}.incomplete`;
process.on("exit", () => {
  for (const path of [scratch, partial]) rmSync(path, { recursive: true, force: true });
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
  process.on(signal, () => process.exit(128 + constants.signals[signal]));

function fail(error: Error): never {
  reportFailure(error);
  process.exit();
}

/** The model and its pooling as one program, for batches of any size. */
async function saveProgram(onnx: string, path: string): Promise<void> {
  using minilm = await tk.load(onnx);
  const tokens = { dtype: "int64", shape: ["batch", "length"] } as const;
  using program = tk.trace(
    (feeds) => ({ embeddings: directions(minilm.call(feeds).last_hidden_state, feeds.attention_mask) }),
    { input_ids: tokens, attention_mask: tokens, token_type_ids: tokens },
  );
  await program.save(path);
}

/** The lines of the output, a batch at a time. */
async function* embed(sentences: readonly Sentence[], socket: string): AsyncGenerator<string> {
  const connection = { path: socket };
  // Each event of completion holds a copy of the result.
  const queue = new Queue<Batch, Embeddings>(QUEUE, { connection, streams: { events: { maxLen: 8 * JOBS_AHEAD } } });
  const events = new QueueEvents(QUEUE, { connection, lastEventId: "0" });
  const pending: { batch: readonly Sentence[]; job: Job<Batch, Embeddings> }[] = [];
  const bar = new SingleBar({ format: "[{bar}] {value} of {total} sentences" });
  if (!verbose) bar.start(sentences.length, 0);

  for (let next = 0; ; ) {
    for (; next < sentences.length && pending.length < JOBS_AHEAD; next += BATCH_SIZE) {
      const batch = sentences.slice(next, next + BATCH_SIZE);
      const texts = batch.map(({ text }) => text);
      pending.push({ batch, job: await queue.add(`the batch from line ${batch[0].line}`, texts) });
    }
    const oldest = pending.shift();
    if (oldest === undefined) return bar.stop();
    const embeddings = await oldest.job.waitUntilFinished(events);
    await oldest.job.remove();
    yield oldest.batch.map((sentence, i) => `${JSON.stringify({ ...sentence, embedding: embeddings[i] })}\n`).join("");
    bar.increment(oldest.batch.length);
  }
}

async function main(): Promise<void> {
  const sentences = await readSentences(command.args[0]);
  if (existsSync(output)) throw new Error(`${output} exists. Remove it, or choose another --output.`);
  const [socket, program] = [join(scratch, "redis.sock"), join(scratch, "minilm.tkp")];
  await startRedis(socket, fail);
  const paths = await fetchModel(model);
  await saveProgram(paths.model, program);
  const threads = Math.ceil(availableParallelism() / workers);
  startWorkers(workers, { socket, program, paths, threads, verbose }, fail);
  await writeFile(partial, embed(sentences, socket));
  await rename(partial, output);
  console.log(`Wrote ${sentences.length} embeddings to ${output}.`);
}

await main().catch(fail);
process.exit();
