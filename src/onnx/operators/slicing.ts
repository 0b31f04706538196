/** Operators that crop and pad. */

import { elementsOf } from "../../graph/data.ts";
import type { Value } from "../../graph/graph.ts";
import { MAX_SYMBOL } from "../../graph/limits.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";

function slice(n: OnnxNode): Value {
  const { g } = n;
  const x = n.input(0);
  const [starts, ends] = ["starts", "ends"].map((name, i) =>
    n.operands.length < 3 ? (n.ints(name) ?? n.missing(name)) : n.folder.known(n.input(1 + i)),
  );
  const axes = n.axes(n.movedInts("axes", 3) ?? [...starts.keys()], x.shape.length);
  const steps = n.optional(4) ? n.numbers(4) : axes.map(() => 1);
  if ([starts, ends, steps].some(({ length }) => length !== axes.length)) {
    const lengths = [starts, ends, axes, steps].map(({ length }) => length).join(", ");
    n.fail(`its starts, ends, axes and steps must be equally long, not ${lengths}`, "shape");
  }
  if (steps.includes(0)) n.fail(`no step may be 0, and they are [${steps.join(", ")}]`, "argument");

  return axes.reduce((value, axis, i) => {
    const [start, stop, step] = [starts[i], ends[i], steps[i]];
    if (start === undefined || stop === undefined) return sliceByData(n, value, axis, i, step);
    // In a loop, `x[i:i+1]` keeps an axis of size 1, which may then broadcast. The run checks that it is in range.
    const byTrip = g.facts.hint(start) === undefined && sz.provesNonNegative(start);
    if (byTrip && step === 1 && sz.sub(stop, start) === 1) return ops.narrow(g, value, axis, start, 1);
    // Going backward, Python finds nothing before the first element, and ONNX starts at it.
    const first = step > 0 ? start : ops.greaterSize(g, start, sz.mul(x.shape[axis], -1));
    return ops.slice(g, value, [...new Array(axis).fill(undefined), { start: first, stop, step }]);
  }, x);
}

/** Slices one axis by bounds that only the run will tell. */
function sliceByData(n: OnnxNode, x: Value, axis: number, position: number, given: number): Value {
  const { g } = n;
  const step = Math.max(-MAX_SYMBOL, Math.min(given, MAX_SYMBOL));
  const size = g.size(x.shape[axis], "int64");
  const last = step > 0 ? size : ops.sub(g, size, 1);
  const [start, stop] = [0, step > 0 ? 0 : -1].map((least, i) => {
    const bound = g.cast(n.folder.scalarAt({ value: n.input(1 + i), position }), "int64");
    return ops.clip(g, ops.where(g, ops.less(g, bound, 0), ops.add(g, bound, size), bound), least, last);
  });
  const distance = step > 0 ? ops.sub(g, stop, start) : ops.sub(g, start, stop);
  const length = g.extent(ops.div(g, ops.add(g, distance, Math.abs(step) - 1), Math.abs(step)));
  return ops.narrow(g, x, axis, g.extent(start), length, step);
}

/** Pads may be negative, so one that depends on data is the difference of two sizes. */
function signedSizes({ g, folder }: OnnxNode, value: Value): Size[] {
  return folder.known(value).map((size, position) => {
    if (size !== undefined) return size;
    const amount = folder.scalarAt({ value, position });
    return sz.sub(g.extent(amount), g.extent(g.unary("neg", amount)));
  });
}

function pad(n: OnnxNode): Value {
  const { g } = n;
  const x = n.input(0);
  const amounts =
    n.version < 11 ? (n.ints("pads") ?? n.ints("paddings") ?? n.missing("pads")) : signedSizes(n, n.input(1));
  const axes = n.optional(3) ? n.axes(n.numbers(3), x.shape.length) : [...x.shape.keys()];
  if (amounts.length !== 2 * axes.length) n.fail(`it has ${amounts.length} pads for ${axes.length} axes`, "shape");
  const margins = x.shape.map((_, axis): ops.Margin => {
    const i = axes.indexOf(axis);
    return i < 0 ? [0, 0] : [amounts[i], amounts[axes.length + i]];
  });
  const mode = n.choice("mode", ...ops.PAD_MODES);
  if (mode !== "constant" || n.optional(2) === undefined)
    return ops.pad(g, x, margins, { mode, value: n.float("value", 0) });
  const fill = n.folder.constant(n.input(2));
  if (fill !== undefined) return ops.pad(g, x, margins, { value: elementsOf(fill)[0] });
  return ops.where(g, ops.pad(g, g.full("bool", x.shape, 1), margins), ops.pad(g, x, margins), n.scalar(2));
}

function centerCropPad(n: OnnxNode): Value {
  const [x, sizes] = [n.input(0), n.sizes(1)];
  const axes = n.axes(n.ints("axes") ?? [...x.shape.keys()], x.shape.length);
  if (sizes.length !== axes.length) n.fail(`it has ${sizes.length} sizes for ${axes.length} axes`, "shape");
  const margins = x.shape.map((size, axis): ops.Margin => {
    const growth = sz.sub(sizes[axes.indexOf(axis)] ?? size, size);
    // An odd element is added to the end, or taken from it.
    const [gain, loss] = [growth, sz.mul(growth, -1)].map((amount) => sz.floorDiv(ops.greaterSize(n.g, amount, 0), 2));
    return [sz.sub(gain, loss), sz.sub(growth, sz.sub(gain, loss))];
  });
  return ops.pad(n.g, x, margins);
}

export const SLICING: OperatorTable = { CenterCropPad: centerCropPad, Pad: pad, Slice: slice };
