/** The geometry of a cube map, which is that of Vulkan, OpenGL and Direct3D. */

/** What the `cube` primitive gives of a direction: the number of the face that it meets, or a coordinate there. */
export const CUBE_PARTS = ["face", "s", "t"] as const;
export type CubePart = (typeof CUBE_PARTS)[number];

/** The x, y or z axis, forward or back. */
export type SignedAxis = readonly [axis: number, sign: 1 | -1];

/** For each face, where it lies from the centre, and the ways in which its two coordinates grow. */
export const CUBE_FACES: readonly Readonly<Record<"major" | "s" | "t", SignedAxis>>[] = [
  { major: [0, 1], s: [2, -1], t: [1, -1] },
  { major: [0, -1], s: [2, 1], t: [1, -1] },
  { major: [1, 1], s: [0, 1], t: [2, 1] },
  { major: [1, -1], s: [0, 1], t: [2, -1] },
  { major: [2, 1], s: [0, 1], t: [1, -1] },
  { major: [2, -1], s: [0, -1], t: [1, -1] },
];
