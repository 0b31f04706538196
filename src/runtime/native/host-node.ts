/** The native device's host: our own machine code, called through koffi, with helpers that are the system's plain threads. */

import { isMainThread } from "node:worker_threads";
import { TensorkilnError } from "../../error.ts";
import { SCRATCH_BYTES, WORD_BYTES } from "../../image/frame.ts";
import type { Abi, NativeSupport } from "../../image/support.ts";
import { ISAS, type IsaName } from "../../image/target.ts";
import { HELPER, MAX_THREADS, POOL, POOL_WORDS } from "../../image/thread-pool.ts";
import type { Code, Host } from "../cpu/host.ts";
import { backgroundThread } from "./background-thread.ts";
import { mapCode, mapRoutines } from "./executable-pages.ts";
import { guardedMemory, nativeMemory } from "./memory.ts";
import { ADDRESS_OF_EXPECTED, EXPECTED } from "./os.ts";
import { prefaulter } from "./prefault.ts";
import { detectInstructionSets } from "./processor.ts";
import { mapPages, openSystem, type System, writeWords } from "./system-node.ts";
import { withExitCleanup } from "./thread-exit.ts";

export interface NativeOptions {
  /** The name of the richest instruction set to use, where the processor has more. */
  readonly isa: string | undefined;
  readonly guardPages: boolean;
}

/** Pauses before a helper sleeps: a few hundred microseconds, which spans the gap between two calls in a loop. */
const HELPER_SPINS = 4096;
/** Enough that few kernels are cut in two, which would have threads meet rows that are in another's cache. */
const BACKGROUND_FUEL = 5e7;
/** For a slice that shares JavaScript's thread: a millisecond or two. */
const FOREGROUND_FUEL = 8e6;

const DESCRIPTIONS: Readonly<Record<IsaName, string>> = {
  avx2: "x86-64 AVX2 with FMA, 8 floats in a vector",
  avx512: "x86-64 AVX-512, 16 floats in a vector",
  "avx512-vnni": "x86-64 AVX-512 with VNNI, 16 floats in a vector",
  neon: "AArch64 NEON, 4 floats in a vector",
  "neon-dot": "AArch64 NEON with dot products, 4 floats in a vector",
  "neon-i8mm": "AArch64 NEON with int8 matrix products, 4 floats in a vector",
};

export function optionsFromEnvironment(): NativeOptions {
  const { TENSORKILN_ISA: isa, TENSORKILN_GUARD_PAGES: guard } = process.env;
  const names: readonly string[] = Object.values(ISAS).flat();
  if (isa && !names.includes(isa))
    throw new TensorkilnError("argument", `TENSORKILN_ISA must be one of ${names.join(", ")}, not "${isa}"`);
  return { isa, guardPages: guard === "1" };
}

export function nativeHost(
  supports: Readonly<Record<Abi, NativeSupport>>,
  { isa: wanted, guardPages }: NativeOptions,
): Host {
  const plain = openSystem();
  const support = supports[plain.abi];
  const sets = detectInstructionSets(plain, support);
  const isa = sets.find((name) => name === wanted) ?? sets[sets.length - 1];
  const system = isMainThread ? plain : withExitCleanup(plain, support);
  // Helpers run from these pages, which outlast them, so no way of ending JavaScript can pull those away.
  const routines = mapRoutines(system, support.routines);
  const [enter, background] = [system.callable(routines.enter), backgroundThread(system, routines.slice)];
  const pool = mapPages(system, POOL_WORDS * WORD_BYTES);
  system.callable(routines.equip)(pool, 0);
  writeWords(system, pool + POOL.wake * WORD_BYTES, system.os.waking(pool + POOL.epoch * WORD_BYTES));
  const recruit = recruiter(system, routines, pool);
  return {
    name: "native",
    description: DESCRIPTIONS[isa],
    target: { kind: "native", isa },
    pool,
    sliceFuel: background ? BACKGROUND_FUEL : FOREGROUND_FUEL,
    hurry: background?.hurry,
    ...(guardPages ? guardedMemory : nativeMemory)(system, prefaulter(system, routines.touch)),
    load(image): Code {
      const pages = mapCode(system, image.code);
      const entry = pages.address + image.entry;
      const enterElsewhere: Code["enterElsewhere"] = background && ((frame) => background.run(entry, frame));
      // All code is in one address space, so helpers never need to change modules.
      return { module: 0, enter: (frame) => enter(entry, frame), enterElsewhere, recruit, free: pages.free };
    },
  };
}

function recruiter(
  system: System,
  { serve, dismiss }: Record<"serve" | "dismiss", number>,
  pool: number,
): Code["recruit"] {
  let [team, willDismiss] = [1, false];
  return (threads) => {
    if (!willDismiss) system.atEnd(dismiss, pool);
    willDismiss = true;
    while (team < Math.min(threads, MAX_THREADS) && system.os.spawn(serve, newHelper(system, pool, team))) team++;
    return Math.min(threads, team);
  };
}

/** Gives the address of its record, which follows its scratch memory. One more word follows that, for the expected epoch. */
function newHelper(system: System, pool: number, number: number): number {
  const scratch = mapPages(system, SCRATCH_BYTES + (HELPER.size + 1) * WORD_BYTES);
  const addressOf = (word: number): number => scratch + SCRATCH_BYTES + word * WORD_BYTES;
  const sleep = system.os.sleeping(pool + POOL.epoch * WORD_BYTES);
  const expected = addressOf(sleep.includes(EXPECTED) ? HELPER.sleep + sleep.indexOf(EXPECTED) : HELPER.size);
  for (const [name, value] of Object.entries({ pool, number, scratch, spins: HELPER_SPINS, expected })) {
    writeWords(system, addressOf(HELPER[name as keyof typeof HELPER]), [value]);
  }
  writeWords(
    system,
    addressOf(HELPER.sleep),
    sleep.map((word) => (word === ADDRESS_OF_EXPECTED ? expected : word)),
  );
  return addressOf(0);
}
