/** What the programs on one CPU device share. */

import { Residents } from "../residents.ts";
import type { Block, Host } from "./host.ts";
import { Workspace } from "./workspace.ts";

export class Machine {
  readonly host: Host;
  readonly residents: Residents<Block> = new Residents();
  private spare: Workspace | undefined;
  private programs = 0;
  /** The asynchronous runs that have not ended, and the end of the last. */
  private waiting = 0;
  private lastTurn: Promise<void> = Promise.resolve();

  constructor(host: Host) {
    this.host = host;
  }

  takeWorkspace(): Workspace {
    const workspace = this.spare ?? new Workspace(this.host);
    this.spare = undefined;
    return workspace;
  }

  returnWorkspace(workspace: Workspace): void {
    this.spare?.free();
    this.spare = workspace;
  }

  programOpened(): void {
    this.programs++;
  }

  programClosed(): void {
    if (--this.programs > 0) return;
    this.spare?.free();
    this.spare = undefined;
  }

  get isIdle(): boolean {
    return this.waiting === 0;
  }

  /** Runs take turns, since each can use every thread. One that is aborted while it waits leaves the queue. */
  inTurn<T>(run: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    const earlier = this.lastTurn;
    const started = this.waiting++ === 0 ? run() : unlessAborted(earlier, signal).then(run);
    const result = started.finally(() => this.waiting--);
    this.lastTurn = result.then(
      () => earlier,
      () => earlier,
    );
    return result;
  }
}

function unlessAborted(turn: Promise<void>, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    turn.then(resolve).finally(() => signal?.removeEventListener("abort", abort));
  });
}
