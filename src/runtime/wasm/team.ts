/** The workers that help Wasm runs. A run never waits for one to start: each joins in when it is ready. */

import { type Helper, startHelper } from "#host/runtime/threads";
import { SCRATCH_BYTES, WORD_BYTES } from "../../lower/cpu/frame.ts";
import { HELPER, MAX_THREADS, POOL } from "../../lower/cpu/pool.ts";
import type { Block } from "../cpu/host.ts";
import { Words } from "../cpu/words.ts";

/** Wasm has no pause instruction, so this many turns of an empty loop are a few hundred microseconds. */
const HELPER_SPINS = 300_000;
/**
 * A module's code is freed when every worker has collected it, and a worker makes too little garbage to collect often.
 * A large buffer prompts the engine to. It is never touched, so it takes no memory.
 */
const [MODULES_BETWEEN_COLLECTIONS, BALLAST_BYTES] = [16, 2 ** 27];

/**
 * A worker's whole program. It stays inside a module's `serve` until a job comes from another module, and goes back to
 * its event loop only when it has not been sent that one yet.
 */
const HELPER_SOURCE = `
const servers = new Map();
let forgotten = 0;
return ({ memory, pool, record, id, module }) => {
  if (!module) {
    servers.delete(id);
    if (++forgotten % ${MODULES_BETWEEN_COLLECTIONS} === 0) try { new ArrayBuffer(${BALLAST_BYTES}); } catch {}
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
  readonly record: number;
  readonly modules: Set<number>;
}

export class Team {
  private readonly memory: WebAssembly.Memory;
  private readonly pool: number;
  private readonly allocate: (length: number) => Block;
  private readonly members: Member[] = [];

  constructor(memory: WebAssembly.Memory, pool: number, allocate: (length: number) => Block) {
    this.memory = memory;
    this.pool = pool;
    this.allocate = allocate;
  }

  recruit(threads: number, id: number, module: WebAssembly.Module): number {
    const size = Math.min(threads, MAX_THREADS);
    while (this.members.length + 1 < size) this.members.push(this.hire());
    const { memory, pool } = this;
    // The module is named before it is sent, so that a worker that gets it stays to wait for its first job.
    const named = new Int32Array(memory.buffer, pool + POOL.module * WORD_BYTES, 1);
    for (const { helper, record, modules } of this.members) {
      if (modules.has(id)) continue;
      named[0] = id;
      modules.add(id);
      helper.send({ memory, pool, record, id, module });
    }
    return size;
  }

  forget(id: number): void {
    for (const { helper, modules } of this.members) if (modules.delete(id)) helper.send({ id });
  }

  private hire(): Member {
    const record = this.allocate(HELPER.size * WORD_BYTES);
    const words = new Words(record.bytes);
    words.set(HELPER.pool, this.pool);
    words.set(HELPER.number, this.members.length + 1);
    words.set(HELPER.scratch, this.allocate(SCRATCH_BYTES).address);
    words.set(HELPER.spins, HELPER_SPINS);
    return { helper: startHelper(HELPER_SOURCE), record: record.address, modules: new Set() };
  }
}
