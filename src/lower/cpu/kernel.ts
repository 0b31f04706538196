/** A kernel as an SSA function of (frame, first task, end of the tasks, scratch). */

import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { applyTemplate, type Kernel, nestsOf, type Templates } from "../../kernel/kernel.ts";
import { buildFunction } from "../../ssa/builder.ts";
import { type SsaFunction, type Target, widened } from "../../ssa/ssa.ts";
import { attentionTasks } from "./attention.ts";
import { contractionTasks } from "./contraction.ts";
import { VectorContext } from "./expression.ts";
import { forestTasks } from "./forest.ts";
import { mapTasks } from "./map.ts";
import { scanTasks } from "./scan.ts";
import { scattersRows, scatterTasks } from "./scatter.ts";
import { leastKeysTasks, mergeTasks } from "./sorting.ts";
import { lowerTasks, type Tasks } from "./tasks.ts";
import { isWideKernel } from "./vectorize.ts";

export interface LoweredKernel {
  readonly fn: SsaFunction;
  readonly taskCount: Size;
  /** Roughly the cycles for each task. */
  readonly taskCost: Size;
  readonly extents: readonly Size[];
}

const PROCEDURES = { mergeRuns: mergeTasks, leastKeys: leastKeysTasks, walkTrees: forestTasks } as const;

const TEMPLATES: Templates<Target, Tasks> = {
  map: mapTasks,
  scan: scanTasks,
  scatter: (kernel, target) => (scattersRows(kernel) ? scatterTasks : mapTasks)(kernel, target),
  contraction: contractionTasks,
  attention: attentionTasks,
  procedure: (kernel, target) => PROCEDURES[kernel.procedure.name](kernel, target),
};

export function lowerKernel(name: string, kernel: Kernel, usual: Target): LoweredKernel {
  const target = isWideKernel(kernel) ? widened(usual) : usual;
  const tasks = applyTemplate(TEMPLATES, kernel, target);
  const fn = buildFunction(name, target, 4, (b, [frame, begin, end, scratch]) => {
    lowerTasks(new VectorContext(b, kernel, frame, scratch), tasks, begin, end);
    return 0;
  });
  const extents = nestsOf(kernel).flatMap((nest) => nest.map(({ extent }) => extent));
  const taskCount = sz.mul(sz.product(tasks.grid), sz.min(kernel.provided ?? 1, 1));
  return { fn, taskCount, taskCost: tasks.cost, extents };
}
