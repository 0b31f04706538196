/**
 * Matrix products and convolutions on a GPU. The axes that one operand alone moves with are its side of a matrix
 * product, and the summed axes the depth. Each workgroup makes one tile of the result.
 */

import { invariant } from "../../error.ts";
import { isFloat } from "../../graph/dtype.ts";
import * as sz from "../../graph/size.ts";
import { type Axis, axis, type ContractionKernel, type Expr, sidesOf } from "../../kernel/kernel.ts";
import { pointsOf } from "../../kernel/strides.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { registerType } from "../numbers.ts";
import type { Grid, ShaderContext } from "./context.ts";
import { factorOf } from "./factors.ts";
import { gridsByLength } from "./long-sums.ts";
import { readWords } from "./memory.ts";
import { lowerStore } from "./store.ts";
import { type Multiplication, Tile } from "./tile.ts";

interface Side {
  readonly operand: Expr;
  readonly axes: readonly Axis[];
}

export function contractionGrids(kernel: ContractionKernel, target: GpuTarget): Grid[] {
  const { product, tiling } = kernel;
  invariant(tiling?.kind === "workgroups", "a contraction has no tiling for a GPU");
  const moving = sidesOf(kernel.axes, product.operands);
  const sides = [tiling.rowOperand, 1 - tiling.rowOperand].map(
    (operand): Side => ({ operand: product.operands[operand], axes: moving[operand] }),
  );
  const gridsFor = (compensates: boolean): Grid[] => {
    // Sums in matrix registers cannot be compensated.
    const shapes = tiling.tiles.filter(({ engine }) => !(compensates && engine === "units"));
    return shapes.slice(0, 1 + shapes.findIndex(({ minGroups }) => minGroups === undefined)).map((shape) => {
      const tile = new Tile(shape, target);
      const grid = tiledGrid(kernel, sides, tile, compensates);
      if (shape.minGroups === undefined) return grid;
      const filled = sides.map(({ axes }, i) => sz.sub(pointsOf(axes), tile.sides[i]));
      return { ...grid, margin: filled.reduce(sz.min, sz.sub(grid.groups, shape.minGroups)) };
    });
  };
  return isFloat(product.operands[0].dtype) ? gridsByLength(pointsOf(product.axes), gridsFor) : gridsFor(false);
}

function tiledGrid(kernel: ContractionKernel, sides: readonly Side[], tile: Tile, compensates: boolean): Grid {
  const { axes: summed, operands } = kernel.product;
  const batch = kernel.axes.filter((each) => !sides.some(({ axes }) => axes.includes(each)));
  const tiles = sides.map(({ axes }, i) => axis(`tile$${i}`, sz.ceilDiv(pointsOf(axes), tile.sides[i])));
  const lower = (c: ShaderContext): void => {
    const corner = tiles.map(({ name }, i) => c.b.mul(c.variable(name), tile.sides[i]));
    const factors = sides.map(({ operand, axes }, i) =>
      factorOf(c, operand, { axes, first: corner[i] }, { axes: summed, first: c.b.word(0) }),
    );
    const product: Multiplication = { factors, terms: pointsOf(summed), type: registerType(operands[0].dtype) };
    const sums = tile.accumulate(c, product, compensates);
    // The sums pass through shared memory, so that the epilogue is one loop, and its threads touch neighbouring columns.
    c.b.for(0, (tile.sides[0] * tile.sides[1]) / (tile.part[0] * tile.part[1]), 1, [], (part) => {
      tile.publish(c, product, sums, part, tile.part[1]);
      const [top, left] = tile.cornerOf(c, part).map((offset, i) => c.b.add(corner[i], offset));
      storePart(c, product, top, left);
      c.barrier();
    });
  };
  const storePart = (c: ShaderContext, { type }: Multiplication, top: Value, left: Value): void => {
    const { b } = c;
    const [[height, width], thread] = [tile.part, c.builtin("thread")];
    const column = b.add(left, b.and(thread, width - 1));
    const [rows, columns] = sides.map(({ axes }) => c.size(pointsOf(axes)));
    const end = b.select(b.lt(column, columns), b.mul(b.min(b.sub(rows, top), height), width), 0);
    c.atPoint(sides[1].axes, column, () =>
      b.for(thread, end, tile.threads, [], (cell) => {
        const sum = b.bitcast(readWords(b, "shared", cell, 1)[0], type);
        c.accumulator = () => sum;
        c.atPoint(sides[0].axes, b.add(top, b.ushr(cell, Math.log2(width))), () => lowerStore(c, kernel));
      }),
    );
  };
  return {
    threads: tile.threads,
    groups: pointsOf([...batch, ...tiles]),
    counts: [summed, ...sides.map(({ axes }) => axes)].map(pointsOf),
    lower: (c, group) => c.atPoint([...batch, ...tiles], group, () => lower(c)),
  };
}
