/** The two operands of a product, as a workgroup brings them into shared memory. */

import * as sz from "../../graph/size.ts";
import { type Axis, type Expr, loadsUnder } from "../../kernel/kernel.ts";
import { dominant, nominalStride, pointsOf } from "../../kernel/strides.ts";
import type { Value } from "../../ssa/ssa.ts";
import type { ShaderContext } from "./context.ts";
import { inRuns, lowerTogether } from "./runs.ts";

/** A matrix of positions *across* a tile by terms. Beyond its last position it repeats that, and beyond its last term it is 0. */
export interface Factor {
  /** Whether its memory runs along the terms, and not across. */
  readonly runsDeep: boolean;
  /** A way to read up to `most` elements at a time in that direction, from a multiple of as many. */
  reader(most: number): Reader;
}

export interface Reader {
  readonly length: number;
  read(across: Value, term: Value): Value[];
}

/** The part of a nest that a tile takes starts at this point, a multiple of the tile's size. */
export interface Span {
  readonly axes: readonly Axis[];
  readonly first: Value;
}

export function factorOf(c: ShaderContext, operand: Expr, side: Span, summed: Span): Factor {
  const { b } = c;
  const offset = dominant(
    loadsUnder([operand]).map((load) => load.offset),
    [...side.axes, ...summed.axes],
  );
  const [acrossStride, deepStride] = [side, summed].map(({ axes }) => nominalStride(offset, axes[axes.length - 1]));
  const runsDeep = deepStride < acrossStride;
  return {
    runsDeep,
    reader(most): Reader {
      const fast = runsDeep ? summed : side;
      const runs = inRuns(operand, fast.axes, most);
      /** The nest that counts a span's runs or points, the place in it, and its last place. */
      const locate = (span: Span, position: Value): [readonly Axis[], Value, Value] => {
        const [axes, length] = span === fast ? [runs.axes, runs.length] : [span.axes, 1];
        return [axes, b.ushr(b.add(span.first, position), Math.log2(length)), c.size(sz.sub(pointsOf(axes), 1))];
      };
      return {
        length: runs.length,
        read(across, term): Value[] {
          const [[rows, row, lastRow], [terms, deep, lastTerm]] = [locate(side, across), locate(summed, term)];
          const elements = c.atPoint(rows, b.min(row, lastRow), () =>
            c.atPoint(terms, b.min(deep, lastTerm), () => lowerTogether(c, runs.elements)),
          );
          return elements.map((element) => b.select(b.le(deep, lastTerm), element, 0));
        },
      };
    },
  };
}
