/** A program's variants, with the compiler at hand: it can be a plain function, and can be laid open. */

import { Inspection } from "../compile/inspect.ts";
import { TensorkilnError } from "../error.ts";
import type { TensorHandle } from "../graph/data.ts";
import type { Source } from "../optimize/specialize.ts";
import type { Device } from "../runtime/device.ts";
import { FunctionMaker } from "./function-maker.ts";
import type { VariantMaker } from "./maker.ts";
import { bind, type RunOptions, Variants } from "./variants.ts";

export class Compiled extends Variants {
  constructor(program: Source | VariantMaker, device: Device, memoryLimit?: number) {
    super("expand" in program ? new FunctionMaker(program) : program, device, memoryLimit);
  }

  /** Runs once on a GPU with a clock in each shader, and gives the mean ticks of a workgroup in each launch. */
  async clocks(inputs: readonly TensorHandle[], options: RunOptions): Promise<number[]> {
    const { target, description } = this.device;
    if (target.kind !== "gpu" || target.features.clockBits === 0) {
      throw new TensorkilnError("unsupported", `shaders have no clock on ${description}`);
    }
    const made = this.maker.make({ inputs, donated: [], target: { ...target, clocked: true } });
    const executable = this.device.load(made.image, made.weights);
    try {
      return (await executable.clocks?.({ ...options, inputs, bindings: bind(made.guards, inputs) })) ?? [];
    } finally {
      executable.dispose();
    }
  }

  /** How a call is compiled. An image keeps none of that, so the stages are gone through again. */
  inspect(inputs: readonly TensorHandle[], donated: readonly number[] = []): Inspection {
    const [variant] = this.find(inputs, donated) ?? [];
    const { graph, guards } = variant?.graph ? { ...variant, graph: variant.graph } : this.maker.specialize(inputs);
    return new Inspection(graph, this.device.target, donated, bind(guards, inputs));
  }
}
