/** Pooling, and its inverse. */

import type { Builder } from "../../graph/builder.ts";
import { countOf } from "../../graph/data.ts";
import { identityOf, type Value } from "../../graph/graph.ts";
import { MAX_SYMBOL } from "../../graph/limits.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { type OnnxNode, type Operator, type OperatorTable, onFloats } from "../node.ts";
import { marginsOf, windowOptions } from "./convolution.ts";
import { fromStart } from "./indexing.ts";

function kernelOf(n: OnnxNode): number[] {
  const kernel = n.ints("kernel_shape") ?? n.missing("kernel_shape");
  n.input(0, kernel.length + 2);
  return kernel;
}

/** ONNX Runtime rounds the number of windows toward zero, so an input that is a little short of one still has one. */
const poolingOptions = (n: OnnxNode): ops.WindowOptions => ({
  ...windowOptions(n, kernelOf(n).length),
  takesShortInput: true,
});

export const slidesOf = (n: OnnxNode, x: Value = n.input(0)): ops.Slide[] =>
  ops.planSlides(n.g, "pooling", x, kernelOf(n), poolingOptions(n));

export function averagePool(n: OnnxNode, x: Value): Value {
  const [{ g }, kernel, countIncludePad] = [n, kernelOf(n), n.flag("count_include_pad")];
  if (!countIncludePad || n.version >= 19 || n.flag("ceil_mode"))
    return ops.averagePool(g, x, kernel, { ...poolingOptions(n), countIncludePad });
  // Here ONNX Runtime counts even the part of a window that overhangs a short input.
  return ops.div(g, ops.reduceWindows(g, "add", x, slidesOf(n, x)), countOf(kernel));
}

/** It was a float in the first operator set. */
const orderOf = (n: OnnxNode): number => (n.version < 2 ? n.float("p", 2) : n.positive("p", 2));

/** The indices are into the whole flattened input. Among ties, the first in the window wins. */
function maxPool(n: OnnxNode): Value[] {
  const [{ g }, x, slides] = [n, n.input(0), slidesOf(n)];
  const peaks = ops.reduceWindows(g, "max", x, slides);
  if (!n.wants(1)) return [peaks];
  const windows = ops.slideWindows(g, x, slides, identityOf("max", x.dtype));
  const taps = [...windows.shape.keys()].slice(x.shape.length);
  const numbered = (shape: Value["shape"]): Value => g.reshape(g.iota("int32", sz.product(shape)), shape);
  const winners = ops.or(g, ops.equal(g, windows, ops.unsqueeze(g, peaks, taps)), ops.isNan(g, windows));
  const candidates = ops.where(g, winners, ops.slideWindows(g, numbered(x.shape), slides, MAX_SYMBOL), MAX_SYMBOL);
  const indices = ops.min(g, candidates, taps);
  if (!n.flag("storage_order")) return [peaks, g.cast(indices, "int64")];
  const reversal = [0, 1, ...[...x.shape.keys()].slice(2).reverse()];
  const columnMajor = g.transpose(numbered(reversal.map((axis) => x.shape[axis])), reversal);
  return [peaks, g.cast(ops.take(g, ops.flatten(g, columnMajor), 0, indices, n.name), "int64")];
}

function maxUnpool(n: OnnxNode): Value {
  const [{ g }, x, kernel] = [n, n.input(0), kernelOf(n)];
  const { strides } = ops.stepsOf("MaxUnpool", kernel.length, { strides: n.ints("strides") });
  const space = marginsOf(n, kernel.length).map((margin, i) =>
    sz.sub(sz.add(sz.mul(sz.sub(x.shape[2 + i], 1), strides[i]), kernel[i]), sz.sum(margin)),
  );
  const natural = [...x.shape.slice(0, 2), ...space];
  const shape = n.optional(2) ? n.sizes(2) : natural;
  const [indices, values] = [fromStart(n, "an index", n.input(1)), x].map((value) => ops.flatten(g, value));
  return g.reshape(
    ops.indexPut(g, g.full(x.dtype, [sz.product(shape)], 0), 0, indices, values, "replace", n.name),
    shape,
  );
}

/** The p-norm of each group of elements that `total` sums. */
function norm(g: Builder, x: Value, order: number, total: (terms: Value) => Value): Value {
  return ops.binary(g, "pow", total(ops.binary(g, "pow", g.unary("abs", x), order)), 1 / order);
}

const overSpace = (g: Builder, x: Value, reduction: ops.Reduction): Value =>
  reduction(g, x, [...x.shape.keys()].slice(2), { keepdims: true });

const global =
  (reduction: ops.Reduction): Operator =>
  (n) =>
    overSpace(n.g, n.batched(0, 2), reduction);

export const POOLING: OperatorTable = {
  AveragePool: (n) => averagePool(n, n.input(0)),
  GlobalAveragePool: global(ops.mean),
  GlobalLpPool: onFloats((n) => norm(n.g, n.batched(0, 2), orderOf(n), (terms) => overSpace(n.g, terms, ops.sum))),
  GlobalMaxPool: global(ops.max),
  LpPool: onFloats((n) =>
    norm(n.g, n.input(0), orderOf(n), (terms) => ops.reduceWindows(n.g, "add", terms, slidesOf(n))),
  ),
  MaxPool: maxPool,
  MaxUnpool: maxUnpool,
};
