/** Resampling one axis to another length. The modes have ONNX's names. */

import type { Builder } from "../graph/builder.ts";
import { equal as equalSizes } from "../graph/condition.ts";
import { isFloat } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { alongAxis, ones } from "./broadcast.ts";
import { add, div, equal, greater, less, lessEqual, maximum, minimum, mul, or, sub, where } from "./elementwise.ts";
import { clampedIndex, indexSelect, take } from "./indexing.ts";
import { greaterSize, narrow, repeat, squeeze, unsqueeze } from "./layout.ts";
import { sum } from "./reductions.ts";

export const COORDINATE_MODES = [
  "half_pixel",
  "half_pixel_symmetric",
  "pytorch_half_pixel",
  "align_corners",
  "asymmetric",
  "tf_half_pixel_for_nn",
  "tf_crop_and_resize",
] as const;

export const ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] as const;

export interface ResizeOptions {
  /** All but "nearest" need floats. */
  readonly mode: "nearest" | "linear" | "cubic";
  readonly coordinates: (typeof COORDINATE_MODES)[number];
  /** "by_direction" takes the earlier element going up in size, and the later one going down. */
  readonly rounding: (typeof ROUNDINGS)[number] | "by_direction";
  readonly cubicCoefficient: number;
  /** Gives no weight to taps beyond the edge, which otherwise repeat it. */
  readonly excludeOutside: boolean;
  /** Widens the filter when shrinking. */
  readonly antialias: boolean;
  /** For positions of a region that lie outside the input. */
  readonly fill: number;
}

export interface ResizeTarget {
  readonly length: Size;
  /** The ratio of the lengths by default. One that is given may differ, since lengths are whole. A tensor is a float32 scalar. */
  readonly scale?: number | Value;
  /** Whether that is the very number that was meant, and no float32 near it. */
  readonly isExact?: boolean;
  /** The part to resample, as two fractions of the axis. */
  readonly region?: readonly [Value, Value];
}

export function resizeAxis(g: Builder, x: Value, axis: number, target: ResizeTarget, options: ResizeOptions): Value {
  const size = x.shape[axis];
  const factor = wholeFactor(g, size, target);
  if (factor === 1) return x;
  if (factor !== undefined && repeats(options)) return repeat(g, x, factor, axis);

  const source = sourcePositions(g, size, target, options);
  const result =
    options.mode === "nearest"
      ? indexSelect(g, x, axis, clampedIndex(g, nearest(g, source, target, options), size), "resize")
      : filter(g, x, axis, source, target, options);
  if (target.region === undefined) return result;
  const outside = or(g, less(g, source, 0), greater(g, source, real(g, sz.sub(size, 1))));
  const fill = isFloat(x.dtype) ? options.fill : Math.trunc(options.fill);
  return where(g, alongAxis(g, outside, result.shape, axis, "resize"), fill, result);
}

/** Coordinates are float64, so that one that should be whole is, and rounds to the right element. */
const real = (g: Builder, size: Size): Value => g.size(size, "float64");

function ratioOf(g: Builder, size: Size, { length, scale }: ResizeTarget): Value {
  if (scale === undefined) return div(g, real(g, length), real(g, size));
  return typeof scale === "number" ? g.full("float64", [], scale) : g.cast(scale, "float64");
}

function wholeFactor(g: Builder, size: Size, { length, scale, region }: ResizeTarget): number | undefined {
  if (typeof scale === "object") return undefined;
  const factor = scale ?? (g.facts.hint(length) ?? 1) / (g.facts.hint(size) ?? 1);
  if (region !== undefined || !Number.isInteger(factor)) return undefined;
  return g.facts.decide(equalSizes(length, sz.mul(size, factor))) ? factor : undefined;
}

/** Whether growing by a whole factor only repeats each element. */
function repeats({ mode, coordinates, rounding }: ResizeOptions): boolean {
  if (mode !== "nearest") return false;
  if (coordinates === "asymmetric" || coordinates === "tf_half_pixel_for_nn")
    return rounding === "floor" || rounding === "by_direction";
  return coordinates.includes("half_pixel") && rounding.startsWith("round");
}

/** Where on the input each element of the result lies. */
function sourcePositions(g: Builder, size: Size, target: ResizeTarget, { coordinates }: ResizeOptions): Value {
  const { length, scale, region } = target;
  const steps = g.iota("float64", length);
  // A given scale is a float32 that stands for a simple fraction, and rounding the quotient recovers what was meant.
  const unscale = (x: Value): Value =>
    scale === undefined
      ? div(g, mul(g, x, real(g, size)), real(g, length))
      : g.cast(g.cast(div(g, x, ratioOf(g, size, target)), target.isExact ? "float64" : "float32"), "float64");
  const centered = (): Value => sub(g, unscale(add(g, steps, 0.5)), 0.5);
  const [last, gaps] = [real(g, sz.sub(size, 1)), real(g, sz.sub(length, 1))];
  const single = equal(g, gaps, 0);
  switch (coordinates) {
    case "half_pixel":
      return centered();
    case "half_pixel_symmetric":
      return add(g, centered(), mul(g, sub(g, real(g, size), unscale(real(g, length))), 0.5));
    case "pytorch_half_pixel":
      return where(g, single, 0, centered());
    case "align_corners":
      return where(g, single, 0, div(g, mul(g, steps, last), gaps));
    case "asymmetric":
      return unscale(steps);
    case "tf_half_pixel_for_nn":
      return unscale(add(g, steps, 0.5));
    case "tf_crop_and_resize": {
      const [start, end] = region?.map((corner) => g.cast(corner, "float64")) ?? [real(g, 0), real(g, 1)];
      const along = where(g, single, 0.5, div(g, steps, gaps));
      return mul(g, add(g, mul(g, start, sub(g, 1, along)), mul(g, end, along)), last);
    }
  }
}

function nearest(g: Builder, source: Value, { scale = 1 }: ResizeTarget, { rounding }: ResizeOptions): Value {
  if (rounding === "by_direction") {
    const [earlier, later] = [g.unary("floor", source), g.unary("ceil", source)];
    return typeof scale === "number" ? (scale < 1 ? later : earlier) : where(g, less(g, scale, 1), later, earlier);
  }
  if (rounding === "round_prefer_floor") return g.unary("ceil", sub(g, source, 0.5));
  return rounding === "round_prefer_ceil" ? g.unary("floor", add(g, source, 0.5)) : g.unary(rounding, source);
}

/** The weight of a tap at this distance, for Keys' cubic convolution with the coefficient `a`. */
export function cubicWeight(g: Builder, distance: Value, a: number): Value {
  const horner = (...coefficients: number[]): Value =>
    coefficients
      .slice(2)
      .reduce(
        (total, c) => add(g, mul(g, total, distance), c),
        add(g, mul(g, distance, coefficients[0]), coefficients[1]),
      );
  const far = where(g, less(g, distance, 2), horner(a, -5 * a, 8 * a, -4 * a), 0);
  return where(g, lessEqual(g, distance, 1), horner(a + 2, -(a + 3), 0, 1), far);
}

function filter(
  g: Builder,
  x: Value,
  axis: number,
  source: Value,
  target: ResizeTarget,
  options: ResizeOptions,
): Value {
  const [size, { length, scale }] = [x.shape[axis], target];
  const support = options.mode === "linear" ? 1 : 2;
  // A length is rounded, so the ratio of the lengths may understate the stretch by a little.
  const byLengths = sz.add(sz.ceilDiv(sz.mul(size, support), length), scale === undefined ? 0 : support);
  const stretched = typeof scale === "number" ? Math.ceil(support / scale) : byLengths;
  const reach = options.antialias ? greaterSize(g, stretched, support) : support;
  const taps = sz.mul(reach, 2);

  // These are all [length, taps].
  const center = unsqueeze(g, source, 1);
  const positions = add(g, g.unary("floor", center), sub(g, g.iota("float64", taps), real(g, sz.sub(reach, 1))));
  let distance = g.unary("abs", sub(g, positions, center));
  if (options.antialias) distance = mul(g, distance, minimum(g, ratioOf(g, size, target), 1));
  let weights = support === 1 ? maximum(g, sub(g, 1, distance), 0) : cubicWeight(g, distance, options.cubicCoefficient);
  if (options.excludeOutside) {
    weights = where(g, or(g, less(g, positions, 0), lessEqual(g, real(g, size), positions)), 0, weights);
  }
  if (options.antialias || options.excludeOutside) weights = div(g, weights, sum(g, weights, 1, { keepdims: true }));
  const [indices, factors] = [clampedIndex(g, positions, size), g.cast(weights, x.dtype)];

  if (options.antialias) {
    const upright = g.reshape(factors, [length, taps, ...ones(x.shape.length - axis - 1)]);
    return sum(g, mul(g, take(g, x, axis, indices, "resize"), upright), axis + 1);
  }
  const terms = Array.from({ length: 2 * support }, (_, tap) => {
    const [index, factor] = [indices, factors].map((table) => squeeze(g, narrow(g, table, 1, tap, 1), 1));
    const elements = indexSelect(g, x, axis, index, "resize");
    return mul(g, elements, alongAxis(g, factor, elements.shape, axis, "resize"));
  });
  return terms.reduce((total, term) => add(g, total, term));
}
