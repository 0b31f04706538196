/** The grids of kernels that work along rows: reductions with all that uses them, and running totals. */

import { identityOf } from "../../graph/graph.ts";
import type { Combiner } from "../../graph/primitives.ts";
import * as sz from "../../graph/size.ts";
import { type Axis, dependsOn, type Expr, type Kernel, loadsUnder } from "../../kernel/kernel.ts";
import { dominant, nominalPoints, pointsOf } from "../../kernel/strides.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import { absorb, hoist, lowerExpression, mayBeEmpty } from "../expression.ts";
import { registerType, settle } from "../numbers.ts";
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
  const walk = (level: number, start: Value): Value => {
    if (level === nests.length) return absorb(c, reduction, start);
    const inner = nests.slice(level).flatMap((nest) => nest.map(({ name }) => name));
    hoist(c, operands[0], inner);
    const trip = (point: Value, [total]: readonly Value[]): Value[] => [
      c.atPoint(nests[level], point, () => walk(level + 1, total)),
    ];
    return b.for(team.member, c.size(pointsOf(nests[level])), team.size, [start], trip)[0];
  };
  const whole = (): Value[] => [c.scoped(() => walk(0, identity))];
  const [own] = mayBeEmpty(reduction) ? b.if(b.lt(0, c.size(pointsOf(axes))), whole, () => [identity]) : whole();
  return settle(b, team.reduce(fn, dtype, own), dtype);
}

/** `result[i + 1] = result[i] ∘ element[i]`, in order along an axis. */
export interface Scan {
  readonly along: Axis;
  readonly fn: Combiner;
  readonly previous: Expr;
  readonly element: Expr;
}

export function asScan({ axes, serial, store: { buffer, value, position } }: Kernel): Scan | undefined {
  const along = axes.find(({ name }) => name === serial);
  if (!along || position || value.kind !== "binary" || sz.interval(along.extent)[1] <= 1) return undefined;
  const [previous, element] = value.operands;
  const isRunning = previous.kind === "load" && previous.buffer === buffer;
  return isRunning ? { along, fn: value.fn as Combiner, previous, element } : undefined;
}

/** A team scans as many elements at a time as it has members, and carries their total on to the next. */
export function scanGrid({ axes, store }: Kernel, { along, fn, previous, element }: Scan, target: GpuTarget): Grid {
  const rows = axes.filter((axis) => axis !== along);
  const { dtype } = store.buffer;
  const formation = chooseFormation(rows, along, along.extent, store.offset, target);
  return teamGrid(formation, rows, along.extent, [], (c, team) => {
    const { b } = c;
    const length = c.size(along.extent);
    const first = c.atPoint([along], b.word(0), () => lowerExpression(c, previous));
    b.for(0, length, team.size, [first], (start, [carried]) => {
      const point = b.add(start, team.member);
      return c.atPoint([along], b.min(point, b.sub(length, 1)), () => {
        const totals = team.scan(fn, dtype, lowerExpression(c, element));
        const [own, all] = totals.map((total) => binary(b, fn, carried, total, dtype));
        c.where(b.and(team.isReal, b.lt(point, length)), () => writeElement(b, 0, dtype, c.size(store.offset), own));
        return [all];
      });
    });
  });
}
