/** Ranks sentences by how close they are in meaning to a query, with the MiniLM embedding model. */

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { Command } from "commander";
import * as tk from "tensorkiln";
import { DownloadError, download } from "./hub.ts";

const REPOSITORY = "Xenova/all-MiniLM-L6-v2";
const FILES = ["onnx/model.onnx", "tokenizer.json", "tokenizer_config.json"];
/** The model has an embedding for this many positions. */
const MAX_TOKENS = 512;
const WARM_RUNS = 21;

const SENTENCES = [
  "The train to the coast leaves at noon.",
  "Stoneware is fired in a kiln at about 1,200 degrees.",
  "A compiler turns source code into machine code.",
  "She glazed the bowl before its second firing.",
  "Bread needs twenty minutes in a hot oven.",
  "Interest rates rose again last quarter.",
];

const command = new Command("npm start --")
  .argument("[query]", "what to look for", "How is pottery made?")
  .argument("[sentences...]", "what to look among")
  .option("--model <folder>", `a local copy of the model: a folder with ${FILES.join(", ")}`)
  .option("--device <name>", "cpu, native, wasm or reference", "cpu")
  .parse();
const options = command.opts<{ model?: string; device: string }>();
const [query, given] = command.processedArgs as [string, string[]];
const sentences = given.length > 0 ? given : SENTENCES;

async function timed<T>(act: () => Promise<T>): Promise<[result: T, ms: number]> {
  const start = performance.now();
  return [await act(), performance.now() - start];
}

/** The model's inputs for a batch of texts, padded to the longest. */
function encode(tokenizer: Tokenizer, texts: readonly string[]): Record<string, tk.Tensor> {
  const rows = texts.map((text) => tokenizer.encode(text).ids.slice(0, MAX_TOKENS));
  const length = Math.max(...rows.map((ids) => ids.length));
  const padded = (element: (id: number) => number): tk.Tensor =>
    tk.tensor(
      rows.map((ids) => Array.from({ length }, (_, i) => (i < ids.length ? element(ids[i]) : 0))),
      { dtype: "int64" },
    );
  return { input_ids: padded((id) => id), attention_mask: padded(() => 1), token_type_ids: padded(() => 0) };
}

/** The cosine between the first text and each text. A text's direction is that of the sum of its tokens' states. */
function similarities(states: tk.Tensor, mask: tk.Tensor): number[] {
  const sums = states.mul(mask.reshape([...mask.shape, 1])).sum(1);
  const directions = sums.div(sums.mul(sums).sum(1, { keepdims: true }).sqrt());
  return (directions.matmul(directions.transpose()).toArray() as number[][])[0];
}

async function main(): Promise<void> {
  await tk.useDevice(options.device);
  const paths: string[] = [];
  for (const file of FILES) paths.push(options.model ? join(options.model, file) : await download(REPOSITORY, file));
  const [program, loadMs] = await timed(() => tk.load(paths[0]));
  const readJson = async (path: string): Promise<object> => JSON.parse(await readFile(path, "utf8"));
  const feeds = encode(new Tokenizer(await readJson(paths[1]), await readJson(paths[2])), [query, ...sentences]);

  const [outputs, firstMs] = await timed(() => program.run(feeds));
  const times: number[] = [];
  while (times.length < WARM_RUNS) times.push((await timed(() => program.run(feeds)))[1]);
  const warmMs = times.sort((a, b) => a - b)[WARM_RUNS >> 1];

  const scores = similarities(outputs.last_hidden_state, feeds.attention_mask).slice(1);
  const ranked = sentences.map((sentence, i) => ({ sentence, score: scores[i] })).sort((a, b) => b.score - a.score);
  console.log(`\n${query}\n`);
  for (const { sentence, score } of ranked) console.log(`  ${score.toFixed(3).padStart(6)}  ${sentence}`);

  const [{ detail }] = await tk.devices(program.device);
  console.log(`\nDevice     ${program.device} (${detail}), threads: ${program.threads}`);
  console.log(`Load       ${loadMs.toFixed(0)} ms`);
  console.log(`First run  ${firstMs.toFixed(0)} ms, with compilation`);
  console.log(`Warm run   ${warmMs.toFixed(1)} ms for ${feeds.input_ids.shape.join("×")} tokens`);
}

await main().catch((error: Error) => {
  console.error(`error: ${error.message}`);
  if (error instanceof DownloadError) {
    console.error(
      `With no network, put ${FILES.join(", ")} from https://huggingface.co/${REPOSITORY} in a folder, and run:`,
    );
    console.error("  npm start -- --model FOLDER");
  }
  process.exitCode = 1;
});
