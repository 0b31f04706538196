/** The compiler's entry: from a typed graph to an image. It touches no device, no weight and no thread. */

import { invariant } from "../error.ts";
import type { Graph } from "../graph/graph.ts";
import type { Image } from "../image/image.ts";
import type { CompileTarget, CpuTarget, ShaderTarget } from "../image/target.ts";
import type { Stages } from "../stages.ts";
import { imageForCpu, planForCpu } from "./cpu.ts";
import { imageForGpu, type Planned, planForGpu } from "./gpu.ts";
import type { WeightNumbers } from "./strip.ts";

export interface CompileOptions {
  readonly target: CompileTarget;
  /** The positions of the inputs whose memory the results may take. */
  readonly donated: readonly number[];
  readonly numbers: WeightNumbers;
  /**
   * Given a *packing image* as soon as the plan is known, if there are many weights to pack. Its run does nothing but make
   * the plan's derived buffers, which the real image then finds ready. So a device can pack while the compiler goes on.
   */
  readonly onPacking?: (image: Image) => void;
}

/** A pure function: equal arguments give equal images. It pauses between its stages. */
export function* compile(graph: Graph, options: CompileOptions): Stages<Image> {
  const { target, donated } = options;
  if (target.kind === "reference") return { kind: "reference", graph, donated };
  return yield* imageOf(yield* planOf(graph, target, donated), options);
}

/** The first half of `compile`. */
export function* planOf(graph: Graph, target: CpuTarget | ShaderTarget, donated: readonly number[]): Stages<Planned> {
  return target.kind === "gpu"
    ? yield* planForGpu(graph, target, donated)
    : { plan: yield* planForCpu(graph, target, donated) };
}

/** The second half. */
export function imageOf(planned: Planned, { target, donated, numbers, onPacking }: CompileOptions): Stages<Image> {
  invariant(target.kind !== "reference", "the interpreter has no plans");
  if (target.kind === "gpu") return imageForGpu(planned, target, donated, numbers);
  return imageForCpu(planned.plan, target, donated, numbers, onPacking);
}
