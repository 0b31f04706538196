/** `npm run check:models`: real models agree with onnxruntime-node on both compiled devices. It needs the hub. */

import assert from "node:assert/strict";
import * as peer from "onnxruntime-node";
import * as ours from "tensorkiln/ort";
import { relativeError } from "../bench/agreement.ts";
import { images, LINES, MODELS, type PlainTensor, sentences, type Tensors } from "../bench/models.ts";

const TOLERANCE = 1e-4;
const devices = process.argv.length > 2 ? process.argv.slice(2) : ["native", "wasm"];

interface Case {
  readonly model: keyof typeof MODELS;
  readonly calls: readonly Tensors[];
  /** Guards against agreeing on an output that shows nothing. */
  readonly isTelling?: (output: PlainTensor) => boolean;
}

/** The sizes are no multiple of a tile. Detection needs multiples of 32, so its innermost maps have odd sizes. */
const CASES: readonly Case[] = [
  {
    model: "minilm",
    calls: [sentences(1, 7), sentences(1, 131), sentences(3, 37, (row) => 37 - 11 * row), sentences(5, 13)],
  },
  {
    model: "detection",
    calls: [
      await images([LINES], 160, 352),
      await images([LINES], 416, 544),
      await images([LINES, [LINES[1]]], 96, 224),
    ],
    isTelling: ({ data }) =>
      (data as Float32Array).filter((probability) => probability > 0.5).length > data.length / 100,
  },
  {
    model: "recognition",
    calls: [
      await images([[LINES[0]]], 48, 323),
      await images([[LINES[2]]], 48, 517),
      await images(
        LINES.map((line) => [line]),
        48,
        210,
      ),
    ],
  },
];

async function runAll(
  ort: Pick<typeof ours, "InferenceSession" | "Tensor">,
  { model, calls }: Case,
  provider: string,
  threads: number,
): Promise<Tensors[]> {
  const options = { executionProviders: [provider], intraOpNumThreads: threads };
  const session = await ort.InferenceSession.create(await MODELS[model](), options);
  const outputs: Tensors[] = [];
  for (const call of calls) {
    const feeds = Object.entries(call).map(([name, { type, data, dims }]) => [name, new ort.Tensor(type, data, dims)]);
    outputs.push((await session.run(Object.fromEntries(feeds))) as Tensors);
  }
  await session.release();
  return outputs;
}

for (const testCase of CASES) {
  const { model, calls, isTelling = () => true } = testCase;
  const expected = await runAll(peer, testCase, "cpu", 1);
  assert(
    expected.flatMap(Object.values).every(isTelling),
    `${model} finds no text in the images; is a font installed?`,
  );
  for (const device of devices) {
    const [single, double] = [await runAll(ours, testCase, device, 1), await runAll(ours, testCase, device, 2)];
    for (const [i, call] of calls.entries()) {
      const errors = [single, double].map((outputs) => relativeError(outputs[i], expected[i]));
      const reproducible = relativeError(double[i], single[i]) === 0;
      const passed = errors.every((error) => error < TOLERANCE) && reproducible;
      const figures = `relative error ${errors.map((error) => error.toExponential(1)).join(" and ")} on 1 and 2 threads`;
      const size = Object.values(call)[0].dims.join("×");
      console.log(
        `${passed ? "ok  " : "FAIL"} ${model} ${size} on ${device}: ${figures}${reproducible ? "" : ", which differ"}`,
      );
      if (!passed) process.exitCode = 1;
    }
  }
}
