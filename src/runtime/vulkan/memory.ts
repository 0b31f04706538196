/** Buffers, carved from a few large blocks: a driver may allow only 4096 allocations, and each is slow. */

import { present, TensorkilnError } from "../../error.ts";
import { roundUp } from "../alignment.ts";
import { FreeList } from "../free-list.ts";
import { type Adapter, type MemoryType, memoryTypes } from "./adapter.ts";
import { VK } from "./api.ts";
import { check, created, type Filled, filled, type Handle, tagged, type Vulkan } from "./binding.ts";
import type { Queue } from "./queue.ts";

/** `staging` is host memory that the GPU can copy from and to. */
export type Place = "device" | "staging";

export interface Buffer {
  readonly handle: Handle;
  /** Present where the host can reach the buffer. It must not do so while the GPU may. */
  readonly mapping: Mapping | undefined;
  /** Until a command names it, the GPU cannot be using it. */
  named: boolean;
  destroy(): void;
}

export interface Mapping {
  /** Reading memory that is not cached is many times slower than having the GPU copy it. */
  readonly cached: boolean;
  write(bytes: Uint8Array): void;
  read(length: number): Uint8Array;
}

/** A new block is as large as all before it, within these bounds, so that a small program takes little. */
const BLOCK_BYTES = { least: 8 * 2 ** 20, most: 256 * 2 ** 20 };
/** Buffers start at multiples of this at least, which keeps a subgroup's accesses within whole cache lines. */
const MIN_GRANULE = 256;

const LOCAL = VK.MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
const VISIBLE = VK.MEMORY_PROPERTY_HOST_VISIBLE_BIT;
const COHERENT = VK.MEMORY_PROPERTY_HOST_COHERENT_BIT;
const CACHED = VK.MEMORY_PROPERTY_HOST_CACHED_BIT;

/** Buffers of one usage all have the same alignment and the same memory types. */
const USAGE =
  VK.BUFFER_USAGE_STORAGE_BUFFER_BIT |
  VK.BUFFER_USAGE_UNIFORM_BUFFER_BIT |
  VK.BUFFER_USAGE_TRANSFER_SRC_BIT |
  VK.BUFFER_USAGE_TRANSFER_DST_BIT;

/** A buffer's handle, for a command. */
export function named(buffer: Buffer): Handle {
  buffer.named = true;
  return buffer.handle;
}

interface Block {
  readonly place: Place;
  readonly memory: Handle;
  readonly size: number;
  readonly view: Uint8Array | undefined;
  readonly freeList: FreeList;
  used: number;
}

/**
 * `allowed` has a bit for each type that buffers can have. A discrete card's window onto its own memory is left alone,
 * since it may be small, and so is any type with a further property, such as being protected. An integrated GPU takes its largest
 * heap, since all are the same chips: AMD's call only a few hundred megabytes of them local.
 */
export function chooseTypes(
  types: readonly MemoryType[],
  allowed: number,
  unified: boolean,
): Record<Place, MemoryType> {
  const plain = types.filter(
    ({ index, flags }) => (allowed >>> index) & 1 && flags <= (LOCAL | VISIBLE | COHERENT | CACHED),
  );
  const best = (needed: number, merits: (type: MemoryType) => number[]): MemoryType => {
    const ranked = plain
      .filter(({ flags }) => flags & needed)
      .sort((a, b) => merits(b).reduce((order, merit, at) => order || merit - merits(a)[at], 0));
    return present(ranked[0], "a memory type that Vulkan guarantees");
  };
  return {
    device: unified
      ? // Host memory that is cached costs the GPU a look into the processor's caches for each access.
        best(LOCAL | VISIBLE, ({ flags, heapBytes }) => [
          heapBytes,
          flags & LOCAL,
          flags & VISIBLE,
          (flags & LOCAL ? 1 : -1) * (flags & CACHED),
          flags & COHERENT,
        ])
      : best(LOCAL, ({ flags, heapBytes }) => [heapBytes, -(flags & VISIBLE)]),
    staging: best(VISIBLE, ({ flags }) => [flags & CACHED, -(flags & LOCAL), flags & COHERENT]),
  };
}

export class Memory {
  private readonly vk: Vulkan;
  private readonly device: Handle;
  private readonly adapter: Adapter;
  private readonly queue: Queue;
  private readonly types: Record<Place, MemoryType>;
  /** Every offset and size is a multiple of it, so no two buffers share an atom of memory that is not coherent. */
  private readonly granule: number;
  private readonly blocks: Set<Block> = new Set();

  constructor(vk: Vulkan, device: Handle, adapter: Adapter, queue: Queue) {
    this.vk = vk;
    this.device = device;
    this.adapter = adapter;
    this.queue = queue;
    const { handle, alignment, memoryTypeBits } = this.unbound(MIN_GRANULE);
    vk.vkDestroyBuffer(device, handle, null);
    this.granule = Math.max(MIN_GRANULE, alignment, adapter.limits.nonCoherentAtomSize);
    this.types = chooseTypes(memoryTypes(vk, adapter.handle), memoryTypeBits, adapter.unified);
  }

  allocate(bytes: number, place: Place): Buffer {
    const { vk, device } = this;
    const { handle, size: needed } = this.unbound(bytes);
    const size = roundUp(needed, this.granule);
    let slot: { block: Block; start: number } | undefined;
    const destroy = (): void => {
      vk.vkDestroyBuffer(device, handle, null);
      if (slot) this.vacate(slot.block, slot.start, size);
    };
    try {
      slot = this.claim(size, place);
      check(vk.vkBindBufferMemory(device, handle, slot.block.memory, slot.start), "give a buffer its memory");
      return { handle, mapping: this.mapping(slot.block, slot.start), named: false, destroy };
    } catch (error) {
      destroy();
      throw error;
    }
  }

  /** Every buffer must be gone. */
  destroy(): void {
    for (const block of this.blocks) this.release(block);
  }

  private unbound(size: number): { handle: Handle } & Filled<"VkMemoryRequirements"> {
    const { vk, device } = this;
    const info = tagged("VkBufferCreateInfo", { size, usage: USAGE });
    const handle = created(`create a buffer of ${size} bytes`, (to) => vk.vkCreateBuffer(device, info, null, to));
    return {
      handle,
      ...filled(vk, "VkMemoryRequirements", (to) => vk.vkGetBufferMemoryRequirements(device, handle, to)),
    };
  }

  /** Tries a roomy block. Failing that, it waits for deferred frees, gives back what is empty, and asks for no spare. */
  private claim(size: number, place: Place): { block: Block; start: number } {
    const find = (): { block: Block; start: number } | undefined => {
      for (const block of this.blocks) {
        const start = block.place === place ? block.freeList.take(size) : undefined;
        if (start === undefined) continue;
        block.used += size;
        return { block, start };
      }
      return undefined;
    };
    const grown = (length: number): { block: Block; start: number } => {
      this.grow(length, place);
      return present(find(), "room in a new block");
    };
    const held = this.blocksOf(place).reduce((sum, block) => sum + block.size, 0);
    try {
      return find() ?? grown(Math.max(size, Math.min(Math.max(held, BLOCK_BYTES.least), BLOCK_BYTES.most)));
    } catch (error) {
      if (!(error instanceof TensorkilnError && error.code === "limit")) throw error;
    }
    this.queue.wait(this.queue.submitted);
    const slot = find();
    for (const block of this.blocks) if (block.used === 0) this.release(block);
    return slot ?? grown(size);
  }

  private grow(size: number, place: Place): void {
    const { vk, device } = this;
    const { index, flags, heapBytes } = this.types[place];
    const doing = `allocate ${size} bytes of ${place === "device" ? "the GPU's" : "the host's"} memory`;
    // To pass either limit is undefined behaviour, where a driver need not refuse.
    if (size > heapBytes) check(VK.ERROR_OUT_OF_DEVICE_MEMORY, doing);
    if (this.blocks.size >= this.adapter.limits.maxMemoryAllocationCount) check(VK.ERROR_TOO_MANY_OBJECTS, doing);
    const info = tagged("VkMemoryAllocateInfo", { allocationSize: size, memoryTypeIndex: index });
    const memory = created(doing, (to) => vk.vkAllocateMemory(device, info, null, to));
    try {
      const mapped = place === "staging" || (this.adapter.unified && flags & VISIBLE);
      const view = mapped
        ? vk.view(
            created(doing, (to) => vk.vkMapMemory(device, memory, 0, size, 0, to)),
            size,
          )
        : undefined;
      const freeList = new FreeList();
      freeList.add({ start: 0, end: size });
      this.blocks.add({ place, memory, size, view, freeList, used: 0 });
    } catch (error) {
      vk.vkFreeMemory(device, memory, null);
      throw error;
    }
  }

  /** One empty block stays for each place, or a program that frees and allocates in turn would pay for one each time. */
  private vacate(block: Block, start: number, size: number): void {
    block.freeList.add({ start, end: start + size });
    block.used -= size;
    if (block.used > 0) return;
    const empty = this.blocksOf(block.place).filter(({ used }) => used === 0);
    const [kept] = empty.filter(({ size }) => size <= BLOCK_BYTES.most).sort((a, b) => b.size - a.size);
    for (const other of empty) if (other !== kept) this.release(other);
  }

  private release(block: Block): void {
    this.blocks.delete(block);
    this.vk.vkFreeMemory(this.device, block.memory, null);
  }

  private blocksOf(place: Place): Block[] {
    return [...this.blocks].filter((block) => block.place === place);
  }

  private mapping({ place, memory, view }: Block, offset: number): Mapping | undefined {
    if (view === undefined) return undefined;
    const { flags } = this.types[place];
    const synchronize = (action: "Flush" | "Invalidate", length: number): void => {
      if (flags & COHERENT) return;
      const range = tagged("VkMappedMemoryRange", { memory, offset, size: roundUp(length, this.granule) });
      check(this.vk[`vk${action}MappedMemoryRanges`](this.device, 1, range), "share memory with the host");
    };
    return {
      cached: (flags & CACHED) !== 0,
      write(bytes): void {
        // The flush writes whole atoms, so the rest of the last one must be up to date.
        synchronize("Invalidate", bytes.length);
        view.set(bytes, offset);
        synchronize("Flush", bytes.length);
      },
      read(length): Uint8Array {
        synchronize("Invalidate", length);
        return view.slice(offset, offset + length);
      },
    };
  }
}
