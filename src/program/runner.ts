/** A source graph on a device, run on plain data. `Program`, the ONNX Runtime API and the command line stand on it. */

import { present, TensorkilnError } from "../error.ts";
import { onHost, type TensorData } from "../graph/data.ts";
import { OWN_DOMAIN, type SourceGraph } from "../graph/source.ts";
import { expandOnnx } from "../onnx/expand.ts";
import { requireWithinLimits } from "../onnx/measure.ts";
import { RUN_KEYS, takesRunKeys } from "../onnx/run-keys.ts";
import { requireSupported } from "../onnx/support.ts";
import type { Source } from "../optimize/specialize.ts";
import { Compiled } from "../runtime/compiled.ts";
import type { Device, Explanation, KernelTime, Stage } from "../runtime/device.ts";
import { threadPacer } from "../runtime/pacing/pacer.ts";
import { decodeTraced, expandTraced } from "../tensor/traced/expand.ts";
import { spell } from "../tensor/tree.ts";
import { KeySequence } from "./key-sequence.ts";
import { checkArgument } from "./signature.ts";

/** Arguments are in the order of the graph's inputs, and results in that of its outputs. */
export class Runner {
  readonly graph: SourceGraph;
  readonly source: Source;
  readonly threads: number;
  readonly compiled: Compiled;
  /** For a model that draws random numbers. Its `source` takes a run's keys as one more input, after the graph's. */
  readonly keys: KeySequence | undefined;

  /** Refuses a graph that is malformed or unsupported. Nothing is compiled until the first call gives sizes. */
  constructor(graph: SourceGraph, device: Device, threads: number, memoryLimit?: number, seed?: number | bigint) {
    if (seed !== undefined && typeof seed !== "bigint" && !Number.isInteger(seed)) {
      throw new TensorkilnError("argument", `the seed must be an integer, not ${spell(seed)}`);
    }
    const traced = graph.nodes.some(({ domain }) => domain === OWN_DOMAIN);
    if (traced) decodeTraced(graph);
    else {
      requireSupported(graph);
      requireWithinLimits(graph);
    }
    const expand = traced ? expandTraced : expandOnnx;
    this.graph = graph;
    this.threads = threads;
    this.keys = takesRunKeys(graph) ? new KeySequence(seed) : undefined;
    this.source = {
      declared: [...graph.inputs.map(({ shape }) => shape), ...(this.keys ? [RUN_KEYS.shape] : [])],
      expand: (g, inputs) => expand(g, graph, inputs),
    };
    this.compiled = new Compiled(this.source, device, memoryLimit);
  }

  runSync(args: readonly TensorData[], donated?: readonly number[]): TensorData[] {
    return this.compiled.runSync(this.inputsFor(args, this.keys?.next()), { threads: this.threads, donated });
  }

  /** Throws at once, with the arguments untouched, if they are wrong. The caller may change them as soon as it returns. */
  run(
    args: readonly TensorData[],
    donated?: readonly number[],
    signal?: AbortSignal,
    keys: TensorData | undefined = this.keys?.next(),
  ): Promise<TensorData[]> {
    return this.compiled
      .run(this.inputsFor(args, keys), { threads: this.threads, donated, signal })
      .then(threadPacer.yieldIfDue);
  }

  /** `run`, for a caller that wants plain bytes. Only the `wanted` results are downloaded from a GPU, and given. */
  async runToHost(args: readonly TensorData[], wanted?: readonly number[]): Promise<TensorData[]> {
    const results = await this.run(args);
    const chosen = wanted?.map((position) => results[position]) ?? results;
    if (!results.some(({ remote }) => remote)) return chosen;
    try {
      await Promise.all(chosen.map(({ remote }) => remote?.fetch()));
      return chosen.map(onHost);
    } finally {
      for (const { remote } of results) remote?.dispose();
    }
  }

  /** Compiles for these arguments, or throws what a run would throw before it starts. */
  prepare(args: readonly TensorData[], donated: readonly number[]): void {
    this.compiled.prepare(this.inputsFor(args), { threads: this.threads, donated });
  }

  profile(args: readonly TensorData[]): Promise<KernelTime[]> {
    return this.compiled.profile(this.inputsFor(args), { threads: this.threads });
  }

  /** For a GPU. */
  clocks(args: readonly TensorData[]): Promise<number[]> {
    const [executable, call] = this.compiled.prepare(this.inputsFor(args), { threads: this.threads });
    return present(executable.clocks?.(call), "clock on this device");
  }

  explain(args: readonly TensorData[], donated?: readonly number[]): Explanation {
    return this.compiled.explain(this.inputsFor(args), donated);
  }

  listing(args: readonly TensorData[], stage: Stage): string {
    return this.compiled.listing(this.inputsFor(args), stage);
  }

  /** Frees the generated code. An owner then drops the runner, so that the weights can be collected. */
  dispose(): void {
    this.compiled.dispose();
  }

  /** What `compiled` takes: the arguments, once they are checked, and then any keys. */
  inputsFor(args: readonly TensorData[], keys: TensorData | undefined = this.keys?.peek()): readonly TensorData[] {
    for (let i = 0; i < args.length; i++) checkArgument(this.graph.inputs[i], args[i].dtype, args[i].shape);
    return keys ? [...args, keys] : args;
  }
}
