/**
 * Copies that interleave two or four rows of bytes, as packing does for integer dot products:
 *
 *     a0 a1 a2 …
 *     b0 b1 b2 …    →    a0 b0  a1 b1  a2 b2 …
 *
 * The innermost axis, which counts the rows, is too short for vectors. So they run along the columns, and each lane
 * joins one column's bytes into a word.
 */

import * as sz from "../../graph/size.ts";
import type { Expr, Kernel } from "../../kernel/kernel.ts";
import { strideAlong } from "../../kernel/strides.ts";
import type { Value } from "../../ssa/ssa.ts";
import type { CpuContext } from "./context.ts";

export function isInterleaving({ kind, axes, store }: Kernel): boolean {
  const { value, offset } = store;
  if (kind !== "map" || axes.length < 2 || value.kind !== "load" || !value.dtype.endsWith("int8")) return false;
  const [columns, rows] = axes.slice(-2);
  return (
    (rows.extent === 2 || rows.extent === 4) &&
    strideAlong(offset, rows.name) === 1 &&
    strideAlong(offset, columns.name) === rows.extent &&
    strideAlong(value.offset, columns.name) === 1
  );
}

/** Copies all the rows, for the current vector of columns. */
export function interleave(c: CpuContext, { axes, store }: Kernel): void {
  const { b, lanes } = c;
  const { name, extent } = axes[axes.length - 1];
  const source = store.value as Expr<"load">;
  const inRow = (offset: sz.Size, row: number): sz.Size =>
    sz.substitute(offset, ({ key }) => (key === name ? row : undefined));
  const bytesOf = (row: number): Value =>
    c.load("uint8", c.address(source.buffer, inRow(source.offset, row), "uint8"), lanes);
  let words = bytesOf(0);
  for (let row = 1; row < (extent as number); row++) words = b.or(words, b.shl(bytesOf(row), 8 * row));
  c.store(extent === 2 ? "uint16" : "int32", c.address(store.buffer, inRow(store.offset, 0)), words, lanes?.count);
}
