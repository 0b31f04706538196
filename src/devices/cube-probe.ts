/** Whether a driver's cube-map instructions can be trusted. RADV 22.3, for one, mirrors the negative faces. */

import { CUBE_FACES } from "../graph/cube.ts";
import type { VulkanGpu } from "../runtime/vulkan/driver.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import type { Value } from "../ssa/ssa.ts";
import { probe } from "./gpu-probe.ts";

/** A face, and the coordinates on it from -1 to 1. */
type Point = readonly [face: number, s: number, t: number];

const POINTS: readonly Point[] = [
  // Every mirror image and rotation of a face moves this point.
  ...CUBE_FACES.map((_, face): Point => [face, 0.25, -0.5]),
  // Where components tie, z wins, and then y.
  [2, -1, 0.5],
  [3, 1, 0.5],
  [4, 1, -1],
  [5, 0.5, 1],
  [5, -1, 0.5],
];

/** Not 1, so that a missing division shows. */
const MAJOR = 3;
/** The hardware multiplies by an approximate reciprocal. */
const TOLERANCE = 1e-6;

function directionOf([face, s, t]: Point): Float32Array {
  const direction = new Float32Array(3);
  const axes = CUBE_FACES[face];
  for (const [[axis, sign], length] of [
    [axes.major, 1],
    [axes.s, s],
    [axes.t, t],
  ] as const)
    direction[axis] = MAJOR * sign * length;
  return direction;
}

function faceAndCoordinates(b: SsaBuilder, words: readonly Value[]): readonly Value[] {
  const direction = words.map((word) => b.bitcast(word, "f32"));
  return b.intrinsic({ name: "cubeFace" }, direction, ["f32", "f32", "f32"]);
}

export function cubeFacesAgree(gpu: VulkanGpu): boolean {
  const [{ buffer }] = probe(gpu, POINTS.map(directionOf), faceAndCoordinates, (wanted) => gpu.readSync(wanted));
  const actual = new Float32Array(buffer);
  const expected = POINTS.flatMap(([face, s, t]) => [face, (s + 1) / 2, (t + 1) / 2]);
  return expected.every((value, i) => Math.abs(actual[i] - value) <= TOLERANCE);
}
