/**
 * Sums of narrow integers, several terms to a lane. All forms are exact. Pairs multiply in 16 bits and add in 32. Quads
 * may add each two products in 16 bits first, and are then used only where the weights show that this cannot saturate.
 * Octets are multiplied as small matrices, two rows by two columns.
 */

import { hasReducedRange } from "../graph/constant.ts";
import { bytesOf, type DType } from "../graph/dtype.ts";
import * as sz from "../graph/size.ts";
import { type Axis, axis, dependsOn, type Expr, type Product, substituteIn } from "../kernel/kernel.ts";
import { strideAlong } from "../kernel/strides.ts";
import type { Packer } from "./packing.ts";
import type { PlanBuffer } from "./plan.ts";
import type { VectorInstructions } from "./tuning.ts";

export interface Grouped extends Product {
  /** The terms within a lane, which the operands mention and `axes` lacks. */
  readonly group: Axis;
}

export const GROUPABLE: readonly DType[] = ["int8", "uint8", "int16"];

/** The product with its innermost axis taken in groups, if its operands allow. */
export function inGroups(
  { operands, axes }: Product,
  columns: Axis,
  { quadSumBits, quadsAreSigned, dotsOctets }: VectorInstructions,
  packer: Packer,
): Grouped | undefined {
  const inner = axes.at(-1);
  const loads = operands.flatMap(({ kind, dtype, operands: [source] }) =>
    kind === "cast" && dtype === "int32" && source.kind === "load" && GROUPABLE.includes(source.dtype) ? [source] : [],
  );
  const across = loads.find((load) => dependsOn(load, columns.name));
  const repeated = loads.find((load) => !dependsOn(load, columns.name));
  if (!inner || !across || !repeated || sz.mod(inner.extent, 2) !== 0) return undefined;
  if (!dependsOn(across, inner.name) || strideAlong(repeated.offset, inner.name) !== 1) return undefined;

  const quads =
    sz.mod(inner.extent, 4) === 0 &&
    repeated.dtype === (quadsAreSigned ? "int8" : "uint8") &&
    across.dtype === "int8" &&
    (quadSumBits === 32 || (quadSumBits === 16 && holdsReducedRange(across.buffer as PlanBuffer)));
  const octets = quads && dotsOctets && sz.mod(inner.extent, 8) === 0;
  const group = axis("group$", octets ? 8 : quads ? 4 : 2);
  const groups = axis(inner.name, sz.floorDiv(inner.extent, group.extent));
  const factors = [quads ? repeated : inSixteenBits(repeated, packer), across];
  const widened = factors.map((load): Expr => ({ kind: "cast", dtype: "int32", operands: [load] }));
  const term = sz.add(sz.mul(groups.index, group.extent), group.index);
  return { operands: substituteIn(widened, inner.name, term), axes: axes.with(-1, groups), group };
}

/** Whether a buffer is a constant that quads cannot saturate. Models that were quantised with a reduced range have these. */
export const holdsReducedRange = ({ storage }: PlanBuffer): boolean =>
  storage.kind === "constant" && hasReducedRange(storage.data);

/** The same element, from a 16-bit copy of its buffer. */
function inSixteenBits(load: Expr<"load">, packer: Packer): Expr<"load"> {
  if (bytesOf(load.dtype) === 2) return load;
  const all = axis("all$", load.buffer.length);
  const buffer = packer.allocate("int16", all.extent, false);
  const value: Expr = { kind: "cast", dtype: "int16", operands: [{ ...load, offset: all.index }] };
  packer.launch({ kind: "map", axes: [all], store: { buffer, offset: all.index, value } });
  return { ...load, dtype: "int16", buffer };
}
