/** What the programs on one CPU device share. */

import { coreCount, memoryCeiling } from "#host/runtime/resources";
import { KEPT_BYTES, Ledger, type SpareMemory } from "../ledger.ts";
import type { Pacer } from "../pacing/pacer.ts";
import { RunQueue } from "../pacing/run-queue.ts";
import { WeightCache } from "../weight-cache.ts";
import type { Block, Host } from "./host.ts";
import { Mirrors } from "./mirrors.ts";
import { Workspace } from "./workspace.ts";

/** Spare memory is kept up to this many times what recent runs have needed, since buffers grow by more than they must. */
const MAX_SPARE_RATIO = 3;

export class Machine implements SpareMemory {
  readonly host: Host;
  readonly weightCache: WeightCache<Block> = new WeightCache();
  readonly mirrors: Mirrors = new Mirrors();
  readonly pacer: Pacer;
  readonly queue: RunQueue;
  readonly ledger: Ledger;
  readonly cores: number = coreCount();
  private spare: Workspace | undefined;
  private workspacesInUse = 0;
  /** The argument of a `trim` that found a workspace in use. It is done again when the next comes back. */
  private pendingTrim: number | undefined;
  private programs = 0;

  constructor(host: Host, pacer: Pacer) {
    this.host = host;
    this.pacer = pacer;
    this.queue = new RunQueue(pacer.clock, host.hurry);
    this.ledger = new Ledger(this, Math.min(host.capacity ?? Infinity, memoryCeiling()), pacer.clock);
  }

  takeWorkspace(): Workspace {
    const workspace = this.spare ?? new Workspace(this.host);
    this.spare = undefined;
    this.workspacesInUse++;
    return workspace;
  }

  returnWorkspace(workspace: Workspace): void {
    this.spare?.free();
    this.spare = workspace;
    this.workspacesInUse--;
    if (this.pendingTrim !== undefined) this.trim(this.pendingTrim);
    this.pendingTrim = undefined;
  }

  get spareBytes(): number {
    return (this.spare?.bytes ?? 0) + this.mirrors.bytes + (this.host.compactor?.spareBytes ?? 0);
  }

  trim(recentBytes: number): void {
    this.pendingTrim = this.workspacesInUse > 0 ? recentBytes : undefined;
    if (this.spareBytes <= KEPT_BYTES + MAX_SPARE_RATIO * recentBytes) return;
    this.freeSpare();
    if (this.host.compactor?.spareBytes) this.compact();
  }

  /** Makes as much room as can be made, for a run that has found too little. */
  reclaim(): void {
    this.freeSpare();
    if (this.host.compactor?.isFragmented) this.compact();
  }

  programOpened(): void {
    this.programs++;
  }

  programClosed(): void {
    if (--this.programs === 0) this.freeSpare();
    this.trim(0);
  }

  freeSpare(): void {
    this.mirrors.free();
    this.spare?.free();
    this.spare = undefined;
  }

  /** A workspace's frame holds addresses, so no block may move while there is one. */
  private compact(): void {
    if (this.workspacesInUse === 0) this.host.compactor?.compact();
  }
}
