/** The workers that help Wasm runs. A run never waits for one to start: each joins in when it is ready. */

import { type Helper, startHelper } from "#host/runtime/threads";
import { SCRATCH_BYTES, WORD_BYTES } from "../../image/frame.ts";
import { HELPER, MAX_THREADS, POOL } from "../../image/thread-pool.ts";
import type { Block } from "../cpu/host.ts";
import { Words } from "../cpu/words.ts";

/** Wasm has no pause instruction, so this many turns of an empty loop are a few hundred microseconds. */
const HELPER_SPINS = 300_000;
/** A new buffer this large prompts the engine to collect garbage. It is never touched, so it takes no memory. */
export const BALLAST_BYTES: number = 2 ** 27;
/** Each moves a collection on by a step, and a worker that has gone back to serving takes no other. These see two to their end. */
const PROMPTS = 8;
/** A module's code is freed when every worker has collected it, and a worker makes too little garbage to collect often. */
const MODULES_BETWEEN_COLLECTIONS = 16;

/**
 * A worker's whole program. It stays inside a module's `serve` until a job comes from another module, and goes back to
 * its event loop only when it has not been sent that one yet. A message with no module says to forget one, or all.
 */
const HELPER_SOURCE = `
const servers = new Map();
let forgotten = 0;
return ({ memory, pool, record, id, module }) => {
  if (!module) {
    if (id === undefined) servers.clear();
    else servers.delete(id);
    let prompts = id === undefined ? ${PROMPTS} : ++forgotten % ${MODULES_BETWEEN_COLLECTIONS} === 0;
    while (prompts--) try { new ArrayBuffer(${BALLAST_BYTES}); } catch {}
    return;
  }
  servers.set(id, new WebAssembly.Instance(module, { env: { memory } }).exports.serve);
  const own = new Int32Array(memory.buffer, record + ${HELPER.module * WORD_BYTES}, 1);
  own[0] = Atomics.load(new Int32Array(memory.buffer, pool + ${POOL.module * WORD_BYTES}, 1), 0);
  if (!servers.has(own[0])) own[0] = id;
  while (servers.has(own[0])) own[0] = servers.get(own[0])(record);
};`;

interface Member {
  readonly helper: Helper;
  readonly record: Block;
  readonly scratch: Block;
  readonly modules: Set<number>;
}

export class WorkerPool {
  private memory: WebAssembly.Memory;
  private readonly pool: number;
  private readonly allocate: (length: number) => Block;
  private readonly members: Member[] = [];
  /** Whether a worker could not be started, so that no more are tried. */
  private isFull = false;

  constructor(memory: WebAssembly.Memory, pool: number, allocate: (length: number) => Block) {
    this.memory = memory;
    this.pool = pool;
    this.allocate = allocate;
  }

  recruit(threads: number, id: number, module: WebAssembly.Module): number {
    while (!this.isFull && this.members.length + 1 < Math.min(threads, MAX_THREADS)) this.startWorker();
    const { memory, pool } = this;
    // The module is named before it is sent, so that a worker that gets it stays to wait for its first job.
    const named = new Int32Array(memory.buffer, pool + POOL.module * WORD_BYTES, 1);
    for (const { helper, record, modules } of this.members) {
      if (modules.has(id)) continue;
      named[0] = id;
      modules.add(id);
      helper.send({ memory, pool, record: record.address, id, module });
    }
    return Math.min(threads, this.members.length + 1);
  }

  forget(id: number): void {
    for (const { helper, modules } of this.members) if (modules.delete(id)) helper.send({ id });
  }

  /** Has the workers let go of the old memory, once its blocks have moved to this one. */
  moveTo(memory: WebAssembly.Memory): void {
    // Naming a module that no worker is in brings each back to its event loop.
    const old = new Int32Array(this.memory.buffer, this.pool, POOL.ranges);
    const [module, epoch] = [POOL.module, POOL.epoch].map((word) => (word * WORD_BYTES) / old.BYTES_PER_ELEMENT);
    old[module] = -1;
    Atomics.add(old, epoch, 1);
    Atomics.notify(old, epoch);
    this.memory = memory;
    for (const { helper, record, scratch, modules } of this.members) {
      new Words(record.bytes).set(HELPER.scratch, scratch.address);
      modules.clear();
      helper.send({});
    }
  }

  private startWorker(): void {
    const [scratch, record] = [this.allocate(SCRATCH_BYTES), this.allocate(HELPER.size * WORD_BYTES)];
    const words = new Words(record.bytes);
    words.set(HELPER.pool, this.pool);
    words.set(HELPER.number, this.members.length + 1);
    words.set(HELPER.scratch, scratch.address);
    words.set(HELPER.spins, HELPER_SPINS);
    const helper = startHelper(HELPER_SOURCE);
    if (helper) this.members.push({ helper, record, scratch, modules: new Set() });
    else this.isFull = true;
  }
}
