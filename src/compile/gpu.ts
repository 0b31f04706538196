/** The compiler's stages for a GPU. */

import type { Graph } from "../graph/graph.ts";
import * as sz from "../graph/size.ts";
import type { GpuImage, GpuKernel, HostTables } from "../image/image.ts";
import { launchesOf, runBuffers, setupLaunches } from "../image/plan.ts";
import type { GpuFeatures, ShaderTarget } from "../image/target.ts";
import { workOf } from "../kernel/work.ts";
import { gridsOf, lowerShader } from "../lower/gpu/shader.ts";
import { optimize } from "../optimize/optimize.ts";
import { SIGNED_BYTES } from "../optimize/products.ts";
import { forGpu } from "../schedule/gpu.ts";
import type { Launch, Plan } from "../schedule/plan.ts";
import { schedule } from "../schedule/schedule.ts";
import type { Stages } from "../stages.ts";
import { tabulate } from "./host-tables.ts";
import { emitShader, gpuTargetOf } from "./shaders.ts";
import { Stripper, type WeightNumbers } from "./strip.ts";

export interface Planned {
  readonly plan: Plan;
  readonly hostTables?: HostTables;
}

export const optimizeForGpu = (graph: Graph, { dotsBytes }: GpuFeatures): Graph =>
  optimize(graph, dotsBytes ? [SIGNED_BYTES] : []);

export function* planForGpu(graph: Graph, { features }: ShaderTarget, donated: readonly number[]): Stages<Planned> {
  const tabulated = features.float64 ? undefined : tabulate(graph);
  const optimized = optimizeForGpu(tabulated?.graph ?? graph, features);
  yield;
  return { plan: schedule(optimized, forGpu(features), donated), hostTables: tabulated?.tables };
}

export function* imageForGpu(
  { plan, hostTables }: Planned,
  target: ShaderTarget,
  donated: readonly number[],
  numbers: WeightNumbers,
): Stages<GpuImage> {
  const launches = [...launchesOf(plan), ...setupLaunches(runBuffers(plan))];
  const known = new Map<string, GpuKernel>();
  const kernels: GpuKernel[] = [];
  for (const launch of launches) {
    yield;
    // A shader that packs narrow elements into words must know where its buffer ends.
    const key = `${launch.key} of ${sz.keyOf(launch.buffers[0].length)}`;
    const kernel = known.get(key) ?? compileKernel(launch, key, target);
    known.set(key, kernel);
    kernels.push(kernel);
  }
  const stripper = new Stripper(numbers);
  const planned = stripper.image(plan, donated);
  return { kind: "gpu", ...planned, launches: launches.map((launch) => stripper.copyOf(launch)), kernels, hostTables };
}

function compileKernel({ kernel }: Launch, key: string, target: ShaderTarget): GpuKernel {
  const gpu = gpuTargetOf(target.features);
  const grids = gridsOf(kernel, gpu).map((grid, number) => {
    const { shader, parameters, usesStatus } = lowerShader(kernel, grid, gpu, target);
    const { margin, groups, counts } = grid;
    const name = `${key} ${number}${target.clocked ? " clocked" : ""}`;
    return { margin, groups, counts, parameters, usesStatus, key: name, shader: emitShader(shader, target.language) };
  });
  return { provided: kernel.provided ?? 1, work: workOf(kernel), grids };
}
