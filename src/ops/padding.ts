/** Padding, in every mode. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { atLeast, atMost } from "../graph/condition.ts";
import type { Scalar } from "../graph/data.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { minimum, sub } from "./elementwise.ts";
import { indexSelect } from "./indexing.ts";
import { concat, greaterSize, narrow } from "./layout.ts";
import { floorMod } from "./math.ts";

export const PAD_MODES = ["constant", "edge", "reflect", "wrap"] as const;
export type PadMode = (typeof PAD_MODES)[number];
export type Margin = readonly [before: Size, after: Size];

export interface PadOptions {
  readonly mode?: PadMode;
  readonly value?: Scalar;
}

/** One margin for each axis. A negative amount crops, before any padding. */
export function pad(g: Builder, x: Value, margins: readonly Margin[], options: PadOptions = {}): Value {
  const { mode = "constant", value = 0 } = options;
  if (margins.length !== x.shape.length) {
    throw new TensorkilnError("shape", `pad: ${formatType(x)} needs ${x.shape.length} margins, not ${margins.length}`);
  }
  const [before, after] = [0, 1].map((side) => margins.map((margin) => greaterSize(g, margin[side], 0)));
  const cropped = margins.reduce((result, margin, axis) => {
    const start = sz.sub(before[axis], margin[0]);
    const length = sz.sub(sz.sub(x.shape[axis], start), sz.sub(after[axis], margin[1]));
    g.require(
      atLeast(length, 0),
      () => `pad: ${sz.formatShape(margin)} crops more than axis ${axis} of ${formatType(x)}`,
    );
    return narrow(g, result, axis, start, length);
  }, x);
  const padded = [...x.shape.keys()].filter((axis) => before[axis] !== 0 || after[axis] !== 0);
  if (padded.length === 0) return cropped;
  if (mode === "constant") return g.emit({ kind: "pad", before, after, value }, [cropped])[0];
  return padded.reduce((result, axis) => extend(g, result, axis, [before[axis], after[axis]], mode), cropped);
}

/** Pads one axis with the tensor's own elements. */
function extend(g: Builder, x: Value, axis: number, [before, after]: Margin, mode: PadMode): Value {
  const size = x.shape[axis];
  g.require(atLeast(size, 1), () => `pad: axis ${axis} of ${formatType(x)} is empty, so mode "${mode}" has no values`);
  const last = sz.sub(size, 1);
  const between = (head: Value, tail: Value): Value => concat(g, [head, x, tail], axis, "pad");
  if (mode === "edge") {
    const copies = (at: Size, count: Size): Value => g.broadcast(narrow(g, x, axis, at, 1), x.shape.with(axis, count));
    return between(copies(0, before), copies(last, after));
  }
  const reach = mode === "wrap" ? size : last;
  if (g.facts.decide(atMost(before, reach)) && g.facts.decide(atMost(after, reach))) {
    return mode === "wrap"
      ? between(narrow(g, x, axis, sz.sub(size, before), before), narrow(g, x, axis, 0, after))
      : between(narrow(g, x, axis, before, before, -1), narrow(g, x, axis, sz.sub(last, 1), after, -1));
  }
  // A margin that may be longer than the axis goes round it more than once.
  const period = g.size(mode === "wrap" ? size : sz.mul(last, 2), "int32");
  const phase = floorMod(g, sub(g, g.iota("int32", sz.sum([before, size, after])), g.size(before, "int32")), period);
  return indexSelect(g, x, axis, mode === "wrap" ? phase : minimum(g, phase, sub(g, period, phase)), "pad");
}
