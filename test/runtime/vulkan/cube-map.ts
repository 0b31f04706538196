/** The face and the coordinates of each direction, as a program. */

import { cubeFaceCoord, cubeFaceIndex } from "../../../src/ops/cube.ts";
import type { Device } from "../../../src/runtime/device.ts";
import { Compiled } from "../../../src/variants/compiled.ts";

export const cubeMapOn = (device: Device): Compiled =>
  new Compiled({ declared: [], expand: (g, [d]) => [cubeFaceIndex(g, d), cubeFaceCoord(g, d)] }, device);
