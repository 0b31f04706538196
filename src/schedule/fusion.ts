/**
 * Decides which values are stored in memory. Every other value is computed inside the kernels that use it.
 *
 * The walk goes from the outputs back. Each stored value opens a kernel and asks its operands for elements, at indices
 * in that kernel's variables. By the time a value is reached, all who want it have asked, and the pattern of their
 * requests decides: either it passes them on to its own operands, or it is stored and opens a kernel of its own.
 */

import { bytesOf } from "../graph/dtype.ts";
import { type Graph, isKind, loopParts, type Node, type Value } from "../graph/graph.ts";
import { costOf, regionsOf } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Axis } from "../kernel/kernel.ts";
import { divisionsIn, findSplits } from "../kernel/loops.ts";
import { pointsOf } from "../kernel/strides.ts";
import type { Attention } from "./attention.ts";
import { contractIndices, indicesKey, layoutIndices, ROLES, reduceIndices, Variables } from "./indexing.ts";
import { GROUPABLE } from "./integer-dot-products.ts";
import { streams } from "./procedure.ts";
import type { Traits } from "./traits.ts";

/** A kernel in the making. */
interface Group {
  readonly id: number;
  /** The value that it stores. */
  readonly result: Value;
  readonly axes: readonly Axis[];
  readonly variables: Variables;
  readonly region: Graph;
  /** It runs at load. */
  readonly fixed: boolean;
  /** What it has taken in that shapes its loops. A contraction shares a kernel with neither of the others. */
  core: "nothing" | "reductions" | "contraction" | "serial";
  size: number;
}

interface Request {
  readonly group: Group;
  readonly indices: readonly Size[];
  /** A broadcast, an overlapping window or a gather may ask for one element many times. */
  readonly repeated: boolean;
  /** It must be a `plain` load, or the `operand` of a contraction: a load that may be widened. */
  readonly memory?: "plain" | "operand";
}

/** Layer norm reads its row three times: for the mean, for the variance and for the result. */
const MAX_RECOMPUTATIONS = 3;
/** Up to this many operations are cheaper to repeat in another kernel than to store and load. */
const MAX_SHARED_COST = 2;
/** Index arithmetic and masks up to this cost are regenerated wherever they are needed. */
const MAX_GENERATED_COST = 8;
/** Quantised and 16-bit weights stay as they are stored: if they are not small, and unpacking them is short. */
const [MIN_WIDENING, MIN_WIDENED_BYTES, MAX_WIDENING_COST] = [1.5, 4096, 24];
/** Bounds the depth of recursion over an expression, and the size of one function. */
const MAX_GROUP_SIZE = 400;
/** Each reshape that does not cancel may triple the mentions of a kernel's axes in an index. */
const MAX_INDEX_MENTIONS = 64;

export function chooseStored(
  graph: Graph,
  traits: ReadonlyMap<Value, Traits>,
  attentions: readonly Attention[],
): Set<Value> {
  const fusion = new Fusion(traits, attentions);
  fusion.region(graph);
  return fusion.stored;
}

class Fusion {
  readonly stored: Set<Value> = new Set();
  private readonly traits: ReadonlyMap<Value, Traits>;
  /** By group and indices. Thousands of kernels may ask for one value. */
  private readonly requests: Map<Value, Map<string, Request>> = new Map();
  /** Of the attention that will be one kernel. Its scores open that kernel, which computes its masks in place. */
  private readonly scores: ReadonlySet<Value>;
  private readonly masks: ReadonlySet<Value>;
  private groupCount = 0;

  constructor(traits: ReadonlyMap<Value, Traits>, attentions: readonly Attention[]) {
    this.traits = traits;
    this.scores = new Set(attentions.map(({ scores }) => scores));
    this.masks = new Set(attentions.flatMap(({ masks }) => masks));
  }

  region(region: Graph): void {
    for (const output of region.outputs) this.ask(output, this.open(output, region, false));
    for (const node of region.nodes.toReversed()) {
      const [value] = node.outputs;
      if (ROLES[node.op.kind] === "assembly" || isKind(node, "extent")) {
        this.assemble(node, region);
        continue;
      }
      let requests = this.requestsFor(value);
      if (isKind(node, "constant") || requests.length === 0) continue;
      if (!this.canInline(node, requests)) {
        this.stored.add(value);
        requests = [this.open(value, region, this.traitsOf(value).fixed)];
      }
      for (const request of requests) this.passOn(node, request);
    }
  }

  /** Each operand of an assembly is written by a kernel of its own, into its part of the result. */
  private assemble(node: Node, region: Graph): void {
    for (const inner of regionsOf(node.op)) this.region(inner);
    // These are indices, and in no buffer unless something must load them.
    const counters = isKind(node, "loop")
      ? [node.outputs[0], loopParts(node).trip]
      : isKind(node, "extent")
        ? node.outputs
        : [];
    for (const counter of counters) {
      if (this.requestsFor(counter).some(({ memory }) => memory)) this.stored.add(counter);
    }
    const whole = (value: Value): Request =>
      this.open(
        value,
        region,
        node.outputs.some((x) => this.traitsOf(x).fixed),
      );
    if (isKind(node, "scatter")) {
      const [base, indices, updates] = node.inputs;
      const request = whole(updates);
      request.group.core = "serial";
      this.ask(base, whole(base));
      this.ask(indices, request);
      this.ask(updates, request);
      return;
    }
    const scanned = isKind(node, "loop") ? loopParts(node).scanned : [];
    for (const input of node.inputs) {
      const request = whole(input);
      if (isKind(node, "cumulate") || streams(node, input)) request.group.core = "serial";
      this.ask(input, { ...request, memory: scanned.includes(input) ? "plain" : undefined });
    }
  }

  private open(value: Value, region: Graph, fixed: boolean): Request {
    const variables = new Variables();
    const { axes, indices } = variables.over(value.shape, "i");
    return {
      group: { id: this.groupCount++, result: value, axes, variables, region, fixed, core: "nothing", size: 0 },
      indices,
      repeated: false,
    };
  }

  private ask(value: Value, request: Request): void {
    const requests = this.requests.get(value) ?? new Map<string, Request>();
    this.requests.set(value, requests);
    const key = `${request.group.id} ${indicesKey(request.indices)}`;
    const { repeated, memory } = requests.get(key) ?? request;
    requests.set(key, { ...request, repeated: repeated || request.repeated, memory: memory ?? request.memory });
  }

  private requestsFor(value: Value): Request[] {
    return [...(this.requests.get(value)?.values() ?? [])];
  }

  private passOn(node: Node, request: Request): void {
    const { group, indices } = request;
    const [first, second] = node.inputs;
    group.size += costOf(node.op);
    if (ROLES[node.op.kind] === "layout") {
      this.ask(first, {
        ...request,
        indices: layoutIndices(node, indices),
        repeated: request.repeated || repeats(node),
      });
    } else if (isKind(node, "gather")) {
      const { index } = group.variables.position(first.shape[node.op.axis]);
      this.ask(first, { ...request, indices: indices.with(node.op.axis, index), repeated: true });
      this.ask(second, request);
    } else if (isKind(node, "reduce")) {
      group.core = "reductions";
      this.ask(first, { ...request, indices: reduceIndices(node, indices, group.variables).indices, repeated: false });
    } else if (isKind(node, "contract")) {
      group.core = "contraction";
      for (const [side, operand] of contractIndices(node, indices, group.variables).indices.entries()) {
        this.ask(node.inputs[side], { group, indices: operand, repeated: true, memory: "operand" });
      }
    } else {
      // Within a widening, literals and indices need no memory.
      for (const input of node.inputs)
        this.ask(input, this.traitsOf(input).generated ? { ...request, memory: undefined } : request);
    }
  }

  private canInline(node: Node, requests: readonly Request[]): boolean {
    const [value] = node.outputs;
    const { region, fixed, generated, cost, epilogue } = this.traitsOf(value);
    const role = ROLES[node.op.kind];
    const isFull = ({ group }: Request): boolean => group.size >= MAX_GROUP_SIZE;
    if (this.scores.has(value)) return false;
    // A layout is worth storing only to end a very long or tangled chain of them.
    if (role === "layout") {
      const chained = ROLES[node.inputs[0].node?.op.kind ?? "constant"] === "layout";
      return !requests.some((request) => isTangled(request) || (chained && isFull(request)));
    }
    if (role === "map" && requests.every(({ memory }) => memory !== "plain") && this.isWidening(node, requests))
      return true;
    if (requests.some(({ memory }) => memory)) return false;
    if (generated && cost <= MAX_GENERATED_COST) return true;
    if (this.masks.has(value) && requests.every(({ group }) => this.scores.has(group.result))) return true;
    // What is outside a loop, or known at load, is not computed again and again.
    if (requests.some((request) => isFull(request) || request.group.region !== region || request.group.fixed !== fixed))
      return false;

    const [request] = requests;
    if (role === "contract") return requests.length === 1 && takesContraction(request);
    if (isKind(node, "reduce")) {
      const { product } = this.traitsOf(request.group.result);
      const mayBeEpilogue = product > 0 && product !== this.traitsOf(node.inputs[0]).product;
      return requests.length === 1 && takesReduction(node, request, mayBeEpilogue);
    }
    if (!requests.every((each) => computesOnce(value, each))) {
      return cost <= 1 && !epilogue && requests.length === 1 && node.inputs.every(({ dtype }) => bytesOf(dtype) <= 4);
    }
    if (requests.length === 1) return true;
    if (epilogue || requests.length > MAX_RECOMPUTATIONS) return false;
    return cost <= MAX_SHARED_COST || requests.every(({ group }) => group === request.group);
  }

  /** Whether a value is better kept in the narrower form that it is computed from, and widened in registers. */
  private isWidening(node: Node, requests: readonly Request[]): boolean {
    const [value] = node.outputs;
    const { fixed, generated, cost, sourceBytes } = this.traitsOf(value);
    if (!fixed) {
      const extendsInteger =
        isKind(node, "cast") && value.dtype === "int32" && GROUPABLE.includes(node.inputs[0].dtype);
      return extendsInteger && requests.some(({ memory }) => memory === "operand");
    }
    if (generated) return false;
    const bytes = (sz.product(value.shape) as number) * bytesOf(value.dtype);
    return cost <= MAX_WIDENING_COST && bytes >= MIN_WIDENED_BYTES && bytes >= MIN_WIDENING * sourceBytes;
  }

  private traitsOf(value: Value): Traits {
    return this.traits.get(value) as Traits;
  }
}

const isTangled = ({ indices }: Request): boolean =>
  indices.flatMap(sz.variablesOf).filter(({ below }) => below !== undefined).length > MAX_INDEX_MENTIONS;

function repeats(node: Node): boolean {
  if (!isKind(node, "window")) return isKind(node, "broadcast");
  const { taps, stride, dilation } = node.op;
  return typeof taps !== "number" || (taps - 1) * dilation >= stride;
}

/** The kernel's axes that a request moves with, or undefined if it also moves with a reduction or with data. */
function axesOf({ group, indices }: Request): Axis[] | undefined {
  const names = new Set(indices.flatMap(sz.variablesOf).flatMap(({ key, below }) => (below === undefined ? [] : key)));
  const axes = group.axes.filter(({ name }) => names.has(name));
  return axes.length === names.size ? axes : undefined;
}

/** No element is computed twice: either none is asked for twice, or the work can be hoisted out of the inner loops. */
function computesOnce(value: Value, request: Request): boolean {
  if (!request.repeated) return true;
  const axes = axesOf(request);
  if (!axes?.every((axis, i) => axis === request.group.axes[i])) return false;
  return sz.same(pointsOf(axes), sz.product(value.shape));
}

/** `mayBeEpilogue` says that the kernel follows a product which the reduction does not, as the row sums of a zero point do not. */
function takesReduction(node: Node<"reduce">, request: Request, mayBeEpilogue: boolean): boolean {
  const { core, axes } = request.group;
  const moving = axesOf(request);
  if (core === "contraction" || core === "serial" || !moving || !computesOnce(node.outputs[0], request)) return false;
  // One that is hoisted must be over rows, as in softmax. Over columns, the kernel would take one element from each cache line.
  const overRows = node.op.axes[0] + node.op.axes.length === node.inputs[0].shape.length;
  // It would also keep the kernel from taking a product, whose result is far larger than its own.
  return moving.length === axes.length || (overRows && !mayBeEpilogue);
}

function takesContraction(request: Request): boolean {
  const { group, indices, repeated } = request;
  if (group.core !== "nothing" || repeated || axesOf(request)?.length !== group.axes.length) return false;
  return divisionsIn(findSplits(indices, group.axes).indices).length === 0;
}
