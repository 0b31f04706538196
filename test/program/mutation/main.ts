/**
 * Damages files, loads them, and runs the models that still load, with guard pages around native buffers.
 *
 *     npm run fuzz:files -- [--format onnx|tkp|safetensors|npy]... [--seed FIRST] [--count 20000] [--cases DIR] [--keep FILE]
 *
 * `--cases` takes the ONNX models from a folder in ONNX's test layout. `--keep` saves the last damaged file. The trials
 * run in a child process, so that a signal or a hang is reported with its seed like any other fault.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { TensorkilnError } from "../../../src/error.ts";
import { parseTensorProto } from "../../../src/onnx/tensor.ts";
import { defaultDevice } from "../../../src/tensor/defaults.ts";
import { fromData } from "../../../src/tensor/tensor.ts";
import { FORMATS, type Format } from "./mutate.ts";
import { damaged, type Original, originalsOf, trial } from "./trial.ts";

const HANG_MS = 30_000;
const HEAP_MEGABYTES = 1024;
/** Larger models only take longer. */
const MAX_MODEL_BYTES = 20_000;

const { values } = parseArgs({
  options: {
    format: { type: "string", multiple: true, default: FORMATS },
    seed: { type: "string", default: String(Date.now() % 1e9) },
    count: { type: "string", default: "20000" },
    cases: { type: "string" },
    keep: { type: "string" },
    child: { type: "boolean" },
  },
});
const [first, end] = [Number(values.seed), Number(values.seed) + Number(values.count)];

function casesIn(folder: string): Original[] {
  return readdirSync(folder).flatMap((name) => {
    const [model, data] = [join(folder, name, "model.onnx"), join(folder, name, "test_data_set_0")];
    if (!existsSync(model) || !existsSync(data)) return [];
    const count = readdirSync(data).filter((file) => file.startsWith("input_")).length;
    const input = (i: number): Uint8Array => readFileSync(join(data, `input_${i}.pb`));
    try {
      const file = readFileSync(model);
      const inputs = Array.from({ length: count }, (_, i) =>
        fromData(parseTensorProto(input(i)).data, defaultDevice()),
      );
      return file.length > MAX_MODEL_BYTES ? [] : { file, inputs };
    } catch (error) {
      // Its inputs are strings or sequences.
      if (error instanceof TensorkilnError) return [];
      throw error;
    }
  });
}

/** Writes one line for each seed: its ending, or its fault. */
async function runTrials(format: Format): Promise<void> {
  const originals = format === "onnx" && values.cases ? casesIn(values.cases) : await originalsOf(format);
  for (let seed = first; seed < end; seed++) {
    const sample = damaged(format, originals, seed);
    if (values.keep) writeFileSync(values.keep, sample.file);
    const line = await trial(format, sample).then(
      (ending) => ({ ending }),
      (error: Error) => ({ ending: "FAULT", detail: error.stack }),
    );
    writeSync(process.stdout.fd, `${JSON.stringify(line)}\n`);
  }
}

/** Counts the endings. After a signal or a hang, another child goes on from the next seed. */
async function supervise(format: Format): Promise<Map<string, number>> {
  const endings = new Map<string, number>();
  let seed = first;
  const note = ({ ending, detail }: { ending: string; detail?: string }): void => {
    if (detail) console.log(`--format ${format} --seed ${seed} --count 1: ${detail}`);
    endings.set(ending, (endings.get(ending) ?? 0) + 1);
    seed++;
  };
  while (seed < end) {
    const options = { format, seed, count: end - seed, cases: values.cases, keep: values.keep };
    const args = Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`));
    const child = spawn(
      process.execPath,
      [...process.execArgv, `--max-old-space-size=${HEAP_MEGABYTES}`, process.argv[1], "--child", ...args],
      { stdio: ["ignore", "pipe", "inherit"], env: { ...process.env, TENSORKILN_GUARD_PAGES: "1" } },
    );
    const closed = once(child, "close");
    const watchdog = setTimeout(() => child.kill("SIGKILL"), HANG_MS);
    for await (const line of createInterface({ input: child.stdout })) {
      note(JSON.parse(line));
      watchdog.refresh();
    }
    const [status, signal] = await closed;
    clearTimeout(watchdog);
    if (seed < end) note({ ending: "FAULT", detail: child.killed ? "it hung" : `it ended with ${signal ?? status}` });
  }
  return endings;
}

for (const format of values.format as Format[]) {
  if (!FORMATS.includes(format)) throw new Error(`the formats are ${FORMATS.join(", ")}, not ${format}`);
  if (values.child) {
    await runTrials(format);
    continue;
  }
  const endings = await supervise(format);
  const summary = [...endings].sort(([, a], [, b]) => b - a).map(([ending, count]) => `${count} ${ending}`);
  console.log(`${format}, ${end - first} files from seed ${first}: ${summary.join(", ")}`);
  if (endings.has("FAULT")) process.exitCode = 1;
}
