/** `Resize` and `Upsample`: the sizes and scales that they ask for. */

import { isFloat } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { COORDINATE_MODES, type ResizeOptions, type ResizeTarget, ROUNDINGS, resizeAxis } from "../../ops/resize.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";
import { ratioOf } from "../size-arithmetic.ts";

/** ⌊size · scale⌋, with the product rounded to float32 as exporters expect: 10 · 0.7 is 7. */
function scaledSize({ g }: OnnxNode, size: Size, scale: number | Value): Size {
  if (typeof size === "number" && typeof scale === "number") return Math.floor(Math.fround(size * scale));
  const ratio = typeof scale === "number" ? ratioOf(scale) : undefined;
  if (ratio !== undefined) return sz.floorDiv(sz.mul(size, ratio.numerator), ratio.denominator);
  return g.extent(g.cast(ops.mul(g, g.size(size, "float32"), scale), "int64"));
}

function targetsOf(n: OnnxNode, sizes: readonly Size[]): ResizeTarget[] {
  const checked = <T>(list: T[]): T[] =>
    list.length === sizes.length
      ? list
      : n.fail(`it has ${list.length} scales or sizes for ${sizes.length} axes`, "shape");
  const given = (position: number): boolean => (n.optional(position)?.shape[0] ?? 0) !== 0;
  if (!given(3)) {
    const oldest = n.has("height_scale") ? [1, 1, n.float("height_scale"), n.float("width_scale")] : undefined;
    const scales = checked<number | Value>(
      oldest ?? n.floats("scales") ?? n.folder.reals(n.input(n.version < 11 ? 1 : 2)),
    );
    const wrong = scales.find((scale) => typeof scale === "number" && !(scale > 0 && scale < Infinity));
    if (wrong !== undefined) n.fail(`the scales must be positive, not ${wrong}`, "argument");
    return scales.map((scale, i) => ({ length: scaledSize(n, sizes[i], scale), scale }));
  }
  const lengths = checked(n.sizes(3));
  const policy = n.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
  if (policy === "stretch") return lengths.map((length) => ({ length }));
  const { g } = n;
  const real = (size: Size): Value => g.size(size, "float32");
  const ratios = lengths.map((length, i) => ops.div(g, real(length), real(sizes[i])));
  const scale = ratios.reduce((a, b) => ops.binary(g, policy === "not_larger" ? "min" : "max", a, b));
  return sizes.map((size) => ({
    length: g.extent(g.cast(ops.add(g, ops.mul(g, real(size), scale), 0.5), "int32")),
    scale,
  }));
}

function optionsOf(n: OnnxNode): ResizeOptions {
  const mode = n.choice("mode", "nearest", "linear", "cubic", "bilinear");
  const legacy = n.version < 11;
  return {
    mode: mode === "bilinear" ? "linear" : mode,
    coordinates: legacy ? "asymmetric" : n.choice("coordinate_transformation_mode", ...COORDINATE_MODES),
    rounding: legacy ? "by_direction" : n.choice("nearest_mode", ...ROUNDINGS),
    cubicCoefficient: n.float("cubic_coeff_a", -0.75),
    excludeOutside: n.flag("exclude_outside"),
    antialias: n.flag("antialias"),
    fill: n.float("extrapolation_value", 0),
  };
}

function resize(n: OnnxNode): Value {
  const [{ g }, input, options] = [n, n.input(0), optionsOf(n)];
  const axes = n.axes(n.ints("axes") ?? [...input.shape.keys()], input.shape.length);
  const targets = targetsOf(
    n,
    axes.map((axis) => input.shape[axis]),
  );
  const corners =
    options.coordinates === "tf_crop_and_resize" ? ops.split(g, n.input(1, 1), ops.ones(2 * axes.length), 0) : [];
  const blends = options.mode !== "nearest";
  const wide = blends && input.dtype !== "float64" ? g.cast(input, "float32") : input;
  const result = axes.reduce((x, axis, i) => {
    const region = corners.length > 0 ? ([corners[i], corners[axes.length + i]] as const) : undefined;
    return resizeAxis(g, x, axis, { ...targets[i], region }, options);
  }, wide);
  return g.cast(blends && !isFloat(input.dtype) ? g.unary("round", result) : result, input.dtype);
}

export const RESIZE: OperatorTable = { Resize: resize, Upsample: resize };
