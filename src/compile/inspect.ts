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
import type { Launch, Plan } from "../schedule/plan.ts";
import { printPlan } from "../schedule/print.ts";
import type { Operators } from "../schedule/sources.ts";
import { printFunction } from "../ssa/print.ts";
import { atOnce } from "../stages.ts";
import { planOf } from "./compile.ts";
import { backEndFor, optimizeForCpu } from "./cpu.ts";
import { type Explanation, explainGraph, explainPlan } from "./explanation.ts";
import { optimizeForGpu } from "./gpu.ts";
import { gpuTargetOf, listShader } from "./shaders.ts";

export const STAGES = ["graph", "optimized", "plan", "kernels", "ssa", "code"] as const;
export type Stage = (typeof STAGES)[number];

type LateStage = "ssa" | "code";

/** A plan whose launches lead back to the graph's nodes, and on to their code. */
export interface Blueprint {
  readonly plan: Plan;
  readonly operators: Operators;
  /** The later stages of one launch, as text. */
  list(launch: Launch, name: string): Readonly<Record<LateStage, string>>;
}

/** A call's graph on its way to a target. Each method goes through the stages that it needs. */
export class Inspection {
  /** The values of the symbols in the call that is inspected. */
  readonly bindings: Bindings;
  /** Those of the model, which whoever has the model fills in. */
  readonly operators: Map<string, string> = new Map();
  private readonly graph: Graph;
  private readonly target: CompileTarget;
  private readonly donated: readonly number[];

  constructor(graph: Graph, target: CompileTarget, donated: readonly number[], bindings: Bindings) {
    this.graph = graph;
    this.target = target;
    this.donated = donated;
    this.bindings = bindings;
  }

  explain(): Explanation {
    const { graph, target, bindings, operators } = this;
    return target.kind === "reference"
      ? explainGraph(graph, bindings, operators)
      : explainPlan(this.planFor(target), bindings, operators);
  }

  /** The text of one stage. */
  listing(stage: Stage): string {
    const { graph, target } = this;
    if (stage === "graph") return printGraph(graph);
    if (target.kind === "reference") throw interpreterLacks(`"${stage}" stage`);
    const printer = printerFor(target);
    if (stage === "optimized") return printGraph(printer.optimize(graph));
    const plan = this.planFor(target);
    if (stage === "plan") return printPlan(plan);
    if (stage !== "kernels") return printer.listAll(plan, stage);
    return distinctLaunches(plan)
      .map(({ kernel, key }, i) => `kernel ${nameKernel(kernel)}_${i}${key}`)
      .join("\n\n");
  }

  /** An `unsupported` error on a device that compiles nothing. */
  blueprint(): Blueprint {
    const { target } = this;
    if (target.kind === "reference") throw interpreterLacks("kernels to explore");
    return { plan: this.planFor(target), operators: this.operators, list: printerFor(target).list };
  }

  private planFor(target: CpuTarget | ShaderTarget): Plan {
    return atOnce(planOf(this.graph, target, this.donated)).plan;
  }
}

const interpreterLacks = (lack: string): TensorkilnError =>
  new TensorkilnError("unsupported", `the reference device compiles nothing, so it has no ${lack}`);

/** What differs between a CPU's listings and a GPU's. */
interface Printer extends Pick<Blueprint, "list"> {
  optimize(graph: Graph): Graph;
  listAll(plan: Plan, stage: LateStage): string;
}

const printerFor = (target: CpuTarget | ShaderTarget): Printer =>
  target.kind === "gpu" ? gpuPrinter(target) : cpuPrinter(target);

function cpuPrinter(cpu: CpuTarget): Printer {
  const { target, list } = backEndFor(cpu);
  return {
    optimize: (graph) => optimizeForCpu(graph, target),
    list({ kernel }, name) {
      const { fn } = lowerKernel(name, kernel, target);
      return { ssa: printFunction(fn), code: list({ functions: [fn], exports: [] }) };
    },
    listAll(plan, stage) {
      const { module } = atOnce(lowerPlan(plan, target));
      return stage === "ssa" ? module.functions.map(printFunction).join("\n\n") : list(module);
    },
  };
}

function gpuPrinter(target: ShaderTarget): Printer {
  const gpu = gpuTargetOf(target.features);
  /** A launch has a shader for each of its grids. */
  const listStage = ({ kernel }: Launch, stage: LateStage): string =>
    gridsOf(kernel, gpu)
      .map((grid) => lowerShader(kernel, grid, gpu).shader)
      .map((shader) => (stage === "ssa" ? printFunction(shader.fn) : listShader(shader, target.language)))
      .join("\n\n");
  return {
    optimize: (graph) => optimizeForGpu(graph, target.features),
    list: (launch) => ({ ssa: listStage(launch, "ssa"), code: listStage(launch, "code") }),
    listAll: (plan, stage) =>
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
