/** The native device's host: our own x86-64 code, called through koffi, with helpers that are plain POSIX threads. */

import { isMainThread } from "node:worker_threads";
import { TensorkilnError } from "../../error.ts";
import { SCRATCH_BYTES, WORD_BYTES } from "../../image/frame.ts";
import type { NativeSupport, Routines } from "../../image/support.ts";
import { ISAS, type Isa } from "../../image/target.ts";
import { HELPER, MAX_THREADS, POOL_WORDS } from "../../image/thread-pool.ts";
import type { Code, Host } from "../cpu/host.ts";
import { Words } from "../cpu/words.ts";
import { backgroundThread } from "./background-thread.ts";
import { mapCode, mapRoutines } from "./executable-pages.ts";
import { guardedMemory, nativeMemory } from "./memory.ts";
import { prefaulter } from "./prefault.ts";
import { detectInstructionSets } from "./processor.ts";
import { openSystem, type System } from "./system-node.ts";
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

const DESCRIPTIONS: Readonly<Record<Isa, string>> = {
  avx2: "AVX2 with FMA, 8 floats in a vector",
  avx512: "AVX-512, 16 floats in a vector",
  "avx512-vnni": "AVX-512 with VNNI, 16 floats in a vector",
};

export function optionsFromEnvironment(): NativeOptions {
  const { TENSORKILN_ISA: isa, TENSORKILN_GUARD_PAGES: guard } = process.env;
  if (isa && !ISAS.some((name) => name === isa))
    throw new TensorkilnError("argument", `TENSORKILN_ISA must be one of ${ISAS.join(", ")}, not "${isa}"`);
  return { isa, guardPages: guard === "1" };
}

export function nativeHost(support: NativeSupport, { isa: wanted, guardPages }: NativeOptions): Host {
  const plain = openSystem();
  const sets = detectInstructionSets(plain, support);
  const isa = sets.find((name) => name === wanted) ?? sets[sets.length - 1];
  const system = isMainThread ? plain : withExitCleanup(plain, support);
  const background = backgroundThread(system, support);
  const pool = system.map(POOL_WORDS * WORD_BYTES);
  const recruit = recruiter(system, support.helpers[isa], pool);
  return {
    name: "native",
    description: `x86-64 ${DESCRIPTIONS[isa]}`,
    target: { kind: "x64", isa },
    pool,
    sliceFuel: background ? BACKGROUND_FUEL : FOREGROUND_FUEL,
    hurry: background?.hurry,
    ...(guardPages ? guardedMemory : nativeMemory)(system, prefaulter(system, support)),
    load(image): Code {
      const pages = mapCode(system, image.code);
      const entry = pages.address + image.entry;
      const enterElsewhere: Code["enterElsewhere"] = background && ((frame) => background.run(entry, frame));
      // All code is in one address space, so helpers never need to change modules.
      return { module: 0, enter: system.callable(entry), enterElsewhere, recruit, free: pages.free };
    },
  };
}

/** Helpers run from pages of their own that outlast them, so no way of ending JavaScript can pull those away. */
function recruiter(system: System, routines: Routines<"serve" | "dismiss">, pool: number): Code["recruit"] {
  let serve: number | undefined;
  let team = 1;
  return (threads) => {
    if (serve === undefined) {
      const addresses = mapRoutines(system, routines);
      serve = addresses.serve;
      system.atEnd(addresses.dismiss, pool);
    }
    while (team < Math.min(threads, MAX_THREADS)) {
      const scratch = system.map(SCRATCH_BYTES + HELPER.size * WORD_BYTES);
      const record = new Words(() => system.view(scratch + SCRATCH_BYTES, HELPER.size * WORD_BYTES));
      record.set(HELPER.pool, pool);
      record.set(HELPER.number, team);
      record.set(HELPER.scratch, scratch);
      record.set(HELPER.spins, HELPER_SPINS);
      if (system.spawn(serve, scratch + SCRATCH_BYTES) === undefined) break;
      team++;
    }
    return Math.min(threads, team);
  };
}
