/** The grid of running totals. */

import { isFloat } from "../../graph/dtype.ts";
import { identityOf } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import { mayDrift } from "../../kernel/drift.ts";
import { axisNamed, type ScanKernel } from "../../kernel/kernel.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import { binary } from "../arithmetic.ts";
import { lowerExpression } from "../expression.ts";
import { opaque } from "../math/strict.ts";
import { registerType } from "../numbers.ts";
import { REDUCTION_BLOCK, twoSum } from "../summation.ts";
import type { Grid } from "./context.ts";
import { writeElement } from "./memory.ts";
import { chooseFormation, teamGrid } from "./team.ts";

/** A team scans as many elements at a time as it has members, and carries their total on to the next. */
export function scanGrid(kernel: ScanKernel, target: GpuTarget): Grid {
  const { axes, store, fn } = kernel;
  const along = axisNamed(kernel, kernel.along);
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
