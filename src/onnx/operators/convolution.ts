/** Convolutions, and the window attributes that they share with pooling. */

import { equal } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";

/** `pads` lists every beginning and then every end. */
export function marginsOf(n: OnnxNode, rank: number): ops.Margin[] {
  const pads = n.ints("pads") ?? new Array<number>(2 * rank).fill(0);
  if (pads.length !== 2 * rank) n.fail(`it has ${pads.length} pads for ${rank} axes`, "shape");
  return pads.slice(0, rank).map((before, axis) => [before, pads[rank + axis]]);
}

const autoPadOf = (n: OnnxNode): "NOTSET" | "SAME_UPPER" | "SAME_LOWER" | "VALID" | "" =>
  n.choice("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "");

export function windowOptions(n: OnnxNode, rank: number): ops.WindowOptions {
  const automatic = { SAME_UPPER: "same", SAME_LOWER: "sameLower", VALID: undefined } as const;
  const mode = autoPadOf(n);
  const padding = mode === "NOTSET" || mode === "" ? marginsOf(n, rank) : automatic[mode];
  return { strides: n.ints("strides"), dilations: n.ints("dilations"), padding, ceilMode: n.flag("ceil_mode") };
}

/** The attribute only repeats what the weight's shape says. */
function checkKernel(n: OnnxNode, { shape }: Value): void {
  const [declared, actual] = [n.ints("kernel_shape"), shape.slice(2)];
  const mismatch = (): string => `its kernel_shape is [${declared}], but its weight is ${sz.formatShape(shape)}`;
  if (declared && declared.length !== actual.length) n.fail(mismatch(), "shape");
  for (const [axis, size] of declared?.entries() ?? []) n.g.require(equal(actual[axis], size), mismatch);
}

export function convolve(n: OnnxNode, x: Value, weight: Value, bias: Value | undefined): Value {
  checkKernel(n, weight);
  return ops.conv(n.g, x, weight, { ...windowOptions(n, x.shape.length - 2), groups: n.positive("group", 1), bias });
}

function convTranspose(n: OnnxNode): Value {
  const x = n.batched(0, 3);
  const [weight, space] = [n.input(1, x.shape.length), x.shape.slice(2)];
  checkKernel(n, weight);
  const steps = ops.stepsOf("convTranspose", space.length, {
    strides: n.ints("strides"),
    dilations: n.ints("dilations"),
  });
  const [mode, outputPadding] = [autoPadOf(n), n.ints("output_padding")];
  const same = mode.startsWith("SAME") ? space.map((size, i) => sz.mul(size, steps.strides[i])) : undefined;
  const wanted: readonly Size[] | undefined = n.ints("output_shape")?.slice(-space.length) ?? same;
  const padding = wanted?.map((size, i): ops.Margin => {
    const reach = sz.add(
      sz.mul(sz.sub(space[i], 1), steps.strides[i]),
      ops.spanOf(weight.shape[2 + i], steps.dilations[i]),
    );
    const excess = sz.sub(sz.add(reach, outputPadding?.[i] ?? 0), size);
    const before = (mode === "SAME_UPPER" ? sz.floorDiv : sz.ceilDiv)(ops.greaterSize(n.g, excess, 0), 2);
    return [before, sz.sub(excess, before)];
  });
  const options = { ...steps, outputPadding, groups: n.positive("group", 1), bias: n.optional(2) };
  return ops.convTranspose(n.g, x, weight, { ...options, padding: padding ?? marginsOf(n, space.length) });
}

/** Adds each block back to where it was taken from: a scatter by the positions that the windows cover. */
function col2im(n: OnnxNode): Value {
  const [{ g }, x, image, block] = [n, n.input(0, 3), n.sizes(1), n.sizes(2)];
  if (image.length !== block.length)
    n.fail(`image_shape has ${image.length} sizes, and block_shape has ${block.length}`, "shape");
  const [area, batch] = [sz.product(image), x.shape[0]];
  const positions = g.reshape(g.iota("int32", area), image);
  const slides = ops.planSlides(g, "Col2Im", positions, block, windowOptions(n, image.length));
  // The padding goes to one spare slot at the end.
  const [count, taps] = [sz.product(slides.map((slide) => slide.count)), sz.product(block)];
  const targets = g.transpose(g.reshape(ops.slideWindows(g, positions, slides, -1), [count, taps]), [1, 0]);
  const channels = sz.floorDiv(x.shape[1], taps);
  const columns = g.reshape(x, [batch, channels, sz.mul(taps, count)]);
  const canvas = g.full(x.dtype, [batch, channels, sz.add(area, 1)], 0);
  const sums = ops.indexPut(g, canvas, 2, ops.flatten(g, targets), columns, "add");
  return g.reshape(ops.narrow(g, sums, 2, 0, area), [batch, channels, ...image]);
}

/** In `com.microsoft`, the taps may lie apart and the channels may come last, on any number of axes. */
export function causalConvWithState(n: OnnxNode): Value[] {
  const [{ g }, weight, dilation, isLast] = [n, n.input(1, 3), n.positive("dilation", 1), n.flag("channels_last")];
  const given = isLast ? n.batched(0, 3) : n.input(0, 3);
  const taken = (x: Value): Value => (isLast ? ops.swapAxes(g, ops.flatten(g, x, 2), 1, 2) : x);
  const returned = (x: Value): Value =>
    isLast ? g.reshape(ops.swapAxes(g, x, 1, 2), given.shape.with(1, x.shape[2])) : x;
  const [x, past, history] = [
    taken(given),
    n.optional(3, given.shape.length),
    sz.mul(sz.sub(weight.shape[2], 1), dilation),
  ];
  const joined = ops.concat(g, [past ? taken(past) : g.full(x.dtype, x.shape.with(2, history), 0), x], 2);
  const groups = g.facts.concrete(weight.shape[0]) ?? n.cannotForesee("the number of channels depends on data");
  const y = ops.conv(g, joined, weight, { groups, dilations: [dilation], bias: n.optional(2) });
  const activated = n.choice("activation", "none", "silu", "swish") === "none" ? y : ops.silu(g, y);
  return [activated, ops.narrow(g, joined, 2, x.shape[2], history)].map(returned);
}

/** Applies what expects the channels on the second axis to a tensor that may have them on its last. */
export const withChannelsFirst = ({ g }: OnnxNode, isLast: boolean, x: Value, apply: (x: Value) => Value): Value =>
  isLast ? ops.moveAxis(g, apply(ops.moveAxis(g, x, -1, 1)), 1, -1) : apply(x);

export const CONVOLUTION: OperatorTable = {
  CausalConvWithState: causalConvWithState,
  Col2Im: col2im,
  Conv: (n) => convolve(n, n.batched(0, 3), n.input(1), n.optional(2)),
  ConvTranspose: convTranspose,
};
