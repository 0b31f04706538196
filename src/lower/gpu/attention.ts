/**
 * Attention with no score in memory. A thread keeps one query and its row of results in registers, and a workgroup
 * brings keys and values through shared memory. The softmax is kept relative to the greatest score so far.
 */

import * as sz from "../../graph/size.ts";
import { type AttentionKernel, type Axis, axis, type Expr, type SoftmaxGuard } from "../../kernel/kernel.ts";
import { pointsOf } from "../../kernel/strides.ts";
import { LOWEST_FLOAT32 } from "../../ops/normalization.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { compare, unary } from "../arithmetic.ts";
import { lowerExpression } from "../expression.ts";
import { finalScale, guardedWeight } from "../softmax.ts";
import type { Grid, ShaderContext } from "./context.ts";
import { atEndOfBlock, gridsByLength, moveToTotals } from "./long-sums.ts";
import { QUAD, range, readWords, writeElement, writeWords } from "./memory.ts";

const QUERIES = 64;
/** The keys in shared memory at a time. With their values, they fit the least that a GPU may have. */
const KEYS = 32;

/** The rows of an operand, one for each key, in shared memory from `base` on. */
interface Table {
  readonly operand: Expr;
  readonly along: Axis;
  readonly base: number;
  readonly pitch: number;
}

export const attentionGrids = (kernel: AttentionKernel): Grid[] =>
  gridsByLength(kernel.keys.extent, (compensates) => [attentionGrid(kernel, compensates)]);

function attentionGrid(kernel: AttentionKernel, compensates: boolean): Grid {
  const { axes, store, keys, product, score, guard } = kernel;
  const [[queries, columns], [head]] = [axes.slice(-2), product.axes];
  const pitchOf = ({ extent }: Axis): number => sz.roundUp(extent, QUAD) as number;
  const keyTable: Table = { operand: product.operands[1], along: head, base: 0, pitch: pitchOf(head) };
  const valueTable: Table = {
    operand: store.value,
    along: columns,
    base: KEYS * keyTable.pitch,
    pitch: pitchOf(columns),
  };
  const blocks = [...axes.slice(0, -2), axis("block$", sz.ceilDiv(queries.extent, QUERIES))];

  const lowerBlock = (c: ShaderContext): void => {
    const { b } = c;
    const exp = (x: Value): Value => unary(b, "exp", x, "float32");
    const float = (literal: number): Value => b.constant("f32", literal);
    const own = b.fma(c.variable("block$"), QUERIES, c.builtin("thread"));
    c.share(valueTable.base + KEYS * valueTable.pitch);

    c.atPoint([queries], b.min(own, c.size(sz.sub(queries.extent, 1))), () => {
      const query = eachOf(c, head, () => lowerExpression(c, product.operands[0]));
      const absorb = (key: Value, row: Value, state: readonly Value[]): readonly Value[] => {
        const sum = readRow(c, keyTable, row).reduce((total, x, i) => b.fma(query[i], x, total), float(0));
        c.accumulator = () => sum;
        const here = c.atPoint([keys], key, () => lowerExpression(c, score));
        const rescaled = (): Value[] => {
          const scale = exp(b.sub(state[0], here));
          return [here, ...state.slice(1).map((x) => b.mul(x, scale))];
        };
        const [peak, total, ...sums] = b.if(compare(b, "less", state[0], here, "float32"), rescaled, () => state);
        const weight = exp(b.sub(here, peak));
        const factor = guardedWeight(b, guard, weight);
        return [peak, b.add(total, weight), ...readRow(c, valueTable, row).map((x, i) => b.fma(factor, x, sums[i]))];
      };

      const absorbKeys = (first: Value, carried: readonly Value[]): readonly Value[] => {
        const count = b.min(b.sub(c.size(keys.extent), first), KEYS);
        for (const table of [keyTable, valueTable]) fill(c, table, keys, first, count);
        c.barrier();
        const next = b.for(0, count, 1, carried, (row, state) => absorb(b.add(first, row), row, state));
        c.barrier();
        return next;
      };
      // The greatest score starts finite, so that a score of -∞ has a weight of 0 even if it comes first.
      const start = [float(LOWEST_FLOAT32), float(0), ...range(columns.extent as number).map(() => float(0))];
      const length = c.size(keys.extent);
      const [, total, ...sums] = compensates
        ? absorbByBlocks(b, guard, length, start, absorbKeys)
        : b.for(0, length, KEYS, start, absorbKeys);
      const scale = finalScale(c, kernel, total);
      c.where(b.lt(own, c.size(queries.extent)), () =>
        eachOf(c, columns, (i) => writeElement(b, 0, "float32", c.size(store.offset), b.mul(sums[i], scale))),
      );
    });
  };
  return {
    threads: QUERIES,
    groups: pointsOf(blocks),
    counts: [queries.extent, keys.extent],
    lower: (c, group) => c.atPoint(blocks, group, () => lowerBlock(c)),
  };
}

/** A state is a greatest score and the sums that are relative to it. A second state holds the totals of earlier blocks. */
function absorbByBlocks(
  b: SsaBuilder,
  guard: SoftmaxGuard,
  length: Value,
  start: readonly Value[],
  absorbKeys: (first: Value, state: readonly Value[]) => readonly Value[],
): Value[] {
  const settle = (both: readonly Value[]): Value[] => {
    const [[oldPeak, ...totals], [peak, ...sums]] = [both.slice(0, start.length), both.slice(start.length)];
    const scale = guardedWeight(b, guard, unary(b, "exp", b.sub(oldPeak, peak), "float32"));
    const moved = moveToTotals(
      b,
      totals.map((total) => b.mul(total, scale)),
      sums,
    );
    return [peak, ...moved.slice(0, sums.length), peak, ...moved.slice(sums.length)];
  };
  const last = b.for(0, length, KEYS, [...start, ...start], (first, carried) => {
    const both = [...carried.slice(0, start.length), ...absorbKeys(first, carried.slice(start.length))];
    return atEndOfBlock(b, first, both, () => settle(both));
  });
  return settle(last).slice(0, start.length);
}

/** Unrolls an axis of known size. */
function eachOf<T>(c: ShaderContext, along: Axis, build: (position: number) => T): T[] {
  return range(along.extent as number).map((i) => c.atPoint([along], c.b.word(i), () => build(i)));
}

function fill(c: ShaderContext, { operand, along, base, pitch }: Table, keys: Axis, first: Value, count: Value): void {
  const { b } = c;
  const rows = axis("row$", KEYS);
  b.for(c.builtin("thread"), b.mul(count, along.extent as number), QUERIES, [], (cell) =>
    c.atPoint([rows, along], cell, () => {
      const row = c.variable(rows.name);
      const element = c.atPoint([keys], b.add(first, row), () => lowerExpression(c, operand));
      writeWords(b, "shared", b.fma(row, pitch, b.add(c.variable(along.name), base)), [b.bitcast(element, "i32")]);
    }),
  );
}

function readRow({ b }: ShaderContext, { along, base, pitch }: Table, row: Value): Value[] {
  const words = readWords(b, "shared", b.fma(row, pitch, base), pitch);
  return words.slice(0, along.extent as number).map((word) => b.bitcast(word, "f32"));
}
