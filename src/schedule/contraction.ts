/**
 * Fits a contraction to the register-tiled template. Matrix products and dense, grouped, depthwise and transposed
 * convolutions differ only in which axes each operand moves with, and that is all this file looks at.
 */

import { bytesOf, type DType, isHalf } from "../graph/dtype.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Axis, axis, type Contraction, type Expr, type Kernel, mapExpressions } from "../kernel/kernel.ts";
import { byStride, dominant, mentions, nominal, nominalPoints, strideAlong } from "../kernel/strides.ts";
import { linearize } from "./indexing.ts";
import type { Product } from "./inline.ts";
import type { PlanBuffer } from "./plan.ts";

/** What scheduling needs to know of a CPU. */
export interface VectorUnit {
  readonly lanes: number;
  readonly registers: number;
}

/** Makes buffers for packed operands, and runs the kernels that fill them. */
export interface Packer {
  allocate(dtype: DType, length: Size, fixed: boolean): PlanBuffer;
  launch(kernel: Kernel): void;
}

/** Cycles to move one element that is not contiguous, when a vector's multiply-add takes one half. */
const STRIDED_COPY_COST = 1.5;
/** Cycles to add up the lanes of a vector. */
const LANE_SUM_COST = 6;
/** The share of lanes that is taken to be busy along an axis of unknown size. */
const UNKNOWN_UTILISATION = 0.8;
/** A contiguous operand is packed only if it is read for at least this many rows. */
const MIN_ROWS_TO_PACK = 32;

const isFixed = ({ buffer }: Expr<"load">): boolean =>
  ["constant", "derived"].includes((buffer as PlanBuffer).storage.kind);

/** The axis to run vectors along, or undefined where a plain reduction, along the summed axis, is faster. */
export function chooseColumns(axes: readonly Axis[], product: Product, { lanes }: VectorUnit): Axis | undefined {
  const { operands } = product;
  if (bytesOf(operands[0].dtype) > 4) return undefined;
  const all = [...axes, ...product.axes];
  const points = nominalPoints(all);
  const vectorsAlong = ({ extent }: Axis): number =>
    typeof extent === "number"
      ? (points * Math.ceil(extent / lanes)) / Math.max(extent, 1)
      : points / lanes / UNKNOWN_UTILISATION;

  const costAlong = (columns: Axis): number => {
    const moving = operands.filter(({ offset }) => mentions(offset, columns.name));
    const strided = moving.filter((load) => !isFixed(load) && strideAlong(load.offset, columns.name) !== 1);
    const copied = strided.reduce(
      (sum, { offset }) => sum + nominalPoints(all.filter(({ name }) => mentions(offset, name))),
      0,
    );
    const reused = axes.some(
      ({ name }) => name !== columns.name && moving.some(({ offset }) => !mentions(offset, name)),
    );
    return moving.length === 0 ? Infinity : vectorsAlong(columns) * (reused ? 0.5 : 1) + copied * STRIDED_COPY_COST;
  };
  const contiguous = product.axes.filter(({ name }) => operands.every(({ offset }) => strideAlong(offset, name) === 1));
  let [best, least]: [Axis | undefined, number] = [undefined, Math.min(points, ...contiguous.map(vectorsAlong))];
  least += nominalPoints(axes) * (contiguous.length > 0 ? LANE_SUM_COST : 0);
  // On a tie the later axis wins, since results are row-major unless there is a reason.
  for (const candidate of axes) {
    const cost = costAlong(candidate);
    if (cost <= least) [best, least] = [candidate, cost];
  }
  return best;
}

/** Replaces a kernel's accumulator by a plain reduction of products. 16-bit floats are summed as float32. */
export function asReduction(kernel: Kernel, { operands, axes }: Product): Kernel {
  const cast = (x: Expr, dtype: DType): Expr => (x.dtype === dtype ? x : { kind: "cast", dtype, operands: [x] });
  return mapExpressions({ ...kernel, contraction: undefined }, (expr) => {
    if (expr.kind !== "accumulator") return expr;
    const dtype = isHalf(expr.dtype) ? "float32" : expr.dtype;
    const term: Expr = { kind: "binary", fn: "mul", dtype, operands: operands.map((operand) => cast(operand, dtype)) };
    return cast(axes.length === 0 ? term : { kind: "reduce", fn: "add", axes, dtype, operands: [term] }, expr.dtype);
  });
}

/** Orders the summed axes, chooses the width of a panel, and packs the operands that need it. */
export function tile(
  axes: readonly Axis[],
  product: Product,
  columns: Axis,
  unit: VectorUnit,
  packer: Packer,
): Contraction {
  const moves = ({ offset }: Expr<"load">): boolean => mentions(offset, columns.name);
  const vectors = product.operands.every(moves) ? 1 : panelVectors(columns.extent, unit);
  const width = vectors * unit.lanes;

  const packs = product.operands.map((load) => {
    if (!moves(load)) return false;
    if (strideAlong(load.offset, columns.name) !== 1) return true;
    const rows = nominalPoints(axes.filter(({ name }) => !mentions(load.offset, name)));
    const isMatrix = !product.operands.every(moves) && product.axes.length === 1;
    return isFixed(load) || (isMatrix && rows >= MIN_ROWS_TO_PACK && sz.interval(columns.extent)[1] > 2 * width);
  });
  const inPlace = product.operands.filter((_, side) => !packs[side]).map(({ offset }) => offset);
  const summed = byStride(product.axes, dominant(inPlace, product.axes));
  const operands = product.operands.map((load, side) => {
    const used = (nest: readonly Axis[]): Axis[] =>
      nest.filter((each) => each !== columns && mentions(load.offset, each.name));
    return packs[side] ? pack(load, used(axes), columns, used(summed), width, packer) : load;
  });
  const padded = product.operands.map((load, side) => packs[side] && isFixed(load));
  return { operands, padded, axes: summed, columns, vectors, rows: undefined };
}

/** The widest tiles load least for each multiply-add, but a last panel that is much narrower wastes that. */
function panelVectors(extent: Size, { lanes, registers }: VectorUnit): number {
  const choices = registers >= 32 ? [3, 4, 2] : [2, 3];
  if (typeof extent !== "number") return registers >= 32 ? 4 : 2;
  const needed = Math.max(1, Math.ceil(extent / lanes));
  return needed <= Math.max(...choices) ? needed : (choices.find((vectors) => needed % vectors === 0) ?? choices[0]);
}

/** Copies an operand into the order in which tiles read it: `[outer…, panel, summed…, column within the panel]`. */
function pack(
  source: Expr<"load">,
  outer: readonly Axis[],
  columns: Axis,
  summed: readonly Axis[],
  width: number,
  packer: Packer,
): Expr<"load"> {
  const extents = (nest: readonly Axis[]): Size[] => nest.map(({ extent }) => extent);
  const indices = (nest: readonly Axis[]): Size[] => nest.map(({ index }) => index);
  const shape = [...extents(outer), sz.ceilDiv(columns.extent, width), ...extents(summed), width];
  const fixed =
    isFixed(source) &&
    [...shape, source.offset].every((size) => sz.variablesOf(size).every(({ below }) => below !== undefined));
  const buffer = packer.allocate(source.dtype, sz.product(shape), fixed);
  const offsetOf = (panel: Size, column: Size): Size =>
    linearize([...indices(outer), panel, ...indices(summed), column], shape);

  const copy = (panels: readonly Axis[], panel: Size, within: Axis): void => {
    const column = sz.add(sz.mul(panel, width), within.index);
    const value = {
      ...source,
      offset: sz.substitute(source.offset, ({ key }) => (key === columns.name ? column : undefined)),
    };
    packer.launch({
      axes: [...outer, ...panels, ...summed, within],
      store: { buffer, offset: offsetOf(panel, within.index), value },
    });
  };
  const whole = axis("panel$", sz.floorDiv(columns.extent, width));
  copy([whole], whole.index, axis("column$", width));
  copy([], whole.extent, axis("column$", sz.mod(columns.extent, width)));
  return { ...source, buffer, offset: offsetOf(sz.floorDiv(columns.index, width), sz.mod(columns.index, width)) };
}

/** The axis along which a tile's rows share the most loads. It is chosen last, once neighbouring axes have merged. */
export function chooseRows(axes: readonly Axis[], { operands, columns }: Contraction): Axis | undefined {
  const candidates = axes.filter(({ name }) => {
    const strides = operands.map(({ offset }) => strideAlong(offset, name));
    const sharesVector = operands.some(({ offset }, side) => strides[side] === 0 && mentions(offset, columns.name));
    return name !== columns.name && sharesVector && !strides.includes(undefined);
  });
  // The innermost keeps a tile's rows close in memory, unless it is too short to fill one.
  return candidates.findLast(({ extent }) => nominal(extent) >= 4 || typeof extent !== "number") ?? candidates.at(-1);
}
