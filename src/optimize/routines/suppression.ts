/** Non-maximum suppression on a CPU: a loop over the candidates, in which one vector kernel tests each against all that are kept. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { argsort } from "./sorting.ts";

/** A box as five *measures*: where it starts on each axis, where it ends on each, and its area. */
const MEASURES = 5;

export function nonMaxSuppression(g: Builder, operands: readonly Value[]): Value {
  const [boxes, scores, most, overlapLimit, scoreLimit] = operands.map((operand) => ops.widen(g, operand));
  const [batches, classes, count] = scores.shape;
  const lists = g.reshape(scores, [sz.mul(batches, classes), count]);
  const measures = measuresOf(g, boxes);
  const spec = { state: [g.full("int64", [0, 3], 0)], scanned: [lists], resizing: [[0]] };
  return g.loop(spec, (list, [rows], [own]) => {
    const [batch, label] = (["div", "rem"] as const).map((fn) => ops.binary(g, fn, list, g.size(classes, "int32")));
    const candidates = ops.flatNonzero(g, ops.less(g, g.cast(scoreLimit, own.dtype), own));
    const order = ops.indexSelect(g, candidates, 0, argsort(g, ops.indexSelect(g, own, 0, candidates), true));
    const sorted = ops.indexSelect(g, ops.take(g, measures, 0, batch), 0, order);
    const kept = keepGreedily(g, sorted, order, g.cast(most, "int64"), g.cast(overlapLimit, boxes.dtype));
    const added = ops.stack(g, ops.broadcastAll(g, "nonMaxSuppression", [batch, label, kept]), 1);
    return { state: [ops.concat(g, [rows, g.cast(added, "int64")], 0)] };
  }).final[0];
}

/** From [batch, box, 4] to [batch, box, measure]. */
function measuresOf(g: Builder, boxes: Value): Value {
  const [one, other] = ops.split(g, boxes, [2, 2], 2);
  const [low, high] = [ops.minimum(g, one, other), ops.maximum(g, one, other)];
  return ops.concat(g, [low, high, ops.prod(g, ops.sub(g, high, low), 2, { keepdims: true })], 2);
}

/** Gives the `numbers` of the boxes that overlap no kept box before them by more than the limit. */
function keepGreedily(g: Builder, boxes: Value, numbers: Value, most: Value, limit: Value): Value {
  // A box that is dropped goes to one spare slot at the end.
  const slots = sz.add(numbers.shape[0], 1);
  const state = [g.full(boxes.dtype, [MEASURES, slots], 0), g.full("int32", [slots], 0), g.full("int64", [], 0)];
  const spec = { condition: ops.less(g, 0, most), state, scanned: [boxes, numbers] };
  const [, chosen, total] = g.loop(spec, (_, [kept, keptNumbers, count], [box, number]) => {
    const column = ops.unsqueeze(g, box, 1);
    const overlaps = overlapsOf(g, column, ops.narrow(g, kept, 1, 0, g.extent(count)));
    const isDropped = ops.max(g, ops.less(g, limit, overlaps), undefined);
    const slot = g.reshape(ops.where(g, isDropped, -1, count), [1]);
    const next = ops.where(g, isDropped, count, ops.add(g, count, 1));
    return {
      proceed: ops.less(g, next, most),
      state: [ops.indexPut(g, kept, 1, slot, column), ops.indexPut(g, keptNumbers, 0, slot, number), next],
    };
  }).final;
  return ops.narrow(g, chosen, 0, 0, g.extent(total));
}

/** Intersection over union, of [measure, 1] with [measure, box]. A NaN anywhere is in the area, so the choices need not keep it. */
function overlapsOf(g: Builder, box: Value, others: Value): Value {
  const [a, b] = [box, others].map((x) => ops.split(g, x, ops.ones(MEASURES), 0));
  const greater = (x: Value, y: Value | number): Value => ops.where(g, ops.less(g, x, y), y, x);
  const lesser = (x: Value, y: Value): Value => ops.where(g, ops.less(g, y, x), y, x);
  const [height, width] = [0, 1].map((i) => greater(ops.sub(g, lesser(a[2 + i], b[2 + i]), greater(a[i], b[i])), 0));
  const shared = ops.mul(g, height, width);
  return ops.div(g, shared, ops.sub(g, ops.add(g, a[4], b[4]), shared));
}
