/**
 * `npm run check:web-clients`, after a build: libraries written for onnxruntime-web work unchanged in Chromium and Firefox, with
 * tensorkiln in its place. It needs `scripts/zoo/make.sh ZOO chat`.
 */

import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { ZOO } from "../../bench/pipelines/catalogue.ts";
import { download } from "../../examples/hub.ts";
import { install, pack, packBuild, shell } from "../project.ts";
import { speak } from "../speech.ts";
import { visitOffline } from "./offline.ts";

const alias = `file:${pack("alias")}`;
const dependencies = {
  tensorkiln: `file:${packBuild()}`,
  "@huggingface/transformers": "4.3.2",
  "@ricky0123/vad-web": "0.0.31",
};
const project = install(
  "pages",
  { dependencies, overrides: { "onnxruntime-web": alias, "onnxruntime-node": alias } },
  "--ignore-scripts",
);

const installed = readdirSync(join(project, "node_modules"), { recursive: true, encoding: "utf8" });
assert(!installed.some((file) => /ort-wasm.*\.wasm$/.test(file)), "ONNX Runtime's WebAssembly is installed");
console.log("ok   onnxruntime-web is absent from node_modules");

const site = join(project, "site");
function link(target: string, name: string): void {
  mkdirSync(dirname(join(site, name)), { recursive: true });
  symlinkSync(target, join(site, name));
}
for (const file of ["config.json", "tokenizer.json", "tokenizer_config.json", "onnx/model_quantized.onnx"]) {
  link(await download("Xenova/all-MiniLM-L6-v2", file), `models/minilm/${file}`);
}
link(join(ZOO, "smollm2-genai"), "models/chat");
link(join(project, "node_modules/@ricky0123/vad-web/dist/silero_vad_legacy.onnx"), "silero.onnx");
const sentence = speak("The weather is cold today, so we will stay at home and read.", 16_000);
writeFileSync(join(site, "speech.bin"), Float32Array.from([...sentence, ...new Float32Array(32_000), ...sentence]));

const PAGE = `
import { env, pipeline } from "@huggingface/transformers";
import { NonRealTimeVAD } from "@ricky0123/vad-web";
Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });

export async function main() {
  const embed = await pipeline("feature-extraction", "minilm");
  const sentences = ["A kiln bakes clay.", "Pottery is fired in a very hot oven.", "The train leaves at noon."];
  const vectors = await embed(sentences, { pooling: "mean", normalize: true });
  const [[, near, far]] = vectors.tolist().map((a, _, all) => all.map((b) => a.reduce((sum, x, i) => sum + x * b[i], 0)));

  const chat = await pipeline("text-generation", "chat", { dtype: "q4" });
  const [{ generated_text }] = await chat([{ role: "user", content: "What is the capital of France?" }], { max_new_tokens: 8, do_sample: false });

  const detector = await NonRealTimeVAD.new({ modelURL: "/silero.onnx" });
  const seconds = [];
  for await (const { start, end } of detector.run(new Float32Array(await (await fetch("/speech.bin")).arrayBuffer()), 16000)) seconds.push((end - start) / 1000);
  return { near, far, reply: generated_text.at(-1).content, seconds };
}`;
buildSync({
  stdin: { contents: PAGE, resolveDir: project },
  bundle: true,
  minify: true,
  format: "esm",
  outfile: join(site, "main.js"),
  logLevel: "error",
});
const script = readFileSync(join(site, "main.js"));
console.log(
  `ok   the page's script is ${(script.length / 1e6).toFixed(2)} MB, or ${(gzipSync(script).length / 1e6).toFixed(2)} gzipped`,
);

for (const browser of ["chromium", "firefox"]) {
  const { error, near, far, reply, seconds } = JSON.parse(shell(".", ...visitOffline(browser, site)));
  assert.equal(error, undefined);
  assert(near > 0.4 && far < 0.2, `the similarities are ${near}, ${far}`);
  assert.match(reply, /^The capital of France is Paris/);
  assert(
    seconds.length === 2 && seconds.every((length: number) => length > 3),
    `it heard speech for ${seconds} seconds`,
  );
  console.log(
    `ok   ${browser}: similarities ${near.toFixed(3)} and ${far.toFixed(3)}; "${reply}"; speech of ${seconds.join(" and ")} s`,
  );
}
