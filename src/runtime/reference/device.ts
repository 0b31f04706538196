/** The reference interpreter as a device: nothing is optimised, and each node counts as a kernel. */

import { copyOf } from "../../backends/reference/data-movement.ts";
import { interpret, interpretInSteps } from "../../backends/reference/interpret.ts";
import { isKernel, leavesOf } from "../../backends/reference/kernels.ts";
import { invariant, present } from "../../error.ts";
import { fetchDataSync, type TensorData } from "../../graph/data.ts";
import type { Graph, Node } from "../../graph/graph.ts";
import type { Image } from "../../image/image.ts";
import type { Call, Device, Executable, KernelTime } from "../device.ts";
import { Pace, threadPacer } from "../pacing/pacer.ts";
import { Stepwise } from "../pacing/work.ts";
import { Tally } from "../tally.ts";

export const referenceDevice: Device = {
  name: "reference",
  description: "a plain interpreter that defines the right answer",
  blocks: true,
  target: { kind: "reference" },
  load(image: Image): Executable {
    invariant(image.kind === "reference", "the image is for another device");
    return new Interpreted(image.graph);
  },
};

class Interpreted implements Executable {
  readonly runsSync: boolean = true;
  private readonly graph: Graph;

  constructor(graph: Graph) {
    this.graph = graph;
  }

  runSync({ inputs, bindings, memoryLimit }: Call): TensorData[] {
    return interpret(this.graph, inputs.map(fetchDataSync), bindings, memoryLimit).map(copyOf);
  }

  async run({ inputs, bindings, memoryLimit }: Call, signal: AbortSignal | undefined): Promise<TensorData[]> {
    const work = new Stepwise(
      interpretInSteps(this.graph, inputs.map(fetchDataSync).map(copyOf), bindings, memoryLimit),
    );
    await new Pace(threadPacer, { signal }).drive(work);
    return present(work.result, "results").map(copyOf);
  }

  async profile({ inputs, bindings }: Call): Promise<KernelTime[]> {
    const spent = new Tally<Node>();
    let start = performance.now();
    for (const node of interpretInSteps(this.graph, inputs.map(fetchDataSync), bindings)) {
      const now = performance.now();
      spent.add(node, now - start);
      start = now;
    }
    return leavesOf(this.graph)
      .filter(isKernel)
      .map((node) => spent.of(node));
  }

  dispose(): void {}
}
