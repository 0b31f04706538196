/** Runs a random graph on devices against the interpreter, and shrinks it when they disagree. */

import { deserialize, serialize } from "node:v8";
import { interpret } from "../../../src/backends/reference/interpret.ts";
import { AVX2 } from "../../../src/backends/x64/x64.ts";
import { TensorkilnError } from "../../../src/error.ts";
import { Builder } from "../../../src/graph/builder.ts";
import { fetchDataSync, type TensorData } from "../../../src/graph/data.ts";
import { type Graph, type Node, operandsOf, type Value } from "../../../src/graph/graph.ts";
import { printGraph } from "../../../src/graph/print.ts";
import { Replay } from "../../../src/graph/replay.ts";
import * as sz from "../../../src/graph/size.ts";
import { verifyGraph } from "../../../src/graph/verify.ts";
import { launchesOf } from "../../../src/image/plan.ts";
import { verifyKernel } from "../../../src/kernel/verify.ts";
import { lowerPlan } from "../../../src/lower/cpu/plan.ts";
import { gridsOf, lowerShader } from "../../../src/lower/gpu/shader.ts";
import { optimize } from "../../../src/optimize/optimize.ts";
import { type Source, specialize } from "../../../src/optimize/specialize.ts";
import type { Device } from "../../../src/runtime/device.ts";
import { forCpu } from "../../../src/schedule/cpu.ts";
import { forGpu } from "../../../src/schedule/gpu.ts";
import { schedule } from "../../../src/schedule/schedule.ts";
import { TUNINGS } from "../../../src/schedule/tuning.ts";
import { type GpuTarget, MINIMAL_GPU } from "../../../src/ssa/shader.ts";
import { verifyFunction, verifyShader } from "../../../src/ssa/verify.ts";
import { atOnce } from "../../../src/stages.ts";
import { Compiled } from "../../../src/variants/compiled.ts";
import { isGpu } from "../../devices.ts";
import { difference, identical, within } from "../compare.ts";
import { openTarget } from "../targets.ts";
import { SYMBOLS } from "./draft.ts";
import type { Sample } from "./generate.ts";

export function sourceOf(graph: Graph): Source {
  return {
    declared: graph.inputs.map(({ shape }) =>
      shape.map((size) => (typeof size === "number" ? size : (sz.nameOf(size) ?? null))),
    ),
    expand: (g, inputs) => new Replay(g).graph(graph, inputs),
  };
}

/** The results, or the code of the error that a user would see. */
type Outcome = TensorData[] | string;

function attempt(run: () => TensorData[]): Outcome {
  try {
    return run();
  } catch (error) {
    if (error instanceof TensorkilnError && error.code === "index") return "an index error";
    throw error;
  }
}

function disagreement(
  actual: Outcome,
  expected: Outcome,
  tolerances: readonly number[] | undefined,
): string | undefined {
  if (typeof actual === "string" || typeof expected === "string") {
    const [got, wanted] = [actual, expected].map((outcome) => (typeof outcome === "string" ? outcome : "results"));
    return got === wanted ? undefined : `gave ${got}, not ${wanted}`;
  }
  for (const [i, tensor] of expected.entries()) {
    const problem = difference(actual[i], tensor, tolerances ? within(tolerances[i]) : identical);
    if (problem) return `output ${i} (tolerance ${tolerances?.[i] ?? 0}): ${problem}`;
  }
  return undefined;
}

const copies = (inputs: readonly TensorData[]): TensorData[] => inputs.map((x) => ({ ...x, bytes: x.bytes.slice() }));

export const expectationsOf = ({ graph, calls }: Sample): Outcome[] =>
  calls.map(({ inputs, bindings }) => attempt(() => interpret(graph, inputs, bindings)));

/** For each device, the graphs that it could not run. */
export const REFUSALS = new Map<string, number>();

/** A device that loads each image as the cache would give it back. */
const fromBytes = (device: Device): Device => ({
  ...device,
  load: (image, weights) => device.load(deserialize(serialize(image)), weights),
});

/** What is wrong with a device's answers, if anything. */
export function findFault(sample: Sample, device: string, expectations = expectationsOf(sample)): string | undefined {
  const { graph, calls } = sample;
  const tolerances = graph.outputs.map((output) => sample.tolerances.get(output) ?? 0);
  const compiled = new Compiled(
    sourceOf(graph),
    graph.nodes.length % 2 === 0 ? openTarget(device) : fromBytes(openTarget(device)),
  );
  try {
    for (const [i, { inputs, bindings }] of calls.entries()) {
      const given = copies(inputs);
      const alone = attempt(() => compiled.runSync(given, { threads: 1 }).map(fetchDataSync));
      const again = (options: { donated?: number[] }): Outcome =>
        attempt(() => compiled.runSync(given, { threads: 2, ...options }).map(fetchDataSync));
      const checks: Record<string, () => string | undefined> = {
        "one thread": () => disagreement(alone, expectations[i], tolerances),
        // A GPU's atomic sums come in any order, so only a CPU gives the same bits again.
        "a second run": () =>
          device === "reference" ? undefined : disagreement(again({}), alone, isGpu(device) ? tolerances : undefined),
        "inputs afterwards": () => disagreement(given, [...inputs], undefined),
        // Donating compiles again, so only some graphs pay for it.
        "donated inputs": () =>
          i === 0 && graph.nodes.length % 4 === 0
            ? disagreement(again({ donated: [...given.keys()] }), expectations[i], tolerances)
            : undefined,
      };
      for (const [name, check] of Object.entries(checks)) {
        const problem = check();
        if (problem)
          return `${device}, ${[...bindings].map((pair) => pair.join(" = ")).join(", ")}, ${name}: ${problem}`;
      }
    }
    return undefined;
  } catch (error) {
    if (isGpu(device) && error instanceof TensorkilnError && /has no float64/.test(error.message)) {
      REFUSALS.set(device, (REFUSALS.get(device) ?? 0) + 1);
      return undefined;
    }
    return `${device} threw ${error instanceof Error ? error.stack : error}`;
  } finally {
    compiled.dispose();
  }
}

/** The least limits, with every dtype. */
const LEAST_GPU: GpuTarget = { ...MINIMAL_GPU, int64: true, float64: true };

/** Runs the verifier of each stage of compilation. */
function findMalformedStage({ graph, calls }: Sample, withShaders: boolean): string | undefined {
  try {
    const specialized = specialize(sourceOf(graph), calls[0].inputs).graph;
    const optimized = optimize(specialized);
    [graph, specialized, optimized].forEach(verifyGraph);
    const { steps, module } = atOnce(lowerPlan(schedule(optimized, forCpu(AVX2, TUNINGS.avx2), []), AVX2));
    for (const { step } of steps) if (step.kind === "launch") verifyKernel(step.kernel);
    module.functions.forEach(verifyFunction);
    if (withShaders) {
      for (const { kernel } of launchesOf(schedule(optimized, forGpu(LEAST_GPU), []))) {
        verifyKernel(kernel);
        for (const grid of gridsOf(kernel, LEAST_GPU))
          verifyShader(lowerShader(kernel, grid, LEAST_GPU).shader, LEAST_GPU);
      }
    }
    return undefined;
  } catch (error) {
    return `compiling threw ${error instanceof Error ? error.stack : error}`;
  }
}

/** A builder keeps every check, and all that it needs. A sample passes its checks, and compiling restores the live ones. */
class Unchecked extends Builder {
  override require(): void {}
}

/** A copy with other outputs, in which `cut` is an input that holds what the interpreter computes for it. */
function revise({ graph, tolerances, calls }: Sample, outputs: readonly Value[], cut?: Value): Sample {
  const g = new Unchecked();
  const inputs = graph.inputs.map((input) => g.input(input));
  const stand = cut && g.input(cut);
  const replay = new (class extends Replay {
    protected override copy(node: Node, operands: readonly Value[]): readonly Value[] {
      return super.copy(node, operands).map((value, i) => (stand && node.outputs[i] === cut ? stand : value));
    }
  })(g);
  const revised = g.finish(replay.graph({ ...graph, outputs }, inputs));
  const present = new Set([...graph.inputs, ...graph.nodes.flatMap((node) => node.outputs)]);
  const kept = [...tolerances].filter(([value]) => present.has(value));
  const used = new Set([...revised.outputs, ...revised.nodes.flatMap(operandsOf)]);
  const needed = (_: unknown, i: number): boolean => i < SYMBOLS.length || used.has(revised.inputs[i]);
  return {
    graph: { ...revised, inputs: revised.inputs.filter(needed) },
    tolerances: new Map(kept.map(([value, tolerance]) => [replay.value(value), tolerance])),
    calls: calls.map((call) => {
      const extra = cut ? interpret({ ...graph, outputs: [cut] }, call.inputs, call.bindings) : [];
      return { ...call, inputs: [...call.inputs, ...extra].filter(needed) };
    }),
  };
}

/** Smaller samples: with one call, with fewer or earlier outputs, or with a value given in place of its computation. */
function* reductionsOf(sample: Sample): Generator<Sample> {
  const { graph, calls, tolerances } = sample;
  const values = graph.nodes.flatMap((node) => (node.op.kind === "constant" ? [] : node.outputs));
  const givable = ({ shape }: Value): boolean => shape.flatMap(sz.namesOf).every((name) => calls[0].bindings.has(name));
  if (calls.length > 1) for (const call of calls) yield { ...sample, calls: [call] };
  // A value in the middle of a step has no tolerance of its own, and borrows the outputs'.
  const loosest = Math.max(...graph.outputs.map((output) => tolerances.get(output) ?? 0));
  const borrowing = (value: Value): Sample => ({ ...sample, tolerances: new Map([[value, loosest], ...tolerances]) });
  for (const value of values) yield revise(borrowing(value), [value]);
  if (graph.outputs.length > 1)
    for (const i of graph.outputs.keys()) yield revise(sample, graph.outputs.toSpliced(i, 1));
  if (expectationsOf(sample).some((outcome) => typeof outcome === "string")) return;
  for (const value of values.toReversed()) if (givable(value)) yield revise(sample, graph.outputs, value);
}

export function shrink(sample: Sample, fails: (candidate: Sample) => boolean): Sample {
  const weigh = ({ graph, calls }: Sample): number => graph.nodes.length + graph.outputs.length + calls.length;
  for (const candidate of reductionsOf(sample)) {
    if (weigh(candidate) < weigh(sample) && fails(candidate)) return shrink(candidate, fails);
  }
  return sample;
}

/** The first fault that the sample brings out, with the smallest graph found that shows it. */
export function check(sample: Sample, devices: readonly string[]): string | undefined {
  const expectations = expectationsOf(sample);
  const finders = devices.map((device) => (x: Sample) => findFault(x, device, x === sample ? expectations : undefined));
  for (const find of [(x: Sample) => findMalformedStage(x, devices.some(isGpu)), ...finders]) {
    const fault = find(sample);
    if (fault === undefined) continue;
    const least = shrink(sample, (candidate) => find(candidate) !== undefined);
    return `${find(least) ?? fault}\n${printGraph(least.graph)}`;
  }
  return undefined;
}
