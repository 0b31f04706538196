/**
 * The debugging record: each stage of a compilation, laid open for `explain` and the explorer. An image holds none of
 * it. Compiling is a pure function, so the record is made on demand and still tells of the very code that runs.
 */

import { TensorkilnError } from "../error.ts";
import type { Graph } from "../graph/graph.ts";
import { printGraph } from "../graph/print.ts";
import type { Bindings } from "../graph/size.ts";
import { launchesOf, runBuffers, setupLaunches } from "../image/plan.ts";
import type { CompileTarget, CpuTarget, ShaderTarget } from "../image/target.ts";
import { nameKernel } from "../kernel/print.ts";
import { lowerKernel } from "../lower/cpu/kernel.ts";
import { lowerPlan } from "../lower/cpu/plan.ts";
import { gridsOf, lowerShader } from "../lower/gpu/shader.ts";
import { optimize } from "../optimize/optimize.ts";
import type { Launch, Plan } from "../schedule/plan.ts";
import { printPlan } from "../schedule/print.ts";
import { printFunction } from "../ssa/print.ts";
import { atOnce } from "../stages.ts";
import { backEndFor, optimizeForCpu, planForCpu } from "./cpu.ts";
import { type Explanation, explainGraph, explainPlan } from "./explanation.ts";
import { planForGpu } from "./gpu.ts";
import { gpuTargetOf, listShader } from "./shaders.ts";

export const STAGES = ["graph", "optimized", "plan", "kernels", "ssa", "code"] as const;
export type Stage = (typeof STAGES)[number];

type LateStage = "ssa" | "code";

export interface Inspection {
  /** The values of the symbols in the call that is inspected. */
  readonly bindings: Bindings;
  explain(): Explanation;
  /** The text of one stage. */
  listing(stage: Stage): string;
  /** An `unsupported` error on a device that compiles nothing. */
  blueprint(): Blueprint;
}

/** A plan whose launches lead back to the graph's nodes, and on to their code. */
export interface Blueprint {
  readonly plan: Plan;
  /** The later stages of one launch, as text. */
  list(launch: Launch, name: string): Readonly<Record<LateStage, string>>;
}

interface Laid extends Blueprint {
  optimized(): Graph;
  listAll(stage: LateStage): string;
}

export function inspect(
  graph: Graph,
  target: CompileTarget,
  donated: readonly number[],
  bindings: Bindings,
): Inspection {
  if (target.kind === "reference") return inspectInterpreted(graph, bindings);
  const laid = target.kind === "gpu" ? layOpenForGpu(graph, target, donated) : layOpenForCpu(graph, target, donated);
  const { plan } = laid;
  const listings: Readonly<Record<Stage, () => string>> = {
    graph: () => printGraph(graph),
    optimized: () => printGraph(laid.optimized()),
    plan: () => printPlan(plan),
    kernels: () =>
      distinctLaunches(plan)
        .map(({ kernel, key }, i) => `kernel ${nameKernel(kernel)}_${i}${key}`)
        .join("\n\n"),
    ssa: () => laid.listAll("ssa"),
    code: () => laid.listAll("code"),
  };
  return {
    bindings,
    explain: () => explainPlan(plan, bindings),
    listing: (stage) => listings[stage](),
    blueprint: () => laid,
  };
}

function inspectInterpreted(graph: Graph, bindings: Bindings): Inspection {
  const refuse = (lack: string): never => {
    throw new TensorkilnError("unsupported", `the reference device compiles nothing, so it has no ${lack}`);
  };
  return {
    bindings,
    explain: () => explainGraph(graph, bindings),
    listing: (stage) => (stage === "graph" ? printGraph(graph) : refuse(`"${stage}" stage`)),
    blueprint: () => refuse("kernels to explore"),
  };
}

function layOpenForCpu(graph: Graph, cpu: CpuTarget, donated: readonly number[]): Laid {
  const { target, list } = backEndFor(cpu);
  const plan = atOnce(planForCpu(graph, cpu, donated));
  return {
    plan,
    optimized: () => optimizeForCpu(graph, target),
    list({ kernel }, name) {
      const { fn } = lowerKernel(name, kernel, target);
      return { ssa: printFunction(fn), code: list({ functions: [fn], exports: [] }) };
    },
    listAll(stage) {
      const { module } = atOnce(lowerPlan(plan, target));
      return stage === "ssa" ? module.functions.map(printFunction).join("\n\n") : list(module);
    },
  };
}

function layOpenForGpu(graph: Graph, target: ShaderTarget, donated: readonly number[]): Laid {
  const gpu = gpuTargetOf(target.features);
  const { plan } = atOnce(planForGpu(graph, target, donated));
  /** A launch has a shader for each of its grids. */
  const listStage = ({ kernel }: Launch, stage: LateStage): string =>
    gridsOf(kernel, gpu)
      .map((grid) => lowerShader(kernel, grid, gpu).shader)
      .map((shader) => (stage === "ssa" ? printFunction(shader.fn) : listShader(shader, target.language)))
      .join("\n\n");
  return {
    plan,
    optimized: () => optimize(graph),
    list: (launch) => ({ ssa: listStage(launch, "ssa"), code: listStage(launch, "code") }),
    listAll: (stage) =>
      distinctLaunches(plan)
        .map((launch) => listStage(launch, stage))
        .join("\n\n"),
  };
}

/** One for each kernel, those of the run first. */
function distinctLaunches(plan: Plan): Launch[] {
  const launches = [...launchesOf(plan), ...setupLaunches(runBuffers(plan))];
  return [...new Map(launches.map((launch) => [launch.key, launch])).values()];
}
