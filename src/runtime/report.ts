/** What `explain` says of a plan's kernels. */

import { bytesOf } from "../graph/dtype.ts";
import type { Graph } from "../graph/graph.ts";
import { printGraph } from "../graph/print.ts";
import type { Bindings, Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { nameKernel } from "../kernel/print.ts";
import { optimize } from "../optimize/optimize.ts";
import type { Rule } from "../optimize/rewrite.ts";
import { allSteps, type Launch, type Plan, runBuffers, setupLaunches } from "../schedule/plan.ts";
import { printPlan } from "../schedule/print.ts";
import { sourcesOf } from "../schedule/sources.ts";
import type { Explanation, KernelReport, Stage } from "./device.ts";

export const launchesOf = (plan: Plan): Launch[] => allSteps(plan.steps).filter((step) => step.kind === "launch");

export function explainPlan(plan: Plan, bindings: Bindings, arenaBytes: number): Explanation {
  return {
    kernels: launchesOf(plan).map((launch) => reportLaunch(launch, bindings)),
    routines: allSteps(plan.steps).flatMap((step) => (step.kind === "routine" ? step.routine.name : [])),
    arenaBytes,
  };
}

/** The stages that all compiling devices have. Only the plan is kept after compiling, so the others are made again. */
export function listEarlyStage(
  stage: Exclude<Stage, "ssa" | "code">,
  graph: Graph,
  plan: Plan,
  extra?: readonly Rule[],
): string {
  if (stage === "plan" || stage === "kernels") return (stage === "plan" ? printPlan : listKernels)(plan);
  return printGraph(stage === "graph" ? graph : optimize(graph, extra));
}

export function reportLaunch(launch: Launch, bindings: Bindings): KernelReport {
  const { kernel, buffers } = launch;
  const resolve = (size: Size): Size => sz.substitute(size, ({ key }) => bindings.get(key));
  const known = (size: Size): number => (typeof size === "number" ? size : 0);
  const shape = [...kernel.axes, ...(kernel.contraction?.axes ?? [])].map(({ extent }) => resolve(extent));
  return {
    name: nameKernel(kernel),
    shape: shape.map((size) => (typeof size === "number" ? size : size.key)),
    flops: kernel.contraction ? 2 * known(sz.product(shape)) : 0,
    bytes: buffers.reduce((total, { dtype, length }) => total + bytesOf(dtype) * known(resolve(length)), 0),
    ...sourcesOf(launch),
  };
}

/** Each distinct kernel once, those of the run first. */
function listKernels(plan: Plan): string {
  const launches = new Map(
    [...launchesOf(plan), ...setupLaunches(runBuffers(plan))].map((launch) => [launch.key, launch]),
  );
  return [...launches.values()].map(({ kernel, key }, i) => `kernel ${nameKernel(kernel)}_${i}${key}`).join("\n\n");
}
