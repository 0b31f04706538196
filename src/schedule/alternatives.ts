/** The tilings that the tuner tries in the place of the scheduler's choice. */

import type { CompileTarget, GpuFeatures } from "../image/target.ts";
import type { ContractionKernel } from "../kernel/kernel.ts";
import type { RegisterTiling, Tiling, WorkgroupTiling } from "../kernel/tiling.ts";
import { fitTile } from "./workgroup-tiling.ts";

export function alternativesFor({ tiling }: ContractionKernel, target: CompileTarget): Tiling[] {
  if (tiling?.kind === "registers") return registerAlternatives(tiling);
  return tiling && target.kind === "gpu" ? workgroupAlternatives(tiling, target.features) : [];
}

/** These change which sums are made when, and never the order of one sum's terms. */
function registerAlternatives(tiling: RegisterTiling): RegisterTiling[] {
  const { heights, blockRows, panelsFirst, productsPerTrip, prefetchers } = tiling;
  const changes: Partial<RegisterTiling>[] = [
    { blockRows: 2 * blockRows },
    { blockRows: Math.max(heights[0], blockRows >> 1) },
    { panelsFirst: !panelsFirst, prefetchers: 0, shortBlockRows: 0 },
    { productsPerTrip: 2 * productsPerTrip },
    ...(prefetchers > 0 ? [{ prefetchers: 0, shortBlockRows: 0 }] : []),
  ];
  return changes.map((change) => ({ ...tiling, ...change }));
}

/** Workers, cells and steps, as `fitTile` takes them. */
const THREAD_SHAPES = [
  [16, 16, 2, 2, 8],
  [16, 16, 2, 2, 16],
  [16, 16, 2, 1, 16],
  [16, 16, 1, 1, 16],
  [8, 16, 2, 2, 8],
  [8, 8, 2, 2, 8],
  [8, 8, 1, 1, 16],
] as const;
const UNIT_SHAPES = [
  [2, 4, 4, 2, 2],
  [2, 2, 4, 4, 2],
  [2, 2, 4, 2, 2],
  [2, 2, 2, 2, 4],
  [2, 2, 2, 2, 2],
  [2, 2, 1, 1, 2],
] as const;

/** The default's last tile stays, for the sums that matrix units cannot take. */
function workgroupAlternatives(tiling: WorkgroupTiling, gpu: GpuFeatures): WorkgroupTiling[] {
  const [{ engine }] = tiling.tiles;
  return (gpu.matrixUnits && engine === "units" ? UNIT_SHAPES : THREAD_SHAPES).flatMap(
    ([down, across, rows, columns, steps]) => {
      const tile = fitTile(engine, [down, across], [rows, columns], steps, gpu);
      return tile ? { ...tiling, tiles: [tile, ...tiling.tiles.slice(-1)] } : [];
    },
  );
}
