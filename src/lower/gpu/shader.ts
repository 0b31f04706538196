/** A kernel as a compute shader. */

import { present, TensorkilnError } from "../../error.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { CLOCK, CLOCK_WORDS, FIRST_GROUP, GROUPS_PER_ROW, LAUNCH, STATUS, STATUS_WORDS } from "../../image/status.ts";
import { applyTemplate, expressionsOf, type Kernel, signatureOf, type Templates } from "../../kernel/kernel.ts";
import { nameKernel } from "../../kernel/print.ts";
import { SsaBuilder } from "../../ssa/builder.ts";
import { type GpuTarget, intrinsicsIn, isMatrixOperation, type Shader } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { splitWideIntegers } from "../../ssa/wide-integers.ts";
import { attentionGrids } from "./attention.ts";
import { type Grid, ShaderContext } from "./context.ts";
import { contractionGrids } from "./contraction.ts";
import { pointGrid } from "./elementwise.ts";
import { addWide, update } from "./memory.ts";
import { reductionGrid } from "./reduction.ts";
import { scanGrid } from "./scan.ts";

export interface LoweredShader {
  /** Its bindings are the kernel's buffers, and then the run's status if it `usesStatus`. */
  readonly shader: Shader;
  readonly parameters: readonly Size[];
  readonly usesStatus: boolean;
  /** For each of the kernel's buffers, whether the shader may change it. */
  readonly writable: readonly boolean[];
}

/** What a shader does besides its kernel. */
export interface Checks {
  readonly clocked?: boolean;
  readonly watchesLoops?: boolean;
}

const TEMPLATES: Templates<GpuTarget, Grid[]> = {
  map(kernel, target): Grid[] {
    const reductions = expressionsOf(kernel).filter((expr) => expr.kind === "reduce");
    return [reductions.length > 0 ? reductionGrid(kernel, reductions, target) : pointGrid(kernel, target)];
  },
  scan: (kernel, target) => [scanGrid(kernel, target)],
  scatter: (kernel, target) => [pointGrid(kernel, target)],
  contraction: contractionGrids,
  attention: attentionGrids,
  procedure: () => present<Grid[]>(undefined, "GPU template for a procedure"),
};

/** The ways to run a kernel. The first whose margin allows is the best. */
export function gridsOf(kernel: Kernel, target: GpuTarget): Grid[] {
  if (!(target.float64 && target.int64) && expressionsOf(kernel).some(({ dtype }) => dtype === "float64")) {
    const need = "which the program needs, for a tensor of that dtype or inside an operator such as Range or Pow";
    throw new TensorkilnError("unsupported", `this GPU has no float64, ${need}; use the cpu device`);
  }
  return applyTemplate(TEMPLATES, kernel, target);
}

export function lowerShader(
  kernel: Kernel,
  grid: Grid,
  target: GpuTarget,
  { clocked, watchesLoops }: Checks = {},
): LoweredShader {
  const b = new SsaBuilder(target);
  const c = new ShaderContext(b, kernel, target);
  const group = b.fma(c.builtin("groupY"), GROUPS_PER_ROW, b.add(c.builtin("groupX"), c.size(sz.symbol(FIRST_GROUP))));
  const lower = (): void => grid.lower(c, group);
  const body = clocked ? (): void => withClock(c, lower) : lower;
  // Only the last of several rows has workgroups to spare.
  if (sz.interval(grid.groups)[1] <= GROUPS_PER_ROW) body();
  else c.where(b.lt(group, c.size(grid.groups)), body);
  if (watchesLoops) watchLoops(c);
  b.return(0);

  const fn = b.finish(nameKernel(kernel), []);
  const { parameters, sharedWords, usesStatus } = c;
  const writable = signatureOf(kernel).buffers.map(
    (buffer, binding) => binding === 0 || (kernel.kind === "scatter" && buffer === kernel.offload?.slot.buffer),
  );
  const shader: Shader = {
    fn: target.int64 ? fn : splitWideIntegers(fn, target),
    threads: grid.threads,
    sharedWords,
    matrixUnits:
      target.matrixUnits && intrinsicsIn(fn.body).some(({ operation }) => isMatrixOperation(operation))
        ? target.matrixUnits
        : undefined,
    parameters: parameters.length,
    writable: usesStatus ? [...writable, true] : writable,
  };
  return { shader, parameters, usesStatus, writable };
}

/** The first thread of each workgroup adds its ticks to its launch's record. A difference survives one wrap. */
function withClock(c: ShaderContext, lower: () => void): void {
  const { b } = c;
  const now = (): Value => b.intrinsic({ name: "clock" }, [], ["i32"])[0];
  const started = now();
  lower();
  const ticks = b.and(b.sub(now(), started), 2 ** c.target.clockBits - 1);
  const record = b.fma(c.size(sz.symbol(LAUNCH)), CLOCK_WORDS, STATUS_WORDS);
  c.where(b.eq(c.builtin("thread"), 0), () => {
    update(b, c.status(), "add", b.add(record, CLOCK.groups), 1);
    addWide(b, c.status(), b.add(record, CLOCK.ticksLow), ticks, 0);
  });
}

/** More than a compiler peels off a loop. */
const WATCH_TRIPS = 8;

/**
 * An older lavapipe allows a thread 65,535 trips in all, and from then on leaves every loop at once. So a last, short
 * loop, whose count the driver cannot know, tells whether any has been cut short.
 */
function watchLoops(c: ShaderContext): void {
  const { b } = c;
  const [start, end] = [0, WATCH_TRIPS].map((offset) => c.size(sz.add(sz.symbol(LAUNCH), offset)));
  const [trips] = b.for(start, end, 1, [b.word(0)], (_, [count]) => [b.add(count, 1)]);
  c.where(b.lt(trips, WATCH_TRIPS), () => update(b, c.status(), "or", STATUS.loopCut, 1));
}
