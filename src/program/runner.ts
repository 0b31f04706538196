/** A model on a device, with the compiler at hand. `Program` and the command line stand on it. */

import { HostMaker } from "#host/program/compiling/maker";
import type { Inspection } from "../compile/inspect.ts";
import { Unforeseen } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import type { Constant } from "../graph/constant.ts";
import type { TensorHandle } from "../graph/data.ts";
import { formatType, type TensorType, type Value } from "../graph/graph.ts";
import { allGraphs, OWN_DOMAIN } from "../graph/source.ts";
import { nameOfNode } from "../onnx/attributes.ts";
import type { Source } from "../optimize/specialize.ts";
import type { Device, KernelTime } from "../runtime/device.ts";
import { Compiled } from "../variants/compiled.ts";
import { AsyncRunner, requireOneProgram, withKeys } from "./async-runner.ts";
import * as compiler from "./compiling/compiler.ts";
import { graphOf } from "./compiling/outline.ts";
import { type Model, wholeGraph } from "./model.ts";
import type { Operand } from "./operands.ts";
import { Stepper } from "./stepwise/stepper.ts";
import { weightsOf, withoutWeights } from "./weights.ts";

/** Such a call is not refused: it runs a step at a time. */
function unlessUnforeseen(error: unknown): void {
  if (!(error instanceof Unforeseen)) throw error;
}

const wholeSourceOf = (model: Model): Source => compiler.sourceOf(wholeGraph(model), model.outline.declared);

export class Runner extends AsyncRunner<Compiled> {
  /** By the names of the weights that they take as arguments. */
  private readonly sources: Map<string, Source> = new Map();

  /** Nothing is compiled until the first call gives sizes. */
  constructor(model: Model, device: Device, threads: number, memoryLimit?: number, seed?: number | bigint) {
    // The interpreter defines the right answer, so it takes the model whole and shares no short cut with the compiler.
    const variantsOf = (part: Model): Compiled =>
      new Compiled(
        device.target.kind === "reference" ? wholeSourceOf(part) : new HostMaker(part, compiler),
        device,
        memoryLimit,
      );
    super(model, { threads, memoryLimit, seed, variantsOf });
  }

  /** The model as a function that another program can take in. It takes these weights after its inputs, and has the rest. */
  sourceTaking(types: ReadonlyMap<string, TensorType>): Source {
    requireOneProgram(this.model);
    const key = JSON.stringify([...types].map(([name, type]) => [name, formatType(type)]));
    if (!this.sources.has(key)) {
      const whole = wholeGraph(this.model);
      const [graph, own] = [withoutWeights("call", whole, types), weightsOf(whole)];
      const inputs = [...graph.inputs, ...[...types.keys()].map((name) => ({ name, ...(own.get(name) as Constant) }))];
      const source = compiler.sourceOf({ ...graph, inputs }, []);
      const fit = (g: Builder, x: Value, i: number): Value =>
        types.has(inputs[i]?.name)
          ? g.conform(x, inputs[i].shape as number[], () => `the weight "${inputs[i].name}" cannot be ${formatType(x)}`)
          : x;
      this.sources.set(key, {
        ...source,
        expand: (g, args) =>
          source.expand(
            g,
            args.map((x, i) => fit(g, x, i)),
          ),
      });
    }
    return this.sources.get(key) as Source;
  }

  /** A runner with the same settings. */
  like(model: Model): Runner {
    return new Runner(model, this.compiled.device, this.threads, this.options.memoryLimit, this.options.seed);
  }

  runSync(args: readonly Operand[], donated?: readonly number[]): Operand[] {
    const keys = this.keys?.next();
    const inSteps = (): Operand[] => {
      this.stepper ??= new Stepper(this.model, this.options);
      return this.stepper.runSync(args, keys);
    };
    this.check(args);
    return this.model.needsHost
      ? inSteps()
      : this.compiled.runSyncOr(withKeys(args, keys), { threads: this.threads, donated }, inSteps);
  }

  /** Compiles for these arguments, or throws what a run would throw before it starts. */
  prepare(args: readonly TensorHandle[], donated: readonly number[]): void {
    try {
      this.compiled.prepare(this.inputsFor(args), { threads: this.threads, donated });
    } catch (error) {
      unlessUnforeseen(error);
    }
  }

  /** `prepare`, with the event loop left free. Gives nothing if there is nothing to wait for. */
  prepareAsync(
    args: readonly TensorHandle[],
    donated: readonly number[],
    signal?: AbortSignal,
  ): Promise<void> | undefined {
    const inputs = this.inputsFor(args);
    if (this.compiled.isReadyFor(inputs, donated)) return undefined;
    return this.compiled.prepareAsync(inputs, { threads: this.threads, donated, signal }).catch(unlessUnforeseen);
  }

  profile(args: readonly TensorHandle[]): Promise<KernelTime[]> {
    return this.compiled.profile(this.inputsFor(args), { threads: this.threads });
  }

  /** For a GPU. */
  clocks(args: readonly TensorHandle[]): Promise<number[]> {
    return this.compiled.clocks(this.inputsFor(args), { threads: this.threads });
  }

  inspect(args: readonly TensorHandle[], donated?: readonly number[]): Inspection {
    const inspection = this.compiled.inspect(this.inputsFor(args), donated);
    for (const node of allGraphs(graphOf(this.model.outline)).flatMap(({ nodes }) => nodes)) {
      if (node.domain !== OWN_DOMAIN) inspection.operators.set(nameOfNode(node), node.operator);
    }
    return inspection;
  }
}
