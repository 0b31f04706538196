/** Streams SmolLM2's answer to a question. The model is in llama-model.ts. */

import { Command } from "commander";
import * as tk from "tensorkiln";
import { DownloadError } from "./hub.ts";
import { chatPrompt, FILES, loadLlama } from "./llama-model.ts";

const command = new Command("npm run example:llama --")
  .argument("[question]", "what to ask", "What is a kiln used for?")
  .option("--tokens <count>", "the most tokens in the answer", Number, 128)
  .option("--model <folder>", `a local copy of the model: a folder with ${FILES.join(", ")}`)
  .option("--device <name>", "cpu, native or wasm", "cpu")
  .parse();
const options = command.opts<{ tokens: number; model?: string; device: string }>();
if (!Number.isInteger(options.tokens) || options.tokens < 1)
  command.error("error: --tokens takes a whole number from 1");

try {
  await tk.useDevice(options.device);
  const { model, tokenizer } = await loadLlama(options.model);
  const answer: number[] = [];
  const times: number[] = [];
  let shown = 0;
  for (const token of model.generate(chatPrompt(tokenizer, command.processedArgs[0]), options.tokens)) {
    if (token === model.config.eos_token_id) break;
    answer.push(token);
    times.push(performance.now());
    // A token may end in the middle of a character, which then waits for the next.
    const text = tokenizer.decode(answer).replace(/\uFFFD+$/, "");
    process.stdout.write(text.slice(shown));
    shown = text.length;
  }
  // The first two tokens each wait for a compilation.
  const rate = (1000 * (times.length - 2)) / (times[times.length - 1] - times[1]);
  console.log(times.length > 2 ? `\n\n${answer.length} tokens, ${rate.toFixed(1)} a second` : "");
} catch (error) {
  const explained = error instanceof tk.TensorkilnError || error instanceof DownloadError || "syscall" in Object(error);
  if (!explained) throw error;
  command.error(`error: ${(error as Error).message}`);
}
