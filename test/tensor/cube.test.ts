import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { Random } from "../random.ts";
import { expectClose, numbers, onDevices } from "./harness.ts";

/** The table of the Vulkan specification, spelt out again. */
function meet([x, y, z]: number[]): number[] {
  const [a, b, c] = [x, y, z].map(Math.abs);
  const at = (face: number, sc: number, tc: number, major: number) => [
    face,
    ...[sc, tc].map((v) => v / (2 * major) + 0.5),
  ];
  if (c >= a && c >= b) return z < 0 ? at(5, -x, -y, c) : at(4, x, -y, c);
  if (b >= a) return y < 0 ? at(3, x, -z, b) : at(2, x, z, b);
  return x < 0 ? at(1, z, -y, a) : at(0, -z, -y, a);
}

const triples = (values: number[]) => values.flatMap((x) => values.flatMap((y) => values.map((z) => [x, y, z])));

/** Through the centre of each texel, in the order of the faces' memory. */
function texelCentres(size: number): number[][] {
  const steps = Array.from({ length: size }, (_, i) => (2 * i + 1) / size - 1);
  const centres = triples([-1, 1, ...steps]).filter((d) => d.filter((v) => Math.abs(v) === 1).length === 1);
  const order = (d: number[]) => meet(d)[0] * 1e4 + meet(d)[2] * 1e3 + meet(d)[1];
  return centres.sort((a, b) => order(a) - order(b));
}

const numbered = (size: number) => tk.arange(6 * size * size, { dtype: "float32" }).reshape([6, size, size, 1]);

onDevices("cube maps", () => {
  test("faces, edges, corners and signed zeros meet the faces that the table gives", () => {
    const directions = [...triples([-2, -0.5, -0, 0, 0.5, 2]), [3e38, -1.5e38, 0], [1, -Infinity, 2]];
    const expected = directions.map(meet);
    expect(numbers(tk.cubeFaceIndex(directions))).toEqual(expected.map(([face]) => face));
    expectClose(
      tk.cubeFaceCoord(directions),
      expected.map(([, s, t]) => [s, t]),
      1e-7,
    );
    expect(tk.cubeFaceCoord([-2, 1, 0.5]).toArray()).toEqual([0.625, 0.25]);
  });

  test("coordinates have the directions' float dtype, and faces are float32", () => {
    for (const [given, dtype] of [
      ["float16", "float16"],
      ["float64", "float64"],
      ["int32", "float32"],
    ] as const) {
      const direction = tk.tensor([1, -4, 2], { dtype: given });
      const [face, place] = [direction.cubeFaceIndex(), direction.cubeFaceCoord()];
      expect([face.dtype, face.item(), place.dtype, place.toArray()]).toEqual(["float32", 3, dtype, [0.625, 0.25]]);
    }
  });

  test("nothing flows back through a face, not even an infinite slope", () => {
    const slope = tk.grad((d: tk.Tensor) => d.exp().cubeFaceIndex().sum());
    expect(slope(tk.tensor([100, 1, 2])).toArray()).toEqual([0, 0, 0]);
  });

  test.each([1, 2, 5])("a texel's centre gives that texel, at size %i", (size) => {
    expectClose(tk.sampleCubemap(numbered(size), texelCentres(size)), numbered(size).reshape([-1, 1]));
  });

  test.each([1, 4])("an edge gives the mean of two texels and a corner of three, at size %i", (size) => {
    const centres = texelCentres(size);
    const seams = triples([-1, 1, size === 1 ? 0 : 0.25]).filter((d) => d.filter((v) => Math.abs(v) === 1).length > 1);
    const means = seams.map((d) => {
      const near = [...centres.keys()].filter(
        (i) => Math.hypot(...centres[i].map((v, axis) => v - d[axis])) < 1.5 / size,
      );
      expect(near).toHaveLength(d.filter((v) => Math.abs(v) === 1).length);
      return [near.reduce((a, b) => a + b) / near.length];
    });
    expectClose(tk.sampleCubemap(numbered(size), seams), means);
  });

  test("there is no step across a seam", () => {
    const random = new Random(1);
    const faces = tk.random.uniform(tk.random.key(0), [6, 3, 3, 2]);
    const seams = Array.from({ length: 300 }, () =>
      random.shuffled([random.pick([-1, 1]), random.pick([-1, 1]), random.real(-1, 1)]),
    );
    const nudged = () => seams.map((d) => d.map((v) => v + random.real(-1e-5, 1e-5)));
    expectClose(tk.sampleCubemap(faces, nudged()), tk.sampleCubemap(faces, nudged()), 2e-4);
  });

  test("a direction that points nowhere gives NaN, and no index error", () => {
    const nowhere = [
      [0, 0, 0],
      [Number.NaN, 1, 0],
      [1, Number.NaN, 0],
      [0, 1, Number.NaN],
      [Infinity, Infinity, 0],
    ];
    expect(numbers(tk.sampleCubemap(numbered(2), nowhere))).toEqual(nowhere.map(() => Number.NaN));
  });
});

test("wrong shapes are refused by name", () => {
  expect(() => tk.cubeFaceIndex([1, 2])).toThrow("cubeFaceIndex: the directions float32[2] must have a last axis of 3");
  expect(() => tk.cubeFaceCoord(1)).toThrow("cubeFaceCoord: the directions must have rank 1 or more");
  for (const shape of [
    [5, 2, 2, 3],
    [6, 2, 4, 3],
    [6, 0, 0, 3],
  ])
    expect(() => tk.sampleCubemap(tk.zeros(shape), [0, 0, 1])).toThrow("must be [6, size, size, channels]");
});
