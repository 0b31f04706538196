/** All that the native device asks of the operating system, through koffi: pages, calls and threads. Linux only. */

import { promisify } from "node:util";
import { TensorkilnError } from "../../error.ts";
import { loadKoffi } from "../koffi-node.ts";

export const PAGE_BYTES = 4096;

const PROTECTION = { none: 0, write: 3, execute: 5 } as const;
/** MAP_PRIVATE | MAP_ANONYMOUS. */
const PRIVATE_ANONYMOUS = 0x22;
const ADVICE = { discard: 4, hugePages: 14 } as const;

export type NativeFunction = (argument: number) => number;

export interface System {
  /** New zeroed, writable pages, or a `limit` error. */
  map(length: number): number;
  unmap(address: number, length: number): void;
  /** False if the system refuses. */
  protect(address: number, length: number, protection: keyof typeof PROTECTION): boolean;
  advise(address: number, length: number, advice: keyof typeof ADVICE): void;
  view(address: number, length: number): Uint8Array;
  /** An array that the garbage collector owns, with any contents. Clearing it would cost as much as a small kernel. */
  uninitialized(length: number): Uint8Array;
  /** It stays put for as long as the array is alive and attached. */
  addressOf(bytes: Uint8Array): number;
  callable(address: number): { now: NativeFunction; onAnotherThread: (argument: number) => Promise<number> };
  /** Starts a detached thread. False if the system has none to give. */
  spawn(entry: number, argument: number): boolean;
}

export function openSystem(): System {
  if (process.platform !== "linux" || process.arch !== "x64") {
    throw new TensorkilnError(
      "device",
      `native code needs Linux on x86-64, and this is ${process.platform} on ${process.arch}`,
    );
  }
  const koffi = loadKoffi("native code");
  const libc = koffi.load(null);
  const mmap = libc.func("intptr_t mmap(intptr_t, size_t, int, int, int, intptr_t)");
  const munmap = libc.func("int munmap(intptr_t, size_t)");
  const mprotect = libc.func("int mprotect(intptr_t, size_t, int)");
  const madvise = libc.func("int madvise(intptr_t, size_t, int)");
  const createThread = libc.func("int pthread_create(_Out_ uintptr_t *, intptr_t, intptr_t, intptr_t)");
  const detachThread = libc.func("int pthread_detach(uintptr_t)");
  const prototype = koffi.proto("int", ["intptr_t"]);

  return {
    map(length): number {
      const address = Number.isSafeInteger(length)
        ? Number(mmap(0, length, PROTECTION.write, PRIVATE_ANONYMOUS, -1, 0))
        : -1;
      if (address === -1) throw new TensorkilnError("limit", `out of memory: the system refused ${length} bytes`);
      return address;
    },
    unmap: (address, length) => munmap(address, length),
    protect: (address, length, protection) => mprotect(address, length, PROTECTION[protection]) === 0,
    advise: (address, length, advice) => madvise(address, length, ADVICE[advice]),
    view: (address, length) => new Uint8Array(length === 0 ? new ArrayBuffer(0) : koffi.view(BigInt(address), length)),
    uninitialized: (length) => new Uint8Array(Buffer.allocUnsafeSlow(length).buffer, 0, length),
    addressOf: (bytes) => Number(koffi.address(bytes)),
    callable(address): ReturnType<System["callable"]> {
      const now = koffi.decode(BigInt(address), prototype);
      return { now, onAnotherThread: promisify(now.async) };
    },
    spawn(entry, argument): boolean {
      const thread = [0];
      return createThread(thread, 0, entry, argument) === 0 && detachThread(thread[0]) === 0;
    },
  };
}
