/** Fourier transforms, and the windows and filters that go with them. A last axis of 2 holds complex numbers. */

import type { Builder } from "../../graph/builder.ts";
import { atLeast, atMost } from "../../graph/condition.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { family, type OnnxNode, type Operator, type OperatorTable, onFloats } from "../node.ts";

const halfSpectrum = (length: Size): Size => sz.add(sz.floorDiv(length, 2), 1);

/** Cuts or pads the rows of [..., count, 1 or 2] to this many complex numbers. */
function complexRows(g: Builder, x: Value, length: Size): Value {
  const [count, parts] = x.shape.slice(-2);
  ops.requireDomain("a Fourier transform", x, "float");
  for (const condition of [atLeast(parts, 1), atMost(parts, 2)])
    g.require(condition, () => `the last axis of ${formatType(x)} must have size 1 or 2`);
  const batch = x.shape.slice(2).map((): ops.Margin => [0, 0]);
  return ops.pad(g, x, [...batch, [0, sz.sub(length, count)], [0, sz.sub(2, parts)]]);
}

/**
 * A real signal's coefficients are real at frequency 0 and at half the rate, and at every frequency if the signal is
 * symmetric, as a constant one is. A negative one lies on the branch cut, between the phases π and -π. ONNX has no `atan2`,
 * and the formula that exporters write for it takes an exact 0 as below the cut, and 0/0 as NaN. Vocoders that read phases
 * work only because other runtimes leave rounding noise there.
 *
 * So an imaginary part that vanishes becomes positive, by far less than a rounding error, which gives a true `atan2`'s π.
 * At half the rate it becomes negative, as ONNX Runtime's rounding mostly leaves it.
 */
function offBranchCut(g: Builder, spectrum: Value, signal: Value, length: Size): Value {
  const squaredPrecision = spectrum.dtype === "float64" ? 2 ** -106 : 2 ** -48;
  const magnitudes = ops.mul(g, g.unary("abs", complexRows(g, signal, length)), squaredPrecision);
  const noise = ops.sum(g, magnitudes, [-2, -1], { keepdims: true });
  const [frequency, part] = [0, 1].map((axis) => ops.positions(g, spectrum.shape.slice(-2), axis));
  const isHalfRate = ops.equal(g, ops.mul(g, frequency, 2), g.size(length, "int32"));
  const lifted = ops.where(g, ops.less(g, g.unary("abs", spectrum), noise), noise, spectrum);
  return ops.where(g, ops.equal(g, part, 0), spectrum, ops.where(g, isHalfRate, g.unary("neg", noise), lifted));
}

function transform(g: Builder, x: Value, length: Size, inverse: boolean, onesided: boolean): Value {
  const run = (rows: Value): Value =>
    g.emit({ kind: "routine", routine: { name: "fourier", inverse } }, [complexRows(g, rows, length)])[0];
  if (!inverse) {
    const spectrum = onesided ? ops.narrow(g, run(x), -2, 0, halfSpectrum(length)) : run(x);
    return x.shape.at(-1) === 1 ? offBranchCut(g, spectrum, x, length) : spectrum;
  }
  if (!onesided) return run(x);
  // The missing half mirrors this one, so each frequency that has a mirror counts twice in the real part.
  const frequencies = ops.unsqueeze(g, g.iota("int32", halfSpectrum(length)), 1);
  const mirrored = ops.and(
    g,
    ops.greater(g, frequencies, 0),
    ops.less(g, ops.mul(g, frequencies, 2), g.size(length, "int32")),
  );
  const half = complexRows(g, x, halfSpectrum(length));
  return ops.narrow(g, run(ops.where(g, mirrored, ops.mul(g, half, 2), half)), -1, 0, 1);
}

function dft(n: OnnxNode): Value {
  const [{ g }, x, inverse, onesided] = [n, n.batched(0, 2), n.flag("inverse"), n.flag("onesided")];
  const [axis] = n.axes([n.optional(2) ? n.number(2) : n.int("axis", n.version < 20 ? 1 : -2)], x.shape.length);
  const natural = inverse && onesided ? sz.mul(sz.sub(x.shape[axis], 1), 2) : x.shape[axis];
  const result = transform(g, ops.moveAxis(g, x, axis, -2), n.optional(1) ? n.size(1) : natural, inverse, onesided);
  return ops.moveAxis(g, result, -2, axis);
}

function stft(n: OnnxNode): Value {
  const [{ g }, given, window] = [n, n.input(0, 2, 3), n.optional(2, 1)];
  const signal = ops.swapAxes(g, given.shape.length === 2 ? ops.unsqueeze(g, given, 2) : given, 1, 2);
  const length = window?.shape[0] ?? (n.optional(3) ? n.size(3) : given.shape[1]);
  const slides = ops.planSlides(g, "STFT", signal, [length], { strides: [n.number(1)] });
  const frames = g.reshape(ops.slideWindows(g, signal, slides, 0), [
    ...signal.shape.slice(0, 2),
    slides[0].count,
    length,
  ]);
  return transform(
    g,
    ops.moveAxis(g, window ? ops.mul(g, frames, window) : frames, 1, 3),
    length,
    false,
    n.flag("onesided", true),
  );
}

/** The coefficients of cos(0), cos(θ), cos(2θ), where θ goes once round the circle. */
const COSINE_WINDOWS = {
  BlackmanWindow: [0.42, -0.5, 0.08],
  HammingWindow: [25 / 46, -21 / 46],
  HannWindow: [0.5, -0.5],
};

const cosineWindow =
  (coefficients: readonly number[]): Operator =>
  (n) => {
    const [{ g }, size] = [n, n.size(0)];
    const period = g.size(n.flag("periodic", true) ? size : sz.sub(size, 1), "float64");
    const angles = ops.div(g, ops.mul(g, g.iota("float64", size), 2 * Math.PI), period);
    const terms = coefficients.map((coefficient, k) => ops.mul(g, g.unary("cos", ops.mul(g, angles, k)), coefficient));
    return g.cast(
      terms.reduce((total, term) => ops.add(g, total, term)),
      n.dtype("output_datatype", "float32"),
    );
  };

/** Triangular filters, whose corners are evenly spaced in mels and then rounded down to whole bins. */
function melWeightMatrix(n: OnnxNode): Value {
  const [{ g }, bands, length] = [n, n.size(0), n.size(1)];
  const real = (position: number): Value => g.cast(n.scalar(position), "float64");
  const [low, high] = [3, 4].map((position) => g.unary("log1p", ops.div(g, real(position), 700)));
  const fractions = ops.div(g, g.iota("float64", sz.add(bands, 2)), g.size(sz.add(bands, 2), "float64"));
  const hertz = ops.mul(g, g.unary("expm1", ops.add(g, low, ops.mul(g, ops.sub(g, high, low), fractions))), 700);
  const corners = g.unary("floor", ops.div(g, ops.mul(g, hertz, ops.add(g, real(1), 1)), real(2)));
  const [left, center, right] = [0, 1, 2].map((start) => ops.narrow(g, corners, 0, start, bands));
  const bins = ops.unsqueeze(g, g.iota("float64", halfSpectrum(length)), 1);
  const foot = ops.where(g, ops.less(g, bins, center), left, right);
  const [distance, width] = [bins, foot].map((x) => g.unary("abs", ops.sub(g, x, center)));
  const weights = ops.where(g, ops.equal(g, distance, 0), 1, ops.relu(g, ops.sub(g, 1, ops.div(g, distance, width))));
  return g.cast(weights, n.dtype("output_datatype", "float32"));
}

export const SIGNAL: OperatorTable = {
  ...family(COSINE_WINDOWS, cosineWindow),
  DFT: onFloats(dft),
  MelWeightMatrix: melWeightMatrix,
  STFT: onFloats(stft),
};
