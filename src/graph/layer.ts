/**
 * A model repeats its layers. A `layer` node holds one of them as a region, and a `call` node stands for each repeat, so
 * that optimising and scheduling work on the region once. A plan has no calls: the scheduler copies the steps for each.
 *
 * The weights that differ between the calls are the region's *parameters*: sealed constants that each call supplies.
 */

import { present } from "../error.ts";
import { type Constant, isSealed, type Weight } from "./constant.ts";
import { type Graph, producer, type TensorType, type Value } from "./graph.ts";

/** The type of a `layer` node's result, which only names the layer and has no elements. */
export const LAYER_HANDLE: TensorType = { dtype: "bool", shape: [0] };

/** From the source names in a layer's region to those of the repeat that a call stands for. */
export type Renaming = ReadonlyMap<string, string>;

/** Parameters are numbered from -1 down, apart from the program's weights. */
export const parameter = (position: number, type: Omit<Weight, "number">): Weight => ({
  dtype: type.dtype,
  shape: type.shape,
  number: -1 - position,
  reducedRange: type.reducedRange,
});

/** A parameter's position among a call's weights, or undefined for any other constant. */
export const parameterPosition = (data: Constant): number | undefined =>
  isSealed(data) && data.number < 0 ? -1 - data.number : undefined;

export const bodyOf = (handle: Value): Graph => present(producer(handle, "layer"), "layer for a call").op.body;
