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
