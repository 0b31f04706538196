/**
 * Kinds of call. Two calls are of one kind if their inputs have the same dtypes and ranks, and the same axes of sizes 0
 * and 1. Most kinds need one variant, so a kind is where to look in the cache, and what to compile ahead.
 */

import { countOf, fromElements, isAllOnes, type TensorData, type TensorHandle } from "../../graph/data.ts";
import { type Declarations, declareShapes } from "../../graph/declarations.ts";
import { Facts, MAX_STEERING_ELEMENTS } from "../../graph/facts.ts";
import * as sz from "../../graph/size.ts";

export function kindOf(declared: Declarations, inputs: readonly TensorHandle[]): string {
  const shapes = declareShapes(declared, inputs, new Facts());
  return inputs.map(({ dtype }, i) => dtype + sz.formatShape(shapes[i])).join();
}

/** Axes that a model leaves open and that are likely to change together: of one name, or else of one position and size. */
interface Dimension {
  readonly size: number;
  readonly isBatch: boolean;
  readonly axes: (readonly [input: number, axis: number])[];
}

function dimensionsOf(declared: Declarations, inputs: readonly TensorData[]): Dimension[] {
  const dimensions = new Map<string, Dimension>();
  for (const [input, { shape }] of inputs.entries()) {
    for (const [axis, size] of shape.entries()) {
      const name = declared[input]?.[axis] ?? null;
      if (typeof name === "number" || declared[input]?.length === 0) continue;
      const key = JSON.stringify([name ?? axis, size]);
      const dimension = dimensions.get(key) ?? { size, isBatch: axis === 0, axes: [] };
      dimension.axes.push([input, axis]);
      dimensions.set(key, dimension);
    }
  }
  return [...dimensions.values()];
}

/** Any size from 2 up would do, but a model may refuse a very short sentence or a tiny picture. */
const generalSize = ({ isBatch }: Dimension): number => (isBatch ? 2 : 64);

/** The same call with other sizes. Its inputs are as the compiler sees them, and are zeros unless they were all ones. */
function resized(inputs: readonly TensorData[], sizes: ReadonlyMap<Dimension, number>): TensorData[] {
  const shapes = inputs.map(({ shape }) => [...shape]);
  for (const [{ axes }, size] of sizes) for (const [input, axis] of axes) shapes[input][axis] = size;
  return inputs.map((input, i) => {
    const [{ dtype }, shape] = [input, shapes[i]];
    if (sz.sameShape(shape, input.shape)) return input;
    const count = countOf(shape) <= MAX_STEERING_ELEMENTS ? countOf(shape) : 1;
    return { ...fromElements(dtype, [count], Array(count).fill(Number(isAllOnes(input)))), shape };
  });
}

/**
 * The ways to give one dimension a new size. A length that is the sum of it and another stays so, as a language model's mask
 * covers its cache and its new tokens. Where several lengths could be that sum, each is tried.
 */
function changesOf(dimensions: readonly Dimension[], changed: Dimension, size: number): Map<Dimension, number>[] {
  const others = changed.isBatch ? [] : dimensions.filter((other) => other !== changed && !other.isBatch);
  const totals = others.filter((total) =>
    others.some((rest) => rest !== total && total.size === changed.size + rest.size),
  );
  const alone = new Map([[changed, size]]);
  return totals.length === 0
    ? [alone]
    : totals.map((total) => new Map(alone).set(total, total.size - changed.size + size));
}

/** Calls of the kinds that differ from this one's in a single dimension, the likeliest first. A model may refuse some. */
export function neighboursOf(declared: Declarations, inputs: readonly TensorData[]): (readonly TensorData[])[] {
  const dimensions = dimensionsOf(declared, inputs);
  const changes = [
    ...dimensions.filter(({ size }) => size < 2).flatMap((each) => changesOf(dimensions, each, generalSize(each))),
    ...[1, 0].flatMap((small) =>
      dimensions.filter(({ size }) => size !== small).flatMap((each) => changesOf(dimensions, each, small)),
    ),
  ];
  return changes.map((sizes) => resized(inputs, sizes));
}

/** More would make too many combinations. */
const MAX_GENERALIZED = 5;

/** The call itself, and then with each combination of its dimensions of size 1 made larger. */
export function generalizationsOf(declared: Declarations, inputs: readonly TensorData[]): (readonly TensorData[])[] {
  const ones = dimensionsOf(declared, inputs).filter(({ size }) => size === 1);
  const calls = [inputs];
  for (const each of ones.slice(0, MAX_GENERALIZED)) {
    calls.push(...calls.map((call) => resized(call, new Map([[each, generalSize(each)]]))));
  }
  return calls;
}
