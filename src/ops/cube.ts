/** Cube maps: where directions meet them, and what they hold there. */

import type { Builder } from "../graph/builder.ts";
import { atLeast } from "../graph/condition.ts";
import { CUBE_FACES, type CubePart, type SignedAxis } from "../graph/cube.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { requireRank } from "./checks.ts";
import { add, and, div, less, lessEqual, mul, sub, where, widen } from "./elementwise.ts";
import { clampedIndex, take } from "./indexing.ts";
import { narrow, stack, unsqueeze } from "./layout.ts";

type Face = (typeof CUBE_FACES)[number];

/** `direction` is the three components. */
export const cube = (g: Builder, part: CubePart, direction: readonly Value[]): Value =>
  g.emit({ kind: "cube", part }, direction)[0];

/** For each element of `face`, what `choose` gives for that entry of `CUBE_FACES`. */
export function byFace(g: Builder, face: Value, choose: (axes: Face) => Value): Value {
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

/** The index is cast to an integer and back, so that it has no gradient. */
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
  const face = cube(g, "face", direction);
  const [columns, rows] = COORDINATES.map((part) => tapsOf(g, face, cube(g, part, direction), part, size));
  const stray = ([first, second]: readonly Tap[]): Value =>
    where(g, first.outside, first.weight, where(g, second.outside, second.weight, 0));
  const spare = div(g, mul(g, stray(columns), stray(rows)), 3);

  const [width, faceNumber] = [g.size(size, "int32"), clampedIndex(g, face, CUBE_FACES.length)];
  const term = (row: Tap, column: Tap): Value => {
    const own = add(g, mul(g, add(g, mul(g, faceNumber, width), row.position), width), column.position);
    const beside = where(g, row.outside, row.beyond(column.position), own);
    const texel = take(g, texels, 0, where(g, column.outside, column.beyond(row.position), beside), "sampleCubemap");
    const share = where(g, and(g, row.outside, column.outside), 0, add(g, mul(g, row.weight, column.weight), spare));
    return mul(g, g.cast(texel, share.dtype), unsqueeze(g, share, -1));
  };
  const terms = rows.flatMap((row) => columns.map((column) => term(row, column)));
  const blend = terms.reduce((total, next) => add(g, total, next));
  return g.cast(blend, faces.dtype);
}

const COORDINATES = ["s", "t"] as const;
type Coordinate = (typeof COORDINATES)[number];

/** A column or a row of texels next to a point. */
interface Tap {
  /** On the face for any direction, NaN too. */
  readonly position: Value;
  readonly weight: Value;
  /** Whether it lies beyond the face's edge. */
  readonly outside: Value;
  /** The number of the texel that lies there, at a position along that edge. */
  beyond(along: Value): Value;
}

/** The tap before a coordinate and the one after it. Each can lie only beyond the edge on its own side. */
function tapsOf(g: Builder, face: Value, coordinate: Value, part: Coordinate, size: Size): Tap[] {
  const position = sub(g, mul(g, coordinate, g.size(size, coordinate.dtype)), 0.5);
  const first = g.unary("floor", position);
  const [second, fraction] = [add(g, first, 1), sub(g, position, first)];
  const tap = (side: 1 | -1, whole: Value, weight: Value, outside: Value): Tap => {
    const [origin, step] = [0, 1].map((i) =>
      byFace(g, face, (axes) => g.size(seam(axes, part, side, size)[i], "int32")),
    );
    const beyond = (along: Value): Value => add(g, origin, mul(g, step, along));
    return { position: clampedIndex(g, whole, size), weight, outside, beyond };
  };
  return [
    tap(-1, first, sub(g, 1, fraction), less(g, first, 0)),
    tap(1, second, fraction, lessEqual(g, g.size(size, coordinate.dtype), second)),
  ];
}

/** The texels that line one edge of a face from the other side. Counting through all faces, they are evenly spaced. */
function seam(from: Face, part: Coordinate, side: 1 | -1, size: Size): [origin: Size, step: Size] {
  const [[axis, sign], along] = [from[part], from[part === "s" ? "t" : "s"]];
  const next = CUBE_FACES.findIndex(({ major }) => major[0] === axis && major[1] === sign * side);
  const { s, t } = CUBE_FACES[next];
  // One coordinate of the next face runs with the edge or against it, and the other toward this face or away from it.
  const start = ([own, way]: SignedAxis): Size =>
    (own === along[0] ? way !== along[1] : way === from.major[1]) ? sz.sub(size, 1) : 0;
  const origin = sz.add(sz.mul(sz.add(sz.mul(size, next), start(t)), size), start(s));
  return [origin, s[0] === along[0] ? s[1] * along[1] : sz.mul(size, t[1] * along[1])];
}
