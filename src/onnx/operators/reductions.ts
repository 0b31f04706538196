/** Reductions, running reductions, and the operators that sort. */

import { isFloat } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { Combiner } from "../../graph/primitives.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { family, type OnnxNode, type Operator, type OperatorTable } from "../node.ts";
import { exactly, mean, product } from "./integer-reductions.ts";

/** ONNX defines these formulas for integers too, and truncates their results. */
const inFloats =
  (reduction: ops.Reduction): ops.Reduction =>
  (g, x, ...rest) =>
    g.cast(reduction(g, isFloat(x.dtype) ? x : g.cast(x, "float64"), ...rest), x.dtype);

const sumOfSquares: ops.Reduction = (g, x, ...rest) => ops.sum(g, ops.square(g, x), ...rest);
export const norm1: ops.Reduction = (g, x, ...rest) => ops.sum(g, g.unary("abs", x), ...rest);
export const norm2: ops.Reduction = inFloats((g, ...rest) => g.unary("sqrt", sumOfSquares(g, ...rest)));

const REDUCTION_FORMULAS: Readonly<Record<string, ops.Reduction>> = {
  ReduceL1: exactly(norm1),
  ReduceL2: norm2,
  ReduceLogSum: inFloats((g, ...rest) => g.unary("log", ops.sum(g, ...rest))),
  ReduceLogSumExp: inFloats(ops.logSumExp),
  ReduceMax: ops.max,
  ReduceMean: mean,
  ReduceMin: ops.min,
  ReduceProd: product,
  ReduceSum: exactly(ops.sum),
  ReduceSumSquare: exactly(sumOfSquares, 2 ** 16),
};

const reduce =
  (reduction: ops.Reduction): Operator =>
  (n) => {
    const axes = n.movedInts("axes", 1) ?? [];
    const all = axes.length === 0 && !n.flag("noop_with_empty_axes");
    return reduction(n.g, n.input(0), all ? undefined : axes, { keepdims: n.flag("keepdims", true) });
  };

const position =
  (reduction: ops.PositionReduction): Operator =>
  (n) => {
    const options = { keepdims: n.flag("keepdims", true), last: n.flag("select_last_index") };
    return n.g.cast(reduction(n.g, n.input(0), n.int("axis", 0), options), "int64");
  };

const cumulate =
  (fn: Combiner): Operator =>
  (n) =>
    ops.cumulate(n.g, fn, n.input(0), n.number(1), { exclusive: n.flag("exclusive"), reverse: n.flag("reverse") });

function unique(n: OnnxNode): Value[] {
  const { g } = n;
  const x = n.has("axis") ? n.input(0) : ops.flatten(g, n.input(0));
  const axis = n.axis(x.shape.length, 0);
  const rows = g.reshape(ops.moveAxis(g, x, axis, 0), [x.shape[axis], sz.product(x.shape.toSpliced(axis, 1))]);
  const [first, inverse] = g.emit(
    { kind: "routine", routine: { name: "uniqueRows", sorted: n.flag("sorted", true) } },
    [rows],
  );
  const counts = ops.indexPut(g, g.full("int32", first.shape, 0), 0, inverse, g.size(1, "int32"), "add");
  return [ops.indexSelect(g, x, axis, first), ...[first, inverse, counts].map((value) => g.cast(value, "int64"))];
}

export const REDUCTIONS: OperatorTable = {
  ...family(REDUCTION_FORMULAS, reduce),
  ArgMax: position(ops.argmax),
  ArgMin: position(ops.argmin),
  CumProd: cumulate("mul"),
  CumSum: cumulate("add"),
  TopK: (n) => {
    const k = n.version < 10 ? n.int("k") : n.size(1);
    const [values, indices] = ops.topk(n.g, n.input(0), k, n.int("axis", -1), n.flag("largest", true));
    return [values, n.g.cast(indices, "int64")];
  },
  Unique: unique,
};
