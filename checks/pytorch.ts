/**
 * `npm run check:pytorch`: every operation of the catalogue and its gradients against PyTorch, on each CPU device, for
 * ordinary inputs and at the edges.
 */

import * as tk from "tensorkiln";
import { CPU_DEVICES } from "../test/devices.ts";
import { Random } from "../test/random.ts";
import { CATALOGUE, draw, drawSizes, type Entry, type Sample, toTensors } from "../test/tensor/catalogue.ts";
import { askPython } from "./python.ts";
import { drawAtEdge, type Edge, edgesOf, hasOwnTieRule } from "./pytorch-edges.ts";

interface Case {
  readonly name: string;
  readonly entry: Entry;
  readonly edge?: Edge;
  readonly inputs: readonly Sample[];
}

/** Numbers are spelt out, since JSON has no NaN, no infinities and no -0. */
interface Answer {
  readonly shape: number[];
  readonly values: string[];
  readonly gradients: string[][] | null;
}

const DRAWS = 3;
/** Both sides compute in float64, but for float32 ranges and for PyTorch's float32 sixth in hardsigmoid. */
const TOLERANCE = 2e-7;

const [random, edgeRandom] = [new Random(1), new Random(2)];
const drawn = Object.entries(CATALOGUE).flatMap(([name, entry]): Case[] => [
  ...Array.from({ length: DRAWS }, () => ({
    name,
    entry,
    inputs: draw(entry, random, drawSizes(random, 1, 6), "float64"),
  })),
  ...edgesOf(name).map((edge) => ({ name, entry, edge, inputs: drawAtEdge(entry, edge, edgeRandom) })),
]);
const spell = (value: number): string => (Object.is(value, -0) ? "-0" : String(value));
const { version, answers } = askPython<{ version: string; answers: (Answer | null)[] }>(
  new URL("pytorch_oracle.py", import.meta.url),
  drawn.map(({ entry, edge, inputs }) => ({
    torch: entry.torch,
    mayFail: edge !== undefined,
    inputs: inputs.map((sample) => ({ ...sample, values: sample.values.map(spell) })),
  })),
);
// PyTorch refuses some edges, such as the maximum of nothing.
const cases = drawn.flatMap((drawing, i) => (answers[i] ? { ...drawing, answer: answers[i] } : []));

/** The first element that differs. Where PyTorch's gradient is NaN, any is as good. */
function difference(what: string, tensor: tk.Tensor, spelt: readonly string[]): string[] {
  const [values, expected] = [Array.from<number | bigint, number>(tensor.dataSync(), Number), spelt.map(Number)];
  if (values.length !== expected.length) return [`the length of ${what}`];
  const agrees = (value: number, target: number): boolean => {
    if (Number.isNaN(target)) return Number.isNaN(value) || what !== "the values";
    return Number.isFinite(target) ? Math.abs(value - target) <= TOLERANCE * (1 + Math.abs(target)) : value === target;
  };
  const at = values.findIndex((value, i) => !agrees(value, expected[i]));
  return at < 0 ? [] : [`${what}, with ${values[at]} for ${expected[at]} at ${at}`];
}

/** What differs from PyTorch's answer. */
function differences(
  { name, entry: { run }, edge, inputs: samples }: Case,
  { shape, values, gradients }: Answer,
): string[] {
  const inputs = toTensors(samples);
  const [result, pullback] = tk.vjp(run, ...inputs);
  if (String(result.shape) !== String(shape)) return [`the shape [${result.shape}], not [${shape}]`];
  const found = difference("the values", run(...inputs), values);
  // NaN has no derivative.
  if (gradients === null || values.includes("NaN") || (edge && hasOwnTieRule(name))) return found;
  const weights = tk
    .arange(1, values.length + 1, { dtype: "float64" })
    .cos()
    .reshape(shape);
  const ours = pullback(weights).filter(({ dtype }) => dtype === "float64");
  return [...found, ...ours.flatMap((gradient, i) => difference(`gradient ${i}`, gradient, gradients[i]))];
}

for (const device of CPU_DEVICES) {
  await tk.useDevice(device);
  const failures = cases.flatMap(({ answer, ...given }) => {
    const { name, edge, inputs } = given;
    const label = `${device}: ${name} of ${inputs.map(({ shape }) => `[${shape}]`).join(" ")}${edge ? ` (${edge})` : ""}`;
    try {
      const found = differences(given, answer);
      return found.length > 0 ? `${label} differs in ${found.join(" and ")}` : [];
    } catch (error) {
      return `${label} throws ${error}`;
    }
  });
  for (const failure of failures) console.error(failure);
  const differentiated = cases.filter(({ answer }) => answer.gradients).length;
  const tally = `${cases.length - failures.length} of ${cases.length} cases agree with PyTorch ${version}`;
  console.log(`${device}: ${tally}; ${differentiated} have gradients`);
  if (failures.length > 0) process.exitCode = 1;
}
