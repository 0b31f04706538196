/** An image whose code and weights are in a device's memory. */

import { present } from "../../error.ts";
import { MAX_SYMBOL, overLimit } from "../../graph/limits.ts";
import type { Bindings, Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type ArenaLayout, bytesIn, layOutArena } from "../../image/arena.ts";
import { FRAME, THREADS, WORD_BYTES } from "../../image/frame.ts";
import type { CpuImage } from "../../image/image.ts";
import { findLateArenas, type LateArena } from "../../image/late-arenas.ts";
import type { PlanBuffer } from "../../image/plan.ts";
import { MIN_PARALLEL_COST } from "../../image/thread-pool.ts";
import type { Stages } from "../../stages.ts";
import type { Needs } from "../ledger.ts";
import type { HostWeight } from "../weight.ts";
import type { Resident } from "../weight-cache.ts";
import type { Block, Code } from "./host.ts";
import type { Machine } from "./machine.ts";
import { Packer } from "./packing.ts";
import { Words } from "./words.ts";
import type { Workspace } from "./workspace.ts";

/** What depends on a call's sizes. */
export interface Sizing extends Needs {
  readonly arena: ArenaLayout;
  /** Whether any kernel is large enough to share among threads. */
  readonly parallel: boolean;
  /** The estimated work of all its kernels. */
  readonly cost: number;
  /** How long the last asynchronous run of these sizes took. Until there is one, a guess from the sizes before. */
  milliseconds: number;
}

/** The most that a word holds on every target. */
export const FULL_TANK: number = 2 ** 31 - 1;
const MAX_SIZINGS = 64;

export class LoadedImage {
  readonly machine: Machine;
  readonly image: CpuImage;
  readonly hostWeights: readonly HostWeight[];
  readonly code: Code;
  /** The inputs and the outputs, which each run has blocks of its own for. */
  readonly ends: readonly PlanBuffer[];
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

  constructor(machine: Machine, image: CpuImage, hostWeights: readonly HostWeight[]) {
    this.machine = machine;
    this.image = image;
    this.hostWeights = hostWeights;
    this.table = machine.host.allocate(image.table.length);
    this.code = machine.host.load(image);
    this.table.bytes().set(image.table);
    this.arenaWords = Uint32Array.from(image.lifetimes, ({ buffer }) => this.wordOf(buffer));
    this.ends = image.buffers.filter(({ storage }) => storage.kind === "input" || storage.kind === "output");
    const template = new Uint8Array(image.frame.words * WORD_BYTES);
    this.template = new Words(() => template);
    this.template.set(FRAME.module, this.code.module);
    this.writeAddresses();
    machine.programOpened();
  }

  /** The word of the frame that holds a buffer's address. The next holds how many elements fit there. */
  wordOf(buffer: PlanBuffer): number {
    return present(this.image.frame.buffers.get(buffer), "word for a buffer");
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
      const { counts, costs, lifetimes, fixedBytes } = this.image;
      const excess = counts.map(known).find((count) => count > MAX_SYMBOL);
      if (excess) throw overLimit(`a kernel has a loop of ${excess} steps`, MAX_SYMBOL);
      const kernelCosts = costs.map(known);
      const parallel = !kernelCosts.every((cost) => cost < MIN_PARALLEL_COST);
      const arena = layOutArena(lifetimes, bindings);
      const ownBytes = this.ends.reduce((total, buffer) => total + bytesIn(buffer, bindings), arena.bytes);
      const cost = kernelCosts.reduce((total, each) => total + each, 0);
      const before = [...this.sizings.values()].at(-1);
      const milliseconds = (before && (before.milliseconds * cost) / before.cost) || 0;
      sizing = { arena, bytes: arena.bytes + known(fixedBytes), ownBytes, parallel, cost, milliseconds };
      if (this.sizings.size === MAX_SIZINGS) this.sizings.delete(this.sizings.keys().next().value as string);
      this.sizings.set(key, sizing);
    }
    return sizing;
  }

  /** Points a workspace's frame at the first step, and at the weights and the arena's buffers. */
  startFrame(workspace: Workspace, { bytes, offsets }: ArenaLayout, threads: number): void {
    const layout = this.image.frame;
    workspace.fit(layout.words + layout.argumentWords, bytes);
    const { words, frame, scratch, arena } = workspace;
    if (this.addressedAt !== this.machine.host.compactor?.moves) this.writeAddresses();
    words.halves.set(this.template.halves);
    words.set(FRAME.threads, threads);
    words.set(FRAME.scratch, scratch.address);
    words.set(FRAME.arguments, frame.address + layout.words * WORD_BYTES);
    for (let i = 0; i < offsets.length; i++) words.set(this.arenaWords[i], arena.address + offsets[i]);
  }

  lateArenaOf(buffer: PlanBuffer): LateArena | undefined {
    this.lateArenas ??= findLateArenas(this.image.plan);
    return this.lateArenas.get(buffer);
  }

  get hasWeights(): boolean {
    return this.weights !== undefined;
  }

  /** Brings in the constants that a run reads, and makes its derived buffers. */
  *loadWeights(threads: number): Stages {
    const { host, weightCache } = this.machine;
    const expect = (lacking: readonly PlanBuffer[]): void => {
      const derived = threads > 1 ? lacking.filter(({ storage }) => storage.kind === "derived") : [];
      host.expect?.(derived.reduce((total, buffer) => total + bytesIn(buffer, new Map()), 0));
    };
    const workspace = this.machine.takeWorkspace();
    try {
      const packer = new Packer(this, workspace, threads);
      const weights = yield* weightCache.hold(this.image.buffers, this.hostWeights, packer, expect);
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
    const { template, machine } = this;
    template.set(FRAME.pool, machine.host.pool);
    template.set(FRAME.table, this.table.address);
    for (const [buffer, { block }] of this.weights ?? []) template.set(this.wordOf(buffer), block.address);
    this.addressedAt = machine.host.compactor?.moves;
  }
}
