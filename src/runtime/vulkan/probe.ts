/** Whether a driver's cube-map instructions can be trusted. RADV 22.3, for one, mirrors the negative faces. */

import { CUBE_FACES } from "../../graph/cube.ts";
import { buildFunction } from "../../ssa/builder.ts";
import { MINIMAL_GPU, type Shader } from "../../ssa/shader.ts";
import type { Gpu, Resource } from "../gpu/gpu.ts";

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

function directionOf([face, s, t]: Point): number[] {
  const direction = [0, 0, 0];
  const axes = CUBE_FACES[face];
  for (const [[axis, sign], length] of [
    [axes.major, 1],
    [axes.s, s],
    [axes.t, t],
  ] as const)
    direction[axis] = MAJOR * sign * length;
  return direction;
}

/** Each thread replaces a direction with its face and coordinates. They come from memory, so the driver cannot fold them. */
function probeShader(): Shader {
  const fn = buildFunction("probe", MINIMAL_GPU, 0, (b) => {
    const [thread] = b.intrinsic({ name: "builtin", builtin: "thread" }, [], ["i32"]);
    const indices = [0, 1, 2].map((axis) => b.add(b.mul(thread, 3), axis));
    const direction = indices.map((index) =>
      b.bitcast(b.intrinsic({ name: "read", memory: 0 }, [index], ["i32"])[0], "f32"),
    );
    for (const [i, part] of b.intrinsic({ name: "cubeFace" }, direction, ["f32", "f32", "f32"]).entries())
      b.intrinsic({ name: "write", memory: 0 }, [indices[i], b.bitcast(part, "i32")], []);
    return 0;
  });
  return { fn, threads: POINTS.length, sharedWords: 0, parameters: 0, writable: [true] };
}

export function cubeFacesAgree(
  gpu: Pick<Required<Gpu>, "allocate" | "compile" | "write" | "record" | "readSync">,
): boolean {
  const directions = new Uint8Array(Float32Array.from(POINTS.flatMap(directionOf)).buffer);
  const expected = POINTS.flatMap(([face, s, t]) => [face, (s + 1) / 2, (t + 1) / 2]);
  const resources: Resource[] = [];
  const hold = <T extends Resource>(resource: T): T => {
    resources.push(resource);
    return resource;
  };
  try {
    const pipeline = hold(gpu.compile(probeShader()));
    const buffer = hold(gpu.allocate(16 * POINTS.length));
    gpu.write(buffer, directions);
    hold(gpu.record([{ kind: "dispatch", pipeline, buffers: [buffer], parameters: [], groups: [1, 1] }])).submit();
    const [answers] = gpu.readSync([{ buffer, bytes: directions.length }]);
    const actual = new Float32Array(answers.buffer, answers.byteOffset, expected.length);
    return expected.every((value, i) => Math.abs(actual[i] - value) <= TOLERANCE);
  } finally {
    for (const resource of resources.reverse()) resource.free();
  }
}
