/**
 * Scheduling for a GPU. Results are row-major, since a tile goes through shared memory anyway.
 * What a CPU would do in order on one thread is recast here for many.
 */

import { bytesOf } from "../graph/dtype.ts";
import * as sz from "../graph/size.ts";
import type { GpuFeatures } from "../image/target.ts";
import {
  type Axis,
  axis,
  type ContractionKernel,
  dependsOn,
  type Expr,
  expressionsOf,
  hasAtomicForm,
  loadsUnder,
  type MapKernel,
  mapExpressions,
  onBehalfOf,
  type ScatterKernel,
  sidesOf,
  withReduction,
} from "../kernel/kernel.ts";
import { mergeAxes, simplifyLoops, splitAxes } from "../kernel/loops.ts";
import { byStride, dominant, nominalPoints, pointsOf } from "../kernel/strides.ts";
import { QUAD } from "../kernel/tiling.ts";
import type { Attention } from "./attention.ts";
import { launchChunks, suitsChunks } from "./attention-chunks.ts";
import { withContiguousWeights } from "./contraction.ts";
import { elementOfNew, materialize } from "./materialize.ts";
import type { Scheduler, Strategy } from "./scheduler.ts";
import { chooseAttentionTiling, chooseWorkgroupTiling } from "./workgroup-tiling.ts";

/** Besides its operands, a shader binds its result and the run's status. */
const OWN_BINDINGS = 2;
/** With fewer rows, columns or terms than this, a tile would be mostly padding, and a plain reduction is faster. */
const [MIN_TILE_SIDE, MIN_TILE_DEPTH] = [8, 8];
/** A row that is reduced and then used belongs to one workgroup, which is too few for more points than this. */
const MAX_ROW_POINTS = 16384;
/** With fewer queries or keys than this, a tile of attention would be mostly padding. */
const MIN_QUERIES = 16;

export const forGpu = (gpu: GpuFeatures): Strategy => ({
  maxOperands: gpu.bindings - OWN_BINDINGS,
  fusesAttention: (attention) => suitsTiles(attention) || suitsChunks(attention, QUAD),
  launchAttention(s, kernel, attention): void {
    if (suitsTiles(attention)) s.submit({ ...kernel, tiling: chooseAttentionTiling(kernel.product, gpu) });
    else launchChunks(s, kernel);
  },
  launch(s, kernel): void {
    if (kernel.kind === "map") launchMap(s, kernel);
    else if (kernel.kind === "scatter") launchScatter(s, kernel);
    else s.submit(simplifyLoops(kernel));
  },
  launchContraction: (s, trial, place) => launchContraction(s, place(trial.axes), gpu),
});

const suitsTiles = ({ sizes: { queries, keys, head, columns } }: Attention): boolean =>
  [head, columns].every((size) => sz.interval(size)[1] > 1) &&
  [queries, keys].every((count) => sz.interval(count)[1] >= MIN_QUERIES);

function launchContraction(s: Scheduler, whole: ContractionKernel, gpu: GpuFeatures): void {
  const kernel = splitAxes(whole);
  const offsets = loadsUnder(kernel.product.operands).map(({ offset }) => offset);
  const axes = byStride(kernel.product.axes, dominant(offsets, kernel.product.axes));
  // A word of narrow weights should hold terms of one sum, for one row, for dot products and for matrix units alike.
  const operands = withContiguousWeights(
    kernel,
    axes,
    s,
    ({ dtype }, stride) => bytesOf(dtype) < 4 && typeof stride === "number",
  );
  const isTiled =
    bytesOf(operands[0].dtype) === 4 &&
    nominalPoints(axes) >= MIN_TILE_DEPTH &&
    sidesOf(kernel.axes, operands).every((side) => nominalPoints(side) >= MIN_TILE_SIDE);
  if (!isTiled) {
    s.launch(withReduction(kernel, { operands, axes }));
    return;
  }
  const product = { operands, axes, mayRound: kernel.product.mayRound };
  const merged = mergeAxes({ ...kernel, axes: byStride(kernel.axes, kernel.store.offset), product });
  s.submit({ ...merged, tiling: chooseWorkgroupTiling(merged, gpu) });
}

/** A reduction stays in its user's kernel only if that leaves enough rows to share, and none of them repeats it. */
function launchMap(s: Scheduler, given: MapKernel): void {
  const kernel = splitAxes(given);
  const reductions = expressionsOf(kernel).filter(({ kind }) => kind === "reduce");
  const rowsOf = (reduction: Expr): Axis[] => kernel.axes.filter(({ name }) => dependsOn(reduction, name));
  const rows = new Set(reductions.flatMap(rowsOf));
  const along = kernel.axes.filter((each) => !rows.has(each));
  const isLoneRow = rows.size === 0 && along.some(({ extent }) => typeof extent !== "number");
  const isLong = isLoneRow || sz.interval(pointsOf(along))[0] > MAX_ROW_POINTS;

  const apart = mapExpressions(kernel, (expr) =>
    expr.kind === "reduce" && (isLong || rowsOf(expr).length < rows.size) ? materialize(s, expr, kernel) : expr,
  );
  s.submit(simplifyLoops(apart));
}

/**
 * Updates go in any order, through atomics. For the last write to win, each destination first finds the greatest number
 * among its updates. Only 64-bit values with no atomic form are left to go in order.
 */
function launchScatter(s: Scheduler, kernel: ScatterKernel): void {
  const { axes, serial, position } = kernel;
  const along = axes.find(({ name }) => name === serial);
  const launch = (unordered: ScatterKernel): void =>
    s.submit(simplifyLoops(onBehalfOf(axes, { ...unordered, serial: undefined })));
  if (!along || kernel.combine) {
    if (hasAtomicForm(kernel)) launch(kernel);
    else s.submit(simplifyLoops(kernel));
    return;
  }
  const moving = axes.filter((each) => each === along || dependsOn(position, each.name));
  const destination = axis(position.name, position.size);
  const number: Expr = { kind: "index", dtype: "int32", operands: [], size: along.index };
  const winner = elementOfNew(s, number, moving.with(moving.indexOf(along), destination), false);
  const contest = (value: Expr, combine: "min" | "max"): void =>
    launch({
      kind: "scatter",
      axes: moving,
      store: { buffer: winner.buffer, offset: winner.offset, value },
      position,
      combine,
    });
  // Only the destinations in use are cleared, so a few updates of a large tensor stay cheap.
  contest({ kind: "constant", dtype: "int32", operands: [], value: 0 }, "min");
  contest(number, "max");
  launch({ ...kernel, guard: { kind: "compare", fn: "equal", dtype: "bool", operands: [winner, number] } });
}
