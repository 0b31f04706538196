/** The reference interpreter as a device: nothing is optimised, and each node counts as a kernel. */

import { interpret, interpretInSteps } from "../../backends/reference/interpret.ts";
import { copyOf } from "../../backends/reference/moves.ts";
import { present, TensorkilnError } from "../../error.ts";
import type { TensorData } from "../../graph/data.ts";
import { bytesOf } from "../../graph/dtype.ts";
import { type Graph, isKind, type Node } from "../../graph/graph.ts";
import { regionsOf } from "../../graph/primitives.ts";
import { nameOfOp, printGraph } from "../../graph/print.ts";
import type { Bindings, Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import type { Call, Device, Executable, Explanation, KernelReport, KernelTime, Stage } from "../device.ts";
import { Pace, threadPacer } from "../pacing/pacer.ts";
import { Stepwise } from "../pacing/work.ts";
import { Tally } from "../tally.ts";

export const referenceDevice: Device = {
  name: "reference",
  description: "a plain interpreter that defines the right answer",
  blocks: true,
  compile: (graph) => new Interpreted(graph),
};

class Interpreted implements Executable {
  readonly runsSync: boolean = true;
  private readonly graph: Graph;

  constructor(graph: Graph) {
    this.graph = graph;
  }

  runSync({ inputs, bindings, memoryLimit }: Call): TensorData[] {
    return interpret(this.graph, inputs, bindings, memoryLimit).map(copyOf);
  }

  async run({ inputs, bindings, memoryLimit }: Call, signal: AbortSignal | undefined): Promise<TensorData[]> {
    const work = new Stepwise(interpretInSteps(this.graph, inputs.map(copyOf), bindings, memoryLimit));
    await new Pace(threadPacer, { signal }).drive(work);
    return present(work.result, "results").map(copyOf);
  }

  async profile({ inputs, bindings }: Call): Promise<KernelTime[]> {
    const spent = new Tally<Node>();
    let start = performance.now();
    for (const node of interpretInSteps(this.graph, inputs, bindings)) {
      const now = performance.now();
      spent.add(node, now - start);
      start = now;
    }
    return leavesOf(this.graph)
      .filter(isKernel)
      .map((node) => spent.of(node));
  }

  explain(bindings: Bindings): Explanation {
    const leaves = leavesOf(this.graph);
    return {
      kernels: leaves.filter(isKernel).map((node) => report(node, bindings)),
      routines: leaves.flatMap((node) => (isKind(node, "routine") ? node.op.routine.name : [])),
      arenaBytes: 0,
    };
  }

  listing(stage: Stage): string {
    if (stage === "graph") return printGraph(this.graph);
    throw new TensorkilnError("unsupported", `the reference device compiles nothing, so it has no "${stage}" stage`);
  }

  blueprint(): never {
    throw new TensorkilnError("unsupported", "the reference device compiles nothing, so it has no kernels to explore");
  }

  dispose(): void {}
}

/** The nodes in order, with each loop and branch replaced by the nodes of its regions. */
const leavesOf = (graph: Graph): Node[] =>
  graph.nodes.flatMap((node) => (regionsOf(node.op).length > 0 ? regionsOf(node.op).flatMap(leavesOf) : node));

const isKernel = ({ op }: Node): boolean => !["constant", "check", "routine"].includes(op.kind);

function report(node: Node, bindings: Bindings): KernelReport {
  const resolve = (size: Size): Size => sz.substitute(size, ({ key }) => bindings.get(key));
  const known = (size: Size): number => (typeof size === "number" ? size : 0);
  const [a] = node.inputs;
  const summed = isKind(node, "contract") ? a.shape.filter((_, axis) => node.op.left[axis] >= node.op.rank) : [];
  const shape = [...(isKind(node, "reduce") ? a : node.outputs[0]).shape, ...summed].map(resolve);
  const buffers = [...node.inputs, ...node.outputs].map((x) => sz.product([bytesOf(x.dtype), ...x.shape]));
  return {
    name: nameOfOp(node.op),
    shape: shape.map((size) => (typeof size === "number" ? size : size.key)),
    flops: isKind(node, "contract") ? 2 * known(sz.product(shape)) : 0,
    bytes: buffers.reduce<number>((total, bytes) => total + known(resolve(bytes)), 0),
    nodes: node.source === "" ? [] : [node.source],
    weights: node.inputs.flatMap((input) => (isKind(input.node, "constant") && input.node.source) || []),
  };
}
