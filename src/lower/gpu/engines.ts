/** What multiplies two slabs in shared memory: threads, or a GPU's matrix units. kernel/tiling.ts has the picture and the words. */

import type { MatrixUnits } from "../../image/target.ts";
import { QUAD, type WorkgroupTile } from "../../kernel/tiling.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { GpuTarget, MatrixOperation } from "../../ssa/shader.ts";
import type { ScalarType, Value } from "../../ssa/ssa.ts";
import type { ShaderContext } from "./context.ts";
import { range, readWords, writeWords } from "./memory.ts";

/** Sides are numbered: 0 for the rows, and 1 for the columns. */
export interface Engine {
  readonly threads: number;
  /** The results in a cell, along each side. */
  readonly cell: readonly number[];
  /** How many terms share a word of a slab, and the word for them. */
  readonly group: number;
  pack(b: SsaBuilder, terms: readonly Value[]): Value;
  /** The words from one position of a slab to the next: across it, and along the terms. One of the two is 1. */
  strides(side: number): readonly [across: number, deep: number];
  /** The values that hold this thread's sums at the start. */
  clear(c: ShaderContext, type: ScalarType): readonly Value[];
  /** Adds the product of the slabs at these two words. */
  multiply(c: ShaderContext, slabs: readonly Value[], sums: readonly Value[]): readonly Value[];
  /** Writes one cell of each worker, which together are a row-major part of the tile, from word 0. */
  spill(c: ShaderContext, cell: number, sums: readonly Value[], pitch: number): void;
}

export const engineFor = (tile: WorkgroupTile, { matrixUnits }: GpuTarget): Engine =>
  matrixUnits && tile.engine === "units" ? onUnits(tile, matrixUnits) : threadsAlone(tile);

/** A worker's place among the workgroup's rows and columns of workers. */
const placeOf = (b: SsaBuilder, worker: Value, { workers }: WorkgroupTile): Value[] => [
  b.ushr(worker, Math.log2(workers[1])),
  b.and(worker, workers[1] - 1),
];

/** A slab is a line for each word of terms. A thread's cells are a workgroup's width apart, so neighbours read neighbouring words. */
function threadsAlone(tile: WorkgroupTile): Engine {
  const { engine, workers, cells, depth } = tile;
  const group = engine === "bytes" ? 4 : 1;
  // The padding spreads a column over the banks of shared memory.
  const pitchOf = (side: number): number => (workers[side] * cells[side] + 1) * QUAD;
  const width = cells[1] * QUAD;
  return {
    threads: workers[0] * workers[1],
    cell: [QUAD, QUAD],
    group,
    pack: (b, terms) =>
      group === 1 ? b.bitcast(terms[0], "i32") : terms.map((term, i) => b.shl(b.and(term, 255), 8 * i)).reduce(b.or),
    strides: (side) => [1, pitchOf(side)],
    clear: ({ b }, type) => range(cells[0] * QUAD * width).map(() => b.constant(type, 0)),
    multiply(c, slabs, start): readonly Value[] {
      const { b } = c;
      const firsts = placeOf(b, c.builtin("thread"), tile).map((place, side) => b.fma(place, QUAD, slabs[side]));
      const add = (x: Value, y: Value, sum: Value): Value =>
        group === 1 ? b.fma(x, y, sum) : b.add(b.operation("dotQuads", "i32", false, [x, y]), sum);
      return b.for(0, depth / group, 1, start, (line, sums) => {
        const [rows, columns] = firsts.map((first, side) =>
          range(cells[side])
            .flatMap((cell) =>
              readWords(b, "shared", b.fma(line, pitchOf(side), b.add(first, cell * workers[side] * QUAD)), QUAD),
            )
            .map((word) => b.bitcast(word, start[0].type)),
        );
        return sums.map((sum, i) => add(rows[Math.floor(i / width)], columns[i % width], sum));
      });
    },
    spill(c, cell, sums, pitch): void {
      const { b } = c;
      const [down, along] = placeOf(b, c.builtin("thread"), tile);
      for (const row of range(QUAD)) {
        const first = (Math.floor(cell / cells[1]) * QUAD + row) * width + (cell % cells[1]) * QUAD;
        const words = sums.slice(first, first + QUAD).map((sum) => b.bitcast(sum, "i32"));
        writeWords(b, "shared", b.fma(b.fma(down, QUAD, row), pitch, b.mul(along, QUAD)), words);
      }
    },
  };
}

/** A slab is a line of float16 terms for each position across it. The sums are in matrix registers, and so are no values. */
function onUnits(tile: WorkgroupTile, units: MatrixUnits): Engine {
  const { workers, cells, depth } = tile;
  const cell = [units.rows, units.columns];
  const pitch = depth / 2 + QUAD;
  const apply = ({ b }: ShaderContext, operation: MatrixOperation, ...operands: Value[]): void =>
    void b.intrinsic(operation, operands, []);
  const cornerOf = (c: ShaderContext): Value[] =>
    placeOf(c.b, c.builtin("subgroup"), tile).map((place, side) => c.b.mul(place, cell[side]));
  return {
    threads: workers[0] * workers[1] * units.subgroup,
    cell,
    group: 2,
    pack: (b, terms) => b.operation("packHalves", "i32", false, [...terms]),
    strides: () => [pitch, 1],
    clear(c): readonly Value[] {
      for (const sum of range(cells[0] * cells[1])) apply(c, { name: "clearMatrix", sum });
      return [];
    },
    multiply(c, slabs): readonly Value[] {
      const { b } = c;
      for (const step of range(depth / units.depth)) {
        for (const [side, corner] of cornerOf(c).entries()) {
          for (const factor of range(cells[side])) {
            const offset = factor * workers[side] * cell[side] * pitch + (step * units.depth) / 2;
            apply(c, { name: "loadMatrix", side, factor, pitch }, b.add(b.fma(corner, pitch, slabs[side]), offset));
          }
        }
        for (const sum of range(cells[0] * cells[1]))
          apply(c, { name: "multiplyMatrices", left: Math.floor(sum / cells[1]), right: sum % cells[1], sum });
      }
      return [];
    },
    spill(c, sum, _, partPitch): void {
      const [top, left] = cornerOf(c);
      apply(c, { name: "storeMatrix", sum, pitch: partPitch }, c.b.fma(top, partPitch, left));
    },
  };
}
