/** The compiler's entry: from a typed graph to an image. It touches no device, no weight and no thread. */

import type { Graph } from "../graph/graph.ts";
import type { Image } from "../image/image.ts";
import type { CompileTarget } from "../image/target.ts";
import type { Stages } from "../stages.ts";
import { compileForCpu } from "./cpu.ts";
import { compileForGpu } from "./gpu.ts";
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
export function* compile(graph: Graph, { target, donated, numbers, onPacking }: CompileOptions): Stages<Image> {
  if (target.kind === "reference") return { kind: "reference", graph, donated };
  if (target.kind === "gpu") return yield* compileForGpu(graph, target, donated, numbers);
  return yield* compileForCpu(graph, target, donated, numbers, onPacking);
}
