/** Speech for the checks, made by espeak-ng. */

import { execFileSync } from "node:child_process";
import { floats, type PlainTensor } from "../bench/models.ts";

/** Of the 16-bit WAV files that espeak-ng writes. */
const [HEADER_BYTES, RATE_OFFSET] = [44, 24];

/** The text spoken, with half a second of silence on each side. */
export function speak(text: string, rate: number): Float32Array {
  const file = execFileSync("espeak-ng", ["--stdout", "-v", "en-us", "-s", "140", text]);
  const [count, step] = [(file.length - HEADER_BYTES) >> 1, file.readUInt32LE(RATE_OFFSET) / rate];
  const sample = (i: number): number => (i >= 0 && i < count ? file.readInt16LE(HEADER_BYTES + 2 * i) / 32768 : 0);
  return new Float32Array(Math.floor(count / step) + rate).map((_, i) => {
    const position = (i - rate / 2) * step;
    const before = Math.floor(position);
    return sample(before) + (sample(before + 1) - sample(before)) * (position - before);
  });
}

export const phonemes = (text: string): string[] => [
  ...execFileSync("espeak-ng", ["-q", "--ipa", "-v", "en-us", text], { encoding: "utf8" }).trim().replaceAll("\n", " "),
];

/** Whisper's input: 30 seconds of log-mel frames, each of 400 samples at 16 kHz and 160 after the last. */
export function logMel(samples: Float32Array, filters: readonly (readonly number[])[]): PlainTensor {
  const [width, hop, frames] = [400, 160, 3000];
  const turn = (2 * Math.PI) / width;
  const spectra = Array.from({ length: Math.ceil(samples.length / hop) }, (_, frame) => {
    const part = new Float64Array(width).map(
      (_, i) => (samples[frame * hop + i - width / 2] ?? 0) * Math.sin((turn * i) / 2) ** 2,
    );
    const component = (bin: number, wave: (angle: number) => number): number =>
      part.reduce((sum, x, i) => sum + x * wave(turn * bin * i), 0);
    return filters[0].map((_, bin) => component(bin, Math.cos) ** 2 + component(bin, Math.sin) ** 2);
  });
  const levels = filters.map((filter) =>
    spectra.map((power) => Math.log10(filter.reduce((sum, weight, bin) => sum + weight * power[bin], 1e-10))),
  );
  const floor = Math.max(...levels.map((band) => Math.max(...band))) - 8;
  return floats(
    [1, filters.length, frames],
    (i) => (Math.max(levels[Math.floor(i / frames)][i % frames] ?? floor, floor) + 4) / 4,
  );
}

/** How far one waveform sounds from another of its length, in decibels. */
export interface Likeness {
  /** How much louder it is. */
  readonly gain: number;
  /** The log-spectral distance: the RMS difference of the bins' levels, averaged over the frames that are not silent. */
  readonly distance: number;
}

const [FRAME, FRAME_HOP] = [1024, 256];
/** A frame that is this many decibels below the loudest is silent. */
const SILENCE = 30;

const decibels = (power: number): number => 10 * Math.log10(power + 1e-10);
const total = (values: readonly number[]): number => values.reduce((sum, value) => sum + value, 0);
const mean = (values: readonly number[]): number => total(values) / values.length;

/** The power in each bin of each frame, under a Hann window. */
function spectrogram(samples: Float32Array): number[][] {
  const turn = (2 * Math.PI) / FRAME;
  const [cosines, sines] = [Math.cos, Math.sin].map((wave) => new Float64Array(FRAME).map((_, i) => wave(turn * i)));
  return Array.from({ length: Math.floor((samples.length - FRAME) / FRAME_HOP) + 1 }, (_, frame) => {
    const part = cosines.map((cosine, i) => (samples[frame * FRAME_HOP + i] * (1 - cosine)) / 2);
    return Array.from({ length: FRAME / 2 + 1 }, (_, bin) => {
      let [real, imaginary] = [0, 0];
      for (let i = 0; i < FRAME; i++) {
        real += part[i] * cosines[(bin * i) % FRAME];
        imaginary += part[i] * sines[(bin * i) % FRAME];
      }
      return real ** 2 + imaginary ** 2;
    });
  });
}

export function likeness(actual: Float32Array, expected: Float32Array): Likeness {
  const level = (samples: Float32Array): number => decibels(mean(Array.from(samples, (x) => x * x)));
  const [got, wanted] = [actual, expected].map(spectrogram);
  const levels = wanted.map((powers) => decibels(total(powers)));
  const audible = [...levels.keys()].filter((frame) => levels[frame] > Math.max(...levels) - SILENCE);
  const distances = audible.map((frame) =>
    Math.sqrt(mean(wanted[frame].map((power, bin) => (decibels(got[frame][bin]) - decibels(power)) ** 2))),
  );
  return { gain: level(actual) - level(expected), distance: mean(distances) };
}
