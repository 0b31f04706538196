/** What a CPU device needs from its platform: memory, a way to run code, and threads. */

import type { CpuImage } from "../../image/image.ts";
import type { CpuTarget } from "../../image/target.ts";

/** Memory that generated code can address. */
export interface Block {
  /** Only a `Compactor` ever changes it. */
  readonly address: number;
  readonly length: number;
  /** It is the very array that was borrowed, and no copy. */
  readonly isInPlace?: boolean;
  bytes(): Uint8Array;
  free(): void;
}

export interface Code {
  /** Names it to the pool's helpers. */
  readonly module: number;
  /** Runs the plan from where its frame stands, and gives the `Status`. */
  enter(frame: number): number;
  /** The same on another thread, for a slice of time in which the frame's fuel is given again whenever it runs out. */
  readonly enterElsewhere?: (frame: number) => Promise<number>;
  /** Starts helpers for this code, and gives how many threads there are with the driver. */
  recruit(threads: number): number;
  free(): void;
}

/** For a host that can give memory back only by moving its blocks. */
export interface Compactor {
  /** What compacting would give back, or 0 if that is not worth its cost. */
  readonly spareBytes: number;
  /** Whether compacting would make room for a larger block. */
  readonly isFragmented: boolean;
  /** How often the blocks have moved. Addresses and views from before a move are stale. */
  readonly moves: number;
  /** No run may be in flight. */
  compact(): void;
}

export interface Host {
  readonly name: string;
  readonly description: string;
  readonly target: CpuTarget;
  /** The address of the thread pool's shared words. */
  readonly pool: number;
  /** The most fuel for each thread between two of a slice's looks at the clock. */
  readonly sliceFuel: number;
  /** Advice that something waits for the slice that `enterElsewhere` is running. */
  readonly hurry?: () => void;
  /** For tests: each buffer has a block of its own, that ends where a guard page starts. */
  readonly guardsBuffers: boolean;
  /** The most bytes that its blocks can come to, if that may be less than the machine has. */
  readonly capacity?: number;
  readonly compactor?: Compactor;
  /** Aligned to a cache line, with any contents. Throws `OutOfMemory` if there is no room. */
  allocate(length: number): Block;
  /** Advice that blocks of about this length in all are soon to be allocated and filled. */
  expect?(length: number): void;
  /** A caller's bytes, in place if code can reach them there, and otherwise copied. */
  borrow(bytes: Uint8Array): Block;
  /** A block for a result, which `keep` will take. */
  allocateResult(length: number): Block;
  /** The first bytes of a block from `allocateResult` or `borrow`, as an array that the garbage collector owns. */
  keep(block: Block, length: number): Uint8Array;
  /** Gives the system the pages under an array of ours, whose contents are lost. Not every platform can. */
  discard?(bytes: Uint8Array): void;
  /** Of borrowed memory, this may be a copy. */
  view(address: number, length: number): Uint8Array;
  load(image: Pick<CpuImage, "code" | "entry">): Code;
}
