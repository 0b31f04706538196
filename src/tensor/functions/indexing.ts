/**
 * Reading and writing by index. Indices are of any integer dtype, and negative ones count from the end. One out of range
 * is an `index` error when a result that depends on it is read.
 */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import type { DType } from "../../graph/dtype.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import type { Combiner } from "../../graph/primitives.ts";
import type { Size } from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf, requireNoMore } from "../arguments.ts";
import { lift } from "../lift.ts";
import { checkDType } from "../literal.ts";
import { deviceAmong, type TensorLike, toIndices, toTensor, withUpdates } from "../operands.ts";
import { type SizeLike, toSize } from "../size.ts";
import type { Tensor } from "../tensor.ts";

export type IndexedRead = (x: TensorLike, axis: number, indices: TensorLike) => Tensor;
export type IndexedWrite = (x: TensorLike, axis: number, indices: TensorLike, values: TensorLike) => Tensor;

function read(name: string, build: typeof ops.gather): IndexedRead {
  const step = lift(name, (g: Builder, x: Value, axis: number, indices: Value) => build(g, x, axis, indices, name));
  return (x, axis, indices, ...extra) => {
    requireNoMore(name, extra);
    const source = toTensor(name, x, undefined, deviceAmong(name, [x, indices]));
    return step(source, axis, toIndices(name, indices, source));
  };
}

function write(name: string, build: typeof ops.scatter, fn: Combiner | "replace"): IndexedWrite {
  const step = lift(name, (g: Builder, x: Value, axis: number, indices: Value, values: Value) => {
    const updates =
      build === ops.scatter && values.shape.length === 0 ? ops.broadcastTo(g, values, indices.shape) : values;
    return build(g, x, axis, indices, updates, x.dtype === "bool" && fn === "add" ? "max" : fn, name);
  });
  return (x, axis, indices, values, ...extra) => {
    requireNoMore(name, extra);
    const [base, updates] = withUpdates(name, x, values);
    return step(base, axis, toIndices(name, indices, base), updates);
  };
}

/** The slices of `axis` that a vector of indices chooses. */
export const indexSelect: IndexedRead = read("indexSelect", ops.indexSelect);
/** `x` with the chosen slices replaced by `values`, which broadcast to them. Among duplicates the last wins. */
export const indexPut: IndexedWrite = write("indexPut", ops.indexPut, "replace");
/** `x` with `values` added to the chosen slices. */
export const indexAdd: IndexedWrite = write("indexAdd", ops.indexPut, "add");
/** The indices have the rank of `x`, and the result has their shape. */
export const gather: IndexedRead = read("gather", ops.gather);
/** `x` with elements replaced. `values` has the shape of the indices, or is a scalar. Among duplicates the last wins. */
export const scatter: IndexedWrite = write("scatter", ops.scatter, "replace");
/** `scatter`, which adds to what is there. Duplicates all count. */
export const scatterAdd: IndexedWrite = write("scatterAdd", ops.scatter, "add");
/** `x` takes part, NaN propagates, and ties share the gradient equally. */
export const scatterMax: IndexedWrite = write("scatterMax", ops.scatter, "max");
/** `scatter`, which keeps the least of the values and what is there. */
export const scatterMin: IndexedWrite = write("scatterMin", ops.scatter, "min");

const takeSlices: IndexedRead = read("take", ops.take);

/** `indexSelect` for indices of any rank, whose axes take the place of `axis`. A table of embeddings is read so. */
export function take(x: TensorLike, indices: TensorLike, axis = 0, ...extra: []): Tensor {
  requireNoMore("take", extra);
  return takeSlices(x, axis, indices);
}

const takeElements: IndexedRead = read("takeAlongAxis", (g, x, axis, indices, name) => {
  const along = ops.axisOf("takeAlongAxis", x, axis);
  ops.requireRank("takeAlongAxis", "the indices", indices, x.shape.length);
  const shape = ops.broadcastShapes(g, "takeAlongAxis", [x.shape.with(along, 1), indices.shape]);
  const source = ops.broadcastTo(g, x, shape.with(along, x.shape[along]));
  return ops.gather(g, source, along, ops.broadcastTo(g, indices, shape), name);
});

/** `gather`, where the other axes broadcast. */
export function takeAlongAxis(x: TensorLike, indices: TensorLike, axis = -1, ...extra: []): Tensor {
  requireNoMore("takeAlongAxis", extra);
  return takeElements(x, axis, indices);
}

const oneHotStep = lift("oneHot", (g: Builder, indices: Value, classes: Size, dtype: DType) => {
  // Reading the class numbers by index checks their range, but would count a label such as -100 from the end.
  const inRange = ops.take(g, g.iota("int32", classes), 0, indices, "oneHot");
  const checked = ops.failWhere(g, ops.less(g, indices, 0), inRange, "oneHot", {
    code: "index",
    problem: "a class is negative",
  });
  return g.cast(ops.equal(g, ops.unsqueeze(g, checked, -1), g.iota("int32", classes)), dtype);
});

/** Adds a last axis of size `classes`, which is 1 at each index. It is float32 by default. */
export function oneHot(indices: TensorLike, classes: SizeLike, options?: { readonly dtype?: DType }): Tensor {
  const { dtype = "float32" } = optionsOf("oneHot", options, { dtype: "any" });
  const chosen = toIndices("oneHot", indices, indices);
  return oneHotStep(chosen, toSize("oneHot", classes), checkDType("oneHot", dtype));
}

const nonzeroStep = lift("nonzero", ops.nonzero);

/** The int32 coordinates of the elements that are not zero, as `[count, rank]`. */
export function nonzero(x: TensorLike, ...extra: []): Tensor {
  requireNoMore("nonzero", extra);
  return nonzeroStep(toTensor("nonzero", x));
}

const maskedSelectStep = lift("maskedSelect", (g: Builder, x: Value, mask: Value) => {
  if (mask.dtype === "bool") return ops.maskedSelect(g, x, mask);
  throw new TensorkilnError("dtype", `maskedSelect: the mask must be bool, not ${formatType(mask)}`);
});

/** The elements where the mask is true, as a vector. The two broadcast together. */
export function maskedSelect(x: TensorLike, mask: TensorLike, ...extra: []): Tensor {
  requireNoMore("maskedSelect", extra);
  const device = deviceAmong("maskedSelect", [x, mask]);
  const [values, chosen] = [x, mask].map((operand) => toTensor("maskedSelect", operand, undefined, device));
  return maskedSelectStep(values, chosen);
}
