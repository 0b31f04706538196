/** The grid of a kernel with reductions, and all that uses them. */

import { bytesOf, isHalf } from "../../graph/dtype.ts";
import { identityOf } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import { mayDrift } from "../../kernel/drift.ts";
import { dependsOn, type Expr, loadsUnder, type MapKernel } from "../../kernel/kernel.ts";
import { dominant, nominalPoints, pointsOf } from "../../kernel/strides.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { absorb, hoist, mayBeEmpty } from "../expression.ts";
import { registerType, settle } from "../numbers.ts";
import { type Block, REDUCTION_BLOCK, sumByBlocks } from "../summation.ts";
import type { Grid, ShaderContext } from "./context.ts";
import { inRuns, loadTogether } from "./runs.ts";
import { lowerStore } from "./store.ts";
import { chooseFormation, ELEMENTS_PER_MEMBER, type Formation, type Team, teamGrid } from "./team.ts";

/** A team computes a row's reductions, inner ones first, and then shares the points that use them. */
export function reductionGrid(kernel: MapKernel, reductions: readonly Expr<"reduce">[], target: GpuTarget): Grid {
  const rows = kernel.axes.filter(({ name }) => reductions.some((reduction) => dependsOn(reduction, name)));
  const along = kernel.axes.filter((axis) => !rows.includes(axis));
  const nests = reductions.map(({ axes }) => axes);
  const longest = [...nests, along].reduce((a, b) => (nominalPoints(b) > nominalPoints(a) ? b : a));
  const offsets = loadsUnder([kernel.store.value]).map(({ offset }) => offset);
  const walked = dominant(offsets, [...rows, ...longest]);
  const formationFor = (length: sz.Size): Formation =>
    chooseFormation(rows, longest[longest.length - 1], length, walked, target);
  const plain = formationFor(pointsOf(longest));
  const unrolled =
    reductions.length === 1 && along.length === 0 && !plain.interleaved ? unroll(reductions[0]) : undefined;
  // A run is work enough for a member.
  const formation = unrolled ? formationFor(sz.mul(pointsOf(unrolled.axes), ELEMENTS_PER_MEMBER)) : plain;

  return teamGrid(formation, rows, pointsOf(along), nests.map(pointsOf), (c, team) => {
    for (const reduction of reductions)
      c.remember(reduction, reduce(c, team, unrolled ?? reduction, unrolled !== undefined));
    const names = along.map(({ name }) => name);
    hoist(c, kernel.store.value, names);
    const end = c.b.select(team.isReal, c.size(pointsOf(along)), 0);
    const store = (point: Value): void => c.atPoint(along, point, () => lowerStore(c, kernel));
    if (along.length === 0) c.where(c.b.lt(team.member, end), () => store(team.member));
    else c.b.for(team.member, end, team.size, [], store);
  });
}

/** The terms that fill a quad with weights of 4, 16 and 32 bits, by the bytes that they are loaded as. */
const RUN_LENGTHS: Readonly<Record<number, number>> = { 1: 32, 2: 8, 4: 4 };
/** With fewer runs than this, too few threads would share a row. */
const MIN_RUNS = 8;

/** A dot product as a sum of runs, which is how one row meets a matrix at the speed of memory. */
function unroll(reduction: Expr<"reduce">): Expr<"reduce"> | undefined {
  const { fn, dtype, axes } = reduction;
  const [term] = reduction.operands;
  if (fn !== "add" || term.kind !== "binary" || term.fn !== "mul" || isHalf(dtype) || bytesOf(dtype) !== 4)
    return undefined;
  const narrowest = Math.min(4, ...loadsUnder([term]).map((load) => bytesOf(load.dtype)));
  const runs = inRuns(term, axes, RUN_LENGTHS[narrowest]);
  if (runs.length === 1 || nominalPoints(runs.axes) < MIN_RUNS) return undefined;
  const sum = runs.elements.reduce(
    (total, { operands }): Expr => ({ kind: "fma", dtype, operands: [...operands, total] }),
  );
  return { ...reduction, axes: runs.axes, operands: [sum] };
}

function reduce(c: ShaderContext, team: Team, reduction: Expr<"reduce">, isUnrolled: boolean): Value {
  const { b } = c;
  const { fn, axes, dtype, operands } = reduction;
  const identity = b.constant(registerType(dtype), identityOf(fn, dtype));
  // A thread on its own counts along each axis, which spares it the divisions.
  const nests = team.size === 1 ? axes.map((axis) => [axis]) : [axes];
  const extents = nests.map(pointsOf);
  const namesFrom = (level: number): string[] => nests.slice(level).flatMap((nest) => nest.map(({ name }) => name));
  const walk = (block: Block, level: number, start: Value): Value => {
    if (level === nests.length) {
      if (isUnrolled) loadTogether(c, operands);
      return absorb(c, reduction, start);
    }
    hoist(c, operands[0], namesFrom(level));
    const trip = (point: Value, [total]: readonly Value[]): Value[] => [
      c.atPoint(nests[level], point, () => walk(block, level + 1, total)),
    ];
    const range = block[level];
    const first = b.add(team.member, range?.start ?? 0);
    return b.for(first, range?.end ?? c.size(extents[level]), team.size, [start], trip)[0];
  };
  const share = (): Value => {
    if (!mayDrift(fn, dtype, sz.ceilDiv(pointsOf(axes), team.size), REDUCTION_BLOCK)) return walk([], 0, identity);
    hoist(c, operands[0], namesFrom(0));
    const blocking = { extents, trips: REDUCTION_BLOCK, step: team.size };
    return sumByBlocks(c, blocking, identity, (block) => c.scoped(() => walk(block, 0, identity)));
  };
  const whole = (): Value[] => [c.scoped(share)];
  const [own] = mayBeEmpty(reduction) ? b.if(b.lt(0, c.size(pointsOf(axes))), whole, () => [identity]) : whole();
  return settle(b, team.reduce(fn, dtype, own), dtype);
}
