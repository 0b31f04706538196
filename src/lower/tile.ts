/** The register tile of the contraction template: rows by vectors of accumulators, and the loops that sum into them. */

import { bytesOf } from "../graph/dtype.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Axis, Contraction, Expr } from "../kernel/kernel.ts";
import { mentions, strideAlong } from "../kernel/strides.ts";
import type { Address, Target, Value } from "../ssa/ssa.ts";
import type { Context } from "./context.ts";
import { registerType } from "./numbers.ts";

export interface Tile {
  readonly rows: number;
  readonly vectors: number;
  /** How many lanes of the last vector are within the columns, if not all. */
  readonly lastLanes: Value | undefined;
  readonly panel: Value;
  /** The first column, within a panel of `width`. */
  readonly column: Value;
  readonly width: number;
}

/** More rows than this gain nothing, and cost code. */
const MAX_ROWS = 12;
/** A row whose distance is not a constant needs a general register of its own. */
const MAX_ROWS_APART = 8;
/** Steps of the innermost sum in one trip. */
const UNROLL = Number(process.env.UNR ?? 4);
/** A window's row of up to this many taps is unrolled whole. */
const MAX_TAPS = 9;

const PANEL = "panel$";
const COLUMN = "column$";

const movesAlong = ({ offset }: Expr<"load">, { name }: Axis): boolean => mentions(offset, name);

/** The taps that a depthwise tile keeps in registers while it slides along its rows, or 0 for any other tile. */
function slidingTaps({ operands, columns, axes }: Contraction): number {
  const taps = axes.at(-1)?.extent;
  return operands.every((load) => movesAlong(load, columns)) && typeof taps === "number" && taps <= MAX_TAPS ? taps : 0;
}

/** As many rows as the registers hold, beside the operands in flight. */
export function tileRows(contraction: Contraction, vectors: number, { registers }: Target): number {
  const { rows, operands } = contraction;
  if (!rows) return 1;
  const inFlight = vectors * Math.max(1, slidingTaps(contraction)) + 1;
  const apart = operands.some(({ offset }) => typeof strideAlong(offset, rows.name) !== "number");
  const fitting = Math.min(Math.floor((registers - inFlight) / vectors), apart ? MAX_ROWS_APART : MAX_ROWS);
  // Row counts are mostly even, so an odd tile would mostly leave a remainder.
  return fitting > 5 ? fitting - (fitting % 2) : Math.max(1, fitting);
}

/** Sums one tile, from `row` on, into `destination`, whose rows are a panel wide. */
export function lowerTile(c: Context, contraction: Contraction, tile: Tile, row: Value, destination: Value): void {
  const { b } = c;
  const { lanes } = b.target;
  const { operands, columns, rows, axes } = contraction;
  // With the column spelt as a panel and a place in it, a packed operand's divisions cancel.
  const column = sz.add(sz.mul(sz.symbol(PANEL), tile.width), sz.index(COLUMN, tile.width));
  const offsets = operands.map(({ offset }) =>
    sz.substitute(offset, ({ key }) => (key === columns.name ? column : undefined)),
  );
  const inner = axes.at(-1);
  const stridesAlong = (axis: Axis | undefined): (Size | undefined)[] =>
    offsets.map((offset) => (axis ? strideAlong(offset, axis.name) : 0));
  const [rowStrides, stepStrides] = [stridesAlong(rows) as Size[], stridesAlong(inner)];
  const isVector = operands.map((load) => movesAlong(load, columns));

  /** Adds `steps` consecutive terms of the innermost sum to each accumulator. Equal loads are shared. */
  const multiplyAdd = (before: readonly Value[], steps: number): Value[] => {
    const sums = [...before];
    const addresses = new Map<string, Address>();
    const loaded = new Map<string, Value>();
    const shiftOf = (side: number, step: number, r: number): Size =>
      sz.add(sz.mul(rowStrides[side], r), sz.mul(stepStrides[side] ?? 0, step));
    const operand = (side: number, step: number, r: number, v: number): Value => {
      const { buffer, dtype } = operands[side];
      const shift = shiftOf(side, step, r);
      const constant = sz.constantOf(shift);
      const far = sz.sub(shift, constant);
      const distance = constant + (isVector[side] ? v * lanes : 0);
      const place = `${side} ${sz.keyOf(far)}`;
      const key = `${place} ${distance} ${isVector[side] ? v : 0}`;
      let value = loaded.get(key);
      if (value) return value;
      const start = addresses.get(place) ?? c.address(buffer, sz.add(offsets[side], far));
      addresses.set(place, start);
      const address = { base: start.base, offset: start.offset + distance * bytesOf(dtype) };
      const count = v === tile.vectors - 1 && !contraction.padded[side] ? tile.lastLanes : undefined;
      if (isVector[side]) value = c.load(dtype, address, { count });
      else if (bytesOf(dtype) === 4) value = b.loadSplat(dtype === "float32" ? "f32" : "i32", address);
      else value = b.splat(c.load(dtype, address));
      loaded.set(key, value);
      return value;
    };

    const order = Array.from({ length: steps * tile.rows }, (_, i) => [Math.floor(i / tile.rows), i % tile.rows]);
    const sliding = rowStrides.findIndex((stride, side) => stride !== 0 && isVector[side]);
    if (slidingTaps(contraction) > 0 && sliding >= 0) {
      // In the order of the input, each of its vectors is loaded once and dropped at once.
      const place = ([step, r]: number[]): number =>
        sz.constantOf(shiftOf(sliding, step, r)) * Math.sign(sz.constantOf(stepStrides[sliding] ?? 0));
      order.sort((x, y) => place(x) - place(y));
    }
    for (const [step, r] of order) {
      for (let v = 0; v < tile.vectors; v++) {
        const at = r * tile.vectors + v;
        sums[at] = b.fma(operand(0, step, r, v), operand(1, step, r, v), sums[at]);
      }
    }
    return sums;
  };

  const sum = (level: number, start: readonly Value[]): readonly Value[] => {
    if (axes.length === 0) return multiplyAdd(start, 1);
    const { name, extent } = axes[level];
    const loop = (
      from: Size,
      to: Size,
      step: number,
      initial: readonly Value[],
      body: (sums: readonly Value[]) => readonly Value[],
    ): readonly Value[] =>
      b.for(c.size(from), c.size(to), step, initial, (k, sums) => c.at(name, k, undefined, () => body(sums)));
    if (level < axes.length - 1) return loop(0, extent, 1, start, (sums) => sum(level + 1, sums));

    const whole = typeof extent === "number" && extent <= MAX_TAPS ? Math.max(extent, 1) : UNROLL;
    const steps = stepStrides.includes(undefined) ? 1 : whole;
    const end = sz.mul(sz.floorDiv(extent, steps), steps);
    const bulk = loop(0, end, steps, start, (sums) => multiplyAdd(sums, steps));
    return sz.same(end, extent) ? bulk : loop(end, extent, 1, bulk, (sums) => multiplyAdd(sums, 1));
  };

  const type = registerType(operands[0].dtype) as "f32" | "i32";
  const positions: [string, Value][] = [
    [PANEL, tile.panel],
    [COLUMN, tile.column],
    [rows?.name ?? "", row],
  ];
  const sums = c.atAll(positions, () => sum(0, Array(tile.rows * tile.vectors).fill(b.constant(type, 0, true))));
  for (const [at, total] of sums.entries()) {
    const offset = 4 * (Math.floor(at / tile.vectors) * tile.width + (at % tile.vectors) * lanes);
    b.store(type, { base: destination, offset }, total);
  }
}
