/**
 * The discrete Fourier transform on a CPU, in float64, from products and elementwise work. In this file complex numbers are
 * [2, length, batch]: the real parts, and then the imaginary ones.
 */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";

/** A stage's work grows with its radix. Beyond this, three transforms of a power of two are less. */
const MAX_RADIX = 61;

/** Many signals go a block at a time, whose stages stay in the cache. Vectors run across its rows. */
const [BLOCK_POINTS, MIN_BLOCK_ROWS] = [16384, 8];

export function fourier(g: Builder, x: Value, inverse: boolean): Value {
  const length = x.shape[x.shape.length - 2];
  if (x.shape.includes(0)) return x;
  const count = sz.product(x.shape.slice(0, -2));
  const transform = (rows: Value): Value => {
    const given = g.transpose(g.cast(rows, "float64"), [2, 1, 0]);
    return g.transpose(g.cast(inverse ? backward(g, given, forward) : forward(g, given), x.dtype), [2, 1, 0]);
  };
  const rows = g.reshape(x, [count, length, 2]);
  const height =
    typeof length === "number" ? MIN_BLOCK_ROWS * Math.ceil(BLOCK_POINTS / MIN_BLOCK_ROWS / length) : Infinity;
  if (!(sz.interval(count)[1] > 2 * height)) return g.reshape(transform(rows), x.shape);
  const blocks = sz.ceilDiv(count, height);
  const padded = ops.pad(g, rows, [
    [0, sz.sub(sz.mul(blocks, height), count)],
    [0, 0],
    [0, 0],
  ]);
  const scanned = [g.reshape(padded, [blocks, height, length, 2])];
  const [all] = g.loop({ state: [], scanned }, (_, state, [block]) => ({
    state,
    emitted: [transform(block)],
  })).collected;
  return g.reshape(ops.narrow(g, g.reshape(all, padded.shape), 0, 0, count), x.shape);
}

type Transform = (g: Builder, x: Value) => Value;

/** Exchanging the parts before and after a transform turns it the other way. */
const backward = (g: Builder, x: Value, transform: Transform): Value =>
  ops.div(g, ops.flip(g, transform(g, ops.flip(g, x, 0)), 0), g.size(x.shape[1], x.dtype));

function forward(g: Builder, x: Value): Value {
  const radices = typeof x.shape[1] === "number" ? radicesOf(x.shape[1]) : undefined;
  return radices
    ? g.reshape(
        radices.reduce((rest, radix) => stage(g, rest, radix), x),
        x.shape,
      )
    : bluestein(g, x);
}

/** Undefined if a prime factor is too large. */
function radicesOf(length: number): number[] | undefined {
  if (length === 1) return [];
  const radix = [8, 4, ...Array.from({ length: MAX_RADIX - 1 }, (_, i) => i + 2)].find(
    (factor) => length % factor === 0,
  );
  const rest = radix === undefined ? undefined : radicesOf(length / radix);
  return rest && [radix as number, ...rest];
}

/** e^(-2πi·turns/period), with the parts on a new first axis. Both are int64. */
function roots(g: Builder, turns: Value, period: Value): Value {
  const [numerator, denominator] = [ops.binary(g, "rem", turns, period), period].map((x) => g.cast(x, "float64"));
  const fractions = ops.div(g, numerator, denominator);
  const angles = ops.mul(g, fractions, -2 * Math.PI);
  // At quarter turns the parts are exact, as sums and differences should be.
  const isQuarter = ops.equal(g, ops.binary(g, "rem", ops.mul(g, fractions, 4), 1), 0);
  const parts = (["cos", "sin"] as const).map((fn) => g.unary(fn, angles));
  return ops.stack(
    g,
    parts.map((part) => ops.where(g, isQuarter, g.unary("round", part), part)),
    0,
  );
}

/** The operands have one rank, and broadcast. */
function times(g: Builder, x: Value, y: Value): Value {
  const [real, imaginary] = ops.split(g, y, [1, 1], 0);
  const signs = g.reshape(ops.sub(g, ops.mul(g, g.iota(x.dtype, 2), 2), 1), ops.ones(x.shape.length).with(0, 2));
  return ops.add(g, ops.mul(g, x, real), ops.mul(g, ops.flip(g, x, 0), ops.mul(g, imaginary, signs)));
}

/**
 * Cooley and Tukey's step: from transforms of one length to `radix` times as many that are so much shorter. Each finished digit
 * of the frequency joins the batch from the outside, as in Stockham's form, so the last stage leaves them in order.
 */
function stage(g: Builder, x: Value, radix: number): Value {
  const [, length, batch] = x.shape as [2, number, sz.Size];
  const rest = length / radix;
  const table = (rows: number, period: number): Value =>
    roots(g, ops.mul(g, ops.unsqueeze(g, g.iota("int64", rows), 1), g.iota("int64", radix)), g.size(period, "int64"));
  // [part in, part out, digit in, digit out]: a real part is multiplied by w, and an imaginary one by i·w.
  const matrix = table(radix, radix);
  const [cos, sin] = ops.split(g, matrix, [1, 1], 0);
  const weights = ops.stack(g, [matrix, ops.concat(g, [g.unary("neg", sin), cos], 0)], 0);
  const sums = g.contract(g.reshape(x, [2, radix, rest, batch]), [4, 5, 1, 3], weights, [4, 0, 5, 2], 4);
  const turned = rest === 1 ? sums : times(g, sums, ops.unsqueeze(g, table(rest, length), 3));
  return g.reshape(turned, [2, rest, sz.mul(radix, batch)]);
}

/** Bluestein's method makes a transform of any length a convolution with a chirp, which a power of two can do. */
function bluestein(g: Builder, x: Value): Value {
  const length = x.shape[1];
  const least = sz.max(sz.sub(sz.mul(length, 2), 1), 2);
  const size = typeof least === "number" ? 2 ** Math.ceil(Math.log2(least)) : g.extent(nextPowerOfTwo(g, least));
  const transform = typeof size === "number" ? forward : byHalves;
  const chirp = (positions: Value): Value =>
    ops.unsqueeze(g, roots(g, ops.square(g, positions), g.size(sz.mul(length, 2), "int64")), 2);
  const own = chirp(g.iota("int64", length));
  const padded = ops.pad(g, times(g, x, own), [
    [0, 0],
    [0, sz.sub(size, length)],
    [0, 0],
  ]);
  const signal = g.conform(padded, x.shape.with(1, size), () => "");
  const positions = g.iota("int64", size);
  const [real, imaginary] = ops.split(
    g,
    chirp(ops.minimum(g, positions, ops.sub(g, g.size(size, "int64"), positions))),
    [1, 1],
    0,
  );
  const filter = ops.concat(g, [real, g.unary("neg", imaginary)], 0);
  const convolved = backward(g, times(g, transform(g, signal), transform(g, filter)), transform);
  return times(g, ops.narrow(g, convolved, 1, 0, length), own);
}

function nextPowerOfTwo(g: Builder, least: sz.Size): Value {
  const smear = (bits: Value, shift: number): Value => ops.or(g, bits, ops.binary(g, "shiftRight", bits, shift));
  return ops.add(g, [1, 2, 4, 8, 16].reduce(smear, g.size(sz.sub(least, 1), "int64")), 1);
}

/** Stockham's transform, for a power of two that only the run will tell. Each trip joins transforms of `width` in pairs. */
function byHalves(g: Builder, x: Value): Value {
  const size = x.shape[1];
  const [positions, half] = [g.iota("int32", size), g.size(sz.floorDiv(size, 2), "int32")];
  const table = ops.unsqueeze(g, roots(g, g.iota("int64", size), g.size(size, "int64")), 2);
  return g.loop({ state: [x, g.size(1, "int32")] }, (_, [parts, width]) => {
    const doubled = ops.mul(g, width, 2);
    const [within, frequency] = [width, doubled].map((period) => ops.and(g, positions, ops.sub(g, period, 1)));
    const first = ops.add(g, ops.binary(g, "shiftRight", ops.sub(g, positions, frequency), 1), within);
    const [even, odd] = [first, ops.add(g, first, half)].map((at) => ops.indexSelect(g, parts, 1, at));
    const turns = ops.indexSelect(g, table, 1, ops.mul(g, frequency, ops.div(g, half, width)));
    return { proceed: ops.less(g, width, half), state: [ops.add(g, even, times(g, odd, turns)), doubled] };
  }).final[0];
}
