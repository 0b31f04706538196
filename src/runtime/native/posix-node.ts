/** Linux with any C library, and macOS. */

import type { Koffi } from "../optional-node.ts";
import { type CCall, EXPECTED, type Os } from "./os.ts";

const PROTECTION = { none: 0, write: 3, execute: 5 } as const;

/** What the two do differently. */
interface Flavour extends Pick<Os, "hasExtension" | "sleeping" | "waking"> {
  /** `MAP_PRIVATE | MAP_ANONYMOUS`. */
  readonly privateAnonymous: number;
  readonly advice: { readonly discard: number; readonly hugePages?: number };
  readonly monotonicClock: number;
  /** Only Arm's instruction cache needs to be told of new code. */
  synchronize(address: number, length: number): void;
}

type Library = ReturnType<Koffi["load"]>;

function linux(koffi: Koffi, libc: Library, addressOf: (name: string) => number): Flavour {
  const [WAIT_PRIVATE, WAKE_PRIVATE, AT_HWCAP, AT_HWCAP2] = [128, 129, 16, 26];
  const CAPABILITY_BITS = { DotProd: [AT_HWCAP, 20n], I8MM: [AT_HWCAP2, 13n] } as const;
  const futex: CCall = [addressOf("syscall"), process.arch === "arm64" ? 98 : 202];
  const clearCache =
    process.arch === "arm64" ? koffi.load("libgcc_s.so.1").func("void __clear_cache(intptr_t, intptr_t)") : undefined;
  return {
    privateAnonymous: 0x22,
    // `MADV_DONTNEED` and `MADV_HUGEPAGE`.
    advice: { discard: 4, hugePages: 14 },
    monotonicClock: 1,
    synchronize: (address, length) => clearCache?.(address, address + length),
    hasExtension(name): boolean {
      const [entry, bit] = CAPABILITY_BITS[name];
      return ((BigInt(libc.func("uint64_t getauxval(uint64_t)")(entry)) >> bit) & 1n) === 1n;
    },
    sleeping: (address) => [...futex, address, WAIT_PRIVATE, EXPECTED, 0],
    waking: (address) => [...futex, address, WAKE_PRIVATE, 2 ** 31 - 1],
  };
}

/** The calls that wait are those of Apple's own C++ library. */
function macos(libc: Library, addressOf: (name: string) => number): Flavour {
  const [UL_COMPARE_AND_WAIT, ULF_WAKE_ALL] = [1, 0x100];
  return {
    privateAnonymous: 0x1002,
    // `MADV_FREE`.
    advice: { discard: 5 },
    monotonicClock: 6,
    synchronize: libc.func("void sys_icache_invalidate(intptr_t, size_t)"),
    hasExtension(name): boolean {
      const [answer, size] = [new Int32Array(1), BigUint64Array.of(4n)];
      libc.func("int sysctlbyname(const char *, void *, void *, void *, size_t)")(
        `hw.optional.arm.FEAT_${name}`,
        answer,
        size,
        null,
        0,
      );
      return answer[0] === 1;
    },
    sleeping: (address) => [addressOf("__ulock_wait"), UL_COMPARE_AND_WAIT, address, EXPECTED, 0],
    waking: (address) => [addressOf("__ulock_wake"), UL_COMPARE_AND_WAIT | ULF_WAKE_ALL, address, 0],
  };
}

export function posix(koffi: Koffi): Os {
  const libc = koffi.load(null);
  const addressOf = (name: string): number => Number(koffi.address(libc.symbol(name)));
  const flavour = process.platform === "darwin" ? macos(libc, addressOf) : linux(koffi, libc, addressOf);
  const mmap = libc.func("intptr_t mmap(intptr_t, size_t, int, int, int, intptr_t)");
  const mprotect = libc.func("int mprotect(intptr_t, size_t, int)");
  const madvise = libc.func("int madvise(intptr_t, size_t, int)");
  const createThread = libc.func("int pthread_create(_Out_ uintptr_t *, intptr_t, intptr_t, intptr_t)");
  const [munmap, clock] = ["munmap", "clock_gettime"].map(addressOf);
  return {
    ...flavour,
    pageBytes: libc.func("int getpagesize()")(),
    map(length): number | undefined {
      const address = Number(mmap(0, length, PROTECTION.write, flavour.privateAnonymous, -1, 0));
      return address === -1 ? undefined : address;
    },
    unmap: libc.func("int munmap(intptr_t, size_t)"),
    protect(address, length, protection): boolean {
      const isDone = mprotect(address, length, PROTECTION[protection]) === 0;
      if (isDone && protection === "execute") flavour.synchronize(address, length);
      return isDone;
    },
    advise(address, length, advice): void {
      if (flavour.advice[advice] !== undefined) madvise(address, length, flavour.advice[advice]);
    },
    spawn(entry, argument): CCall[] | undefined {
      const thread = [0];
      return createThread(thread, 0, entry, argument) === 0
        ? [[addressOf("pthread_join"), Number(thread[0]), 0]]
        : undefined;
    },
    // The function is the destructor of a thread-specific key, which has 32 bits on Linux and 64 on macOS.
    afterThisThread(entry, argument, first): boolean {
      const key = new Uint32Array(2);
      if (libc.func("int pthread_key_create(void *, intptr_t)")(key, entry) !== 0) return false;
      first([[addressOf("pthread_key_delete"), key[0]]]);
      return libc.func("int pthread_setspecific(uintptr_t, intptr_t)")(key[0], argument) === 0;
    },
    timing: (address) => [clock, flavour.monotonicClock, address],
    ticksPerSecond: 1e9,
    unmapping: (address, length) => [munmap, address, length],
  };
}
