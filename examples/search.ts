/** Ranks sentences by how close they are in meaning to a query, with the MiniLM embedding model. */

import { Command } from "commander";
import * as tk from "tensorkiln";
import { directions, encode, FILES, fetchModel, readTokenizer, reportFailure } from "./minilm.ts";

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

/** The cosine between the first text and each text. */
function similarities(states: tk.Tensor, mask: tk.Tensor): number[] {
  const units = directions(states, mask);
  return (units.matmul(units.transpose()).toArray() as number[][])[0];
}

async function main(): Promise<void> {
  await tk.useDevice(options.device);
  const paths = await fetchModel(options.model);
  const [program, loadMs] = await timed(() => tk.load(paths.model));
  const feeds = encode(await readTokenizer(paths), [query, ...sentences]);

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

await main().catch(reportFailure);
