/**
 * A layer's region is scheduled once, over stand-ins for the buffers of its arguments and results. Each call then adds a
 * copy of those steps, with its own buffers and weights, so that nothing after scheduling knows of calls.
 */

import { invariant } from "../error.ts";
import type { Graph, Node, Value } from "../graph/graph.ts";
import { bodyOf, parameterPosition, type Renaming } from "../graph/layer.ts";
import type { Op } from "../graph/primitives.ts";
import * as sz from "../graph/size.ts";
import { type Kernel, mapExpressions, positionsOf } from "../kernel/kernel.ts";
import type { RegionScheduler } from "./control.ts";
import type { Launch, PlanBuffer, Step } from "./plan.ts";
import { describeBuffer } from "./repeats.ts";
import { partsOf } from "./scatter-joining.ts";
import type { Scheduler } from "./scheduler.ts";
import { denseView, type Order, type View } from "./view.ts";

/** What a region may become: it has no loop, branch or routine. */
type StraightStep = Extract<Step, { kind: "launch" | "reserve" }>;

/** A region's steps. They serve every call whose arguments and results are laid out as the stand-ins are. */
interface Template {
  readonly args: readonly View[];
  readonly results: readonly View[];
  /** For each result, the order that its writer asked for. */
  readonly orders: readonly Order[];
  readonly steps: readonly StraightStep[];
  /** The buffers that the steps write, of which each call needs its own. */
  readonly written: ReadonlySet<PlanBuffer>;
  /** The launches that check an index, and so name a source node in their errors. */
  readonly fallible: ReadonlySet<Step>;
}

/** Gives the function that schedules each call of one graph. */
export function callScheduler(s: Scheduler, scheduleRegion: RegionScheduler): (call: Node<"call">) => void {
  const calls = new CallScheduler(s, scheduleRegion);
  return (call) => calls.schedule(call);
}

class CallScheduler {
  private readonly s: Scheduler;
  private readonly scheduleRegion: RegionScheduler;
  private readonly templates: Map<Graph, Template[]> = new Map();

  constructor(s: Scheduler, scheduleRegion: RegionScheduler) {
    this.s = s;
    this.scheduleRegion = scheduleRegion;
  }

  schedule({ op, inputs: [handle, ...operands], outputs }: Node<"call">): void {
    const { s } = this;
    const body = bodyOf(handle);
    const args = operands.map((operand) => s.viewOf(operand) ?? this.materialize(operand));
    const resultsFor = ({ orders }: Template): View[] => outputs.map((output, i) => s.placeOf(output)(orders[i]));
    const known = this.templates.get(body) ?? [];
    this.templates.set(body, known);
    let template = known.find(
      (each) => areLaidOutAlike(each.args, args) && areLaidOutAlike(each.results, resultsFor(each)),
    );
    if (template === undefined) {
      template = this.record(body, args, outputs);
      known.push(template);
    }

    const results = resultsFor(template);
    const instance = new Instance(template, op, [...args, ...results]);
    for (const step of template.steps) s.emit(instance.step(step));
    for (const [i, output] of outputs.entries()) s.views.set(output, results[i]);
  }

  private materialize(value: Value): View {
    const { dtype, shape } = value;
    return this.s.write(value, (order) => denseView(this.s.allocate(dtype, sz.product(shape), false), shape, order));
  }

  private record(body: Graph, actual: readonly View[], outputs: readonly Value[]): Template {
    const { s } = this;
    // An earlier template of this region has left its places behind.
    for (const node of body.nodes) for (const value of node.outputs) s.forget(value);
    const args = actual.map(standIn);
    for (const [i, input] of body.inputs.entries()) s.views.set(input, args[i]);

    const results: View[] = [];
    const orders: Order[] = [];
    const reservations: Step[] = [];
    const place = (i: number, order: Order): View => {
      orders[i] = order;
      // Finding a place may reserve memory, which is for this call alone.
      const settle = (): void => {
        results[i] = standIn(s.placeOf(outputs[i])(order));
      };
      reservations.push(...s.block(settle));
      return results[i];
    };
    const steps = s.block(() => this.scheduleRegion(body, body.outputs, place)).filter(requireStraight);
    for (const step of reservations) s.emit(step);

    const written = steps.flatMap((step) => (step.kind === "launch" ? partsOf(step).written : step.buffer));
    const fallible = steps.filter((step) => step.kind === "launch" && positionsOf(step.kernel).length > 0);
    return { args, results, orders, steps, written: new Set(written), fallible: new Set(fallible) };
  }
}

function requireStraight(step: Step): step is StraightStep {
  invariant(step.kind === "launch" || step.kind === "reserve", `a layer has a ${step.kind} step`);
  return true;
}

/** Distinct even where the buffers are one, or are also captured, since that need not be so in the next call. */
const standIn = (view: View): View => ({ ...view, buffer: { ...view.buffer } });

const areLaidOutAlike = (these: readonly View[], those: readonly View[]): boolean =>
  these.every(({ buffer, offset, strides }, i) => {
    const other = those[i];
    const isAlike = buffer.dtype === other.buffer.dtype && describeBuffer(buffer) === describeBuffer(other.buffer);
    return isAlike && sz.same(offset, other.offset) && sz.sameShape(strides, other.strides);
  });

/** Substitutes one call's buffers, weights and names into a template's steps. */
class Instance {
  private readonly template: Template;
  private readonly call: Op<"call">;
  private readonly buffers: Map<PlanBuffer, PlanBuffer> = new Map();
  private readonly substitute = (buffer: PlanBuffer): PlanBuffer => this.buffers.get(buffer) ?? this.create(buffer);

  /** `views` are those of the call's arguments, and then of its results. */
  constructor(template: Template, call: Op<"call">, views: readonly View[]) {
    this.template = template;
    this.call = call;
    for (const [i, { buffer }] of [...template.args, ...template.results].entries()) {
      this.buffers.set(buffer, views[i].buffer);
    }
  }

  step(step: StraightStep): Step {
    return step.kind === "launch" ? this.launch(step) : { ...step, buffer: this.substitute(step.buffer) };
  }

  private launch(launch: Launch): Launch {
    const { renaming } = this.call;
    const origins = launch.origins.map(({ value, loaded }) => {
      const own = new Map<Value, PlanBuffer>();
      loaded.forEach((buffer, each) => void own.set(each, this.substitute(buffer)));
      return { value, loaded: own, renaming };
    });
    const kernel = this.template.fallible.has(launch) ? renamed(launch.kernel, renaming) : launch.kernel;
    return { ...launch, kernel, buffers: launch.buffers.map(this.substitute), origins };
  }

  private create(buffer: PlanBuffer): PlanBuffer {
    const { dtype, length, storage } = buffer;
    const define = (own: PlanBuffer): PlanBuffer => {
      this.buffers.set(buffer, own);
      return own;
    };
    if (storage.kind === "constant") {
      const position = parameterPosition(storage.data);
      if (position === undefined) return define(buffer);
      return define({ dtype, length, storage: { kind: "constant", data: this.call.weights[position] } });
    }
    if (storage.kind !== "derived") return define(this.template.written.has(buffer) ? { ...buffer } : buffer);

    // What is derived from no parameter is the same in every call.
    const isOwn = (source: PlanBuffer): boolean => source !== buffer && this.substitute(source) !== source;
    if (!storage.launches.some(({ buffers }) => buffers.some(isOwn))) return define(buffer);
    const launches: Launch[] = [];
    const own = define({ dtype, length, storage: { ...storage, launches } });
    for (const launch of storage.launches) launches.push(this.launch(launch));
    return own;
  }
}

const renamed = (kernel: Kernel, renaming: Renaming): Kernel =>
  mapExpressions(kernel, (expr) =>
    expr.kind === "position" ? { ...expr, operation: renaming.get(expr.operation) ?? expr.operation } : expr,
  );
