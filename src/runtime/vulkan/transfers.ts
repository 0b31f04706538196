/**
 * Bytes between the host and buffers, in the queue's order. The host copies them itself where it can reach a buffer that
 * the GPU is not using. Otherwise they pass through a staging buffer, and the queue makes the copy in its turn.
 */

import { present } from "../../error.ts";
import { roundUp } from "../alignment.ts";
import type { Handle, Vulkan } from "./binding.ts";
import { type Buffer, type Mapping, type Memory, named } from "./memory.ts";
import type { Queue } from "./queue.ts";

/** A large write goes in pieces, so that the GPU takes one while the host fills the next. */
const PIECE_BYTES = 16 * 2 ** 20;
/** With more than this staged and not yet taken, a write waits. Weights would otherwise all be in memory twice. */
const MAX_STAGED_BYTES = 16 * PIECE_BYTES;

export interface Source {
  readonly buffer: Buffer;
  readonly bytes: number;
}

const mappingOf = ({ mapping }: Buffer): Mapping => present(mapping, "a buffer's mapping");
const isReadable = ({ buffer, bytes }: Source): boolean => bytes === 0 || buffer.mapping?.cached === true;
const readNow = ({ buffer, bytes }: Source): Uint8Array => (bytes ? mappingOf(buffer).read(bytes) : new Uint8Array(0));

export class Transfers {
  private readonly vk: Vulkan;
  private readonly queue: Queue;
  private readonly memory: Memory;
  private stagedBytes = 0;
  /** Those of reads that are waiting. */
  private readonly landings: Set<Buffer> = new Set();

  constructor(vk: Vulkan, queue: Queue, memory: Memory) {
    this.vk = vk;
    this.queue = queue;
    this.memory = memory;
  }

  write(buffer: Buffer, bytes: Uint8Array): void {
    const idle = this.queue.hasEnded(this.queue.submitted);
    if (bytes.length === 0) return;
    if (buffer.mapping && (idle || !buffer.named)) buffer.mapping.write(bytes);
    else
      for (let at = 0; at < bytes.length; at += PIECE_BYTES)
        this.send(buffer, at, bytes.subarray(at, at + PIECE_BYTES));
  }

  readSync(sources: readonly Source[]): Uint8Array[] {
    const landed = sources.every(isReadable) ? sources : this.stage(sources);
    try {
      this.queue.wait(this.queue.submitted);
      return landed.map(readNow);
    } finally {
      this.drop(landed);
    }
  }

  /** Unless it can read at once, it takes copies, since later work may change the buffers before it resumes. */
  async read(sources: readonly Source[]): Promise<Uint8Array[]> {
    const { queue } = this;
    if (queue.hasEnded(queue.submitted) && sources.every(isReadable)) return sources.map(readNow);
    const landed = this.stage(sources);
    try {
      await queue.ended(queue.submitted);
      return landed.map(readNow);
    } finally {
      this.drop(landed);
    }
  }

  copy(commands: Handle, from: Buffer, to: Buffer, size: number, dstOffset = 0): void {
    this.vk.vkCmdCopyBuffer(commands, named(from), named(to), 1, { dstOffset, size });
  }

  destroy(): void {
    for (const buffer of this.landings) buffer.destroy();
    this.landings.clear();
  }

  private send(buffer: Buffer, offset: number, piece: Uint8Array): void {
    const { queue } = this;
    const size = roundUp(piece.length, 4);
    if (this.stagedBytes >= MAX_STAGED_BYTES) queue.wait(queue.submitted);
    const staging = this.memory.allocate(size, "staging");
    this.stagedBytes += size;
    try {
      mappingOf(staging).write(piece);
      queue.submitOnce((commands) => this.copy(commands, staging, buffer, size, offset));
    } finally {
      queue.defer(() => {
        staging.destroy();
        this.stagedBytes -= size;
      });
    }
  }

  /** Submits copies into staging buffers, and gives those in the sources' stead. */
  private stage(sources: readonly Source[]): readonly Source[] {
    if (sources.every(({ bytes }) => bytes === 0)) return sources;
    const landed: Source[] = [];
    try {
      this.queue.submitOnce((commands) => {
        for (const { buffer, bytes } of sources) {
          const landing = bytes === 0 ? buffer : this.memory.allocate(roundUp(bytes, 4), "staging");
          landed.push({ buffer: landing, bytes });
          if (bytes === 0) continue;
          this.landings.add(landing);
          this.copy(commands, buffer, landing, roundUp(bytes, 4));
        }
      });
    } catch (error) {
      this.drop(landed);
      throw error;
    }
    return landed;
  }

  private drop(landed: readonly Source[]): void {
    for (const { buffer } of landed) if (this.landings.delete(buffer)) this.queue.defer(buffer.destroy);
  }
}
