/** An image on a GPU: what its runs need to know of it, and its weights. */

import { present, TensorkilnError } from "../../error.ts";
import type { Bindings, Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { bytesIn, findReleases, layOutArena } from "../../image/arena.ts";
import type { GpuImage, ImageLaunch } from "../../image/image.ts";
import type { PlanBuffer, Step } from "../../image/plan.ts";
import { FIRST_GROUP, GROUPS_PER_ROW, LAUNCH } from "../../image/status.ts";
import type { Stages } from "../../stages.ts";
import type { Needs } from "../ledger.ts";
import { Recent } from "../recent.ts";
import type { HostWeight } from "../weight.ts";
import { type Filler, hasGaps, type Resident } from "../weight-cache.ts";
import type { Machine } from "./machine.ts";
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

export class LoadedImage {
  readonly machine: Machine;
  readonly image: GpuImage;
  /** The intermediate buffers that are dead once a step has ended. */
  readonly releases: ReadonlyMap<Step, readonly PlanBuffer[]>;
  private readonly hostWeights: readonly HostWeight[];
  private readonly numbers: ReadonlyMap<ImageLaunch, number>;
  private weights: ReadonlyMap<PlanBuffer, Resident<Lease>> | undefined;
  private readonly sizings: Recent<Needs> = new Recent(MAX_SIZINGS);
  /** The executable, and each run in flight. */
  private holders = 1;

  constructor(machine: Machine, image: GpuImage, hostWeights: readonly HostWeight[]) {
    this.machine = machine;
    this.image = image;
    this.hostWeights = hostWeights;
    this.releases = findReleases(image.plan, image.lifetimes);
    this.numbers = new Map(image.launches.map((launch, number) => [launch, number]));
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
    const arena = layOutArena(this.image.lifetimes, bindings).bytes;
    const ends = this.image.buffers.filter(({ storage }) => storage.kind === "input" || storage.kind === "output");
    const ownBytes = ends.reduce((total, buffer) => total + bytesIn(buffer, bindings), arena);
    return this.sizings.add(key, { bytes: arena + sz.evaluate(this.image.fixedBytes, bindings), ownBytes });
  }

  /** Uploads the constants that a run reads, and makes its derived buffers, the first time. */
  *loadWeights(around: Surroundings): Stages<ReadonlyMap<PlanBuffer, Resident<Lease>>> {
    if (this.weights) return this.weights;
    const { weightCache } = this.machine;
    const weights = yield* weightCache.hold(this.image.buffers, this.hostWeights, this.filler(around));
    this.replaceWeights(weights);
    return weights;
  }

  dispatch(launch: ImageLaunch, { stream, symbols, leaseOf, status }: Surroundings): void {
    const number = present(this.numbers.get(launch), "launch");
    const { provided, work, grids } = this.image.kernels[number];
    if (sz.evaluate(provided, symbols) <= 0) return;
    let first = 0;
    const evaluate = (size: Size): number =>
      sz.evaluateWith(size, ({ key }) =>
        key === LAUNCH ? number : key === FIRST_GROUP ? first : (symbols.get(key) ?? 0),
      );
    const grid = present(
      grids.find(({ margin }) => margin === undefined || evaluate(margin) >= 0),
      "grid",
    );
    const groups = evaluate(grid.groups);
    if (groups <= 0) return;
    const longest = Math.max(...grid.counts.map(evaluate));
    if (longest > MAX_COUNT || groups > MAX_GROUPS) {
      throw new TensorkilnError("limit", `a loop of ${Math.max(longest, groups)} steps is too long for a GPU`);
    }
    const shader = this.machine.shaderFor(grid);
    const groupWork = evaluate(work) / groups;
    // Only the launch's last row may have workgroups to spare, so a piece is one row or whole ones.
    const fitting = Math.max(1, Math.floor(this.machine.gpu.submissionWork / groupWork));
    const piece = fitting >= groups ? groups : fitting - (fitting > GROUPS_PER_ROW ? fitting % GROUPS_PER_ROW : 0);
    for (; first < groups; first += piece) {
      const count = Math.min(piece, groups - first);
      const parameters = grid.parameters.map((size) => evaluate(size) | 0);
      const rows = [Math.min(count, GROUPS_PER_ROW), Math.ceil(count / GROUPS_PER_ROW)] as const;
      stream.dispatch(
        number,
        shader,
        launch.buffers.map(leaseOf),
        grid.usesStatus ? status() : undefined,
        { parameters, groups: rows },
        count * groupWork,
      );
    }
  }

  /** Two runs may load them at once, and then both hold the same buffers. */
  private replaceWeights(weights: LoadedImage["weights"]): void {
    for (const weight of this.weights?.values() ?? []) weight.release();
    this.weights = weights;
  }

  /** Commands are only queued here, so nothing takes long enough to pause for. */
  private filler(around: Surroundings): Filler<Lease> {
    const { stream } = around;
    const filled = (bytes: number, fill: (lease: Lease) => void): Lease => {
      const lease = this.machine.pool.take(bytes, stream.flush);
      try {
        fill(lease);
        // Other programs may use it from now on.
        stream.flush();
        return lease;
      } catch (error) {
        lease.free();
        throw error;
      }
    };
    return {
      constant: (weight) =>
        withNoPause(() => filled(weight.place.length, (lease) => stream.write(lease, weight.pin().bytes))),
      derived: (buffer, launches, blockOf) =>
        withNoPause(() =>
          filled(bytesIn(buffer, new Map()), (lease) => {
            if (hasGaps(buffer, launches)) stream.clear(lease);
            const leaseOf = (each: PlanBuffer): Lease => (each === buffer ? lease : blockOf(each));
            for (const launch of launches) this.dispatch(launch, { ...around, leaseOf });
          }),
        ),
    };
  }
}

function* withNoPause<Result>(work: () => Result): Stages<Result> {
  yield* [];
  return work();
}
