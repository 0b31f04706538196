/** A source graph that has been checked, and parted into its weights and the outline that the compiler sees. */

import { TensorkilnError } from "../error.ts";
import { type Constant, MAX_READABLE_ELEMENTS, seal } from "../graph/constant.ts";
import { countOf, type TensorData } from "../graph/data.ts";
import type { Declarations } from "../graph/declarations.ts";
import type { SourceGraph, SourceValue } from "../graph/source.ts";
import { RUN_KEYS } from "../onnx/run-keys.ts";
import type { Lack } from "../onnx/support.ts";
import { HostWeight } from "../runtime/weight.ts";
import type { Stages } from "../stages.ts";
import { graphOf, type Outline } from "./compiling/outline.ts";

export interface Signature {
  readonly inputs: readonly SourceValue[];
  readonly outputs: readonly SourceValue[];
  /** Whether it draws random numbers. It then takes a run's keys as one more input, after its own. */
  readonly takesKeys: boolean;
}

/** All of a model but its tensors, as plain data. */
export interface Description extends Signature, Pick<Outline, "text"> {
  /** In its nested graphs and functions too. */
  readonly nodeCount: number;
  /** Whether it can run only a step at a time. */
  readonly needsHost: boolean;
  readonly lacks: readonly Lack[];
}

export interface Model extends Omit<Description, "text"> {
  readonly outline: Outline;
  /** Beside the outline's constants. */
  readonly weights: readonly HostWeight[];
  /** Whether an awaited run tunes each variant that the cache has no tuned image of. */
  readonly tunes?: boolean;
}

export interface SpeedOptions {
  /** Whether to time other tilings of the heavy products at the first awaited run, for up to ten seconds, and keep the best in the cache. */
  readonly tune?: boolean;
  /** Whether a GPU may round the factors of float32 products to float16, so as to use its matrix units. */
  readonly roundProducts?: boolean;
}

export function withSpeedOptions(model: Model, { tune = false, roundProducts = false }: SpeedOptions): Model {
  if (typeof tune !== "boolean" || typeof roundProducts !== "boolean")
    throw new TensorkilnError("argument", "tune and roundProducts must each be true or false");
  return { ...model, tunes: tune, outline: { ...model.outline, roundsProducts: roundProducts } };
}

/** Smaller weights hold too few whole pages to be worth taking back. */
const MIN_RECLAIMED_BYTES = 64 * 1024;

/** Whether the compiler is kept from a tensor's elements. */
export const isLarge = ({ shape }: Pick<TensorData, "shape">): boolean => countOf(shape) > MAX_READABLE_ELEMENTS;

export const declarationsOf = ({ inputs, takesKeys }: Signature): Declarations => [
  ...inputs.map(({ shape }) => shape),
  ...(takesKeys ? [RUN_KEYS.shape] : []),
];

/** `tensors` are by the positions in the description's text. If `isOurs`, nothing else may reach their bytes afterward. */
export function* assembleModel(
  { text, ...rest }: Description,
  tensors: readonly TensorData[],
  isOurs: boolean,
): Stages<Model> {
  const constants: Constant[] = [];
  for (const [number, data] of tensors.entries()) {
    constants.push(isLarge(data) ? seal(data, number) : data);
    if (isLarge(data)) yield;
  }
  const shared = overlapping(tensors);
  const weights = tensors.map(
    (data) => new HostWeight(data, isOurs && data.bytes.length >= MIN_RECLAIMED_BYTES && !shared.has(data)),
  );
  return { ...rest, outline: { text, constants, declared: declarationsOf(rest) }, weights };
}

/** Refuses a model whose outputs need anything that is not supported, with the whole list. */
export function requireSupported<Checked extends Pick<Description, "lacks" | "outputs">>(model: Checked): Checked {
  const lacks = model.lacks.filter(({ outputs }) => model.outputs.some(({ name }) => outputs.includes(name)));
  if (lacks.length === 0) return model;
  throw new TensorkilnError(
    "unsupported",
    `the model needs what is not supported: ${lacks.map(({ words }) => words).join(", ")}`,
  );
}

/** The model with only these of its outputs. It shares the weights, and does no work that only the others need. */
export const fetching = (model: Model, fetched: readonly number[]): Model => ({
  ...model,
  outputs: fetched.map((position) => model.outputs[position]),
  outline: { ...model.outline, fetched },
});

/** The graph with all its elements, to save or to differentiate. Weights that a device has taken come back for good. */
export const wholeGraph = ({ outline, weights }: Model): SourceGraph =>
  graphOf({ ...outline, constants: weights.map((weight) => weight.pin()) });

/** The tensors that share bytes with another, as two may in a file of external data. */
function overlapping(tensors: readonly TensorData[]): Set<TensorData> {
  const found = new Set<TensorData>();
  /** For each buffer, the tensor that reaches furthest so far. */
  const furthest = new Map<ArrayBufferLike, TensorData>();
  const endOf = ({ bytes }: TensorData): number => bytes.byteOffset + bytes.length;
  for (const data of tensors.toSorted((a, b) => a.bytes.byteOffset - b.bytes.byteOffset)) {
    const earlier = furthest.get(data.bytes.buffer);
    if (earlier && endOf(earlier) > data.bytes.byteOffset) found.add(earlier).add(data);
    if (!earlier || endOf(data) > endOf(earlier)) furthest.set(data.bytes.buffer, data);
  }
  return found;
}
