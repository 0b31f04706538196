/** Pooling, and its inverse. */

import type { Builder } from "../../graph/builder.ts";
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

function slidesOf(n: OnnxNode): ops.Slide[] {
  const kernel = kernelOf(n);
  return ops.planSlides(n.g, "pooling", n.input(0), kernel, windowOptions(n, kernel.length));
}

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
  AveragePool: (n) => {
    const kernel = kernelOf(n);
    const options = { ...windowOptions(n, kernel.length), countIncludePad: n.flag("count_include_pad") };
    return ops.averagePool(n.g, n.input(0), kernel, options);
  },
  GlobalAveragePool: global(ops.mean),
  GlobalLpPool: onFloats((n) =>
    norm(n.g, n.batched(0, 2), n.positive("p", 2), (terms) => overSpace(n.g, terms, ops.sum)),
  ),
  GlobalMaxPool: global(ops.max),
  LpPool: onFloats((n) =>
    norm(n.g, n.input(0), n.positive("p", 2), (terms) => ops.reduceWindows(n.g, "add", terms, slidesOf(n))),
  ),
  MaxPool: maxPool,
  MaxUnpool: maxUnpool,
};
