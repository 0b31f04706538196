/**
 * The tasks of a tree ensemble. Which way a row goes cannot be predicted, so a step is arithmetic with no branch. Each step
 * then waits for the loads of the one before, so a row walks several trees abreast. A task takes some rows through all the
 * trees in their order, and a group of trees stays in the cache while the rows go by.
 */

import { bytesOf } from "../../graph/dtype.ts";
import { FOREST_NODE, FOREST_TREE } from "../../graph/routines.ts";
import * as sz from "../../graph/size.ts";
import type { ProcedureKernel } from "../../kernel/kernel.ts";
import type { Address, Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import type { CpuContext } from "./context.ts";
import type { Tasks } from "./tasks.ts";

/** As many as there are general registers for. */
const TREES_ABREAST = 8;
const TASK_ROWS = 64;
/** Cycles for one row to walk one tree of a usual depth. */
const WALK_COST = 30;

export function forestTasks(kernel: ProcedureKernel): Tasks {
  const [[rows], , [trees]] = kernel.shapes;
  return {
    grid: [sz.ceilDiv(rows.extent, TASK_ROWS)],
    cost: sz.product([sz.min(rows.extent, TASK_ROWS), trees.extent, WALK_COST]),
    lower: (c, [block]) => lowerRows(c, kernel, c.b.mul(block, TASK_ROWS)),
  };
}

function lowerRows(c: CpuContext, kernel: ProcedureKernel, first: Value): void {
  const { b } = c;
  const { procedure, store } = kernel;
  const { dtype } = store.buffer;
  const [results, keys, nodes, trees, leaves, start] = c.addressesOf(kernel);
  const [[rowCount, columns], , [treeCount], [, width], [targets]] = kernel.shapes.map((shape) =>
    shape.map(({ extent }) => c.size(extent)),
  );
  const end = b.min(b.add(first, TASK_ROWS), rowCount);
  const element = (base: Value, position: Value): Address => ({
    base: b.fma(position, bytesOf(dtype), base),
    offset: 0,
  });
  const field = (base: Value, number: number): Value => b.load("i32", { base, offset: 4 * number });
  const offsetIn = (base: Value, number: number): Value =>
    b.target.word === "i64" ? b.extendUnsigned(field(base, number)) : field(base, number);
  const resultsOf = (row: Value): Value => element(results, b.mul(row, targets)).base;
  const combine = "greatest" in procedure && procedure.greatest ? "max" : "add";

  /** From each of some nodes to a leaf. A leaf's `next` is 0, so a step more does no harm. */
  const descend = (row: Value, roots: readonly Value[]): readonly Value[] => {
    const rowKeys = b.fma(b.mul(row, columns), 4, keys);
    const step = (node: Value): Value => {
      const key = field(b.add(offsetIn(node, FOREST_NODE.column), rowKeys), 0);
      const next = b.add(offsetIn(node, FOREST_NODE.next), node);
      return b.select(b.le(key, field(node, FOREST_NODE.threshold)), next, b.add(next, 4 * FOREST_NODE.size));
    };
    return b.loop(roots, (current) => {
      const next = current.map(step).map(step);
      return { next, repeat: b.ne(next.map((node) => field(node, FOREST_NODE.next)).reduce(b.or), 0) };
    });
  };

  const walkAbreast = (from: Value, to: Value, count: number): void =>
    void b.for(from, to, count, [], (tree) => {
      const group = b.fma(tree, 4 * FOREST_TREE.size, trees);
      const ofTree = (i: number, number: number): Value => b.word(field(group, i * FOREST_TREE.size + number));
      b.for(first, end, 1, [], (row) => {
        const roots = Array.from({ length: count }, (_, i) =>
          b.fma(ofTree(i, FOREST_TREE.root), 4 * FOREST_NODE.size, nodes),
        );
        for (const [i, node] of descend(row, roots).entries()) {
          const leaf = element(leaves, b.mul(b.word(field(node, FOREST_NODE.leaf)), width)).base;
          const totals = element(resultsOf(row), ofTree(i, FOREST_TREE.firstTarget)).base;
          const vote = (target: Value): void => {
            const [total, term] = [totals, leaf].map((base) => c.load(dtype, element(base, target)));
            c.store(dtype, element(totals, target), binary(b, combine, total, term, dtype));
          };
          if (kernel.shapes[3][1].extent === 1) vote(b.word(0));
          else b.for(0, width, 1, [], vote);
        }
      });
    });

  b.for(first, end, 1, [], (row) => {
    b.for(0, targets, 1, [], (target) =>
      c.store(dtype, element(resultsOf(row), target), c.load(dtype, element(start, target))),
    );
  });
  const grouped = b.and(treeCount, -TREES_ABREAST);
  walkAbreast(b.word(0), grouped, TREES_ABREAST);
  walkAbreast(grouped, treeCount, 1);
}
