/** The compiler's stages for a CPU. */

import { compileWasm, listWasm, SIMD128 } from "../backends/wasm/wasm.ts";
import { AVX2, AVX512, AVX512_VNNI, compileX64, listX64 } from "../backends/x64/x64.ts";
import type { Graph } from "../graph/graph.ts";
import type { CpuImage } from "../image/image.ts";
import type { CpuTarget, Isa } from "../image/target.ts";
import { lowerPlan } from "../lower/cpu/plan.ts";
import { poolFunctions } from "../lower/cpu/pool.ts";
import { optimize } from "../optimize/optimize.ts";
import { winograd } from "../optimize/winograd.ts";
import { forCpu } from "../schedule/cpu.ts";
import type { Plan } from "../schedule/plan.ts";
import { schedule } from "../schedule/schedule.ts";
import { TUNINGS, type Tuning } from "../schedule/tuning.ts";
import type { Module, Target } from "../ssa/ssa.ts";
import type { Stages } from "../stages.ts";
import { Stripper, type WeightNumbers } from "./strip.ts";

export interface CpuBackEnd {
  /** What the instruction set can do. */
  readonly target: Target;
  /** What suits the processors that have it. */
  readonly tuning: Tuning;
  emit(module: Module): Pick<CpuImage, "code" | "entry">;
  list(module: Module): string;
}

export const X64_TARGETS: Readonly<Record<Isa, Target>> = { avx2: AVX2, avx512: AVX512, "avx512-vnni": AVX512_VNNI };

export function backEndFor(cpu: CpuTarget): CpuBackEnd {
  if (cpu.kind === "wasm") {
    return {
      target: SIMD128,
      tuning: TUNINGS.wasm,
      emit: (module) => ({ code: compileWasm(withServe(module), cpu), entry: 0 }),
      list: (module) => listWasm(module, cpu),
    };
  }
  const target = X64_TARGETS[cpu.isa];
  return {
    target,
    tuning: cpu.isa === "avx2" ? TUNINGS.avx2 : TUNINGS.avx512,
    emit(module): Pick<CpuImage, "code" | "entry"> {
      const { bytes, entries } = compileX64(module, target);
      return { code: bytes.slice(), entry: entries[0] };
    },
    list: (module) => listX64(module, target),
  };
}

/** A worker can call only the functions of the module that it is in, so each module has the helpers' loop. */
function withServe({ functions, exports }: Module): Module {
  const { drain, serve } = poolFunctions(SIMD128);
  return { functions: [...new Set([...functions, drain, serve])], exports: [...exports, serve] };
}

export const optimizeForCpu = (graph: Graph, target: Target): Graph => optimize(graph, [winograd(target.lanes)]);

export function* planForCpu(graph: Graph, cpu: CpuTarget, donated: readonly number[]): Stages<Plan> {
  const { target, tuning } = backEndFor(cpu);
  const optimized = optimizeForCpu(graph, target);
  yield;
  return schedule(optimized, forCpu(target, tuning), donated);
}

export function* compileForCpu(
  graph: Graph,
  cpu: CpuTarget,
  donated: readonly number[],
  numbers: WeightNumbers,
): Stages<CpuImage> {
  const { target, emit } = backEndFor(cpu);
  const plan = yield* planForCpu(graph, cpu, donated);
  yield;
  const { module, steps, setup, frame, table, counts, costs } = yield* lowerPlan(plan, target);
  yield;
  const stripper = new Stripper(numbers);
  return {
    kind: "cpu",
    ...stripper.image(plan, donated),
    ...emit(module),
    steps: steps.map(({ step, next }) => ({ step: step.kind === "stop" ? step : stripper.copyOf(step), next })),
    setupSteps: new Map([...setup].map(([launch, number]) => [stripper.copyOf(launch), number])),
    frame: { ...frame, buffers: new Map([...frame.buffers].map(([buffer, word]) => [stripper.buffer(buffer), word])) },
    table,
    counts,
    costs,
  };
}
