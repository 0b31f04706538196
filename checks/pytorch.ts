/** `npm run check:pytorch`: every operation of the catalogue and its gradients against PyTorch, on each CPU device. */

import * as tk from "tensorkiln";
import { CPU_DEVICES } from "../test/devices.ts";
import { Random } from "../test/random.ts";
import { CATALOGUE, draw, drawSizes, type Entry, toTensors } from "../test/tensor/catalogue.ts";
import { askPython } from "./python.ts";

interface Answer {
  readonly shape: number[];
  readonly values: number[];
  readonly gradients: number[][] | null;
}

const DRAWS = 3;
/** Both sides compute in float64, but for float32 ranges and for PyTorch's float32 sixth in hardsigmoid. */
const TOLERANCE = 2e-7;

const random = new Random(1);
const cases = Object.entries(CATALOGUE).flatMap(([name, entry]) =>
  Array.from({ length: DRAWS }, () => ({
    name,
    entry,
    inputs: draw(entry, random, drawSizes(random, 1, 6), "float64"),
  })),
);
const { version, answers } = askPython<{ version: string; answers: Answer[] }>(
  new URL("pytorch_oracle.py", import.meta.url),
  cases.map(({ entry, inputs }) => ({ torch: entry.torch, inputs })),
);

function agrees(tensor: tk.Tensor, expected: readonly number[]): boolean {
  const values = Array.from<number | bigint, number>(tensor.dataSync(), Number);
  const near = (value: number, i: number): boolean =>
    Math.abs(value - expected[i]) <= TOLERANCE * (1 + Math.abs(expected[i]));
  return values.length === expected.length && values.every(near);
}

/** What differs from PyTorch's answer. */
function differences({ run }: Entry, inputs: tk.Tensor[], { shape, values, gradients }: Answer): string[] {
  const [result, pullback] = tk.vjp(run, ...inputs);
  if (String(result.shape) !== String(shape)) return [`the shape [${result.shape}], not [${shape}]`];
  const found = agrees(run(...inputs), values) ? [] : ["the values"];
  if (gradients === null) return found;
  const weights = tk
    .arange(1, values.length + 1, { dtype: "float64" })
    .cos()
    .reshape(shape);
  const ours = pullback(weights).filter(({ dtype }) => dtype === "float64");
  return [...found, ...ours.flatMap((gradient, i) => (agrees(gradient, gradients[i]) ? [] : `gradient ${i}`))];
}

for (const device of CPU_DEVICES) {
  await tk.useDevice(device);
  const failures = cases.flatMap(({ name, entry, inputs }, i) => {
    const label = `${device}: ${name} of ${inputs.map(({ shape }) => `[${shape}]`).join(" ")}`;
    try {
      const found = differences(entry, toTensors(inputs), answers[i]);
      return found.length > 0 ? `${label} differs in ${found.join(" and ")}` : [];
    } catch (error) {
      return `${label} throws ${error}`;
    }
  });
  for (const failure of failures) console.error(failure);
  const differentiated = answers.filter(({ gradients }) => gradients).length;
  const tally = `${cases.length - failures.length} of ${cases.length} cases agree with PyTorch ${version}`;
  console.log(`${device}: ${tally}; ${differentiated} have gradients`);
  if (failures.length > 0) process.exitCode = 1;
}
