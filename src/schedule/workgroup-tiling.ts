/** Chooses how a GPU's workgroups cut up a product. kernel/tiling.ts has the picture and the words. */

import * as sz from "../graph/size.ts";
import type { GpuFeatures } from "../image/target.ts";
import { type ContractionKernel, type Product, sidesOf } from "../kernel/kernel.ts";
import { pointsOf } from "../kernel/strides.ts";
import { QUAD, type WorkgroupTile, type WorkgroupTiling } from "../kernel/tiling.ts";

type Pair = readonly [number, number];

/** The threads along one side of a workgroup. */
const [WIDE, NARROW] = [16, 8];
/** A large tile reads half as much shared memory for each term, but needs this many workgroups to fill a GPU. */
const MIN_LARGE_GROUPS = 128;
/** Slabs are doubled only within this, so that several workgroups still share a core's memory. */
const MAX_DOUBLED_WORDS = 6144;

export function engineOf(
  { operands, mayRound }: Product,
  { matrixUnits, dotsBytes }: GpuFeatures,
): WorkgroupTile["engine"] {
  if (matrixUnits && mayRound && operands[0].dtype === "float32") return "units";
  const areBytes = operands.every(
    ({ kind, dtype, operands: [source] }) => kind === "cast" && dtype === "int32" && source.dtype === "int8",
  );
  return dotsBytes && areBytes ? "bytes" : "threads";
}

/**
 * A tile whose slabs have this many `steps`: words of terms for threads, or matrices for units. It is undefined if the GPU
 * cannot have it, or if its threads could not share a slab or a part evenly.
 */
export function fitTile(
  engine: WorkgroupTile["engine"],
  workers: Pair,
  cells: Pair,
  steps: number,
  gpu: GpuFeatures,
): WorkgroupTile | undefined {
  const units = engine === "units" ? gpu.matrixUnits : undefined;
  const [cell, threads] = [
    units ? [units.rows, units.columns] : [QUAD, QUAD],
    workers[0] * workers[1] * (units?.subgroup ?? 1),
  ];
  const part = workers.map((count, side) => count * cell[side]);
  const sides = part.map((length, side) => length * cells[side]);
  const lines = units ? (steps * units.depth) / 2 : steps;
  const words = units ? (sides[0] + sides[1]) * (lines + QUAD) : (sides[0] + sides[1] + 2 * QUAD) * lines;
  const isEven = Math.min(...sides) * lines >= threads && part[1] <= threads && part[0] * part[1] >= threads;
  if (!isEven || threads > gpu.threads || Math.max(words, part[0] * part[1]) > gpu.sharedWords) return undefined;
  const depth = lines * { threads: 1, units: 2, bytes: 4 }[engine];
  return { engine, workers, cells, depth, isDoubleBuffered: 2 * words <= Math.min(gpu.sharedWords, MAX_DOUBLED_WORDS) };
}

const onlyIfLarge = (tile: WorkgroupTile | undefined): WorkgroupTile | undefined =>
  tile && { ...tile, minGroups: MIN_LARGE_GROUPS };

export function chooseWorkgroupTiling({ axes, product }: ContractionKernel, gpu: GpuFeatures): WorkgroupTiling {
  const sides = sidesOf(axes, product.operands);
  const [first, second] = sides.map((side) => axes.indexOf(side[side.length - 1]));
  const rowOperand = first < second ? 0 : 1;
  const [down, across] = [sides[rowOperand], sides[1 - rowOperand]].map((side) =>
    sz.interval(pointsOf(side))[1] <= NARROW * QUAD ? NARROW : WIDE,
  );
  const threads = [down * across > gpu.threads ? NARROW : down, across] as const;
  const engine = engineOf(product, gpu);
  const plain = engine === "units" ? "threads" : engine;
  const tiles = [
    ...(gpu.matrixUnits && engine === "units"
      ? [onlyIfLarge(fitTile(engine, [2, 4], [4, 2], 2, gpu)), fitTile(engine, [2, 2], [2, 2], 2, gpu)]
      : []),
    threads.includes(NARROW) ? undefined : onlyIfLarge(fitTile(plain, threads, [2, 2], 8, gpu)),
    fitTile(plain, threads, [1, 1], 16, gpu),
  ];
  return { kind: "workgroups", rowOperand, tiles: tiles.filter((tile) => tile !== undefined) };
}

/** Attention's tile is one part, since each block of keys passes through shared memory. */
export function chooseAttentionTiling(product: Product, gpu: GpuFeatures): WorkgroupTiling {
  const onUnits = engineOf(product, gpu) === "units" ? fitTile("units", [2, 2], [1, 1], 2, gpu) : undefined;
  const tile = onUnits ?? (fitTile("threads", [NARROW, NARROW], [1, 1], 16, gpu) as WorkgroupTile);
  return { kind: "workgroups", rowOperand: 0, tiles: [{ ...tile, isDoubleBuffered: false }] };
}
