/**
 * The one memory that all of the Wasm device's modules share.
 *
 * A WebAssembly memory can grow and never shrink. So to give pages back, or to join free ranges that blocks keep apart,
 * the blocks in use move to a new memory, and the old one is left to the garbage collector.
 */

import { freeAddresses } from "#host/runtime/resources";
import { TensorkilnError } from "../../error.ts";
import { MAX_PAGES } from "../../image/target.ts";
import { Heap } from "../cpu/heap.ts";
import type { Block } from "../cpu/host.ts";
import { OutOfMemory } from "../out-of-memory.ts";

const PAGE_BYTES = 65536;
/** A partial vector is loaded whole, so the memory goes on a little past its last block. */
const SLACK_BYTES = 64;
/** The engine reserves addresses for a memory's greatest size at once, and may refuse: from 4 GB down to 64 MB. */
const MAXIMUMS = [1, 2, 4, 8, 16, 32, 64].map((divisor) => MAX_PAGES / divisor);
/** Short of addresses, V8 may agree to a maximum and reserve only the first page. Growing by this much finds that out. */
const TRIAL_PAGES = 16;
/** A move copies every block and instantiates modules again. It must give back this much, and half of what it copies. */
const MIN_GAINED_BYTES = 64 * 2 ** 20;
/** Gaps between blocks that come to less than this are not worth closing. */
const MIN_GAP_BYTES = 2 ** 20;

/** A block in use. */
interface Tenant {
  readonly block: { address: number };
  /** In the present space. */
  place: Block;
  /** Among the tenants. */
  position: number;
}

export class WasmMemory {
  readonly isShared: boolean;
  /** The most bytes that it can grow to. */
  readonly capacity: number;
  private space: Space;
  /** Not a `Map`: one that each run adds to and deletes from keeps its old tables, and their blocks, until a full collection. */
  private readonly tenants: Tenant[] = [];
  private usedBytes = 0;

  /** Takes the largest memory that the engine will give: a shared one if it can, and otherwise one that is not. */
  constructor(prefersShared: boolean) {
    const [memory, maximum, shared] = reserveLargest(prefersShared);
    this.space = new Space(memory);
    this.capacity = maximum * PAGE_BYTES;
    this.isShared = shared;
  }

  /** What modules import. It is another after `move`. */
  get current(): WebAssembly.Memory {
    return this.space.memory;
  }

  view(address: number, length: number): Uint8Array {
    return this.space.view(address, length);
  }

  allocate(length: number): Block {
    const place = this.space.heap.allocate(length);
    const block = {
      address: place.address,
      length,
      bytes: (): Uint8Array => this.view(block.address, length),
      free: (): void => {
        if (this.tenants[tenant.position] !== tenant) return;
        const last = this.tenants.pop() as Tenant;
        last.position = tenant.position;
        if (last !== tenant) this.tenants[last.position] = last;
        tenant.place.free();
        this.usedBytes -= length;
      },
    };
    const tenant: Tenant = { block, place, position: this.tenants.length };
    this.tenants.push(tenant);
    this.usedBytes += length;
    return block;
  }

  /** What `move` would give back, or 0 if that is not worth its cost. */
  get spareBytes(): number {
    const unused = this.space.end - this.usedBytes;
    return unused >= Math.max(MIN_GAINED_BYTES, this.usedBytes / 2) ? unused : 0;
  }

  get isFragmented(): boolean {
    const { end, heap } = this.space;
    return end - heap.freeAtEnd - this.usedBytes >= MIN_GAP_BYTES;
  }

  /**
   * Copies the blocks to a new memory, side by side in their order, and changes their addresses. Gives false, and
   * changes nothing, if the engine has no room for it.
   */
  move(): boolean {
    if (freeAddresses() < 1.5 * this.capacity) return false;
    const tenants = this.tenants.toSorted((a, b) => a.place.address - b.place.address);
    let moved: [Space, Block[]];
    try {
      const space = new Space(reserve(this.capacity / PAGE_BYTES, this.isShared));
      moved = [space, tenants.map(({ place }) => space.heap.allocate(place.length))];
    } catch (error) {
      if (error instanceof RangeError || error instanceof OutOfMemory) return false;
      throw error;
    }
    const [space, places] = moved;
    for (const [i, tenant] of tenants.entries()) {
      places[i].bytes().set(tenant.place.bytes());
      tenant.block.address = places[i].address;
      tenant.place = places[i];
    }
    this.space = space;
    return true;
  }
}

/** One `WebAssembly.Memory` as a heap. Its first page stays empty, so that no block has the address 0. */
class Space {
  readonly memory: WebAssembly.Memory;
  readonly heap: Heap = new Heap(this);
  /** Where the heap's part of it ends. */
  end: number = PAGE_BYTES;

  constructor(memory: WebAssembly.Memory) {
    this.memory = memory;
  }

  view(address: number, length: number): Uint8Array {
    return new Uint8Array(this.memory.buffer, address, length);
  }

  grow(length: number): { start: number; end: number } {
    const start = this.end;
    const lacking = start + length + SLACK_BYTES - this.memory.buffer.byteLength;
    try {
      if (lacking > 0) this.memory.grow(Math.ceil(lacking / PAGE_BYTES));
    } catch (cause) {
      throw new OutOfMemory(`WebAssembly's memory cannot grow from ${start} bytes by ${length}`, { cause });
    }
    this.end = this.memory.buffer.byteLength - SLACK_BYTES;
    return { start, end: this.end };
  }
}

function reserve(maximum: number, shared: boolean): WebAssembly.Memory {
  const memory = new WebAssembly.Memory({ initial: 1, maximum, shared });
  memory.grow(TRIAL_PAGES);
  return memory;
}

function reserveLargest(prefersShared: boolean): [WebAssembly.Memory, maximum: number, shared: boolean] {
  // The engine aborts if it has no addresses left for itself, so it keeps half.
  const mostPages = freeAddresses() / 2 / PAGE_BYTES;
  let cause: unknown;
  for (const shared of prefersShared ? [true, false] : [false]) {
    for (const maximum of MAXIMUMS.filter((pages) => pages <= mostPages)) {
      try {
        return [reserve(maximum, shared), maximum, shared];
      } catch (error) {
        cause = error;
      }
    }
  }
  const remedy = "under ulimit -v, start Node with --disable-wasm-trap-handler, or it reserves 10 GB for any memory";
  throw new TensorkilnError("device", `the engine cannot reserve a WebAssembly memory; ${remedy}`, { cause });
}
