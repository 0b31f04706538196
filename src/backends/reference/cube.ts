/** Where directions meet a cube map. */

import { CUBE_FACES, type CubePart } from "../../graph/cube.ts";
import { countOf, elementsOf, fromElements, type TensorData } from "../../graph/data.ts";

export function cube(part: CubePart, components: readonly TensorData[]): TensorData {
  const [{ dtype, shape }] = components;
  const columns = components.map(elementsOf);
  const results = Array.from({ length: countOf(shape) }, (_, i) => {
    const direction = columns.map((column) => Number(column[i]));
    const [x, y, z] = direction.map(Math.abs);
    const major = z >= x && z >= y ? 2 : y >= x ? 1 : 0;
    const face = 2 * major + Number(direction[major] < 0);
    if (part === "face") return face;
    const [axis, sign] = CUBE_FACES[face][part];
    return (sign * direction[axis]) / Math.abs(direction[major]) / 2 + 0.5;
  });
  return fromElements(dtype, shape, results);
}
