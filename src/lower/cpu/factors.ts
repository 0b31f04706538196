/** How a tile reads the two operands of its contraction. What several accumulators need is read once. */

import { bytesOf, isHalf } from "../../graph/dtype.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type Axis, dependsOn, type Expr, substituteIn } from "../../kernel/kernel.ts";
import { strideAlong } from "../../kernel/strides.ts";
import type { Address, Value } from "../../ssa/ssa.ts";
import { lowerExpression } from "../expression.ts";
import type { CpuContext } from "./context.ts";
import type { Tile, TiledProduct } from "./tile.ts";

/** A column is spelt as a panel and a place in it, so that a packed operand's divisions cancel. */
export const [PANEL, COLUMN] = ["panel$", "column$"];

export interface Factor {
  readonly expr: Expr;
  /** It differs from lane to lane. */
  readonly isVector: boolean;
  readonly padded: boolean;
  /** Set where it is one load at regular strides, whose addresses then differ mostly by constants. */
  readonly direct?: { readonly load: Expr<"load">; readonly rowStride: Size; readonly stepStride: Size };
}

/** The same expressions in terms of `PANEL` and `COLUMN`. */
export const inPanel = (roots: readonly Expr[], columns: Axis, width: number): Expr[] =>
  substituteIn(roots, columns.name, sz.add(sz.mul(sz.symbol(PANEL), width), sz.index(COLUMN, width)));

/** Runs `build` at a tile's first row and column. */
export function atTile<T>(c: CpuContext, { rows }: TiledProduct, tile: Tile, build: () => T): T {
  const positions: [string, Value][] = [
    [PANEL, tile.panel],
    [COLUMN, tile.column],
  ];
  if (rows) positions.push([rows.name, tile.row]);
  return c.atAll(positions, build);
}

export function factorsOf({ operands, padded, group, columns, rows, axes }: TiledProduct, width: number): Factor[] {
  return inPanel(operands, columns, width).map((expr, side) => {
    const factor = { expr, isVector: dependsOn(expr, COLUMN), padded: padded[side] };
    // A 16-bit float is an `f32` as soon as it is loaded.
    const widensHalf =
      factor.isVector && expr.kind === "cast" && expr.dtype === "float32" && isHalf(expr.operands[0].dtype);
    const load = group > 1 || widensHalf ? expr.operands[0] : expr;
    if (load.kind !== "load") return factor;
    const along = (axis: Axis | undefined): Size | undefined => (axis ? strideAlong(load.offset, axis.name) : 0);
    const [rowStride, stepStride] = [along(rows), along(axes.at(-1))];
    return rowStride === undefined || stepStride === undefined
      ? factor
      : { ...factor, direct: { load, rowStride, stepStride } };
  });
}

/**
 * Gives a factor's vector for a step of the innermost sum, a row of the tile, and a vector of its columns.
 * In groups of eight, a row's terms come as an `f64`, and a register holds half a vector's columns.
 */
export type FactorReader = (step: number, row: number, vector: number) => Value;

export function factorReader(
  c: CpuContext,
  { group, rows, axes }: TiledProduct,
  factor: Factor,
  tile: Tile,
): FactorReader {
  const { b } = c;
  const { lanes } = b.target;
  const { expr, isVector, direct } = factor;
  const values = new Map<string, Value>();
  const once = (key: string, read: () => Value): Value => {
    if (!values.has(key)) values.set(key, read());
    return values.get(key) as Value;
  };
  const countIn = (vector: number): Value | undefined =>
    vector === tile.vectors - 1 && !factor.padded ? tile.lastLanes : undefined;

  if (!direct) {
    // Quantised weights are widened here, in registers.
    const names = [axes.at(-1)?.name, rows?.name, COLUMN];
    return (step, row, vector) => {
      const moves = [step, row, vector * lanes].flatMap((distance, i) => {
        const name = names[i];
        return name !== undefined && dependsOn(expr, name) ? [[name, b.add(c.variable(name), distance)] as const] : [];
      });
      const evaluate = (): Value => b.splat(lowerExpression(c, expr));
      const within = (): Value => c.at(COLUMN, c.variable(COLUMN), { name: COLUMN, count: countIn(vector) }, evaluate);
      return once(moves.map(([, { id }]) => id).join(), () => c.atAll(moves, within));
    };
  }

  const { load, rowStride, stepStride } = direct;
  const { dtype } = load;
  const starts = new Map<string, Address>();
  const read = (address: Address, vector: number): Value => {
    if (group === 8) return isVector ? b.load("i32", address, { vector: true }) : b.load("f64", address);
    if (!isVector) return b.loadSplat(dtype === "float32" ? "f32" : dtype === "float64" ? "f64" : "i32", address);
    if (group === 1) return c.load(dtype, address, { count: countIn(vector) });
    return b.load(group * bytesOf(dtype) === 4 ? "i32" : dtype === "int8" ? "i8x2" : "u8x2", address, { vector: true });
  };
  return (step, row, given) => {
    const vector = isVector ? given : 0;
    const shift = sz.add(sz.mul(rowStride, row), sz.mul(stepStride, step));
    const distance = sz.constantOf(shift) + vector * lanes * group;
    const far = sz.sub(shift, sz.constantOf(shift));
    const key = sz.keyOf(far);
    // Where windows overlap, a later step meets the same element. Broadcasting it again beats keeping a register for it.
    return once(`${key} ${distance} ${isVector ? vector : step}`, () => {
      const start = starts.get(key) ?? c.address(load.buffer, sz.add(load.offset, far));
      starts.set(key, start);
      return read({ base: start.base, offset: start.offset + distance * bytesOf(dtype) }, vector);
    });
  };
}
