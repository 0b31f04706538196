/** A plan on a GPU: what its runs need to know of it, and its weights. */

import { present, TensorkilnError } from "../../error.ts";
import { unsealed } from "../../graph/constant.ts";
import type { Bindings, Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { GROUPS_PER_ROW } from "../../lower/gpu/shader.ts";
import { LAUNCH } from "../../lower/gpu/status.ts";
import { bytesIn, findLifetimes, findReleases, fixedBytes, type Lifetime, layOutArena } from "../../schedule/arena.ts";
import { type Launch, type Plan, type PlanBuffer, runBuffers, type Step, setupLaunches } from "../../schedule/plan.ts";
import type { Needs } from "../ledger.ts";
import { Recent } from "../recent.ts";
import { launchesOf } from "../report.ts";
import { hasGaps, type Resident } from "../residents.ts";
import type { Stages } from "../stages.ts";
import type { Machine, Option } from "./machine.ts";
import type { Lease } from "./pool.ts";
import type { Stream } from "./stream.ts";

/** Threads count in 31 bits, and may overshoot by a workgroup or a tile. */
const MAX_COUNT = 2 ** 31 - 2 ** 16;
const MAX_GROUPS = 65535 * GROUPS_PER_ROW;
const MAX_SIZINGS = 64;

/** What a launch draws on while it is dispatched. */
export interface Surroundings {
  readonly stream: Stream;
  readonly symbols: Bindings;
  readonly clocked: boolean;
  leaseOf(buffer: PlanBuffer): Lease;
  status(): Lease;
}

export class LoadedPlan {
  readonly machine: Machine;
  readonly plan: Plan;
  /** Every buffer that a run touches. */
  readonly buffers: readonly PlanBuffer[];
  /** Those of a run, by number, and then those that make the weights. */
  readonly launches: readonly Launch[];
  readonly lifetimes: readonly Lifetime[];
  readonly fixedBytes: Size;
  /** The intermediate buffers that are dead once a step has ended. */
  readonly releases: ReadonlyMap<Step, readonly PlanBuffer[]>;
  private readonly placements: ReadonlyMap<Launch, { readonly number: number; readonly options: readonly Option[] }>;
  private weights: ReadonlyMap<PlanBuffer, Resident<Lease>> | undefined;
  private readonly sizings: Recent<Needs> = new Recent(MAX_SIZINGS);
  /** The executable, and each run in flight. */
  private holders = 1;

  constructor(machine: Machine, plan: Plan) {
    this.machine = machine;
    this.plan = plan;
    this.buffers = runBuffers(plan);
    this.launches = [...launchesOf(plan), ...setupLaunches(this.buffers)];
    this.lifetimes = findLifetimes(plan);
    this.fixedBytes = fixedBytes(plan);
    this.releases = findReleases(plan, this.lifetimes);
    this.placements = new Map(
      this.launches.map((launch, number) => [launch, { number, options: machine.optionsFor(launch) }]),
    );
    machine.programOpened();
  }

  hold(): void {
    this.holders++;
  }

  release(): void {
    if (--this.holders > 0) return;
    this.replaceWeights(undefined);
    this.machine.programClosed();
  }

  needs(bindings: Bindings): Needs {
    const key = [...bindings.values()].join();
    const known = this.sizings.get(key);
    if (known) return known;
    const arena = layOutArena(this.lifetimes, bindings).bytes;
    const ends = this.buffers.filter(({ storage }) => storage.kind === "input" || storage.kind === "output");
    const ownBytes = ends.reduce((total, buffer) => total + bytesIn(buffer, bindings), arena);
    return this.sizings.add(key, { bytes: arena + sz.evaluate(this.fixedBytes, bindings), ownBytes });
  }

  /** Uploads the constants that a run reads, and makes its derived buffers, the first time. */
  *loadWeights(around: Surroundings): Stages<ReadonlyMap<PlanBuffer, Resident<Lease>>> {
    if (this.weights) return this.weights;
    const { residents } = this.machine;
    const weights = yield* residents.hold(this.buffers, (buffer, held) => this.make(buffer, held, around));
    this.replaceWeights(weights);
    return weights;
  }

  dispatch(launch: Launch, { stream, symbols, clocked, leaseOf, status }: Surroundings): void {
    if (sz.evaluate(launch.kernel.provided ?? 1, symbols) <= 0) return;
    const { number, options } = present(this.placements.get(launch), "launch");
    const evaluate = (size: Size): number =>
      sz.evaluateWith(size, ({ key }) => (key === LAUNCH ? number : (symbols.get(key) ?? 0)));
    const suits = ({ grid: { margin } }: Option): boolean => margin === undefined || evaluate(margin) >= 0;
    const option = present(options.find(suits), "grid");
    const groups = evaluate(option.grid.groups);
    if (groups <= 0) return;
    const longest = Math.max(...option.grid.counts.map(evaluate));
    if (longest > MAX_COUNT || groups > MAX_GROUPS) {
      throw new TensorkilnError("limit", `a loop of ${Math.max(longest, groups)} steps is too long for a GPU`);
    }
    const shader = option.shader(clocked);
    stream.dispatch(number, shader, launch.buffers.map(leaseOf), shader.usesStatus ? status() : undefined, {
      parameters: shader.parameters.map((size) => evaluate(size) | 0),
      groups: [Math.min(groups, GROUPS_PER_ROW), Math.ceil(groups / GROUPS_PER_ROW)],
    });
  }

  /** Two runs may load them at once, and then both hold the same buffers. */
  private replaceWeights(weights: LoadedPlan["weights"]): void {
    for (const weight of this.weights?.values() ?? []) weight.release();
    this.weights = weights;
  }

  private make(buffer: PlanBuffer, sources: ReadonlyMap<PlanBuffer, Resident<Lease>>, around: Surroundings): Lease {
    const { storage } = buffer;
    const { stream } = around;
    const lease = this.machine.pool.take(bytesIn(buffer, new Map()), stream.flush);
    try {
      if (storage.kind === "constant") stream.write(lease, unsealed(storage.data).bytes);
      if (storage.kind !== "derived") return lease;
      if (hasGaps(buffer, storage.launches)) stream.clear(lease);
      const leaseOf = (each: PlanBuffer): Lease => sources.get(each)?.block ?? lease;
      for (const launch of storage.launches) this.dispatch(launch, { ...around, clocked: false, leaseOf });
      // Other programs may use it from now on.
      stream.flush();
      return lease;
    } catch (error) {
      lease.free();
      throw error;
    }
  }
}
