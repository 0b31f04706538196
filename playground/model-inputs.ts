/** The arguments that are made up for a dropped model. */

import { fromElements, type TensorData } from "../src/graph/data.ts";
import { integerRange, isBigInt, isFloat } from "../src/graph/dtype.ts";
import type { SourceValue } from "../src/graph/source.ts";
import { sampleTensor } from "../src/program/samples.ts";
import { completeShapes } from "../src/program/signature.ts";
import type { ModelSource } from "./messages.ts";
import { refuse } from "./program.ts";

/** Whether a guess is unlikely to suit: it has an open axis, or is one integer, such as a sample rate. */
export const needsSetting = ({ dtype = "float32", shape }: SourceValue): boolean =>
  shape === undefined || shape.some((size) => typeof size !== "number") || (shape.length === 0 && !isFloat(dtype));

/** An axis that no setting gives has size 1, as on the command line. */
export function argumentsFor(inputs: readonly SourceValue[], settings: ModelSource["settings"]): TensorData[] {
  const shapes = new Map<string, number[]>();
  for (const { name } of inputs) {
    const text = settings.get(name)?.shape.trim();
    if (!text) continue;
    if (!/^\[?[\d\sx×,]*\]?$/i.test(text)) refuse(`the shape of "${name}" must be sizes, as in 1×128, and not ${text}`);
    shapes.set(name, (text.match(/\d+/g) ?? []).map(Number));
  }
  return completeShapes(inputs, shapes, 1).map((shape, i) => {
    const { name, dtype = "float32" } = inputs[i];
    const sample = sampleTensor(dtype, shape);
    const text = settings.get(name)?.fill.trim();
    if (!text) return sample;
    const value = Number(text);
    const [least, greatest] = isFloat(dtype) ? [-Infinity, Infinity] : integerRange(dtype);
    const fits = value >= least && value <= greatest && (isFloat(dtype) || Number.isSafeInteger(value));
    if (!fits) refuse(`the value of "${name}" must be a number that ${dtype} can hold, and not ${text}`);
    const element = fromElements(dtype, [], [isBigInt(dtype) ? BigInt(value) : value]).bytes;
    return { dtype, shape, bytes: sample.bytes.map((_, at) => element[at % element.length]) };
  });
}
