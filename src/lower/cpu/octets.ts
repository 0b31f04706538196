/**
 * A register tile for int8 matrix instructions. An accumulator is a square of two rows by two columns, so a pair of rows has two
 * for each vector of columns. Where the rows are odd in number, the last is its own pair.
 */

import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import type { FactorReader } from "./factors.ts";
import type { Tile } from "./tile.ts";

/** Adds `steps` groups of eight terms to each square. */
export function multiplyOctets(
  b: SsaBuilder,
  { rows, vectors }: Tile,
  [left, right]: readonly FactorReader[],
  before: readonly Value[],
  steps: number,
): Value[] {
  const squares = [...before];
  for (let step = 0; step < steps; step++) {
    const pairs = Array.from({ length: Math.ceil(rows / 2) }, (_, pair) =>
      b.join("lowHalves", left(step, 2 * pair, 0), left(step, Math.min(2 * pair + 1, rows - 1), 0)),
    );
    for (let half = 0; half < 2 * vectors; half++) {
      for (const [pair, terms] of pairs.entries()) {
        const at = 2 * vectors * pair + half;
        squares[at] = b.add(squares[at], b.dot(8, terms, right(step, 0, half / 2)));
      }
    }
  }
  return squares;
}

/** The sums as any other tile has them: by row, and then by vector. */
export const rowsOfOctets = (b: SsaBuilder, { rows, vectors }: Tile, squares: readonly Value[]): Value[] =>
  Array.from({ length: rows * vectors }, (_, at) => {
    const row = Math.floor(at / vectors);
    const first = 2 * (vectors * Math.floor(row / 2) + (at % vectors));
    return b.join(row % 2 === 0 ? "lowHalves" : "highHalves", squares[first], squares[first + 1]);
  });
