/** Cube maps: where directions meet them, and what they hold there. */

import type { Builder } from "../graph/builder.ts";
import { atLeast } from "../graph/condition.ts";
import { CUBE_FACES, CUBE_PARTS, type CubePart, type SignedAxis } from "../graph/cube.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { broadcastAll, positions } from "./broadcast.ts";
import { requireRank } from "./checks.ts";
import { add, and, div, equal, less, maximum, minimum, mul, or, sub, where, widen } from "./elementwise.ts";
import { take } from "./indexing.ts";
import { narrow, stack, unsqueeze } from "./layout.ts";

/** `direction` is the three components. */
export const cube = (g: Builder, part: CubePart, direction: readonly Value[]): Value =>
  g.emit({ kind: "cube", part }, direction)[0];

/** For each element of `face`, what `choose` gives for that entry of `CUBE_FACES`. */
export function byFace(g: Builder, face: Value, choose: (axes: (typeof CUBE_FACES)[number]) => Value): Value {
  return CUBE_FACES.map(choose).reduce((earlier, choice, i) =>
    choice === earlier ? earlier : where(g, less(g, face, i), earlier, choice),
  );
}

function componentsOf(g: Builder, operation: string, directions: Value): Value[] {
  requireRank(operation, "the directions", directions, 1, Infinity);
  const points = directions.shape.slice(0, -1);
  const message = (): string => `${operation}: the directions ${formatType(directions)} must have a last axis of 3`;
  const triples = widen(g, g.conform(directions, [...points, 3], message));
  return [0, 1, 2].map((axis) => g.reshape(narrow(g, triples, -1, axis, 1), points));
}

/** Passes through an integer, which tells differentiation that nothing flows through a face. */
export const cubeFaceIndex = (g: Builder, directions: Value): Value =>
  g.cast(g.cast(cube(g, "face", componentsOf(g, "cubeFaceIndex", directions)), "int32"), "float32");

export function cubeFaceCoord(g: Builder, directions: Value): Value {
  const direction = componentsOf(g, "cubeFaceCoord", directions);
  return g.cast(stack(g, [cube(g, "s", direction), cube(g, "t", direction)], -1), directions.dtype);
}

/**
 * `faces` is [6, size, size, channels], with rows along t. Four texels are blended, and one that lies beyond an edge is
 * taken from the next face. Beyond a corner there is none, and the other three share its weight.
 */
export function sampleCubemap(g: Builder, faces: Value, directions: Value): Value {
  requireRank("sampleCubemap", "the faces", faces, 4);
  const [, size, , channels] = faces.shape;
  const message = (): string => `sampleCubemap: the faces ${formatType(faces)} must be [6, size, size, channels]`;
  g.require(atLeast(size, 1), message);
  const squares = g.conform(faces, [6, size, size, channels], message);
  const texels = g.reshape(squares, [sz.product([6, size, size]), channels]);

  const direction = componentsOf(g, "sampleCubemap", directions);
  const [face, s, t] = CUBE_PARTS.map((part) => cube(g, part, direction));
  const [column, row] = [tapsOf(g, s, size, 1), tapsOf(g, t, size, 0)];
  const missing = and(g, column.outside, row.outside);
  const weight = mul(g, column.weight, row.weight);
  const spare = g.reduce("add", where(g, missing, weight, 0), [0, 1]);
  const shares = where(g, missing, 0, add(g, weight, div(g, spare, 3)));

  const index = texelIndex(g, foldedDirection(g, face, column, row, size), size);
  const taken = g.cast(take(g, texels, 0, index, "sampleCubemap"), shares.dtype);
  return g.cast(g.reduce("add", mul(g, taken, unsqueeze(g, shares, -1)), [0, 1]), faces.dtype);
}

/** The two texels on either side of each coordinate. Each field is [2, 2, ...points], and varies along one of the 2s. */
interface Taps {
  /** From the middle of the face to the texel's, in half texels, and no further than the edge. */
  readonly offset: Value;
  readonly outside: Value;
  readonly weight: Value;
}

function tapsOf(g: Builder, coordinate: Value, size: Size, axis: number): Taps {
  const second = g.cast(positions(g, [2, 2, ...coordinate.shape], axis), coordinate.dtype);
  const edge = g.size(size, coordinate.dtype);
  const position = sub(g, mul(g, coordinate, edge), 0.5);
  const first = g.unary("floor", position);
  const fraction = sub(g, position, first);
  const offset = sub(g, add(g, mul(g, add(g, first, second), 2), 1), edge);
  return {
    offset: minimum(g, maximum(g, offset, g.unary("neg", edge)), edge),
    outside: less(g, edge, g.unary("abs", offset)),
    weight: where(g, equal(g, second, 1), fraction, sub(g, 1, fraction)),
  };
}

/** The centres of the texels, on a cube of half texels. One beyond an edge is folded over it: half a texel inward. */
function foldedDirection(g: Builder, face: Value, column: Taps, row: Taps, size: Size): Value[] {
  const folded = g.cast(or(g, column.outside, row.outside), face.dtype);
  const distance = sub(g, g.size(size, face.dtype), folded);
  const components = [0, 1, 2].map((axis) =>
    byFace(g, face, ({ major, s, t }) => {
      const [value, [, sign]]: [Value, SignedAxis] =
        s[0] === axis ? [column.offset, s] : t[0] === axis ? [row.offset, t] : [distance, major];
      return sign > 0 ? value : g.unary("neg", value);
    }),
  );
  return broadcastAll(g, "sampleCubemap", components);
}

/** Counts through the texels of all six faces. It is in range for any direction, NaN too. */
function texelIndex(g: Builder, direction: readonly Value[], size: Size): Value {
  const within = (position: Value, count: Size): Value =>
    minimum(g, maximum(g, g.cast(position, "int32"), 0), g.size(sz.sub(count, 1), "int32"));
  const along = (part: CubePart): Value =>
    within(mul(g, cube(g, part, direction), g.size(size, direction[0].dtype)), size);
  return [within(cube(g, "face", direction), 6), along("t"), along("s")].reduce((outer, inner) =>
    add(g, mul(g, outer, g.size(size, "int32")), inner),
  );
}
