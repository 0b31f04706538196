/** Windows 10 and later. */

import { WORD_BYTES } from "../../image/frame.ts";
import type { Koffi } from "../optional-node.ts";
import { ADDRESS_OF_EXPECTED, type CCall, type Os } from "./os.ts";

/** `PAGE_NOACCESS`, `PAGE_READWRITE` and `PAGE_EXECUTE_READ`. */
const PROTECTION = { none: 0x01, write: 0x04, execute: 0x20 } as const;
const [MEM_COMMIT, MEM_RESERVE, MEM_RELEASE, MEM_RESET] = [0x1000, 0x2000, 0x8000, 0x8_0000];
const [INFINITE, SYNCHRONIZE] = [0xffff_ffff, 0x10_0000];
/** `PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE` and `PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE`. */
const FEATURES = { DotProd: 43, I8MM: 66 } as const;

export function windows(koffi: Koffi): Os {
  const [kernel, synchronization] = ["kernel32.dll", "api-ms-win-core-synch-l1-2-0.dll"].map((name) =>
    koffi.load(name),
  );
  const addressOf = (name: string, library = kernel): number => Number(koffi.address(library.symbol(name)));
  const allocate = kernel.func("intptr_t VirtualAlloc(intptr_t, size_t, uint32_t, uint32_t)");
  const free = kernel.func("int VirtualFree(intptr_t, size_t, uint32_t)");
  const protect = kernel.func("int VirtualProtect(intptr_t, size_t, uint32_t, _Out_ uint32_t *)");
  const unlock = kernel.func("int VirtualUnlock(intptr_t, size_t)");
  const flush = kernel.func("int FlushInstructionCache(intptr_t, intptr_t, size_t)");
  const createThread = kernel.func("intptr_t CreateThread(intptr_t, size_t, intptr_t, intptr_t, uint32_t, intptr_t)");
  const closeHandle = kernel.func("int CloseHandle(intptr_t)");
  const [thisProcess, frequency] = [kernel.func("intptr_t GetCurrentProcess()")(), [0]];
  kernel.func("int QueryPerformanceFrequency(_Out_ int64_t *)")(frequency);
  const [release, clock] = ["VirtualFree", "QueryPerformanceCounter"].map((name) => addressOf(name));
  const joining = (thread: number): CCall[] => [
    [addressOf("WaitForSingleObject"), thread, INFINITE],
    [addressOf("CloseHandle"), thread],
  ];
  return {
    pageBytes: 4096,
    map: (length) => Number(allocate(0, length, MEM_COMMIT | MEM_RESERVE, PROTECTION.write)) || undefined,
    unmap: (address) => free(address, 0, MEM_RELEASE),
    protect: (address, length, protection) =>
      protect(address, length, PROTECTION[protection], [0]) !== 0 &&
      (protection !== "execute" || flush(thisProcess, address, length) !== 0),
    advise(address, length, advice): void {
      // Large pages need a privilege that processes do not have.
      if (advice !== "discard") return;
      allocate(address, length, MEM_RESET, PROTECTION.write);
      // Unlocking pages that are not locked takes them out of the working set.
      unlock(address, length);
    },
    spawn(entry, argument): CCall[] | undefined {
      const thread = Number(createThread(0, 0, entry, argument, 0, 0));
      return thread === 0 ? undefined : joining(thread);
    },
    // What runs as a thread ends may hold the loader's lock, and then cannot wait for others. So another thread waits for this one.
    afterThisThread(entry, argument, first): boolean {
      const id = kernel.func("uint32_t GetCurrentThreadId()")();
      const self = Number(kernel.func("intptr_t OpenThread(uint32_t, int, uint32_t)")(SYNCHRONIZE, 0, id));
      if (self === 0) return false;
      first(joining(self));
      return closeHandle(createThread(0, 0, entry, argument, 0, 0)) !== 0;
    },
    hasExtension: (name) => kernel.func("int IsProcessorFeaturePresent(uint32_t)")(FEATURES[name]) !== 0,
    sleeping: (address) => [addressOf("WaitOnAddress", synchronization), address, ADDRESS_OF_EXPECTED, 4, INFINITE],
    waking: (address) => [addressOf("WakeByAddressAll", synchronization), address],
    timing: (address) => [clock, address + WORD_BYTES],
    ticksPerSecond: Number(frequency[0]),
    unmapping: (address) => [release, address, 0, MEM_RELEASE],
  };
}
