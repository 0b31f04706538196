/**
 * Winograd's F(2×2, 3×3), which gives a 2×2 tile of a 3×3 convolution with 16 products for each pair of channels and not
 * 36. Along one axis, with inputs d and taps w:
 *
 *     v = d₀ − d₂,  d₁ + d₂,  d₂ − d₁,  d₃ − d₁          that is, vᵢ = dᵢ ± d[2 − ⌊i / 2⌋]
 *     u = w₀,  (w₀ + w₁ + w₂) / 2,  (w₀ − w₁ + w₂) / 2,  w₂
 *     m = Σ v·u over the input's channels
 *     y = m₀ + m₁ + m₂,  m₁ − m₂ + m₃
 *
 * So v and y are one kernel each, over layouts, and m is one batched matrix product. Larger tiles save more,
 * but there a result depends on inputs outside its window, and a NaN would spread.
 */

import type { Builder } from "../graph/builder.ts";
import { fromElements, type TensorData } from "../graph/data.ts";
import type { Value } from "../graph/graph.ts";
import type { Op } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { narrow, repeat } from "../ops/layout.ts";
import { matchEach, named, type Pattern, primitive, satisfying } from "./pattern.ts";
import { type Rule, rule } from "./rewrite.ts";
import { isWeight } from "./weights.ts";

type Matrix = readonly (readonly number[])[];

const INPUT_SIGNS = [-1, 1, -1, -1];
const TAPS_TO_FILTERS: Matrix = [
  [1, 0, 0],
  [0.5, 0.5, 0.5],
  [0.5, -0.5, 0.5],
  [0, 0, 1],
];
/** Row a is for m[a], m[a + 1] and m[a + 2]. */
const PRODUCTS_TO_RESULTS: Matrix = [
  [1, 1, 1],
  [1, -1, 1],
];

/**
 * The *gain* is the products saved for each element of v and m that is moved: inputs · outputs / (inputs + outputs).
 * Tiles that spill to main memory need a higher gain to pay, in proportion to the vector width.
 */
const [MIN_GAIN, MIN_UNCACHED_GAIN_PER_LANE] = [32, 4];
/** Limits on the bytes of v and m together, which are four times those of the input and the result. */
const [CACHED_BYTES, MAX_BYTES] = [8 * 2 ** 20, 256 * 2 ** 20];
/** With fewer tiles the time goes into fetching the weights, which the transform makes 16/9 as large. */
const MIN_TILES = 16;
/** An image's sides are taken to be this long where they are unknown, and a batch to be one image. */
const USUAL_SIDE = 224;
/** No sum of products overflows while every operand is below this. */
const MODERATE = 2 ** 50;

/** Windows of three neighbours, at every place along an axis. */
const threeTaps = <Parts>(axis: number, input: Pattern<Value, Parts>): Pattern<Value, Parts> =>
  primitive(
    "window",
    (op, [x]) =>
      op.axis === axis &&
      op.taps === 3 &&
      op.stride === 1 &&
      op.dilation === 1 &&
      sz.same(sz.add(op.count, 2), x.shape[axis]),
    input,
  );

/** The operands of a plain 3×3 convolution. The image is padded already: [batch, channels, height, width]. */
const OPERANDS = [threeTaps(3, threeTaps(2, named("image"))), satisfying(isWeight)] as const;

const isConvolution = ({ left, right, rank }: Op<"contract">): boolean =>
  rank === 4 && sz.sameShape(left, [0, 4, 2, 3, 5, 6]) && sz.sameShape(right, [1, 4, 5, 6]);

export const winograd = (lanes: number): Rule =>
  rule("a 3×3 convolution of many channels takes fewer products", ["contract"], (g, op, operands) => {
    const found = operands[0].dtype === "float32" && isConvolution(op) && matchEach(OPERANDS, operands);
    if (!found) return undefined;
    const [windows, weights] = operands;
    return pays(windows.shape, weights.shape[0] as number, lanes) ? convolve(g, found.image, weights) : undefined;
  });

function pays([batch, channels, ...sides]: readonly Size[], outputs: number, lanes: number): boolean {
  const inputs = channels as number;
  const tilesAlong = (side: Size): number => Math.ceil(sz.evaluateWith(side, () => USUAL_SIDE) / 2);
  const tiles = sz.evaluateWith(batch, () => 1) * tilesAlong(sides[0]) * tilesAlong(sides[1]);
  const bytes = 4 * 16 * tiles * (inputs + outputs);
  const leastGain = Math.max(MIN_GAIN, bytes > CACHED_BYTES ? MIN_UNCACHED_GAIN_PER_LANE * lanes : 0);
  return tiles >= MIN_TILES && bytes <= MAX_BYTES && (inputs * outputs) / (inputs + outputs) >= leastGain;
}

function convolve(g: Builder, image: Value, weights: Value): Value {
  const [batch, , ...padded] = image.shape;
  const sides = padded.map((side) => sz.sub(side, 2));
  const counts = sides.map((side) => sz.ceilDiv(side, 2));
  const odd = sides.map((side, i) => sz.sub(sz.mul(counts[i], 2), side));
  const [even] = g.emit({ kind: "pad", before: [0, 0, 0, 0], after: [0, 0, ...odd], value: 0 }, [image]);
  const tiles = counts.reduce(
    (x, count, i) => g.emit({ kind: "window", axis: 2 + i, count, taps: 4, stride: 2, dilation: 1 }, [x])[0],
    even,
  );
  // [4, 4, batch, down, across, channels]
  const d = g.transpose(tiles, [4, 5, 0, 2, 3, 1]);
  // An infinity would meet its own negative, and give NaN where the plain sum gives an infinity.
  const extreme = g.binary("or", hasExtreme(g, g.transpose(even, [0, 2, 3, 1])), hasExtreme(g, weights));
  const [m] = g.branch(
    extreme,
    () => [plainSums(g, d, weights)],
    () => [g.contract(transformInput(g, d), [0, 1, 3], transformWeights(g, weights), [0, 3, 2], 3)],
  );
  return transformOutput(g, g.reshape(m, [4, 4, batch, ...counts, weights.shape[0]]), sides);
}

function hasExtreme(g: Builder, x: Value): Value {
  const isExtreme = g.compare("less", g.full(x.dtype, x.shape, MODERATE), g.unary("abs", x));
  return g.reduce("max", isExtreme, [...x.shape.keys()]);
}

/** v, as [16, tiles, channels]. */
function transformInput(g: Builder, d: Value): Value {
  const [tiles, channels] = [sz.product(d.shape.slice(2, -1)), d.shape[5]];
  // As one axis they stay in this order in memory, so the rows of each product are side by side.
  const flat = (x: Value): Value => g.reshape(x, [sz.mul(16, tiles), channels]);
  const along = (axis: number, x: Value, inner: (x: Value) => Value): Value => {
    const partner = repeat(g, narrow(g, x, axis, 2, 2, -1), 2, axis);
    const signs = flat(varyingAlong(g, INPUT_SIGNS, axis, d.shape));
    return g.binary("add", inner(x), g.binary("mul", signs, inner(partner)));
  };
  return g.reshape(
    along(0, d, (x) => along(1, x, flat)),
    [16, tiles, channels],
  );
}

/** u, as [16, inputs, outputs]. */
const transformWeights = (g: Builder, weights: Value): Value =>
  g.contract(g.constant(onBothAxes(TAPS_TO_FILTERS, [16, 3, 3])), [0, 3, 4], weights, [2, 1, 3, 4], 3);

/** y, as [batch, channels, ...sides], from [4, 4, batch, down, across, channels]. */
function transformOutput(g: Builder, m: Value, sides: readonly Size[]): Value {
  const [, , batch, down, across, channels] = m.shape;
  const windows = windowsOfThree(g, m);
  const signs = g.constant(onBothAxes(PRODUCTS_TO_RESULTS, [2, 2, 1, 1, 1, 1, 3, 3]));
  const y = g.reduce("add", g.binary("mul", windows, g.broadcast(signs, windows.shape)), [6, 7]);
  const whole = g.reshape(g.transpose(y, [2, 5, 3, 0, 4, 1]), [batch, channels, sz.mul(down, 2), sz.mul(across, 2)]);
  return g.slice(whole, [0, 0, 0, 0], [batch, channels, ...sides]);
}

/**
 * An m with each plain sum in a corner and zeros between, which the transform turns into just those sums. They are a
 * reduction, which is slow, since a contraction would keep a packed copy of the weights that is hardly ever used.
 */
function plainSums(g: Builder, d: Value, weights: Value): Value {
  const [outputs, inputs] = weights.shape;
  const places = d.shape.slice(2, -1);
  const terms = [2, 2, ...places, outputs, inputs, 3, 3];
  const products = g.binary(
    "mul",
    g.broadcast(g.reshape(windowsOfThree(g, d), terms.with(5, 1)), terms),
    g.broadcast(g.reshape(weights, [1, 1, 1, 1, 1, ...weights.shape]), terms),
  );
  const sums = [0, 1].reduce((x, axis) => repeat(g, x, 2, axis), g.reduce("add", products, [6, 7, 8]));
  const [down, across] = [0, 1].map((axis) => varyingAlong(g, [1, 0, 0, 1], axis, sums.shape));
  const zeros = g.full("float32", sums.shape, 0);
  const isCorner = g.compare("less", zeros, g.binary("mul", down, across));
  return g.reshape(g.select(isCorner, sums, zeros), [16, sz.product(places), outputs]);
}

/** A tensor that varies along one axis alone. */
function varyingAlong(g: Builder, values: readonly number[], axis: number, shape: readonly Size[]): Value {
  const line = shape.map((_, each) => (each === axis ? values.length : 1));
  return g.broadcast(g.constant(fromElements("float32", line, values)), shape);
}

/** A transform along one axis as one along both, in the order [result down, across, operand down, across]. */
function onBothAxes(matrix: Matrix, shape: readonly number[]): TensorData {
  const outer = (a: readonly number[], b: readonly number[]): number[] => a.flatMap((x) => b.map((y) => x * y));
  return fromElements(
    "float32",
    shape,
    matrix.flatMap((down) => matrix.flatMap((across) => outer(down, across))),
  );
}

/** Makes [2, 2, …, 3, 3] of [4, 4, …]. */
const windowsOfThree = (g: Builder, tiles: Value): Value =>
  [0, 1].reduce(
    (x, axis) => g.emit({ kind: "window", axis, count: 2, taps: 3, stride: 1, dilation: 1 }, [x])[0],
    tiles,
  );
