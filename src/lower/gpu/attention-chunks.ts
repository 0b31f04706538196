/**
 * Attention of one query on a GPU. A workgroup takes one chunk of the keys, for the heads that share them: each thread scores
 * one key, and then sums one column of the values. kernel/tiling.ts says what it leaves for the kernel that joins the chunks.
 */

import * as sz from "../../graph/size.ts";
import { type AttentionKernel, axis } from "../../kernel/kernel.ts";
import { pointsOf } from "../../kernel/strides.ts";
import { CHUNK_TRAILER, type ChunkTiling } from "../../kernel/tiling.ts";
import { LOWEST_FLOAT32 } from "../../ops/normalization.ts";
import type { Value } from "../../ssa/ssa.ts";
import { unary } from "../arithmetic.ts";
import { lowerExpression } from "../expression.ts";
import { less } from "../math/strict.ts";
import { guardedWeight } from "../softmax.ts";
import type { Grid, ShaderContext } from "./context.ts";
import { range, readWords, writeElement, writeWords } from "./memory.ts";
import { inRuns, lowerTogether } from "./runs.ts";
import { type Team, teamGrid } from "./team.ts";

/** A quad of 16-bit keys. */
const RUN = 8;

export function chunkGrid(kernel: AttentionKernel, { chunkKeys, heads, height }: ChunkTiling): Grid {
  const { axes, keys, product, store, score, guard } = kernel;
  const columns = axes[axes.length - 1];
  const chunks = axis("chunk$", sz.ceilDiv(keys.extent, chunkKeys));
  const batch = axes
    .slice(0, -1)
    .map((each) => (each.name === heads ? axis("heads$", sz.floorDiv(each.extent, height)) : each));

  const lower = (c: ShaderContext, team: Team): void => {
    const { b } = c;
    const eachHead = <T>(build: (head: number) => T): T[] =>
      range(height).map((i) =>
        c.atAll(heads === undefined ? [] : [[heads, b.fma(c.variable("heads$"), height, i)]], () => build(i)),
      );
    const zeros = range(height).map(() => b.constant("f32", 0));
    const first = b.mul(c.variable(chunks.name), chunkKeys);
    const count = b.min(b.sub(c.size(keys.extent), first), chunkKeys);
    /** The team has the first words of shared memory. */
    const weightAt = (head: number, key: Value): Value => b.add(key, (1 + head) * chunkKeys);
    c.share((1 + height) * chunkKeys);
    const leave = (column: Value, x: Value): void => {
      const start = c.atPoint([columns], b.word(0), () => c.size(store.offset));
      const chunk = b.fma(c.variable(chunks.name), c.size(sz.add(columns.extent, CHUNK_TRAILER.length)), start);
      writeElement(b, 0, "float32", b.add(chunk, column), x);
    };

    const [query, key] = product.operands.map((operand) => inRuns(operand, product.axes, RUN));
    c.atPoint([keys], b.add(first, b.min(team.member, b.sub(count, 1))), () => {
      const dots = b.for(0, c.size(pointsOf(key.axes)), 1, zeros, (run, sums) =>
        c.atPoint(key.axes, run, () => {
          const terms = lowerTogether(c, key.elements);
          return eachHead((head) =>
            lowerTogether(c, query.elements).reduce((sum, x, i) => b.fma(x, terms[i], sum), sums[head]),
          );
        }),
      );
      eachHead((head) =>
        c.scoped(() => {
          c.accumulator = () => dots[head];
          const here = b.select(b.lt(team.member, count), lowerExpression(c, score), -Infinity);
          const peak = team.reduce("max", "float32", b.select(less(b, LOWEST_FLOAT32, here), here, LOWEST_FLOAT32));
          const weight = unary(b, "exp", b.sub(here, peak), "float32");
          writeWords(b, "shared", weightAt(head, team.member), [b.bitcast(guardedWeight(b, guard, weight), "i32")]);
          const total = team.reduce("add", "float32", weight);
          c.where(b.eq(team.member, 0), () => {
            leave(c.size(sz.add(columns.extent, CHUNK_TRAILER.total)), total);
            leave(c.size(sz.add(columns.extent, CHUNK_TRAILER.peak)), peak);
          });
        }),
      );
    });

    b.for(team.member, c.size(columns.extent), chunkKeys, [], (column) => {
      const sums = b.for(0, count, 1, zeros, (row, totals) => {
        const value = c.atPoint([columns], column, () =>
          c.atPoint([keys], b.add(first, row), () => lowerExpression(c, store.value)),
        );
        return totals.map((total, head) =>
          b.fma(b.bitcast(readWords(b, "shared", weightAt(head, row), 1)[0], "f32"), value, total),
        );
      });
      eachHead((head) => leave(column, sums[head]));
    });
  };
  return teamGrid({ size: chunkKeys, teams: 1, interleaved: false }, [...batch, chunks], 1, [keys.extent], lower);
}
