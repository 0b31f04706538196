/** The grids of kernels that work along rows: reductions with all that uses them, and running totals. */

import { isFloat } from "../../graph/dtype.ts";
import { identityOf } from "../../graph/graph.ts";
import type { Combiner } from "../../graph/primitives.ts";
import * as sz from "../../graph/size.ts";
import { type Axis, dependsOn, type Expr, type Kernel, loadsUnder } from "../../kernel/kernel.ts";
import { dominant, nominalPoints, pointsOf } from "../../kernel/strides.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import { absorb, hoist, lowerExpression, mayBeEmpty } from "../expression.ts";
import { opaque } from "../math/strict.ts";
import { registerType, settle } from "../numbers.ts";
import { type Block, mayDrift, REDUCTION_BLOCK, sumByBlocks, twoSum } from "../summation.ts";
import type { Grid, ShaderContext } from "./context.ts";
import { lowerStore } from "./store.ts";
import { chooseFormation, type Team, teamGrid } from "./team.ts";
import { writeElement } from "./words.ts";

/** A team computes a row's reductions, inner ones first, and then shares the points that use them. */
export function reductionGrid(kernel: Kernel, reductions: readonly Expr<"reduce">[], target: GpuTarget): Grid {
  const rows = kernel.axes.filter(({ name }) => reductions.some((reduction) => dependsOn(reduction, name)));
  const along = kernel.axes.filter((axis) => !rows.includes(axis));
  const nests = reductions.map(({ axes }) => axes);
  const longest = [...nests, along].reduce((a, b) => (nominalPoints(b) > nominalPoints(a) ? b : a));
  const offsets = loadsUnder([kernel.store.value]).map(({ offset }) => offset);
  const walked = dominant(offsets, [...rows, ...longest]);
  const formation = chooseFormation(rows, longest[longest.length - 1], pointsOf(longest), walked, target);

  return teamGrid(formation, rows, pointsOf(along), nests.map(pointsOf), (c, team) => {
    for (const reduction of reductions) c.remember(reduction, reduce(c, team, reduction));
    const names = along.map(({ name }) => name);
    hoist(c, kernel.store.value, names);
    const end = c.b.select(team.isReal, c.size(pointsOf(along)), 0);
    const store = (point: Value): void => c.atPoint(along, point, () => lowerStore(c, kernel));
    if (along.length === 0) c.where(c.b.lt(team.member, end), () => store(team.member));
    else c.b.for(team.member, end, team.size, [], store);
  });
}

function reduce(c: ShaderContext, team: Team, reduction: Expr<"reduce">): Value {
  const { b } = c;
  const { fn, axes, dtype, operands } = reduction;
  const identity = b.constant(registerType(dtype), identityOf(fn, dtype));
  // A thread on its own counts along each axis, which spares it the divisions.
  const nests = team.size === 1 ? axes.map((axis) => [axis]) : [axes];
  const extents = nests.map(pointsOf);
  const namesFrom = (level: number): string[] => nests.slice(level).flatMap((nest) => nest.map(({ name }) => name));
  const walk = (block: Block, level: number, start: Value): Value => {
    if (level === nests.length) return absorb(c, reduction, start);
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

/** A team scans as many elements at a time as it has members, and carries their total on to the next. */
export function scanGrid({ axes, serial, store }: Kernel, fn: Combiner, target: GpuTarget): Grid {
  const along = axes.find(({ name }) => name === serial) as Axis;
  const rows = axes.filter((axis) => axis !== along);
  const { dtype } = store.buffer;
  const formation = chooseFormation(rows, along, along.extent, store.offset, target);
  const compensates = mayDrift(fn, dtype, sz.ceilDiv(along.extent, formation.size), REDUCTION_BLOCK);
  return teamGrid(formation, rows, along.extent, [], (c, team) => {
    const { b } = c;
    const length = c.size(along.extent);
    const none = b.constant(registerType(dtype), fn === "add" && isFloat(dtype) ? -0 : identityOf(fn, dtype));
    b.for(0, length, team.size, compensates ? [none, none] : [none], (start, [carried, error]) => {
      const point = b.add(start, team.member);
      return c.atPoint([along], b.min(point, b.sub(length, 1)), () => {
        const totals = team.scan(fn, dtype, lowerExpression(c, store.value));
        const [own, all] = compensates ? totals.map((total) => opaque(b, b.add(total, error))) : totals;
        const result = binary(b, fn, carried, own, dtype);
        c.where(b.and(team.isReal, b.lt(point, length)), () => writeElement(b, 0, dtype, c.size(store.offset), result));
        return compensates ? twoSum(b, carried, all) : [binary(b, fn, carried, all, dtype)];
      });
    });
  });
}
