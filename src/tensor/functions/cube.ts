/** Cube maps. Directions are `[..., 3]`, of any length, and the faces are +X, −X, +Y, −Y, +Z and −Z. */

import * as ops from "../../ops/index.ts";
import { requireNoMore } from "../arguments.ts";
import { lift } from "../lift.ts";
import { asFloat, promote, type TensorLike } from "../operands.ts";
import type { Tensor } from "../tensor.ts";

const faceIndex = lift("cubeFaceIndex", ops.cubeFaceIndex);
const faceCoord = lift("cubeFaceCoord", ops.cubeFaceCoord);
const sample = lift("sampleCubemap", ops.sampleCubemap);

/** The face that each direction meets, from 0 to 5, as `float32`. */
export function cubeFaceIndex(directions: TensorLike, ...extra: []): Tensor {
  requireNoMore("cubeFaceIndex", extra);
  return faceIndex(promote("cubeFaceIndex", [directions], asFloat)[0]);
}

/** Where each direction meets its face, as `[..., 2]`: s and t, from 0 to 1. */
export function cubeFaceCoord(directions: TensorLike, ...extra: []): Tensor {
  requireNoMore("cubeFaceCoord", extra);
  return faceCoord(promote("cubeFaceCoord", [directions], asFloat)[0]);
}

/** Reads `[6, size, size, channels]` in each direction, as `[..., channels]`. It is bilinear, across seams too. */
export function sampleCubemap(faces: TensorLike, directions: TensorLike, ...extra: []): Tensor {
  requireNoMore("sampleCubemap", extra);
  const [texels, rays] = promote("sampleCubemap", [faces, directions], asFloat);
  return sample(texels, rays);
}
