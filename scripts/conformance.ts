/**
 * Runs a folder of cases in ONNX's test layout: CASE/model.onnx and CASE/test_data_set_N/{input,output}_I.pb.
 *
 *   npm run conformance -- DIR [--device NAME] [--only PATTERN] [--shard I/N] [--verbose]
 *
 * It fails if a case fails that expected-failures.json does not list, or if one that it lists passes. A reason there that
 * starts with a device's name and a colon holds for that device alone.
 */

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { inspect, isDeepStrictEqual, parseArgs } from "node:util";
import { requestDevice } from "../src/devices/devices.ts";
import { TensorkilnError } from "../src/error.ts";
import { elementsOf, fetchDataSync, type TensorData } from "../src/graph/data.ts";
import { isFloat } from "../src/graph/dtype.ts";
import { formatType } from "../src/graph/graph.ts";
import { load, type ModelValue, type NamedValues } from "../src/index.ts";
import { modelValueOf } from "../src/program/model-values.ts";
import { isHandle, isSequence, type Operand } from "../src/program/operands.ts";
import type { Device } from "../src/runtime/device.ts";
import { dataOf, fromData, isTensor } from "../src/tensor/tensor.ts";
import EXPECTED_FAILURES from "./expected-failures.json" with { type: "json" };
import { readTestData } from "./test-data.ts";

/** The tolerances of ONNX's own test runner. */
const [RELATIVE, ABSOLUTE] = [1e-3, 1e-7];
/** A GPU sums in another order and may round a fused product twice, which shows where terms cancel. */
const GPU_ABSOLUTE = 1e-5;
const GPUS = ["vulkan", "webgpu"];

interface Outcome {
  /** A crash is an error that is no TensorkilnError, and no list excuses it. */
  readonly status: "passed" | "refused" | "failed" | "crashed";
  readonly detail?: string;
}

function difference(actual: TensorData, expected: TensorData, absolute: number): string | undefined {
  if (formatType(actual) !== formatType(expected)) return `is ${formatType(actual)}, not ${formatType(expected)}`;
  const [got, wanted] = [elementsOf(actual), elementsOf(expected)];
  const close = (a: number, b: number): boolean =>
    Number.isFinite(b) ? Math.abs(a - b) <= absolute + RELATIVE * Math.abs(b) : Object.is(a, b);
  const wrong = wanted.findIndex((b: number | bigint, i: number) =>
    isFloat(expected.dtype) ? !close(Number(got[i]), Number(b)) : got[i] !== b,
  );
  return wrong < 0 ? undefined : `has ${got[wrong]} at ${wrong}, not ${wanted[wrong]}`;
}

/** Fails if a tensor is not where the program ran. */
async function differenceOfValues(actual: ModelValue, expected: Operand, device: Device): Promise<string | undefined> {
  if (isHandle(expected) && isTensor(actual)) {
    if (actual.device !== device.name) throw new Error(`an output is on ${actual.device}`);
    return difference(
      dataOf(await actual.to("reference")),
      fetchDataSync(expected),
      GPUS.includes(device.name) ? GPU_ABSOLUTE : ABSOLUTE,
    );
  }
  if (isSequence(expected) && Array.isArray(actual) && actual.length === expected.length) {
    return (await Promise.all(expected.map((item, i) => differenceOfValues(actual[i], item, device)))).find(Boolean);
  }
  const wanted = modelValueOf(expected, (data) => fromData(data, device));
  return isDeepStrictEqual(actual, wanted) ? undefined : `is ${inspect(actual)}, not ${inspect(wanted)}`;
}

async function runCase(folder: string, device: Device): Promise<Outcome> {
  try {
    using program = await load(join(folder, "model.onnx"), { device: device.name });
    const sets = readdirSync(folder).filter((name) => name.startsWith("test_data_set"));
    if (sets.length === 0) return { status: "failed", detail: "it has no test data" };
    for (const set of sets) {
      const feeds = readTestData(join(folder, set), "input", program.inputs).map((operand, i) => [
        program.inputs[i].name,
        modelValueOf(operand, (data) => fromData(data, device)),
      ]);
      const outputs = await program.run<NamedValues>(Object.fromEntries(feeds));
      for (const [i, expected] of readTestData(join(folder, set), "output", program.outputs).entries()) {
        const detail = await differenceOfValues(outputs[program.outputs[i].name], expected, device);
        if (detail !== undefined) return { status: "failed", detail: `output ${i} ${detail}` };
      }
    }
    return { status: "passed" };
  } catch (error) {
    if (!(error instanceof TensorkilnError)) return { status: "crashed", detail: (error as Error).stack };
    return { status: error.code === "unsupported" ? "refused" : "failed", detail: error.message };
  }
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    device: { type: "string", default: "cpu" },
    only: { type: "string", default: "" },
    shard: { type: "string", default: "1/1" },
    verbose: { type: "boolean", default: false },
  },
});
const [root = ""] = positionals;
const [shard, shards] = values.shard.split("/").map(Number);
const names = (existsSync(root) ? readdirSync(root).sort() : [])
  .filter((name) => new RegExp(values.only).test(name) && existsSync(join(root, name, "model.onnx")))
  .filter((_, at) => (at % shards) + 1 === shard);
if (names.length === 0) {
  console.error(
    `No cases in "${root}".\nUsage: npm run conformance -- DIR [--device NAME] [--only PATTERN] [--shard I/N] [--verbose]`,
  );
  process.exit(2);
}

const device = await requestDevice(values.device);
const others = ["cpu", ...GPUS].filter((name) => name !== (GPUS.includes(device.name) ? device.name : "cpu"));
const reasons = new Map(
  Object.entries<string[]>(EXPECTED_FAILURES)
    .filter(([reason]) => !others.includes(reason.split(":")[0]))
    .flatMap(([reason, cases]) => cases.map((name) => [name, reason] as const)),
);
const counts = { passed: 0, refused: 0, failed: 0, crashed: 0 };
let surprises = 0;
for (const name of names) {
  const { status, detail = "it is listed as an expected failure" } = await runCase(
    join(root, name),
    await requestDevice(device.name),
  );
  const surprising = status === "crashed" || (status === "passed") === reasons.has(name);
  counts[status]++;
  surprises += Number(surprising);
  if (surprising) console.log(`UNEXPECTED ${name} ${status}: ${detail}`);
  else if (values.verbose && status !== "passed")
    console.log(`expected ${name} ${status}: ${detail} (${reasons.get(name)})`);
}
const summary = Object.entries(counts).map(([status, count]) => `${count} ${status}`);
console.log(`${names.length} cases on ${device.name}: ${summary.join(", ")}; ${surprises} unexpected`);
process.exitCode = surprises === 0 ? 0 : 1;
