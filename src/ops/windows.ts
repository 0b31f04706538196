/** The sliding windows that convolution and pooling share. They slide over the last axes of a tensor. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { atLeast } from "../graph/condition.ts";
import type { Scalar } from "../graph/data.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { ones } from "./broadcast.ts";
import { requireRank, requireWhole } from "./checks.ts";
import { narrow } from "./layout.ts";
import { type Margin, pad } from "./padding.ts";

/** Each list has one entry for each sliding axis. */
export interface WindowOptions {
  /** An input that is short of one window by less than a stride has one that overhangs. Up to two strides, it has none. */
  readonly takesShortInput?: boolean;
  readonly strides?: readonly number[];
  readonly dilations?: readonly number[];
  /** "same" gives ⌈size / stride⌉ windows and puts an odd element of padding last. "sameLower" puts it first. */
  readonly padding?: readonly Margin[] | "same" | "sameLower";
  /** Keeps a last window that hangs over the padding's end, if it starts before the input's. */
  readonly ceilMode?: boolean;
}

/** How windows slide along one axis. */
export interface Slide {
  readonly taps: Size;
  readonly stride: number;
  readonly dilation: number;
  readonly margin: Margin;
  /** How far the last window reaches past the margin, in ceiling mode. */
  readonly overhang: Size;
  readonly count: Size;
}

/** How many elements lie from a window's first tap to its last. */
export const spanOf = (taps: Size, dilation: number): Size => sz.add(sz.mul(sz.sub(taps, 1), dilation), 1);

/** Checks the lists of `options` against the number of sliding axes, and fills in the steps. */
export function stepsOf(
  operation: string,
  rank: number,
  options: WindowOptions,
): { strides: readonly number[]; dilations: readonly number[] } {
  const { strides = ones(rank), dilations = ones(rank), padding } = options;
  for (const [role, list] of Object.entries({ strides, dilations, padding })) {
    if (typeof list !== "object" || list.length === rank) continue;
    throw new TensorkilnError("shape", `${operation}: ${role} needs ${rank} entries, not ${list.length}`);
  }
  for (const stride of strides) requireWhole(operation, "a stride", stride, 1);
  for (const dilation of dilations) requireWhole(operation, "a dilation", dilation, 1);
  return { strides, dilations };
}

export function planSlides(
  g: Builder,
  operation: string,
  x: Value,
  kernel: readonly Size[],
  options: WindowOptions,
): Slide[] {
  requireRank(operation, "the input", x, kernel.length, Infinity);
  const { strides, dilations } = stepsOf(operation, kernel.length, options);
  const { padding, ceilMode } = options;
  const message = (): string => `${operation}: the window ${sz.formatShape(kernel)} does not fit ${formatType(x)}`;
  return kernel.map((taps, i) => {
    g.require(atLeast(taps, 1), message);
    const [size, stride, dilation] = [x.shape[x.shape.length - kernel.length + i], strides[i], dilations[i]];
    const span = spanOf(taps, dilation);
    const excess = (count: Size, available: Size): Size =>
      sz.max(sz.sub(sz.add(sz.mul(sz.sub(count, 1), stride), span), available), 0);
    if (typeof padding === "string") {
      const count = sz.ceilDiv(size, stride);
      const total = excess(count, size);
      const before = (padding === "same" ? sz.floorDiv : sz.ceilDiv)(total, 2);
      return { taps, stride, dilation, margin: [before, sz.sub(total, before)], overhang: 0, count };
    }
    const margin = padding?.[i] ?? [0, 0];
    const padded = sz.sum([size, ...margin]);
    const isShort = options.takesShortInput === true && g.facts.decide(atLeast(padded, span)) === false;
    const whole = sz.add((ceilMode || isShort ? sz.ceilDiv : sz.floorDiv)(sz.sub(padded, span), stride), 1);
    g.require(atLeast(whole, isShort ? 0 : 1), message);
    const count = ceilMode ? sz.min(whole, sz.ceilDiv(sz.add(size, margin[0]), stride)) : whole;
    return { taps, stride, dilation, margin, overhang: ceilMode || isShort ? excess(count, padded) : 0, count };
  });
}

/**
 * Pads with `fill` and takes the windows. Each sliding axis becomes its window positions, and adds a last axis for its
 * taps unless it has only one.
 */
export function slideWindows(g: Builder, x: Value, slides: readonly Slide[], fill: Scalar): Value {
  const first = x.shape.length - slides.length;
  const margins = x.shape.map((_, axis): Margin => {
    if (axis < first) return [0, 0];
    const { margin, overhang } = slides[axis - first];
    return [margin[0], sz.add(margin[1], overhang)];
  });
  return slides.reduce(
    (value, { taps, stride, dilation, count }, i) =>
      taps === 1
        ? narrow(g, value, first + i, 0, count, stride)
        : g.emit({ kind: "window", axis: first + i, count, taps, stride, dilation }, [value])[0],
    pad(g, x, margins, { value: fill }),
  );
}
