/** The least work that a kernel must do, however it is lowered: what its time is to be judged against. */

import { bytesOf } from "../graph/dtype.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import {
  type Buffer,
  boundBy,
  type ExprKind,
  expressionsOf,
  freeIn,
  type Kernel,
  loadsUnder,
  nestsOf,
  positionsOf,
  productOf,
  recipientsOf,
} from "../kernel/kernel.ts";
import { WORD_BITS } from "../kernel/quantized-blocks.ts";

export interface Work {
  /** A multiply-add is two, and any other function one, however many instructions it takes. */
  readonly operations: number;
  /** What it reads and writes. A few rows gathered from a table count as those rows. */
  readonly bytes: number;
}

const OPERATIONS: Partial<Record<ExprKind, number>> = {
  unary: 1,
  binary: 1,
  compare: 1,
  select: 1,
  cube: 1,
  reduce: 1,
  fma: 2,
};

/** `known` gives undefined for a size that depends on data. What depends on such a size counts as nothing. */
export function workOf(kernel: Kernel, known: (size: Size) => number | undefined): Work {
  const { axes, store } = kernel;
  const product = productOf(kernel);
  const extents = new Map(nestsOf(kernel).flatMap((nest) => nest.map(({ name, extent }) => [name, extent] as const)));
  // A position moves with what its index does, and the accumulator with what its factors do.
  const aliases = new Map(positionsOf(kernel).map((position) => [position.name, [...freeIn(position)]]));
  const factors = (product?.operands ?? []).flatMap((operand) => [...freeIn(operand)]);
  const summed = (product?.axes ?? []).map(({ name }) => name);
  aliases.set(
    "*",
    factors.filter((name) => !summed.includes(name)),
  );
  const expand = (name: string): string[] => aliases.get(name)?.flatMap(expand) ?? [name];
  const points = (names: Iterable<string>): number =>
    [...new Set([...names].flatMap(expand))].reduce((count, name) => count * (known(extents.get(name) ?? 1) ?? 0), 1);

  const expressions = expressionsOf(kernel);
  const blocks = product?.blocks;
  let operations = product ? 2 * (blocks?.length ?? 1) * points([...factors, ...summed]) : 0;
  const stores = recipientsOf(kernel).map((recipient) => ({ ...recipient, offset: store.offset }));
  const results = points(axes.map(({ name }) => name));
  operations += results * (kernel.kind === "scan" ? 1 : stores.filter(({ combine }) => combine).length);
  if (kernel.kind === "attention") operations += 2 * results * points([kernel.keys.name]);
  for (const expr of expressions)
    operations += points([...freeIn(expr), ...boundBy(expr)]) * (OPERATIONS[expr.kind] ?? 0);

  // Accesses that start at one element are taken to be of the same elements, as a row's are in each pass of a softmax.
  const touched = new Map<Buffer, Map<number, number>>();
  const touch = ({ buffer, offset }: { buffer: Buffer; offset: Size }, group: number): void => {
    const [runs, start] = [touched.get(buffer) ?? new Map<number, number>(), sz.constantOf(offset)];
    touched.set(buffer, runs.set(start, Math.max(group * points(sz.namesOf(offset)), runs.get(start) ?? 0)));
  };
  for (const access of [...stores, ...expressions.filter((expr) => expr.kind === "load")]) touch(access, 1);
  if (blocks) {
    const [activations, words] = loadsUnder(product.operands);
    touch(activations, blocks.length);
    touch(words, (blocks.length * blocks.bits) / WORD_BITS);
  } else if (kernel.kind === "contraction" && kernel.tiling?.kind === "registers")
    for (const load of loadsUnder(kernel.product.operands)) touch(load, kernel.tiling.group);

  let bytes = 0;
  for (const [{ dtype, length }, runs] of touched) {
    // Overlapping windows meet each element many times.
    const elements = [...runs.values()].reduce((sum, count) => sum + count);
    bytes += bytesOf(dtype) * Math.min(elements, known(length) ?? Infinity);
  }
  return { operations, bytes };
}
