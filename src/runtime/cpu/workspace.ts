/** The memory of one run in flight. A device keeps one between runs, for all its programs, until the ledger wants it back. */

import { SCRATCH_BYTES, WORD_BYTES } from "../../image/frame.ts";
import { OutOfMemory } from "../out-of-memory.ts";
import type { Block, Host } from "./host.ts";
import { Words } from "./words.ts";

/** Sizes often creep up, as a cache does, so an arena that must grow grows by more than it must. */
const HEADROOM = 1.25;

/** Shorter than any block that is asked for. */
const NO_BLOCK: Block = { address: 0, length: -1, bytes: () => new Uint8Array(0), free: () => {} };

/** The blocks that grow to fit each run. */
type Part = "frame" | "arena" | "staging" | "late";

/** It has no memory before the first `fit`. */
export class Workspace {
  scratch: Block = NO_BLOCK;
  frame: Block = NO_BLOCK;
  words: Words = new Words(NO_BLOCK.bytes);
  arena: Block = NO_BLOCK;
  staging: Block = NO_BLOCK;
  late: Block = NO_BLOCK;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
  }

  get bytes(): number {
    return Math.max(0, this.arena.length + this.staging.length + this.late.length);
  }

  fit(frameWords: number, arenaBytes: number): void {
    if (this.scratch === NO_BLOCK) this.scratch = this.host.allocate(SCRATCH_BYTES);
    if (this.frame.length < frameWords * WORD_BYTES) {
      this.words = new Words(this.atLeast("frame", frameWords * WORD_BYTES).bytes);
    }
    this.atLeast("arena", arenaBytes);
  }

  /** Room for copies of a run's inputs. It is kept, since touching new pages takes several times as long as a copy. */
  stage(length: number): Block {
    return this.atLeast("staging", length);
  }

  /** Room for a late arena, in the place of the one before. It is kept for the same reason. */
  lateArena(length: number): Block {
    return this.atLeast("late", length);
  }

  free(): void {
    for (const block of [this.scratch, this.frame, this.arena, this.staging, this.late]) block.free();
  }

  /** A block that is too short is freed first, contents and all, so that the new one can take its place. */
  private atLeast(part: Part, length: number): Block {
    const old = this[part];
    if (old.length >= length) return old;
    old.free();
    this[part] = NO_BLOCK;
    const generous = Math.max(length, Math.floor(old.length * HEADROOM));
    try {
      this[part] = this.host.allocate(generous);
    } catch (error) {
      if (generous === length || !(error instanceof OutOfMemory)) throw error;
      this[part] = this.host.allocate(length);
    }
    return this[part];
  }
}
