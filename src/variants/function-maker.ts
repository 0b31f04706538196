/** The variants of a function of the tensor language. Only tracing it tells what it computes, so that is always done. */

import { compile } from "../compile/compile.ts";
import { isSealed, MAX_READABLE_ELEMENTS, seal } from "../graph/constant.ts";
import { countOf, type TensorData, type TensorHandle } from "../graph/data.ts";
import { type Graph, isKind } from "../graph/graph.ts";
import type { Image } from "../image/image.ts";
import { Rewriting, rebuild, rule } from "../optimize/rewrite.ts";
import { type Source, type Specialized, specialize } from "../optimize/specialize.ts";
import { inSlices } from "../runtime/pacing/pacer.ts";
import { HostWeight } from "../runtime/weight.ts";
import { atOnce, type Stages } from "../stages.ts";
import { allNodes } from "../transforms/dataflow.ts";
import { openCache } from "./cache/cache.ts";
import { fingerprint } from "./fingerprint.ts";
import type { Made, Request, VariantMaker } from "./maker.ts";

export class FunctionMaker implements VariantMaker {
  private readonly source: Source;
  private readonly isCached: boolean;

  /** Chains of lazy operations are many and small, so only a function that the user has singled out `isCached`. */
  constructor(source: Source, isCached = false) {
    this.source = source;
    this.isCached = isCached;
  }

  specialize(inputs: readonly TensorHandle[]): Specialized {
    return specialize(this.source, inputs);
  }

  make(request: Request): Made {
    return atOnce(this.build(request));
  }

  makeAsync(request: Request): Promise<Made> {
    return inSlices(this.build(request));
  }

  private *build({ inputs, donated, target }: Request): Stages<Made> {
    const specialized = this.specialize(inputs);
    // The interpreter defines the right answer, so it takes the graph as it is.
    const isCompiled = target.kind !== "reference";
    const constants = isCompiled ? constantsOf(specialized.graph) : [];
    const numbers = new Map(constants.map(({ bytes }, number) => [bytes, number]));
    const graph = constants.some(isLarge) ? withLargeConstantsSealed(specialized.graph, numbers) : specialized.graph;
    yield;
    const cache = this.isCached && isCompiled ? openCache() : undefined;
    // The graph alone does not tell how its small constants are numbered, since sealing may have merged some.
    const numbering = (): unknown => constantsOf(graph).map(({ bytes }) => numbers.get(bytes));
    const slot = cache?.slot<Image>(target, fingerprint(graph), numbering(), donated);
    const cached = slot?.readSync();
    const image = cached ?? (yield* compile(graph, { target, donated, numbers }));
    if (!cached) slot?.write(image);
    return { guards: specialized.guards, image, weights: constants.map((data) => new HostWeight(data)), graph };
  }
}

const isLarge = ({ shape }: TensorData): boolean => countOf(shape) > MAX_READABLE_ELEMENTS;

/** Those that are not sealed, in the order of their nodes. */
const constantsOf = (graph: Graph): TensorData[] =>
  allNodes(graph).flatMap((node) => (isKind(node, "constant") && !isSealed(node.op.data) ? node.op.data : []));

function withLargeConstantsSealed(graph: Graph, numbers: ReadonlyMap<Uint8Array, number>): Graph {
  const sealing = rule("a large constant is sealed", ["constant"], (g, { data }) =>
    isSealed(data) || !isLarge(data) ? undefined : g.constant(seal(data, numbers.get(data.bytes) as number)),
  );
  return rebuild(graph, (g) => new Rewriting(g), [sealing]);
}
