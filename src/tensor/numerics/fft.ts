/** `tk.fft`. A complex tensor is a pair of real ones. */

import { TensorkilnError } from "../../error.ts";
import type { Builder } from "../../graph/builder.ts";
import { atLeast, equal } from "../../graph/condition.ts";
import { formatType, type Value } from "../../graph/graph.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { optionsOf } from "../arguments.ts";
import { liftMany } from "../lift.ts";
import { asFloat, promote, promoteOptional, type TensorLike } from "../operands.ts";
import { isPlainObject, spell } from "../plain-data.ts";
import { type SizeLike, toSize } from "../size.ts";
import type { Tensor } from "../tensor.ts";

export interface Complex {
  real: Tensor;
  imag: Tensor;
}

/** A real tensor stands for a complex one. */
export type ComplexLike = TensorLike | { readonly real: TensorLike; readonly imag: TensorLike };

const NORMS = ["backward", "ortho", "forward"] as const;

export interface FftOptions {
  /** The length of the signal. The input is cut to it, or padded with zeros. */
  readonly n?: SizeLike;
  /** The last by default. */
  readonly axis?: number;
  /** Which direction is divided by the length: "backward" by default. With "ortho" both are divided by its root. */
  readonly norm?: "backward" | "ortho" | "forward";
}

export interface FftnOptions extends Pick<FftOptions, "norm"> {
  /** The signal's length along each of the axes. */
  readonly s?: readonly SizeLike[];
  /** By default all of them, or the last two for a name that ends in 2, or as many of the last as `s` has. */
  readonly axes?: readonly number[];
}

interface Kind {
  readonly inverse: boolean;
  /** The signal is real, so its spectrum has only the frequencies up to half the rate along the last of the axes. */
  readonly isReal: boolean;
}

const halfOf = (length: Size): Size => sz.add(sz.floorDiv(length, 2), 1);

const resized = (g: Builder, x: Value, length: Size): Value =>
  ops.pad(g, x, x.shape.map((): ops.Margin => [0, 0]).with(-2, [0, sz.sub(length, x.shape[x.shape.length - 2])]));

/** Along the last axis but one. The last holds the two parts. */
function transform(g: Builder, x: Value, wanted: Size, { inverse, isReal }: Kind, norm: FftOptions["norm"]): Value {
  // Code for one length is several times as fast, and powers of two are few enough for each to have its own.
  const length = g.facts.decide(equal(sz.mod(2 ** 30, wanted), 0)) ? (g.facts.concrete(wanted) ?? wanted) : wanted;
  let given = resized(g, x, isReal && inverse ? halfOf(length) : length);
  if (isReal && inverse) {
    // The missing half mirrors this one, so each frequency that has a mirror counts twice in the real part.
    const frequencies = ops.unsqueeze(g, g.iota("int32", halfOf(length)), 1);
    const hasMirror = ops.and(
      g,
      ops.greater(g, frequencies, 0),
      ops.less(g, ops.mul(g, frequencies, 2), g.size(length, "int32")),
    );
    given = resized(g, ops.where(g, hasMirror, ops.mul(g, given, 2), given), length);
  }
  const [whole] = g.emit({ kind: "routine", routine: { name: "fourier", inverse } }, [given]);
  const result = isReal && !inverse ? ops.narrow(g, whole, -2, 0, halfOf(length)) : whole;
  if (norm === undefined || norm === "backward") return result;
  const count = g.size(length, x.dtype);
  return (inverse ? ops.mul : ops.div)(g, result, norm === "ortho" ? g.unary("sqrt", count) : count);
}

const joined = (g: Builder, name: string, real: Value, imag?: Value): Value =>
  ops.stack(
    g,
    ops.broadcastAll(g, name, [real, imag ?? g.full(real.dtype, [], 0)]).map((x) => ops.widen(g, x)),
    -1,
  );

const partsOf = (g: Builder, x: Value, like: Value): Value[] =>
  [0, 1].map((part) => g.cast(ops.squeeze(g, ops.narrow(g, x, -1, part, 1), -1), like.dtype));

type Transform = (x: ComplexLike, options: FftnOptions) => Complex;

function define(name: string, { inverse, isReal }: Kind): Transform {
  const step = liftMany(
    name,
    (
      g: Builder,
      [real, imag]: Value[],
      axes: readonly number[] | undefined,
      lengths: Size[],
      norm: FftOptions["norm"],
    ) => {
      const x = joined(g, name, real, imag);
      const along = ops.axesOf(name, { dtype: real.dtype, shape: x.shape.slice(0, -1) }, axes);
      if (along.length === 0) throw new TensorkilnError("shape", `${name}: there is no axis to transform`);
      // The real axis is the last, and is transformed while the signal is real.
      const result = (inverse ? [...along.keys()] : [...along.keys()].reverse()).reduce((rest, i) => {
        const [axis, kind] = [along[i], { inverse, isReal: isReal && i === along.length - 1 }];
        const length = lengths[i] ?? (inverse && kind.isReal ? sz.mul(sz.sub(x.shape[axis], 1), 2) : x.shape[axis]);
        g.require(atLeast(length, 1), () => `${name}: a signal cannot have length ${sz.keyOf(length)}`);
        return ops.moveAxis(g, transform(g, ops.moveAxis(g, rest, axis, -2), length, kind, norm), -2, axis);
      }, x);
      return partsOf(g, result, real);
    },
    !(inverse && isReal),
  );
  return (x, { s = [], axes = s.length > 0 ? s.map((_, i) => i - s.length) : undefined, norm }) => {
    const isPair = isPlainObject(x) && "real" in x && "imag" in x;
    if (isPair && isReal && !inverse) throw new TensorkilnError("argument", `${name}: the signal must be real`);
    if (s.length > 0 && s.length !== axes?.length)
      throw new TensorkilnError("argument", `${name}: s needs a length for each of the axes ${spell(axes)}`);
    const parts = promote(name, (isPair ? [x.real, x.imag] : [x]) as TensorLike[], asFloat);
    const [real, imag] = step(
      parts,
      axes,
      s.map((length) => toSize(name, length)),
      norm,
    );
    return { real, imag };
  };
}

function alongOne(name: string, kind: Kind): (x: ComplexLike, options?: FftOptions) => Complex {
  const apply = define(name, kind);
  return (x, options) => {
    const { n, axis = -1, norm } = optionsOf(name, options, { n: "any", axis: "integer", norm: NORMS });
    return apply(x, { s: n === undefined ? [] : [n], axes: [axis], norm });
  };
}

function alongMany(
  name: string,
  kind: Kind,
  usual?: readonly number[],
): (x: ComplexLike, options?: FftnOptions) => Complex {
  const apply = define(name, kind);
  return (x, options) => {
    const { s, axes = usual, norm } = optionsOf(name, options, { s: "any", axes: "any", norm: NORMS });
    return apply(x, { s, axes, norm });
  };
}

const realPart =
  <Options>(f: (x: ComplexLike, options?: Options) => Complex) =>
  (x: ComplexLike, options?: Options): Tensor =>
    f(x, options).real;

const FORWARD = { inverse: false, isReal: false };
const INVERSE = { inverse: true, isReal: false };
const FROM_REAL = { inverse: false, isReal: true };
const TO_REAL = { inverse: true, isReal: true };

/** The discrete Fourier transform along one axis, of any length. */
export const fft: (x: ComplexLike, options?: FftOptions) => Complex = alongOne("fft", FORWARD);
/** The inverse of `fft`. */
export const ifft: (x: ComplexLike, options?: FftOptions) => Complex = alongOne("ifft", INVERSE);
/** The first ⌊n/2⌋ + 1 frequencies of a real signal. The others mirror them. */
export const rfft: (x: TensorLike, options?: FftOptions) => Complex = alongOne("rfft", FROM_REAL);
/** The inverse of `rfft`. Give `n` for a signal of odd length. */
export const irfft: (x: ComplexLike, options?: FftOptions) => Tensor = realPart(alongOne("irfft", TO_REAL));
/** `fft` over several axes. */
export const fftn: (x: ComplexLike, options?: FftnOptions) => Complex = alongMany("fftn", FORWARD);
/** `ifft` over several axes. */
export const ifftn: (x: ComplexLike, options?: FftnOptions) => Complex = alongMany("ifftn", INVERSE);
/** `rfft` over several axes. */
export const rfftn: (x: TensorLike, options?: FftnOptions) => Complex = alongMany("rfftn", FROM_REAL);
/** `irfft` over several axes. */
export const irfftn: (x: ComplexLike, options?: FftnOptions) => Tensor = realPart(alongMany("irfftn", TO_REAL));
/** `fft` over two axes. */
export const fft2: (x: ComplexLike, options?: FftnOptions) => Complex = alongMany("fft2", FORWARD, [-2, -1]);
/** `ifft` over two axes. */
export const ifft2: (x: ComplexLike, options?: FftnOptions) => Complex = alongMany("ifft2", INVERSE, [-2, -1]);
/** `rfft` over two axes. */
export const rfft2: (x: TensorLike, options?: FftnOptions) => Complex = alongMany("rfft2", FROM_REAL, [-2, -1]);
/** `irfft` over two axes. */
export const irfft2: (x: ComplexLike, options?: FftnOptions) => Tensor = realPart(
  alongMany("irfft2", TO_REAL, [-2, -1]),
);

export interface StftOptions {
  /** The samples from one frame to the next: a quarter of `nFft` by default. */
  readonly hopLength?: number;
  /** A vector of at most `nFft` weights, which is centred in the frame. Ones by default. */
  readonly window?: TensorLike;
  /** Pads both ends by half a frame, so that frame t is centred on sample t·hopLength. True by default. */
  readonly center?: boolean;
  /** "reflect" by default. */
  readonly padMode?: "constant" | "edge" | "reflect" | "wrap";
  /** Divides by the root of `nFft`. */
  readonly normalized?: boolean;
  /** Gives only the frequencies up to half the rate. True by default. */
  readonly onesided?: boolean;
}

const stftStep = liftMany(
  "stft",
  (g: Builder, x: Value, window: Value | undefined, taps: number, options: Omit<StftOptions, "window">) => {
    const {
      hopLength: stride = taps >> 2,
      center = true,
      padMode: mode = "reflect",
      normalized,
      onesided = true,
    } = options;
    ops.requireWhole("stft", "nFft", taps, 1);
    ops.requireWhole("stft", "hopLength", stride, 1);
    ops.requireRank("stft", "the signal", x, 1, Infinity);
    const [axis, margin] = [x.shape.length - 1, center ? taps >> 1 : 0];
    const signal = ops.pad(g, x, x.shape.map((): ops.Margin => [0, 0]).with(-1, [margin, margin]), { mode });
    g.require(atLeast(signal.shape[axis], taps), () => `stft: ${formatType(x)} is shorter than a frame of ${taps}`);
    const count = sz.add(sz.floorDiv(sz.sub(signal.shape[axis], taps), stride), 1);
    let [frames] = g.emit({ kind: "window", axis, count, taps, stride, dilation: 1 }, [signal]);
    if (window) {
      ops.requireRank("stft", "the window", window, 1);
      const spare = sz.sub(taps, window.shape[0]);
      g.require(atLeast(spare, 0), () => `stft: the window ${formatType(window)} is longer than a frame of ${taps}`);
      frames = ops.mul(g, frames, ops.pad(g, window, [[sz.floorDiv(spare, 2), sz.ceilDiv(spare, 2)]]));
    }
    const spectra = transform(
      g,
      joined(g, "stft", frames),
      taps,
      { inverse: false, isReal: onesided },
      normalized ? "ortho" : "backward",
    );
    return partsOf(g, ops.swapAxes(g, spectra, -3, -2), x);
  },
  true,
);

/** The short-time transform of real signals `[..., samples]`, as `[..., frequencies, frames]`. */
export function stft(x: TensorLike, nFft: number, options?: StftOptions): Complex {
  const kinds = {
    hopLength: "integer",
    window: "any",
    center: "boolean",
    padMode: ops.PAD_MODES,
    normalized: "boolean",
    onesided: "boolean",
  } as const;
  const { window, ...settings } = optionsOf("stft", options, kinds);
  const [[signal], [weights]] = promoteOptional("stft", [x], [window], asFloat);
  const [real, imag] = stftStep(signal, weights, nFft, settings);
  return { real, imag };
}
