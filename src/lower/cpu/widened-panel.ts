/**
 * Narrow weights under many rows. A panel's terms are widened once into scratch memory, in the order of the sum, and the
 * band's tiles then read them as they would read plain weights.
 */

import { prefetchStream } from "#host/lower/cpu/prefetch";
import * as sz from "../../graph/size.ts";
import { axis, type Buffer, dependsOn, type Expr, loadsUnder, substituteIn } from "../../kernel/kernel.ts";
import { pointsOf } from "../../kernel/strides.ts";
import { linearize } from "../../schedule/indexing.ts";
import { hoist, lowerExpression } from "../expression.ts";
import { boundsWithin } from "../summation.ts";
import type { CpuContext } from "./context.ts";
import { laneType } from "./expression.ts";
import { COLUMN, type Factor, factorsOf, inPanel, PANEL } from "./factors.ts";
import type { Tile, TiledProduct } from "./tile.ts";

/** An innermost axis this short, such as the fields of a word, is unrolled whole. */
const MAX_UNROLLED_TERMS = 16;

/** Widens some terms of a panel to `offset` in scratch memory. Gives the product that sums them from there, along one axis. */
export function widenPanel(
  c: CpuContext,
  contraction: TiledProduct,
  { panel, width, terms }: Pick<Tile, "panel" | "width" | "terms">,
  offset: number,
): { contraction: TiledProduct; factors: Factor[]; terms: Tile["terms"] } {
  const { b } = c;
  const { axes, columns, operands } = contraction;
  const side = operands.findIndex((operand) => dependsOn(operand, columns.name));
  const [weight] = inPanel([operands[side]], columns, width);
  // Only the outermost axis is ever cut.
  const [range, inner] = [terms[0], pointsOf(axes.slice(1)) as number];
  const run = range && { start: b.mul(range.start, inner), end: b.mul(range.end, inner) };

  const dtype = laneType(weight.dtype, c.b.target);
  const buffer: Buffer = { dtype, length: sz.mul(pointsOf(axes), width) };
  c.bind(buffer, b.sub(b.add(c.scratch, offset), b.mul(run?.start ?? b.word(0), 4 * width)));
  const placeOf = (term: sz.Size): sz.Size => sz.add(sz.mul(term, width), sz.index(COLUMN, width));
  const place = placeOf(
    linearize(
      axes.map(({ index }) => index),
      axes.map(({ extent }) => extent),
    ),
  );

  const names = axes.map(({ name }) => name);
  const loop = (level: number): void => {
    const { name, extent } = axes[level];
    hoist(c, weight, names.slice(level));
    const put = (position: sz.Size): void => {
      const address = c.address(
        buffer,
        sz.substitute(place, ({ key }) => (key === name ? position : undefined)),
      );
      c.store(dtype, address, lowerExpression(c, weight));
    };
    const isInnermost = level === axes.length - 1;
    if (isInnermost && level > 0 && (extent as number) <= MAX_UNROLLED_TERMS) {
      for (let i = 0; i < (extent as number); i++) c.at(name, b.word(i), c.lanes, () => put(i));
      return;
    }
    b.for(...boundsWithin(c, terms[level], 0, extent), 1, [], (i) =>
      c.at(name, i, c.lanes, () => {
        prefetchWeights(c, weight, name, names.slice(level + 1));
        if (isInnermost) put(axes[level].index);
        else loop(level + 1);
      }),
    );
  };
  c.at(PANEL, panel, undefined, () =>
    b.for(0, width, b.target.lanes, [], (column) => c.at(COLUMN, column, { name: COLUMN }, () => loop(0))),
  );

  const term = axis("term$", pointsOf(axes));
  const plain = axes.reduce(
    (expr, { name }, level) => substituteIn([expr], name, level === axes.length - 1 ? term.index : 0)[0],
    operands[1 - side],
  );
  const widened: Expr = { kind: "load", dtype, operands: [], buffer, offset: placeOf(term.index) };
  const flat = { ...contraction, operands: [plain, widened], axes: [term], padded: [true, false] };
  return { contraction: flat, factors: factorsOf(flat, width), terms: [run] };
}

/** Fetches ahead of the loads that move along an axis, and along none inside it. */
function prefetchWeights(c: CpuContext, weight: Expr, name: string, inner: readonly string[]): void {
  for (const load of loadsUnder([weight])) {
    if (dependsOn(load, name) && !inner.some((other) => dependsOn(load, other)))
      prefetchStream(c, c.address(load.buffer, load.offset, load.dtype), 1);
  }
}
