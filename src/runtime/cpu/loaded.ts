/** A plan whose code and weights are in a device's memory. */

import { present } from "../../error.ts";
import { unsealed } from "../../graph/constant.ts";
import type { TensorData } from "../../graph/data.ts";
import { MAX_SYMBOL, overLimit } from "../../graph/limits.ts";
import { type Reclaimable, reclaimableOf } from "../../graph/reclaimable.ts";
import type { Bindings, Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { FRAME, Status, THREADS, WORD_BYTES } from "../../lower/cpu/frame.ts";
import type { LoweredPlan } from "../../lower/cpu/plan.ts";
import { MIN_PARALLEL_COST } from "../../lower/cpu/pool.ts";
import {
  type ArenaLayout,
  bytesIn,
  findLifetimes,
  fixedBytes,
  type Lifetime,
  layOutArena,
} from "../../schedule/arena.ts";
import { findLateArenas, type LateArena } from "../../schedule/late-arenas.ts";
import { type Plan, type PlanBuffer, runBuffers } from "../../schedule/plan.ts";
import type { Needs } from "../ledger.ts";
import { hasGaps, type Resident } from "../residents.ts";
import type { Stages } from "../stages.ts";
import type { Block, Code } from "./host.ts";
import type { Machine } from "./machine.ts";
import { standIn } from "./unpack.ts";
import { Words } from "./words.ts";
import type { Workspace } from "./workspace.ts";

/** What depends on a call's sizes. */
export interface Sizing extends Needs {
  readonly arena: ArenaLayout;
  /** Whether any kernel is large enough to share among threads. */
  readonly parallel: boolean;
  /** How long the last asynchronous run of these sizes took. */
  milliseconds: number;
}

/** The most that a word holds on every target. */
export const FULL_TANK: number = 2 ** 31 - 1;
export const NO_ARENA: ArenaLayout = { bytes: 0, offsets: [] };
const MAX_SIZINGS = 64;

export class LoadedPlan {
  readonly machine: Machine;
  readonly plan: Plan;
  readonly lowered: Omit<LoweredPlan, "module">;
  readonly code: Code;
  readonly lifetimes: readonly Lifetime[];
  /** The inputs and the outputs, which each run has blocks of its own for. */
  readonly ends: readonly PlanBuffer[];
  private readonly buffers: readonly PlanBuffer[];
  private readonly fixedBytes: Size;
  private readonly table: Block;
  /** The words of a frame that are the same in every run. A warm call then touches nothing for each weight. */
  private readonly template: Words;
  /** The compactor's `moves` when the template's addresses were written. */
  private addressedAt: number | undefined;
  /** Beside the lifetimes: each buffer's word in the frame. */
  private readonly arenaWords: Uint32Array;
  private lateArenas: ReadonlyMap<PlanBuffer, LateArena> | undefined;
  private weights: ReadonlyMap<PlanBuffer, Resident<Block>> | undefined;
  private readonly sizings: Map<string, Sizing> = new Map();

  /** `id` is the one that the plan was lowered with. */
  constructor(machine: Machine, plan: Plan, { module, ...lowered }: LoweredPlan, id: number) {
    this.machine = machine;
    this.plan = plan;
    this.lowered = lowered;
    this.table = machine.host.allocate(lowered.table.length);
    this.code = machine.host.load(module, id);
    this.table.bytes().set(lowered.table);
    this.lifetimes = findLifetimes(plan);
    this.arenaWords = Uint32Array.from(this.lifetimes, ({ buffer }) => lowered.layout.buffer(buffer));
    this.buffers = runBuffers(plan);
    this.ends = this.buffers.filter(({ storage }) => storage.kind === "input" || storage.kind === "output");
    this.fixedBytes = fixedBytes(plan);
    const template = new Uint8Array(lowered.layout.words * WORD_BYTES);
    this.template = new Words(() => template);
    this.writeAddresses();
    // Runs read these where they are.
    for (const buffer of this.buffers) originalOf(buffer)?.pin();
    machine.programOpened();
  }

  free(): void {
    for (const weight of this.weights?.values() ?? []) weight.release();
    this.table.free();
    this.code.free();
    this.machine.programClosed();
  }

  sizing(bindings: Bindings): Sizing {
    const key = [...bindings.values()].join();
    let sizing = this.sizings.get(key);
    if (!sizing) {
      // A size that depends on data comes out as NaN, for which every comparison fails.
      const bound = ({ key }: sz.Variable): number => bindings.get(key) ?? (key === THREADS ? 1 : Number.NaN);
      const known = (size: Size): number => sz.evaluateWith(size, bound);
      const { counts, costs } = this.lowered;
      const excess = counts.map(known).find((count) => count > MAX_SYMBOL);
      if (excess) throw overLimit(`a kernel has a loop of ${excess} steps`, MAX_SYMBOL);
      const parallel = !costs.every((cost) => known(cost) < MIN_PARALLEL_COST);
      const arena = layOutArena(this.lifetimes, bindings);
      const ownBytes = this.ends.reduce((total, buffer) => total + bytesIn(buffer, bindings), arena.bytes);
      sizing = { arena, bytes: arena.bytes + known(this.fixedBytes), ownBytes, parallel, milliseconds: 0 };
      if (this.sizings.size === MAX_SIZINGS) this.sizings.delete(this.sizings.keys().next().value as string);
      this.sizings.set(key, sizing);
    }
    return sizing;
  }

  /** Points a workspace's frame at the first step, and at the weights and the arena's buffers. */
  startFrame(workspace: Workspace, { bytes, offsets }: ArenaLayout, threads: number): void {
    const { layout, argumentWords } = this.lowered;
    workspace.fit(layout.words + argumentWords, bytes);
    const { words, frame, scratch, arena } = workspace;
    if (this.addressedAt !== this.machine.host.compactor?.moves) this.writeAddresses();
    words.halves.set(this.template.halves);
    words.set(FRAME.threads, threads);
    words.set(FRAME.scratch, scratch.address);
    words.set(FRAME.arguments, frame.address + layout.words * WORD_BYTES);
    for (let i = 0; i < offsets.length; i++) words.set(this.arenaWords[i], arena.address + offsets[i]);
  }

  lateArenaOf(buffer: PlanBuffer): LateArena | undefined {
    this.lateArenas ??= findLateArenas(this.plan);
    return this.lateArenas.get(buffer);
  }

  get hasWeights(): boolean {
    return this.weights !== undefined;
  }

  /** Brings in the constants that a run reads, and makes its derived buffers. */
  *loadWeights(threads: number): Stages {
    const workspace = this.machine.takeWorkspace();
    try {
      const weights = yield* this.machine.residents.hold(this.buffers, (buffer, held) =>
        this.make(buffer, held, workspace, threads),
      );
      // Another run may have loaded them during a pause. Both hold the same blocks.
      for (const weight of this.weights?.values() ?? []) weight.release();
      this.weights = weights;
      this.writeAddresses();
    } finally {
      this.machine.returnWorkspace(workspace);
    }
  }

  /** Starts helpers if they are worth it, and gives how many threads a run has. */
  recruit({ parallel }: Sizing, threads: number): number {
    return parallel && threads > 1 ? this.code.recruit(threads) : 1;
  }

  private writeAddresses(): void {
    const { template, lowered, machine } = this;
    template.set(FRAME.pool, machine.host.pool);
    template.set(FRAME.table, this.table.address);
    for (const [buffer, { block }] of this.weights ?? []) template.set(lowered.layout.buffer(buffer), block.address);
    this.addressedAt = machine.host.compactor?.moves;
  }

  private make(
    buffer: PlanBuffer,
    sources: ReadonlyMap<PlanBuffer, Resident<Block>>,
    workspace: Workspace,
    threads: number,
  ): Block {
    const { host } = this.machine;
    const { storage } = buffer;
    if (storage.kind !== "derived") {
      return host.borrow(originalOf(buffer)?.lend() ?? (storage as { data: TensorData }).data.bytes);
    }
    // A source that was borrowed earlier may have been dropped since, for another buffer that is packed from it.
    const originals = storage.launches.flatMap(({ buffers }) => buffers.map(originalOf));
    for (const original of originals) original?.lend();
    const { layout, setup, argumentWords } = this.lowered;
    // Nothing may fail between finding the block and handing it over.
    workspace.fit(layout.words + argumentWords, 0);
    const block = host.allocate(bytesIn(buffer, new Map()));
    if (hasGaps(buffer, storage.launches)) block.bytes().fill(0);
    for (const launch of storage.launches) {
      this.startFrame(workspace, NO_ARENA, threads);
      const { words, frame } = workspace;
      for (const each of launch.buffers) words.set(layout.buffer(each), (sources.get(each)?.block ?? block).address);
      words.set(FRAME.step, present(setup.get(launch), "setup step"));
      do words.set(FRAME.fuel, FULL_TANK);
      while (this.code.enter(frame.address) === Status.OutOfFuel);
    }
    const original = storage.isReversible ? originals.find((each) => each?.canGiveUp) : undefined;
    if (!original || !host.discard) return block;
    host.discard(original.place);
    return standIn(block, original, storage.launches);
  }
}

const originalOf = ({ storage }: PlanBuffer): Reclaimable | undefined =>
  storage.kind === "constant" ? reclaimableOf(unsealed(storage.data)) : undefined;
