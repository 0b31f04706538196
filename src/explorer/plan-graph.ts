/** A plan as a graph of plain data: what each step computes, where its operands come from, and the arena over time. */

import type { Blueprint } from "../compile/inspect.ts";
import { present } from "../error.ts";
import type { Scalar } from "../graph/data.ts";
import { type Node, uniformValue, type Value } from "../graph/graph.ts";
import { attributesOf, nameOfOp } from "../graph/print.ts";
import type { Bindings, Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { bytesIn, findLifetimes, layOutArena } from "../image/arena.ts";
import { allSteps, buffersOf } from "../image/plan.ts";
import {
  type ExprKind,
  expressionsOf,
  type Kernel,
  loadsUnder,
  productOf,
  rootsOf,
  summedAxesOf,
} from "../kernel/kernel.ts";
import { nameKernel } from "../kernel/print.ts";
import { ROLES } from "../schedule/indexing.ts";
import type { Launch, Origin, PlanBuffer, Step } from "../schedule/plan.ts";
import { partsOf } from "../schedule/scatter-joining.ts";
import { holdsWeights, type Sources, sourceOf, sourcesOf, weightsIn } from "../schedule/sources.ts";
import { type Work, workOf } from "./work.ts";

export interface PlanGraph {
  /** In the order of the plan's text, each before the parts inside it. A part is known by its position here. */
  readonly parts: readonly Part[];
  /** One for each distinct kernel. */
  readonly listings: readonly Listing[];
  /** The nodes of the optimised graph that kernels compute. One that is in several counts once. */
  readonly nodeCount: number;
  readonly arenaBytes: number;
  readonly blocks: readonly ArenaBlock[];
}

export type Part = KernelPart | OtherPart;

interface Placed {
  readonly name: string;
  /** The loop or arm that it is in, or the branch of an arm. */
  readonly parent: number | undefined;
  /** The earlier parts whose results it takes. */
  readonly sources: readonly number[];
}

export interface OtherPart extends Placed {
  /** A `scalar` is a condition or a size that the plan reads, and a `state` is what a loop carries between trips. */
  readonly kind: "input" | "output" | "routine" | "scalar" | "state" | "loop" | "branch" | "arm";
  readonly detail: string;
}

export interface KernelPart extends Placed, Work {
  readonly kind: "kernel";
  /** Its position among the kernels of `explain` and `profile`. */
  readonly launch: number;
  readonly listing: number;
  readonly family: "contraction" | "reduction" | "indexing" | "elementwise" | "movement";
  /** The sizes of the axes that it loops over. One that depends on data is given as its formula. */
  readonly shape: readonly string[];
  /** What it does of the model. */
  readonly model: Sources;
  /** Operands before their users. A kernel that only packs an operand has none. */
  readonly nodes: readonly FusedNode[];
}

/** A node of the optimised graph that a kernel computes, or a value that it starts from. */
export interface FusedNode {
  readonly role: "operation" | "layout" | "load" | "weight" | "literal";
  readonly name: string;
  readonly type: string;
  readonly detail: string;
  /** For an operation or a layout, the name of the source node that it is part of, if that has one. Otherwise "". */
  readonly origin: string;
  /** Positions among the kernel's nodes. */
  readonly sources: readonly number[];
}

export interface Listing {
  readonly ast: string;
  readonly ssa: string;
  readonly code: string;
}

/** A buffer in the arena, which is held from the part `first` to the part `last`. */
export interface ArenaBlock {
  readonly offset: number;
  readonly bytes: number;
  readonly first: number;
  readonly last: number;
  readonly writer: number;
}

/** What a program's source calls its inputs and outputs. */
export interface Names {
  readonly inputs: readonly { readonly name: string; readonly type: string }[];
  readonly outputs: readonly string[];
}

export function planGraphOf(blueprint: Blueprint, bindings: Bindings, names: Names): PlanGraph {
  const { plan } = blueprint;
  const dissection = new Dissection(bindings, names, blueprint);
  for (const step of plan.steps) {
    dissection.introduceInputs(allSteps([step]).flatMap(buffersOf));
    dissection.visit(step, undefined);
  }
  for (const [i, { buffer, shape }] of plan.outputs.entries()) {
    dissection.introduceInputs([buffer]);
    dissection.add("output", names.outputs[i], dissection.typeOf({ dtype: buffer.dtype, shape }), undefined, [buffer]);
  }

  const { parts, listings, spans, creators, computed } = dissection;
  const lifetimes = findLifetimes(plan);
  const arena = layOutArena(lifetimes, bindings);
  const blocks = lifetimes.map(({ buffer, first, last }, i) => ({
    offset: arena.offsets[i],
    bytes: bytesIn(buffer, bindings),
    first: spans[first - 1].start,
    last: spans[last - 1].end,
    writer: creators.get(buffer) ?? spans[first - 1].start,
  }));
  const nodeCount = [...computed.values()].reduce((count, nodes) => count + nodes.size, 0);
  return { parts, listings, nodeCount, arenaBytes: arena.bytes, blocks };
}

/** Data flows through buffers, and through the symbols that are read from them. */
type Channel = PlanBuffer | string;

class Dissection {
  readonly parts: Part[] = [];
  readonly listings: Listing[] = [];
  /** For each step, as the arena's lifetimes number them: the first part at or after it, and the last at or before it. */
  readonly spans: { start: number; end: number }[] = [];
  /** The first part to write each buffer. */
  readonly creators: Map<PlanBuffer, number> = new Map();
  /** By the repeat of a layer that they are in, if any. */
  readonly computed: Map<Origin["renaming"], Set<Node>> = new Map();
  /** The parts that have made what a channel now holds. A concatenation has several. */
  private readonly writers: Map<Channel, readonly number[]> = new Map();
  private readonly listingOfKey: Map<string, number> = new Map();
  private launches = 0;
  private readonly bindings: Bindings;
  private readonly names: Names;
  private readonly blueprint: Blueprint;

  constructor(bindings: Bindings, names: Names, blueprint: Blueprint) {
    this.bindings = bindings;
    this.names = names;
    this.blueprint = blueprint;
  }

  /** An input appears just before its first use. */
  introduceInputs(buffers: readonly PlanBuffer[]): void {
    for (const buffer of buffers) {
      if (buffer.storage.kind !== "input" || this.writers.has(buffer)) continue;
      const { name, type } = this.names.inputs[buffer.storage.position];
      this.writers.set(buffer, [this.add("input", name, type, undefined, [])]);
    }
  }

  visit(step: Step, parent: number | undefined): void {
    const span = { start: this.parts.length, end: this.parts.length - 1 };
    this.spans.push(span);
    const { writers } = this;
    switch (step.kind) {
      case "launch":
        span.end = this.launch(step, parent);
        break;
      case "routine": {
        const operands = step.inputs.map(({ buffer }) => buffer);
        span.end = this.add("routine", step.routine.name, "runs in TypeScript", parent, operands);
        for (const { buffer } of step.outputs) this.write(buffer, span.end);
        break;
      }
      case "read": {
        const { dtype } = step.buffer;
        writers.set(step.symbol, [
          this.add("scalar", dtype === "bool" ? "condition" : "size", dtype, parent, [step.buffer]),
        ]);
        break;
      }
      case "swap":
        writers.set(step.current, [this.add("state", "next state", step.next.dtype, parent, [step.next])]);
        break;
      case "while": {
        const loop = this.add("loop", "loop", "", parent, sz.namesOf(step.condition.size));
        for (const swap of step.body.filter((inner) => inner.kind === "swap")) {
          writers.set(swap.current, [this.add("state", "state", swap.current.dtype, loop, [swap.current])]);
        }
        for (const inner of step.body) this.visit(inner, loop);
        break;
      }
      case "branch": {
        const branch = this.add("branch", "branch", "", parent, sz.namesOf(step.condition.size));
        for (const [name, block] of Object.entries({ "if true": step.whenTrue, "if false": step.whenFalse })) {
          const arm = this.add("arm", name, "", branch, []);
          for (const inner of block) this.visit(inner, arm);
        }
        break;
      }
      case "assign":
      case "check":
      case "reserve":
        break;
    }
  }

  add(
    kind: OtherPart["kind"],
    name: string,
    detail: string,
    parent: number | undefined,
    from: readonly Channel[],
  ): number {
    return this.parts.push({ kind, name, detail, parent, sources: this.sourcesOf(from) }) - 1;
  }

  typeOf({ dtype, shape }: Pick<Value, "dtype" | "shape">): string {
    return `${dtype}${sz.formatShape(shape.map((size) => this.resolve(size)))}`;
  }

  private launch(launch: Launch, parent: number | undefined): number {
    const { kernel, symbols, key, origins } = launch;
    const name = nameKernel(kernel);
    if (!this.listingOfKey.has(key)) {
      const numbered = `${name}_${this.listings.length}`;
      this.listingOfKey.set(key, this.listings.length);
      this.listings.push({ ast: `kernel ${numbered}${key}`, ...this.blueprint.list(launch, numbered) });
    }
    const { written, read } = partsOf(launch);
    const updates = updatesInPlace(launch);
    const id = this.parts.length;
    this.parts.push({
      kind: "kernel",
      name,
      parent,
      sources: this.sourcesOf([...(updates ? written : []), ...read, ...symbols]),
      launch: this.launches++,
      listing: present(this.listingOfKey.get(key), "listing"),
      family: familyOf(kernel),
      shape: [...kernel.axes, ...summedAxesOf(kernel)].map(({ extent }) => sz.keyOf(this.resolve(extent))),
      model: sourcesOf(launch, this.blueprint.plan, this.blueprint.operators),
      nodes: this.nodesOf(origins),
      ...workOf(kernel, (size) => {
        const resolved = this.resolve(size);
        return typeof resolved === "number" ? resolved : undefined;
      }),
    });
    // A size from data reaches every later kernel. Only its first use is shown, since the rest follow from that.
    for (const symbol of symbols) this.writers.delete(symbol);
    for (const buffer of written) {
      if (updates) this.writers.delete(buffer);
      this.write(buffer, id);
    }
    return id;
  }

  private write(buffer: PlanBuffer, part: number): void {
    this.writers.set(buffer, [...(this.writers.get(buffer) ?? []), part]);
    if (!this.creators.has(buffer)) this.creators.set(buffer, part);
  }

  private sourcesOf(channels: readonly Channel[]): number[] {
    return [...new Set(channels.flatMap((channel) => this.writers.get(channel) ?? []))];
  }

  /** Walks from the kernel's results back to what it loads. */
  private nodesOf(origins: readonly Origin[]): FusedNode[] {
    const loaded = new Map(origins.flatMap((origin) => [...origin.loaded]));
    const nodes: FusedNode[] = [];
    const positions = new Map<Value, number>();
    let [origin] = origins;
    const describe = (value: Value): Omit<FusedNode, "type"> => {
      const { node } = value;
      const buffer = loaded.get(value);
      const storage = buffer?.storage;
      const leaf = (role: FusedNode["role"], name: string) => ({ role, name, detail: "", origin: "", sources: [] });

      if (storage?.kind === "input") return leaf("load", this.names.inputs[storage.position].name);
      if (buffer && holdsWeights(buffer)) return leaf("weight", weightsIn(value, origin).at(0) ?? "weight");
      // With no node, it is an argument of a layer, or a loop's state.
      if (storage)
        return leaf(
          "load",
          `from ${node ? sourceOf(node, origin) || nameOfOp(node.op) : this.writerOf(buffer as PlanBuffer)}`,
        );
      if (node === undefined || node.op.kind === "loop") return leaf("literal", "trip number");
      if (node.op.kind === "extent") return leaf("literal", "positions");
      this.computed.set(origin.renaming, (this.computed.get(origin.renaming) ?? new Set<Node>()).add(node));
      return {
        role: ROLES[node.op.kind] === "layout" ? "layout" : "operation",
        name: nameOfOp(node.op),
        detail: attributesOf(node.op),
        origin: sourceOf(node, origin),
        sources: [...new Set(node.inputs.map(visit))],
      };
    };
    const visit = (value: Value): number => {
      // Each use of a literal has its own, since a shared one would draw wires across the kernel.
      const literal = uniformValue(value);
      if (literal !== undefined)
        return (
          nodes.push({
            role: "literal",
            name: abridge(literal),
            type: value.dtype,
            detail: "",
            origin: "",
            sources: [],
          }) - 1
        );
      if (!positions.has(value)) positions.set(value, nodes.push({ ...describe(value), type: this.typeOf(value) }) - 1);
      return positions.get(value) as number;
    };
    for (origin of origins) visit(origin.value);
    return nodes;
  }

  private writerOf(buffer: PlanBuffer): string {
    const part = this.parts[this.writers.get(buffer)?.at(-1) ?? -1];
    if (part?.kind === "kernel") return part.model.nodes.at(-1) ?? part.name;
    return part?.kind === "state" ? "the loop" : (part?.name ?? "memory");
  }

  private resolve(size: Size): Size {
    return sz.substitute(size, ({ key }) => this.bindings.get(key));
  }
}

/** A scatter and the border of a pad carry on from what their buffer holds. */
function updatesInPlace({ kernel, origins }: Launch): boolean {
  const isBorder = origins.some(({ value, loaded }) => value.node?.op.kind === "pad" && !loaded.has(value));
  const loadsResult = loadsUnder(rootsOf(kernel)).some(({ buffer }) => buffer === kernel.store.buffer);
  return isBorder || loadsResult || kernel.kind === "scatter";
}

/** A fraction, to the digits that float32 holds. The AST has them all. */
const abridge = (literal: Scalar): string =>
  String(typeof literal === "number" && !Number.isInteger(literal) ? Number(literal.toPrecision(7)) : literal);

function familyOf(kernel: Kernel): KernelPart["family"] {
  const has = (kind: ExprKind): boolean => expressionsOf(kernel).some((expr) => expr.kind === kind);
  if (productOf(kernel)) return "contraction";
  if (has("reduce")) return "reduction";
  if (has("position")) return "indexing";
  return kernel.kind === "scan" || kernel.store.value.operands.length > 0 ? "elementwise" : "movement";
}
