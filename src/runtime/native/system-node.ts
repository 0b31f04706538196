/** All that the native device asks of the operating system, through koffi: pages, calls and threads. Linux only. */

import { promisify } from "node:util";
import { isMainThread } from "node:worker_threads";
import type { KoffiFunc } from "koffi";
import { TensorkilnError } from "../../error.ts";
import { type Koffi, loadKoffi } from "../koffi-node.ts";
import { OutOfMemory } from "../out-of-memory.ts";

const PROTECTION = { none: 0, write: 3, execute: 5 } as const;
/** MAP_PRIVATE | MAP_ANONYMOUS. */
const PRIVATE_ANONYMOUS = 0x22;
const ADVICE = { discard: 4, hugePages: 14 } as const;

/**
 * Whether a call on another thread keeps its arrays when JavaScript's thread ends. Node waits for it. Deno frees them,
 * even after an uncaught error on the main thread. Bun leaves the main thread's, and makes no promise for a worker's.
 */
const CALLS_KEEP_MEMORY = !("deno" in process.versions) && (isMainThread || !("bun" in process.versions));

export type NativeFunction = (argument: number) => number;
export type BackgroundFunction = (argument: number) => Promise<number>;

export interface System {
  /** New zeroed, writable pages, or `OutOfMemory`. */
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
  callable(address: number): NativeFunction;
  /** The same, for calls on another thread. Absent where such a call could outlive its memory. */
  readonly callableElsewhere?: (address: number) => BackgroundFunction;
  /** Starts a thread and gives its handle, unless the system has none to give. */
  spawn(entry: number, argument: number): number | undefined;
  /** Has a C function called when JavaScript's thread ends, before the threads that it spawns later are waited for. */
  atEnd(entry: number, argument: number): void;
  addressInLibc(name: string): number;
  /** Makes a C function the destructor of a new POSIX key on this thread. Gives the key, unless none is left. */
  onThreadExit(entry: number, argument: number): number | undefined;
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
  requireGlibc(libc);
  const mmap = libc.func("intptr_t mmap(intptr_t, size_t, int, int, int, intptr_t)");
  const munmap = libc.func("int munmap(intptr_t, size_t)");
  const mprotect = libc.func("int mprotect(intptr_t, size_t, int)");
  const madvise = libc.func("int madvise(intptr_t, size_t, int)");
  const createThread = libc.func("int pthread_create(_Out_ uintptr_t *, intptr_t, intptr_t, intptr_t)");
  const prototype = koffi.proto("int", ["intptr_t"]);
  const callable = (address: number): KoffiFunc<NativeFunction> => koffi.decode(BigInt(address), prototype);

  return {
    map(length): number {
      const address = Number.isSafeInteger(length)
        ? Number(mmap(0, length, PROTECTION.write, PRIVATE_ANONYMOUS, -1, 0))
        : -1;
      if (address === -1) throw new OutOfMemory(`the system refused ${length} bytes`);
      return address;
    },
    unmap: (address, length) => munmap(address, length),
    protect: (address, length, protection) => mprotect(address, length, PROTECTION[protection]) === 0,
    advise: (address, length, advice) => madvise(address, length, ADVICE[advice]),
    view: (address, length) => new Uint8Array(length === 0 ? new ArrayBuffer(0) : koffi.view(BigInt(address), length)),
    uninitialized: (length) => new Uint8Array(Buffer.allocUnsafeSlow(length).buffer, 0, length),
    addressOf: (bytes) => Number(koffi.address(bytes)),
    callable,
    callableElsewhere: CALLS_KEEP_MEMORY ? (address) => promisify(callable(address).async) : undefined,
    spawn(entry, argument): number | undefined {
      const thread = [0];
      return createThread(thread, 0, entry, argument) === 0 ? Number(thread[0]) : undefined;
    },
    atEnd: (entry, argument) => process.once("exit", () => callable(entry)(argument)),
    addressInLibc: (name) => Number(koffi.address(libc.symbol(name))),
    onThreadExit(entry, argument): number | undefined {
      const key = [0];
      if (libc.func("int pthread_key_create(_Out_ uint32_t *, intptr_t)")(key, entry) !== 0) return undefined;
      libc.func("int pthread_setspecific(uint32_t, intptr_t)")(key[0], argument);
      return key[0];
    },
  };
}

function requireGlibc(libc: ReturnType<Koffi["load"]>): void {
  try {
    libc.symbol("gnu_get_libc_version");
  } catch (cause) {
    throw new TensorkilnError("device", "native code needs glibc, and this system has another C library", { cause });
  }
}
