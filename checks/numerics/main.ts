/** `npm run check:numerics -- [DEVICE...]`: the values and gradients of `cases.ts`, in both precisions, against PyTorch's in float64. */

import * as tk from "tensorkiln";
import { CPU_DEVICES } from "../../test/devices.ts";
import { askPython } from "../python.ts";
import { CASES, type Case } from "./cases.ts";

interface Answer {
  readonly shape: number[];
  readonly values: string[];
  readonly gradients: string[][] | null;
}

/** Of the greatest element, for a condition number of 1. */
const TOLERANCES = { float32: 4e-6, float64: 1e-13 } as const;

const numbersIn = async (x: tk.Tensor): Promise<number[]> =>
  Array.from<number | bigint, number>(await x.data(), Number);

const questions = CASES.map(({ torch, inputs }) => ({
  torch,
  mayFail: false,
  inputs: inputs.map((x) => ({ dtype: "float64", shape: x.shape, values: [...x.dataSync()] })),
}));
const { version, answers } = askPython<{ version: string; answers: Answer[] }>(
  new URL("../pytorch_oracle.py", import.meta.url),
  questions,
);

async function problemsOf(
  { run, condition, gradientCondition }: Case,
  inputs: tk.Tensor[],
  { shape, values, gradients }: Answer,
): Promise<string[]> {
  const differs = async (what: string, x: tk.Tensor, spelt: readonly string[]): Promise<string[]> => {
    const [actual, expected] = [await numbersIn(x), spelt.map(Number)];
    const bound =
      TOLERANCES[inputs[0].dtype as "float32"] *
      (what === "the result" ? condition : gradientCondition) *
      expected.reduce((a, b) => Math.max(a, Math.abs(b)), 0.01);
    const at = expected.findIndex((value, i) => !(Math.abs(actual[i] - value) <= bound));
    return at < 0 ? [] : [`${what} has ${actual[at]} for ${expected[at]} at ${at}`];
  };
  const result = run(...inputs);
  const problems = await differs("the result", result, values);
  if (String(result.shape) !== String(shape)) return [`the shape is [${result.shape}], not [${shape}]`];
  if (gradients === null) return problems;
  const weights = tk.tensor(
    values.map((_, i) => Math.cos(i + 1)),
    { shape, dtype: result.dtype },
  );
  for (const [i, gradient] of tk
    .vjp(run, ...inputs)[1](weights)
    .entries())
    problems.push(...(await differs(`gradient ${i}`, gradient, gradients[i])));
  return problems;
}

for (const device of process.argv.length > 2 ? process.argv.slice(2) : CPU_DEVICES) {
  await tk.useDevice(device);
  for (const dtype of ["float32", "float64"] as const) {
    let [failures, refusals] = [0, 0];
    for (const [i, given] of CASES.entries()) {
      const inputs = questions[i].inputs.map(({ values, shape }) => tk.tensor(values, { shape, dtype }));
      const problems = await problemsOf(given, inputs, answers[i]).catch((error) => {
        if (error.code !== "unsupported" || CPU_DEVICES.includes(device)) return [String(error.stack)];
        refusals++;
        return [];
      });
      if (problems.length === 0) continue;
      console.error(`${device}, ${dtype}: ${given.name}: ${problems.join("; ")}`);
      failures++;
      process.exitCode = 1;
    }
    console.log(
      `${device}, ${dtype}: ${CASES.length - failures - refusals} of ${CASES.length} cases agree with PyTorch ${version}, and ${refusals} are refused`,
    );
  }
}
