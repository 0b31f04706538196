/**
 * The tasks of running totals. One task takes a whole line along the scanned axis, or if that axis is not the innermost,
 * some neighbouring lines, with vectors across them.
 *
 * A long sum of floats goes by blocks. Each result is the total of the earlier blocks plus a partial sum within this one,
 * and the partial sum starts from what the total rounded off. So sums of terms that are not negative never decrease.
 */

import { bytesOf, isFloat } from "../../graph/dtype.ts";
import { identityOf } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import { mayDrift } from "../../kernel/drift.ts";
import { type Axis, axisNamed, type ScanKernel } from "../../kernel/kernel.ts";
import { nominal } from "../../kernel/strides.ts";
import type { Address, Target, Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import { hoist, lowerExpression } from "../expression.ts";
import { registerType, settle } from "../numbers.ts";
import { forEachBlock, type Range, twoSum } from "../summation.ts";
import { ACCUMULATORS_OFFSET, type CpuContext } from "./context.ts";
import { forEachPoint, isVectorized, putValue } from "./loop-nest.ts";
import type { Span } from "./span.ts";
import { TASK_COST, type Tasks } from "./tasks.ts";
import { operationsIn } from "./vectorize.ts";

/** The terms in a block. Every partial sum is a result, so blocks are shorter than a reduction's. */
const SCAN_BLOCK = 32;
/** A task takes enough lines to own whole cache lines of each row, and few enough that their state stays in the cache. */
const [MIN_LINES, MAX_LINES] = [32, 512];

interface Scan {
  readonly kernel: ScanKernel;
  readonly along: Axis;
  readonly byBlocks: boolean;
}

export function scanTasks(kernel: ScanKernel, target: Target): Tasks {
  const { lanes } = target;
  const { axes, store, fn } = kernel;
  const along = axisNamed(kernel, kernel.along);
  const scan = { kernel, along, byBlocks: mayDrift(fn, store.buffer.dtype, along.extent, SCAN_BLOCK) };
  const across = axes.at(-1) === along ? undefined : axes.at(-1);
  const outer = axes.filter((axis) => axis !== along && axis !== across);
  const vectorized = isVectorized(kernel, target);
  const costOf = (lines: sz.Size): sz.Size =>
    sz.ceilDiv(sz.product([along.extent, lines, operationsIn([store.value]) + 1]), vectorized ? lanes : 1);
  const wanted = typeof along.extent === "number" ? Math.ceil(TASK_COST / nominal(costOf(MIN_LINES))) : 1;
  const lines = Math.min(wanted * MIN_LINES, MAX_LINES);
  const width = across?.extent ?? 1;
  return {
    grid: [sz.min(along.extent, 1), ...outer.map(({ extent }) => extent), sz.ceilDiv(width, lines)],
    cost: costOf(sz.min(width, lines)),
    lower(c, [, ...coordinates]): void {
      const { b } = c;
      const positions = outer.map(({ name }, i) => [name, coordinates[i]] as const);
      c.atAll(positions, () => {
        hoist(c, store.value, across ? [along.name, across.name] : [along.name]);
        if (!across) return scanLine(c, scan);
        const start = b.mul(coordinates[outer.length], lines);
        const length = b.min(b.sub(c.size(width), start), lines);
        scanLines(c, scan, { axis: across, start, length, greatest: lines }, vectorized);
      });
    },
  };
}

/** A sum starts from -0, which leaves any first element as it is. */
function identity({ b }: CpuContext, { kernel: { store, fn } }: Scan, vector: boolean): Value {
  const { dtype } = store.buffer;
  return b.constant(registerType(dtype), fn === "add" && isFloat(dtype) ? -0 : identityOf(fn, dtype), vector);
}

function forEachRange(
  c: CpuContext,
  { along, byBlocks }: Scan,
  initial: readonly Value[],
  build: (range: Range, carried: readonly Value[]) => readonly Value[],
): void {
  const whole = { start: c.b.word(0), end: c.size(along.extent) };
  if (!byBlocks) build(whole, initial);
  else
    forEachBlock(c, { extents: [along.extent], trips: SCAN_BLOCK, step: 1 }, initial, ([range], carried) =>
      build(range ?? whole, carried),
    );
}

const goesOn = (c: CpuContext, { along }: Scan, end: Value): Value => c.b.lt(end, c.size(along.extent));

/** Takes in the current element and stores the result. Gives the new partial result. */
function advance(c: CpuContext, { kernel, byBlocks }: Scan, total: () => Value, partial: Value): Value {
  const { b } = c;
  const { store, fn } = kernel;
  const { dtype } = store.buffer;
  const next = settle(b, binary(b, fn, partial, lowerExpression(c, store.value), dtype), dtype);
  putValue(c, kernel, byBlocks ? b.add(total(), next) : next);
  return next;
}

/** One line, whose state is in registers. */
function scanLine(c: CpuContext, scan: Scan): void {
  const { b } = c;
  const none = identity(c, scan, false);
  forEachRange(c, scan, [none, none], ({ start, end }, [total, error]) => {
    const [sum] = b.for(start, end, 1, [error], (position, [partial]) => [
      c.at(scan.along.name, position, undefined, () => advance(c, scan, () => total, partial)),
    ]);
    return scan.byBlocks
      ? b.if(
          goesOn(c, scan, end),
          () => twoSum(b, total, sum),
          () => [total, sum],
        )
      : [];
  });
}

/** Neighbouring lines, a row at a time. Their state is in scratch memory, which has room for whole vectors. */
function scanLines(c: CpuContext, scan: Scan, lines: Span, vectorized: boolean): void {
  const { b } = c;
  const { dtype } = scan.kernel.store.buffer;
  const bytes = bytesOf(dtype);
  const stateOf = (line: Value): Record<"partial" | "total", Address> => {
    const base = b.fma(line, bytes, c.scratch);
    return {
      partial: { base, offset: ACCUMULATORS_OFFSET },
      total: { base, offset: ACCUMULATORS_OFFSET + MAX_LINES * bytes },
    };
  };
  const read = (address: Address): Value => c.load(dtype, address, vectorized ? {} : undefined);
  const setEach = (update: (state: Record<"partial" | "total", Address>) => readonly Value[]): void =>
    void b.for(0, lines.length, vectorized ? b.target.lanes : 1, [], (line) => {
      const state = stateOf(line);
      const [total, partial] = update(state);
      if (scan.byBlocks) c.store(dtype, state.total, total);
      c.store(dtype, state.partial, partial);
    });

  const none = identity(c, scan, vectorized);
  setEach(() => [none, none]);
  const step = (): void => {
    const { partial, total } = stateOf(b.sub(c.variable(lines.axis.name), lines.start));
    c.store(
      dtype,
      partial,
      advance(c, scan, () => read(total), read(partial)),
    );
  };
  forEachRange(c, scan, [], ({ start, end }) => {
    b.for(start, end, 1, [], (position) =>
      c.at(scan.along.name, position, undefined, () => forEachPoint(c, scan.kernel, [lines], vectorized, step)),
    );
    if (scan.byBlocks)
      b.if(goesOn(c, scan, end), () => setEach(({ partial, total }) => twoSum(b, read(total), read(partial))));
    return [];
  });
}
