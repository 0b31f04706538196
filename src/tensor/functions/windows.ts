/** Convolution and pooling, for tensors of `[batch, channels, ...space]`, with PyTorch's options and weight layouts. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf } from "../arguments.ts";
import { lift } from "../lift.ts";
import { asFloat, promote, promoteOptional, type TensorLike } from "../operands.ts";
import { spell } from "../plain-data.ts";
import type { Tensor } from "../tensor.ts";

/** One number for all the spatial axes, or one for each. */
export type PerAxis = number | readonly number[];

export interface WindowOptions {
  readonly stride?: PerAxis;
  readonly dilation?: PerAxis;
  /** On both sides of every axis, or of each, or `[before, after]` for each. "same" gives ⌈size / stride⌉ results. */
  readonly padding?: number | readonly (number | readonly [number, number])[] | "same" | "valid";
}

export interface ConvOptions extends WindowOptions {
  readonly bias?: TensorLike;
  readonly groups?: number;
}

export interface ConvTransposeOptions extends ConvOptions {
  readonly padding?: Exclude<WindowOptions["padding"], string>;
  /** Added to the end of each axis of the result. */
  readonly outputPadding?: PerAxis;
}

/** The stride is the kernel's size by default. */
export interface PoolOptions extends WindowOptions {
  /** Keeps a last window that hangs over the end. */
  readonly ceilMode?: boolean;
}

export interface AveragePoolOptions extends PoolOptions {
  /** Whether the padding counts as zeros in the mean. It does by default. */
  readonly countIncludePad?: boolean;
}

export type Convolution<Options> = (x: TensorLike, weight: TensorLike, options?: Options) => Tensor;
export type Pooling<Options> = (x: TensorLike, kernel: PerAxis, options?: Options) => Tensor;

const WINDOW_OPTIONS = { stride: "any", dilation: "any", padding: "any" } as const;

function perAxis<Item>(name: string, role: string, rank: number, given: number | readonly Item[]): (number | Item)[] {
  const items = typeof given === "number" ? new Array<number>(rank).fill(given) : given;
  const natural = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;
  if (Array.isArray(items) && items.length === rank && items.flat().every(natural)) return items;
  throw new TensorkilnError(
    "argument",
    `${name}: ${role} must be a whole number or ${rank} of them, not ${spell(given)}`,
  );
}

function windowOptions(
  name: string,
  rank: number,
  { stride = 1, dilation = 1, padding = 0 }: WindowOptions,
): { strides: number[]; dilations: number[]; padding: [number, number][] | "same" } {
  const margins = padding === "same" ? padding : perAxis(name, "padding", rank, padding === "valid" ? 0 : padding);
  return {
    strides: perAxis(name, "stride", rank, stride),
    dilations: perAxis(name, "dilation", rank, dilation),
    padding: margins === "same" ? margins : margins.map((m) => (typeof m === "number" ? [m, m] : [m[0], m[1]])),
  };
}

/**
 * The weight with its sizes as numbers. Kernels are generated for one shape of weight, so another shape compiles again.
 */
const pinned = (g: Builder, weight: Value): Value =>
  g.conform(
    weight,
    weight.shape.map((size) => g.facts.concrete(size) ?? size),
    () => "the weight changed size",
  );

function convolution(name: string, rank: number, transposed: boolean): Convolution<ConvTransposeOptions | ConvOptions> {
  const step = lift(name, (g: Builder, x: Value, weight: Value, bias: Value | undefined, given: object) => {
    const options = given as ConvTransposeOptions;
    ops.requireRank(name, "the input", x, rank + 2);
    const { padding, ...steps } = windowOptions(name, rank, options);
    return ops.narrowProduct(g, name, [x, pinned(g, weight), ...(bias ? [bias] : [])], ([input, filters, shift]) => {
      const common = { ...steps, groups: options.groups, bias: shift };
      if (!transposed) return ops.conv(g, input, filters, { ...common, padding });
      if (padding === "same") throw new TensorkilnError("argument", `${name}: padding must be numbers, not "same"`);
      const outputPadding = perAxis(name, "outputPadding", rank, options.outputPadding ?? 0);
      return ops.convTranspose(g, input, filters, { ...common, padding, outputPadding });
    });
  });
  const kinds = {
    ...WINDOW_OPTIONS,
    bias: "any",
    groups: "number",
    ...(transposed && { outputPadding: "any" }),
  } as const;
  return (x, weight, given) => {
    const { bias, ...options } = optionsOf<ConvOptions>(name, given, kinds);
    const [[input, filters], [shift]] = promoteOptional(name, [x, weight], [bias]);
    return step(input, filters, shift, options);
  };
}

/** The weight is `[outputs, inputs / groups, ...taps]`. */
export const conv1d: Convolution<ConvOptions> = convolution("conv1d", 1, false);
/** `conv1d` over `[batch, channels, height, width]`. */
export const conv2d: Convolution<ConvOptions> = convolution("conv2d", 2, false);
/** `conv1d` over `[batch, channels, depth, height, width]`. */
export const conv3d: Convolution<ConvOptions> = convolution("conv3d", 3, false);
/** The weight is `[inputs, outputs / groups, ...taps]`. */
export const convTranspose1d: Convolution<ConvTransposeOptions> = convolution("convTranspose1d", 1, true);
/** `convTranspose1d` over two axes. */
export const convTranspose2d: Convolution<ConvTransposeOptions> = convolution("convTranspose2d", 2, true);
/** `convTranspose1d` over three axes. */
export const convTranspose3d: Convolution<ConvTransposeOptions> = convolution("convTranspose3d", 3, true);

function pooling(name: string, rank: number, build: typeof ops.averagePool): Pooling<AveragePoolOptions> {
  const step = lift(name, (g: Builder, x: Value, kernel: PerAxis, options: AveragePoolOptions) => {
    const { stride = kernel, ceilMode, countIncludePad = true } = options;
    const taps = perAxis(name, "the kernel", rank, kernel);
    return build(g, x, taps, { ...windowOptions(name, rank, { ...options, stride }), ceilMode, countIncludePad });
  });
  const averages = build === ops.averagePool;
  const kinds = { ...WINDOW_OPTIONS, ceilMode: "boolean", ...(averages && { countIncludePad: "boolean" }) } as const;
  return (x, kernel, options) =>
    step(promote(name, [x], averages ? asFloat : undefined)[0], kernel, optionsOf<PoolOptions>(name, options, kinds));
}

/** The greatest element of each window of `[batch, channels, length]`. */
export const maxPool1d: Pooling<PoolOptions> = pooling("maxPool1d", 1, ops.maxPool);
/** `maxPool1d` over two axes. */
export const maxPool2d: Pooling<PoolOptions> = pooling("maxPool2d", 2, ops.maxPool);
/** `maxPool1d` over three axes. */
export const maxPool3d: Pooling<PoolOptions> = pooling("maxPool3d", 3, ops.maxPool);
/** The mean of each window of `[batch, channels, length]`. */
export const avgPool1d: Pooling<AveragePoolOptions> = pooling("avgPool1d", 1, ops.averagePool);
/** `avgPool1d` over two axes. */
export const avgPool2d: Pooling<AveragePoolOptions> = pooling("avgPool2d", 2, ops.averagePool);
/** `avgPool1d` over three axes. */
export const avgPool3d: Pooling<AveragePoolOptions> = pooling("avgPool3d", 3, ops.averagePool);
