/** The compiler's stages for a CPU. */

import { nativeBackEnd } from "#host/compile/native";
import { ARM_REGISTERS, compileWasm, listWasm, RELAXED_SIMD128, SIMD128 } from "../backends/wasm/wasm.ts";
import { bytesOf } from "../graph/dtype.ts";
import type { Graph } from "../graph/graph.ts";
import type { CpuImage } from "../image/image.ts";
import { runBuffers } from "../image/plan.ts";
import type { CpuTarget } from "../image/target.ts";
import { lowerPlan } from "../lower/cpu/plan.ts";
import { poolFunctions } from "../lower/cpu/pool.ts";
import { optimize } from "../optimize/optimize.ts";
import { SIGNED_BYTES } from "../optimize/products.ts";
import { expandRoutines } from "../optimize/routines/expand.ts";
import { winograd } from "../optimize/winograd.ts";
import { scheduleAppends } from "../schedule/appends.ts";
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

const WASM_TARGETS: readonly (readonly Target[])[] = [SIMD128.registers, ARM_REGISTERS].map((registers) =>
  [SIMD128, RELAXED_SIMD128].map((target) => ({ ...target, registers })),
);

export function backEndFor(cpu: CpuTarget): CpuBackEnd {
  if (cpu.kind === "wasm") {
    return {
      target: WASM_TARGETS[Number(cpu.isOnArm)][Number(cpu.relaxedSimd)],
      tuning: cpu.isOnArm ? TUNINGS.wasmOnArm : TUNINGS.wasm,
      emit: (module) => ({ code: compileWasm(withServe(module), cpu), entry: 0 }),
      list: (module) => listWasm(module, cpu),
    };
  }
  return nativeBackEnd(cpu.isa);
}

/** A worker can call only the functions of the module that it is in, so each module has the helpers' loop. */
function withServe({ functions, exports }: Module): Module {
  const { drain, serve } = poolFunctions(SIMD128);
  return { functions: [...new Set([...functions, drain, serve])], exports: [...exports, serve] };
}

export const optimizeForCpu = (graph: Graph, target: Target): Graph =>
  optimize(expandRoutines(graph), [winograd(target.lanes), ...(target.quadsAreSigned ? [SIGNED_BYTES] : [])]);

export function* planForCpu(graph: Graph, cpu: CpuTarget, donated: readonly number[]): Stages<Plan> {
  const { target, tuning } = backEndFor(cpu);
  const optimized = optimizeForCpu(graph, target);
  yield;
  const appends = donated.length === 0 ? (graph.appends ?? []) : [];
  return scheduleAppends(optimized, appends, (...homes) =>
    schedule(optimized, forCpu(target, tuning), donated, ...homes),
  );
}

/** In bytes. Fewer are packed in less time than a second image takes to make. */
const MIN_PACKED_AHEAD = 16 * 2 ** 20;

export function* imageForCpu(
  plan: Plan,
  cpu: CpuTarget,
  donated: readonly number[],
  numbers: WeightNumbers,
  onPacking?: (image: CpuImage) => void,
): Stages<CpuImage> {
  yield;
  const derived = onPacking ? runBuffers(plan).filter(({ storage }) => storage.kind === "derived") : [];
  if (derived.reduce((total, { dtype, length }) => total + bytesOf(dtype) * (length as number), 0) >= MIN_PACKED_AHEAD)
    onPacking?.(yield* imageOf({ steps: [], outputs: [], holds: derived }, cpu, [], numbers));
  return yield* imageOf(plan, cpu, donated, numbers);
}

function* imageOf(plan: Plan, cpu: CpuTarget, donated: readonly number[], numbers: WeightNumbers): Stages<CpuImage> {
  const { target, emit } = backEndFor(cpu);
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
