/** `npm run check:docs`: the samples in the README and in docs/ type-check, and run against dist/. Build first. */

import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { transformSync } from "esbuild";
import * as tk from "tensorkiln";
import { fetchModel } from "../../examples/minilm.ts";
import manifest from "../../package.json" with { type: "json" };
import { node, writeModel } from "../../test/onnx/write.ts";
import { scratch, shell } from "../project.ts";
import { type Sample, samplesOf } from "./samples.ts";

const IMPORT = 'import * as tk from "tensorkiln";';

const matrix = ["float32", ["rows", "columns"]] as const;
const FILES = {
  "model.onnx": writeModel({ inputs: { x: matrix }, outputs: { y: matrix }, nodes: [node("Softmax", ["x"], "y")] }),
  "x.npy": tk.encodeNpy(tk.ones([2, 2])),
};
const { model: minilm } = await fetchModel();

/** Gives the sample's folder. */
function prepare(page: string, { line, source }: Sample): string {
  const folder = join(scratch, `${basename(page, ".md")}-${line}`);
  mkdirSync(folder);
  for (const [name, bytes] of Object.entries(FILES)) writeFileSync(join(folder, name), bytes);
  symlinkSync(minilm, join(folder, "minilm.onnx"));
  // An import may come last, where it moves no line.
  writeFileSync(join(folder, "sample.mts"), [...source, source.includes(IMPORT) ? "" : IMPORT].join("\n"));
  return folder;
}

function run({ source, commands, outputs }: Sample, folder: string): void {
  const printed: string[] = [];
  if (source.length > 0) {
    const typed = readFileSync(join(folder, "sample.mts"), "utf8");
    const { code } = transformSync(typed, {
      loader: "ts",
      target: "node20.19",
      sourcemap: "inline",
      sourcefile: "sample.mts",
    });
    writeFileSync(join(folder, "sample.mjs"), code);
    printed.push(shell(folder, process.execPath, "--enable-source-maps", "sample.mjs"));
  }
  for (const command of commands)
    printed.push(shell(folder, "sh", "-c", `"$0" "$1" ${command}`, process.execPath, resolve(manifest.bin.tensorkiln)));
  const all = printed.join("");
  for (const output of outputs) assert(`\n${all}`.includes(`\n${output}\n`), `it printed\n${all}and not\n${output}`);
}

// Through the link, the samples meet the package's exports as a user's project does.
mkdirSync(join(scratch, "node_modules"));
symlinkSync(resolve("."), join(scratch, "node_modules/tensorkiln"));
symlinkSync(resolve("node_modules/@types"), join(scratch, "node_modules/@types"));

const pages = ["README.md", ...readdirSync("docs").flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []))];
const samples = pages.flatMap((page) =>
  samplesOf(page, readFileSync(page, "utf8")).map((sample) => ({ page, sample, folder: prepare(page, sample) })),
);

function attempt(name: string, act: () => void): void {
  try {
    act();
    console.log(`ok   ${name}`);
  } catch (error) {
    const { message, stdout = "" } = error as Error & { stdout?: string };
    console.log(`FAIL ${name}\n${stdout}${message}`);
    process.exitCode = 1;
  }
}

const compilerOptions = { strict: true, module: "nodenext", types: ["node"], skipLibCheck: true, noEmit: true };
writeFileSync(join(scratch, "tsconfig.json"), JSON.stringify({ compilerOptions }));
attempt("the types of all samples", () => shell(scratch, resolve("node_modules/.bin/tsc")));

for (const { page, sample, folder } of samples) {
  if (sample.excuse) console.log(`skip ${page}:${sample.line}: ${sample.excuse}`);
  else attempt(`${page}:${sample.line}`, () => run(sample, folder));
}
