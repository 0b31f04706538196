/** Sampling at computed positions: grids and deformable convolution. */

import { isFloat } from "../../graph/dtype.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { sample, type Tap, tapsAt } from "../../ops/sampling.ts";
import { type OnnxNode, type OperatorTable, onFloats } from "../node.ts";
import { windowOptions } from "./convolution.ts";

/** The coordinates that -1 and 1 stand for: the centres of the outermost elements, or their outer edges. */
function boundsOf(n: OnnxNode, size: Value): [low: number, extent: Value] {
  return n.flag("align_corners") ? [0, ops.sub(n.g, size, 1)] : [-0.5, size];
}

function gridTaps(n: OnnxNode, normalized: Value, axisSize: sz.Size): Tap[] {
  const { g } = n;
  const size = g.size(axisSize, normalized.dtype);
  const [low, extent] = boundsOf(n, size);
  const spelt = n.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic");
  const mode = spelt === "nearest" ? spelt : spelt.endsWith("linear") ? "linear" : "cubic";
  const padding = n.choice("padding_mode", "zeros", "border", "reflection");
  const reflected = (x: Value): Value => {
    const phase = ops.floorMod(g, ops.sub(g, x, low), ops.mul(g, ops.maximum(g, extent, 1), 2));
    return ops.add(g, ops.sub(g, extent, g.unary("abs", ops.sub(g, phase, extent))), low);
  };
  const confined = (x: Value): Value =>
    padding === "zeros" ? x : ops.clip(g, padding === "border" ? x : reflected(x), 0, ops.sub(g, size, 1));
  const coordinate = ops.add(g, ops.mul(g, ops.mul(g, ops.add(g, normalized, 1), 0.5), extent), low);
  // As in PyTorch, a cubic confines each tap, and the other modes confine the coordinate.
  if (mode !== "cubic") return tapsAt(g, confined(coordinate), mode);
  return tapsAt(g, coordinate, mode).map((tap) => ({ ...tap, position: confined(tap.position) }));
}

function gridSample(n: OnnxNode): Value {
  const [{ g }, image] = [n, n.batched(0, 3)];
  const [grid, space] = [n.input(1, image.shape.length), image.shape.slice(2)];
  const dtype = isFloat(image.dtype) ? image.dtype : grid.dtype;
  // A grid lists the coordinates from the last axis to the first.
  const coordinates = ops.split(g, g.cast(grid, dtype), ops.ones(space.length), -1).reverse();
  const taps = coordinates.map((coordinate, axis) => gridTaps(n, ops.flatten(g, coordinate, 1), space[axis]));
  const samples = g.cast(sample(g, g.cast(image, dtype), taps), image.dtype);
  return g.reshape(samples, [...image.shape.slice(0, 2), ...grid.shape.slice(1, -1)]);
}

function affineGrid(n: OnnxNode): Value {
  const [{ g }, theta, space] = [n, n.input(0, 3), n.sizes(1).slice(2)];
  const coordinates = space.map((size, axis) => {
    const [low, extent] = boundsOf(n, g.size(size, theta.dtype));
    // As in PyTorch, a single element lies at 0 even when the corners are aligned.
    const centered = ops.sub(g, ops.mul(g, ops.sub(g, g.iota(theta.dtype, size), low), 2), extent);
    return ops.alongAxis(g, ops.div(g, centered, ops.maximum(g, extent, 1)), space, axis, "AffineGrid");
  });
  const points = ops.stack(g, [...coordinates.reverse(), g.full(theta.dtype, space, 1)], -1);
  return ops.einsum(g, "...j,nij->n...i", [points, theta]);
}

function deformConv(n: OnnxNode): Value {
  const [{ g }, x] = [n, n.batched(0, 3)];
  const [weight, bias, mask] = [n.input(1, x.shape.length), n.optional(3), n.optional(4)];
  const [[batch, channels], kernel, offsetGroups] = [x.shape, weight.shape.slice(2), n.positive("offset_group", 1)];
  const slides = ops.planSlides(g, "DeformConv", x, kernel, windowOptions(n, kernel.length));
  const space = slides.map(({ count }) => count);
  const [images, tapCount, places] = [sz.mul(batch, offsetGroups), sz.product(kernel), sz.product(space)];

  // Each group of channels that shares its offsets is sampled as an image of its own.
  const offsets = g.reshape(n.input(2), [images, tapCount, kernel.length, places]);
  const taps = slides.map(({ stride, dilation, margin }, axis) => {
    const steps = (shape: readonly sz.Size[], step: number): Value =>
      ops.mul(g, ops.flatten(g, ops.positions(g, shape, axis)), step);
    const regular = ops.add(
      g,
      ops.unsqueeze(g, steps(kernel, dilation), [1, 2]),
      ops.sub(g, steps(space, stride), g.size(margin[0], "int32")),
    );
    return tapsAt(
      g,
      ops.flatten(g, ops.add(g, ops.narrow(g, offsets, 2, axis, 1), g.cast(regular, x.dtype)), 1),
      "linear",
    );
  });
  const samples = sample(g, ops.flatten(g, ops.splitChannels(g, "DeformConv", x, 1, offsetGroups), 0, 1), taps);
  const masked = mask ? ops.mul(g, samples, g.reshape(mask, [images, 1, samples.shape[2]])) : samples;
  const columns = g.reshape(masked, [batch, sz.mul(channels, tapCount), places]);
  const filters = ops.unsqueeze(g, ops.flatten(g, weight, 1), 2);
  return g.reshape(ops.conv(g, columns, filters, { groups: n.positive("group", 1), bias }), [
    batch,
    weight.shape[0],
    ...space,
  ]);
}

export const SAMPLING: OperatorTable = {
  AffineGrid: onFloats(affineGrid),
  DeformConv: onFloats(deformConv),
  GridSample: gridSample,
};
