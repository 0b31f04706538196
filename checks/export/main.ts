/**
 * `npm run check:export -- [--fuzz 2000] [--seed 0] [--only-fuzz]`: programs that are saved as ONNX pass its checker, and give our
 * results in onnxruntime-node. They are the examples' programs, every operation of the catalogue, and random graphs.
 */

import { join } from "node:path";
import { parseArgs } from "node:util";
import * as ort from "onnxruntime-node";
import * as tk from "tensorkiln";
import { loadLlama } from "../../examples/llama-model.ts";
import { Builder } from "../../src/graph/builder.ts";
import { elementsOf, fromStorage, storageOf, type TensorData } from "../../src/graph/data.ts";
import { Replay } from "../../src/graph/replay.ts";
import * as sz from "../../src/graph/size.ts";
import { saveOnnx } from "../../src/program/onnx-file-node.ts";
import { sampleTensor } from "../../src/program/samples.ts";
import { dataOf } from "../../src/tensor/tensor.ts";
import { encodeGraph } from "../../src/tensor/traced/encode.ts";
import { inputTypes } from "../../src/tensor/traced/format.ts";
import { Random } from "../../test/random.ts";
import { difference, within } from "../../test/runtime/compare.ts";
import { expectationsOf } from "../../test/runtime/fuzz/check.ts";
import { generate } from "../../test/runtime/fuzz/generate.ts";
import { CATALOGUE, draw, drawSizes, toTensors } from "../../test/tensor/catalogue.ts";
import { scratch, shell } from "../project.ts";
import { askPython } from "../python.ts";

const { values: options } = parseArgs({
  options: {
    fuzz: { type: "string", default: "2000" },
    seed: { type: "string", default: "0" },
    "only-fuzz": { type: "boolean" },
  },
});

interface Call {
  readonly feeds: Readonly<Record<string, TensorData>>;
  /** Each result, and by how much it may differ. */
  readonly expected: readonly (readonly [TensorData, number])[];
}

const saved = new Map<string, string>();
const tally = { agree: 0, refused: 0, "not run by ONNX Runtime": 0, wrong: 0 };

function fail(name: string, problem: string): void {
  console.error(`${name}: ${problem}`);
  tally.wrong++;
}

/** ONNX Runtime lacks many operators for some dtypes, and its JavaScript API lacks bfloat16. */
const LACK =
  /Could not find an implementation|not (yet )?(supported|implemented)|unsupported (tensor )?(data )?type|bfloat16/i;

async function compare(name: string, save: (path: string) => Promise<unknown>, calls: readonly Call[]): Promise<void> {
  const path = join(scratch, `${saved.size}.onnx`);
  try {
    await save(path);
    saved.set(path, name);
    const session = await ort.InferenceSession.create(path, {
      intraOpNumThreads: 1,
      logSeverityLevel: 4,
      graphOptimizationLevel: "disabled",
    });
    for (const { feeds, expected } of calls) {
      const given = Object.entries(feeds).map(([input, x]) => [
        input,
        new ort.Tensor(x.dtype as "float32", storageOf(x).slice() as Float32Array, x.shape),
      ]);
      const results = await session.run(Object.fromEntries(given));
      for (const [i, [wanted, tolerance]] of expected.entries()) {
        const { type, dims, data } = results[session.outputNames[i]];
        const problem = difference(
          fromStorage(type as "float32", dims, data as Float32Array),
          wanted,
          within(tolerance),
        );
        if (problem) return fail(name, `output ${i}: ${problem}`);
      }
    }
    await session.release();
    tally.agree++;
  } catch (error) {
    if (error instanceof tk.TensorkilnError && error.code === "unsupported") tally.refused++;
    else if (LACK.test(String(error))) tally["not run by ONNX Runtime"]++;
    else fail(name, String(error));
  }
}

async function compareProgram(
  name: string,
  program: tk.Program,
  calls: readonly tk.NamedTensors[],
  share = 1e-4,
): Promise<void> {
  const outcomes = calls.map((feeds): Call => {
    const results = Object.values(program.runSync(feeds)).map((x) => dataOf(x, name));
    const greatest = (x: TensorData): number =>
      Array.from<number | bigint, number>(elementsOf(x), Number)
        .filter(Number.isFinite)
        .reduce((a, b) => Math.max(a, Math.abs(b)), 1);
    return {
      feeds: Object.fromEntries(Object.entries(feeds).map(([input, x]) => [input, dataOf(x, name)])),
      expected: results.map((x) => [x, share * greatest(x)]),
    };
  });
  await compare(name, (path) => program.save(path), outcomes);
}

function finish(what: string): void {
  console.log(
    `${what}: ${Object.entries(tally)
      .map(([outcome, count]) => `${count} ${outcome}`)
      .join(", ")}`,
  );
  if (tally.wrong > 0) process.exitCode = 1;
  for (const outcome of Object.keys(tally)) Reflect.set(tally, outcome, 0);
}

async function examples(): Promise<void> {
  const file = join(scratch, "example.tkp");
  const run = (example: string, ...args: string[]): Promise<tk.Program> => {
    shell(".", "npx", "tsx", `examples/${example}.ts`, ...args, file);
    return tk.load(file);
  };
  const noise = (...shape: number[]): tk.Tensor =>
    tk.tensor(elementsOf(sampleTensor("float32", shape)) as Float32Array, { shape });
  const tokens = (...ids: number[]): tk.Tensor => tk.tensor([ids], { dtype: "int64" });
  await compareProgram("gru", await run("gru"), [{ inputs: noise(24, 5, 2) }, { inputs: noise(3, 1, 2) }]);
  await compareProgram("graph-network", await run("graph-network"), [{ own: noise(1200, 8) }]);
  const panorama = await run("panorama", "--width", "64", "--output", join(scratch, "panorama.png"), "--save");
  // A pixel is rounded to a whole number.
  await compareProgram("panorama", panorama, [{ faces: noise(6, 512, 512, 3).add(1).mul(120) }], 1 / 200);
  const sentence = {
    input_ids: tokens(101, 7540, 2003, 5726, 102),
    attention_mask: tokens(1, 1, 1, 1, 1),
    token_type_ids: tokens(0, 0, 0, 0, 0),
  };
  await compareProgram("fine-tune", await run("fine-tune", "--steps", "5", "--output"), [sentence]);
  const texts = [
    [504, 3575, 282, 4649, 314],
    [1, 4093],
  ].map((ids) => ({ text: tk.tensor(Int32Array.from(ids)) }));
  await compareProgram("llama", (await loadLlama()).model.traced(), texts, 0);
  // All of these must run there.
  if (tally.agree < 5) process.exitCode = 1;
  finish("The examples");
}

async function operations(): Promise<void> {
  const random = new Random(3);
  for (const [name, entry] of Object.entries(CATALOGUE)) {
    const draws = [0, 1].map(() => draw(entry, random, drawSizes(random, 2, 5), "float32"));
    const specs = Object.fromEntries(draws[0].map(({ dtype, declared }, i) => [`x${i}`, { dtype, shape: declared }]));
    const program = tk.trace((inputs) => ({ y: entry.run(...Object.values(inputs)) }), specs);
    await compareProgram(
      name,
      program,
      draws.map((samples) => Object.fromEntries(toTensors(samples).map((x, i) => [`x${i}`, x]))),
    );
  }
  finish("The operations");
}

if (!options["only-fuzz"]) {
  await examples();
  await operations();
}

const first = Number(options.seed);
for (let seed = first; seed < first + Number(options.fuzz); seed++) {
  const sample = generate(seed, [60, 300, 2000][seed % 3]);
  const { graph, tolerances } = sample;
  const inputs = graph.inputs.map(({ dtype, shape }, i) => ({
    name: `x${i}`,
    dtype,
    shape: shape.map((size) => (typeof size === "number" ? size : (sz.nameOf(size) ?? null))),
  }));
  // A saved program declares no formula for an axis, so those are checked instead.
  const g = new Builder();
  const given = inputTypes(inputs).map((type, i) =>
    g.conform(g.input(type), graph.inputs[i].shape, () => "another shape"),
  );
  const checked = g.finish(new Replay(g).graph(graph, given));
  const calls = expectationsOf(sample).flatMap((results, i): Call | [] =>
    typeof results === "string"
      ? []
      : {
          feeds: Object.fromEntries(sample.calls[i].inputs.map((x, position) => [`x${position}`, x])),
          expected: results.map((x, position) => [x, tolerances.get(graph.outputs[position]) ?? 0]),
        },
  );
  await compare(
    `seed ${seed}`,
    (path) =>
      saveOnnx(
        path,
        encodeGraph(
          checked,
          inputs,
          graph.outputs.map((_, i) => `y${i}`),
        ),
      ),
    calls,
  );
}
finish("Random graphs");

const complaints = Object.entries(
  askPython<Record<string, string>>(new URL("onnx_checker.py", import.meta.url), [...saved.keys()]),
);
for (const [path, complaint] of complaints) console.error(`${saved.get(path)}: ${complaint}`);
console.log(`ONNX's checker passes ${saved.size - complaints.length} of ${saved.size} files`);
if (complaints.length > 0) process.exitCode = 1;
