/** Convolution over any number of axes, as one contraction of windows. Tensors are [batch, channels, ...space]. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { atLeast } from "../graph/condition.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { alongAxis } from "./broadcast.ts";
import { requireDomain, requireRank, requireWhole } from "./checks.ts";
import { flip, interleaveZeros } from "./layout.ts";
import { splitChannels } from "./normalization.ts";
import { type Margin, pad } from "./padding.ts";
import { planSlides, slideWindows, spanOf, stepsOf, type WindowOptions } from "./windows.ts";

export interface ConvOptions extends Omit<WindowOptions, "ceilMode"> {
  readonly groups?: number;
  /** One for each channel of the result. */
  readonly bias?: Value;
}

export interface ConvTransposeOptions extends ConvOptions {
  /** Taken off the ends of the result. A negative amount adds zeros. */
  readonly padding?: readonly Margin[];
  /** Added to the end of each axis of the result. */
  readonly outputPadding?: readonly Size[];
}

/** `weight` is [outputs, inputs / groups, ...taps]. */
export function conv(g: Builder, x: Value, weight: Value, options: ConvOptions = {}): Value {
  const groups = checkOperands("conv", x, weight, options);
  const [outputs, inputs, ...kernel] = weight.shape;
  const input = withChannels(g, "conv", x, weight, sz.mul(inputs, groups));
  const slides = planSlides(g, "conv", input, kernel, options);
  const space = slides.map((_, i) => `position${i}`);
  const taps = kernel.flatMap((size, i) => (size === 1 ? [] : `tap${i}`));
  const channels = channelLabels(groups, inputs, outputs);
  const filters = groupAxis(g, "conv", weight, 0, groups, channels.depthwise);
  const lead = channels.depthwise ? [groups] : filters.shape.slice(0, -kernel.length);
  const product = contractByName(
    g,
    slideWindows(g, groupAxis(g, "conv", input, 1, groups, channels.depthwise), slides, 0),
    ["batch", ...channels.group, ...channels.input, ...space, ...taps],
    g.reshape(filters, [...lead, ...kernel.filter((size) => size !== 1)]),
    [...channels.group, ...channels.output, ...channels.input, ...taps],
    ["batch", ...channels.group, ...channels.output, ...space],
  );
  return addBias(g, "conv", g.reshape(product, [x.shape[0], outputs, ...slides.map(({ count }) => count)]), options);
}

/**
 * `weight` is [inputs, outputs / groups, ...taps].
 *
 * Input i and tap k meet at output i·stride + k. With k = t·stride + phase, that is (i + t)·stride + phase, so each
 * phase is an ordinary convolution over t, and no multiplication is spent on zeros between the inputs.
 */
export function convTranspose(g: Builder, x: Value, weight: Value, options: ConvTransposeOptions = {}): Value {
  const operation = "convTranspose";
  const groups = checkOperands(operation, x, weight, options);
  const [inputs, groupOutputs, ...kernel] = weight.shape;
  const { strides, dilations } = stepsOf(operation, kernel.length, options);
  const spans = kernel.map((size, i) => spanOf(size, dilations[i]));
  const tapCounts = spans.map((span, i) => sz.ceilDiv(span, strides[i]));
  const outputs = sz.mul(groupOutputs, groups);
  const channels = channelLabels(groups, sz.floorDiv(inputs, groups), outputs);

  const dilated = dilations.reduce((value, dilation, i) => interleaveZeros(g, value, 2 + i, dilation), weight);
  const filling = dilated.shape.map((size, axis): Margin => {
    return [0, axis < 2 ? 0 : sz.sub(sz.mul(tapCounts[axis - 2], strides[axis - 2]), size)];
  });
  const filters = groupAxis(g, operation, pad(g, dilated, filling), 0, groups, channels.depthwise);
  const lead = channels.depthwise ? [groups] : filters.shape.slice(0, -kernel.length);
  const tapAxis = (i: number): string[] => (tapCounts[i] === 1 ? [] : [`tap${i}`]);
  const phaseAxis = (i: number): string[] => (strides[i] === 1 ? [] : [`phase${i}`]);
  const filterLabels = [...channels.group, ...channels.input, ...channels.output];
  filterLabels.push(...kernel.flatMap((_, i) => [...tapAxis(i), ...phaseAxis(i)]));
  const phased = g.reshape(filters, [...lead, ...tapCounts.flatMap((n, i) => [n, strides[i]]).filter((n) => n !== 1)]);
  const taps = kernel.flatMap((_, i) => tapAxis(i));

  const input = withChannels(g, operation, x, weight, inputs);
  const padding = tapCounts.map((count): Margin => [sz.sub(count, 1), sz.sub(count, 1)]);
  const slides = planSlides(g, operation, input, tapCounts, { padding });
  const product = contractByName(
    g,
    slideWindows(g, groupAxis(g, operation, input, 1, groups, channels.depthwise), slides, 0),
    ["batch", ...channels.group, ...channels.input, ...kernel.map((_, i) => `position${i}`), ...taps],
    flip(
      g,
      phased,
      taps.map((name) => filterLabels.indexOf(name)),
    ),
    filterLabels,
    ["batch", ...channels.group, ...channels.output, ...kernel.flatMap((_, i) => [`position${i}`, ...phaseAxis(i)])],
  );
  const whole = g.reshape(product, [x.shape[0], outputs, ...slides.map(({ count }, i) => sz.mul(count, strides[i]))]);

  const margins = kernel.map((_, i): Margin => {
    const [before, after] = options.padding?.[i] ?? [0, 0];
    const reach = sz.add(sz.mul(sz.sub(x.shape[2 + i], 1), strides[i]), spans[i]);
    const end = sz.add(sz.sub(reach, after), options.outputPadding?.[i] ?? 0);
    g.require(
      atLeast(end, before),
      () => `${operation}: the padding leaves nothing of axis ${2 + i} of ${formatType(x)}`,
    );
    return [sz.mul(before, -1), sz.sub(end, whole.shape[2 + i])];
  });
  return addBias(g, operation, pad(g, whole, [[0, 0], [0, 0], ...margins]), options);
}

/** Gives the number of groups. */
function checkOperands(operation: string, x: Value, weight: Value, { groups = 1 }: ConvOptions): number {
  requireRank(operation, "the input", x, 3, Infinity);
  requireRank(operation, `the weight for ${formatType(x)}`, weight, x.shape.length);
  requireDomain(operation, x, "number");
  requireWhole(operation, "groups", groups, 1);
  if (weight.dtype === x.dtype) return groups;
  throw new TensorkilnError(
    "dtype",
    `${operation}: the weight ${formatType(weight)} must have the dtype of the input ${formatType(x)}`,
  );
}

const withChannels = (g: Builder, operation: string, x: Value, weight: Value, channels: Size): Value =>
  g.conform(
    x,
    x.shape.with(1, channels),
    () => `${operation}: the weight ${formatType(weight)} needs ${sz.keyOf(channels)} channels, not ${formatType(x)}`,
  );

/** The labels of the channel axes. A depthwise convolution has only the group, which is then the channel itself. */
function channelLabels(
  groups: number,
  groupInputs: Size,
  outputs: Size,
): { depthwise: boolean; group: string[]; input: string[]; output: string[] } {
  const depthwise = groups > 1 && groupInputs === 1 && outputs === groups;
  const [input, output] = depthwise ? [[], []] : [["input"], ["output"]];
  return { depthwise, group: groups > 1 ? ["group"] : [], input, output };
}

const groupAxis = (g: Builder, operation: string, x: Value, axis: number, groups: number, depthwise: boolean): Value =>
  groups === 1 || depthwise ? x : splitChannels(g, operation, x, axis, groups);

function contractByName(g: Builder, a: Value, left: string[], b: Value, right: string[], result: string[]): Value {
  const order = [...new Set([...result, ...left])];
  const numbered = (names: string[]): number[] => names.map((name) => order.indexOf(name));
  return g.contract(a, numbered(left), b, numbered(right), result.length);
}

const addBias = (g: Builder, operation: string, x: Value, { bias }: ConvOptions): Value =>
  bias ? g.binary("add", x, alongAxis(g, bias, x.shape, 1, operation)) : x;
