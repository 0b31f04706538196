/** The state of scheduling: where each value is, and the steps so far. It turns "write this there" into a launch. */

import { present } from "../error.ts";
import type { DType } from "../graph/dtype.ts";
import { type Graph, producer, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import {
  type Axis,
  type ContractionKernel,
  type Kernel,
  type KernelOf,
  loadsUnder,
  type Store,
  signatureOf,
} from "../kernel/kernel.ts";
import { printKernel } from "../kernel/print.ts";
import { byStride, dominant } from "../kernel/strides.ts";
import { type Attention, findAttention } from "./attention.ts";
import { chooseStored } from "./fusion.ts";
import { Inliner, type Settled } from "./inline.ts";
import { limitOperands } from "./operand-limit.ts";
import type { Launch, Origin, PlanBuffer, Step, Storage } from "./plan.ts";
import { findTraits, type Traits } from "./traits.ts";
import { type Destination, denseView, type Order, offsetIn, type View } from "./view.ts";

export type UntiledKernel = KernelOf<"map" | "scan" | "scatter">;

/** What differs between kinds of processor. */
export interface Strategy {
  /** The most buffers that one kernel may read, if there is a limit. */
  readonly maxOperands?: number;
  /** Whether to run it as one attention kernel. Otherwise it is two contractions. */
  fusesAttention(attention: Attention): boolean;
  launchAttention(s: Scheduler, kernel: KernelOf<"attention">, attention: Attention): void;
  launch(s: Scheduler, kernel: UntiledKernel): void;
  /** `trial` has a row-major result. `place` gives the real kernel, once, laid out in the order of `nest` if it can be. */
  launchContraction(s: Scheduler, trial: ContractionKernel, place: (nest: readonly Axis[]) => ContractionKernel): void;
  /** Improves the finished plan's steps. */
  polish?(steps: readonly Step[]): Step[];
}

export class Scheduler implements Settled {
  readonly traits: ReadonlyMap<Value, Traits>;
  readonly views: Map<Value, View> = new Map();
  readonly trips: Map<Value, Size> = new Map();
  readonly rows: Map<Value, readonly [Value, Size]> = new Map();
  /** Where a value must end up anyway, so that it can be made there. */
  readonly destinations: Map<Value, Destination> = new Map();
  /** The symbols that get their values during a run. */
  readonly runSymbols: Set<string> = new Set();
  /** What the next launch into each buffer computes. */
  readonly origins: Map<PlanBuffer, Origin> = new Map();
  /** The values that are computed as attention in one piece. */
  private readonly attentions: Map<Value, Attention> = new Map();
  /** Where `emit` appends. */
  private steps: Step[] = [];
  private readonly strategy: Strategy;
  private symbolCount = 0;

  constructor(graph: Graph, strategy: Strategy) {
    this.traits = findTraits(graph);
    this.strategy = strategy;
  }

  /** The values that are stored in memory. Every other is computed inside the kernels that use it. */
  chooseStored(graph: Graph): ReadonlySet<Value> {
    const { traits, strategy } = this;
    const { maxOperands } = strategy;
    const attentions = findAttention(traits).filter((attention) => strategy.fusesAttention(attention));
    const stored = chooseStored(graph, traits, attentions);
    const fitsOneKernel = maxOperands === undefined ? undefined : limitOperands(graph, stored, maxOperands);
    for (const attention of attentions) {
      const { result, scores, scoring, weighted, inside } = attention;
      // Its kernel takes over from that of the scores, which must so be the one with the product of queries and keys.
      if (!stored.has(scores) || scoring.some((x) => stored.has(x))) continue;
      if (fitsOneKernel && !fitsOneKernel([scores, weighted.inputs[1]])) continue;
      for (const part of inside) stored.delete(part);
      stored.add(result);
      this.attentions.set(result, attention);
    }
    return stored;
  }

  viewOf(value: Value): View | undefined {
    const data = producer(value, "constant")?.op.data;
    if (data && !this.views.has(value)) this.views.set(value, this.dense(value, { kind: "constant", data }));
    return this.views.get(value);
  }

  symbolOf(value: Value): Size | undefined {
    return this.trips.get(value);
  }

  rowOf(value: Value): readonly [Value, Size] | undefined {
    return this.rows.get(value);
  }

  isFixed(value: Value): boolean {
    return present(this.traits.get(value), "traits").fixed;
  }

  dependsOnData(sizes: readonly Size[]): boolean {
    return sizes.flatMap(sz.namesOf).some((name) => this.runSymbols.has(name));
  }

  newSymbol(role: string): sz.Polynomial {
    const symbol = sz.symbol(`${role}$${this.symbolCount++}`);
    this.runSymbols.add(symbol.key);
    return symbol;
  }

  emit(step: Step): void {
    this.steps.push(step);
  }

  /** The steps that `build` emits. */
  block(build: () => void): Step[] {
    const [enclosing, steps] = [this.steps, []];
    this.steps = steps;
    build();
    this.steps = enclosing;
    return steps;
  }

  /** A new buffer for a whole tensor, row-major. */
  dense({ dtype, shape }: Pick<Value, "dtype" | "shape">, storage: Storage): View {
    return denseView({ dtype, length: sz.product(shape), storage }, shape);
  }

  allocate(dtype: DType, length: Size, fixed: boolean): PlanBuffer {
    if (fixed) return { dtype, length, storage: { kind: "derived", launches: [] } };
    if (!this.dependsOnData([length])) return { dtype, length, storage: { kind: "arena" } };
    const buffer: PlanBuffer = { dtype, length, storage: { kind: "growing" } };
    this.emit({ kind: "reserve", buffer, length, keep: false });
    return buffer;
  }

  /** The place of a stored value. It is settled when it is first asked for. */
  placeOf(value: Value): Destination {
    const place = this.destinations.get(value) ?? this.newPlace(value);
    this.destinations.set(value, place);
    return place;
  }

  /** Lets a value be scheduled afresh. */
  forget(value: Value): void {
    this.views.delete(value);
    this.destinations.delete(value);
  }

  private newPlace(value: Value): Destination {
    let view: View | undefined;
    return (order) => {
      view ??= denseView(this.allocate(value.dtype, sz.product(value.shape), this.isFixed(value)), value.shape, order);
      return view;
    };
  }

  /** Computes a value into a destination, in one kernel, unless it is there already. */
  write(value: Value, destination: Destination): View {
    const inliner = new Inliner(this);
    const { axes, indices } = inliner.variables.over(value.shape, "i");
    const attention = this.views.has(value) ? undefined : this.attentions.get(value);
    const attended = attention && inliner.attend(attention, indices);
    const element = attended?.value ?? inliner.element(value, indices);
    const { product, loaded } = inliner;
    /** The tensor's axes, in the order of the kernel's. A split axis goes where its innermost part does. */
    const orderOf = (nest: readonly Axis[]): Order => {
      const place = (index: Size): number =>
        nest.findLastIndex(({ name, whole }) => (whole ?? name) === sz.nameOf(index));
      return [...indices.keys()].sort((a, b) => place(indices[a]) - place(indices[b]));
    };
    const storeIn = (view: View): Store => {
      this.origins.set(view.buffer, { value, loaded });
      return { buffer: view.buffer, offset: offsetIn(view, indices), value: element };
    };

    if (product && attended) {
      const view = destination(orderOf(axes));
      const { keys, score } = attended;
      const kernel = {
        kind: "attention",
        axes,
        store: storeIn(view),
        keys,
        product,
        score,
        guard: attention.guard,
      } as const;
      this.strategy.launchAttention(this, kernel, attention);
      return view;
    }
    if (product) {
      const into = (view: View): ContractionKernel => ({
        kind: "contraction",
        axes,
        store: storeIn(view),
        product,
        tiling: undefined,
      });
      const trial = into(this.dense(value, { kind: "arena" }));
      let placed: View | undefined;
      this.strategy.launchContraction(this, trial, (nest) => {
        placed = destination(orderOf(nest));
        return into(placed);
      });
      return present(placed, "place for a product");
    }
    // The result takes the layout of its largest operand, so a layout is carried through the graph with no transposes.
    const offsets = loadsUnder([element]).map(({ offset }) => offset);
    const view = destination(orderOf(byStride(axes, dominant(offsets, axes))));
    const isThere =
      element.kind === "load" && element.buffer === view.buffer && sz.same(element.offset, offsetIn(view, indices));
    if (!isThere) this.launch({ kind: "map", axes, store: storeIn(view) });
    return view;
  }

  /** Launches a kernel in the form that suits the processor. */
  launch(kernel: UntiledKernel): void {
    if (!isEmpty(kernel)) this.strategy.launch(this, kernel);
  }

  /** Launches a kernel as it is. */
  submit(kernel: Kernel): void {
    if (!isEmpty(kernel)) this.append(callOf(kernel));
  }

  append({ kernel, buffers, symbols, key }: KernelCall): void {
    const origin = this.origins.get(buffers[0]);
    const launch: Launch = { kind: "launch", kernel, buffers, symbols, key, origins: origin ? [origin] : [] };
    const { storage } = buffers[0];
    if (storage.kind === "derived") storage.launches.push(launch);
    else this.emit(launch);
  }
}

export type KernelCall = Omit<Launch, "kind" | "origins">;

export function callOf(kernel: Kernel): KernelCall {
  const signature = signatureOf(kernel);
  const buffers = signature.buffers as readonly PlanBuffer[];
  return { kernel, buffers, symbols: signature.symbols, key: printKernel(kernel, signature) };
}

export const isEmpty = ({ axes, provided }: Kernel): boolean =>
  provided === 0 || axes.some(({ extent }) => extent === 0);
