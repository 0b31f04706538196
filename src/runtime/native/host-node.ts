/** The native device's host: our own x86-64 code, called through koffi, with helpers that are plain POSIX threads. */

import { isMainThread } from "node:worker_threads";
import { compileX64, listX64 } from "../../backends/x64/x64.ts";
import { TensorkilnError } from "../../error.ts";
import { SCRATCH_BYTES, WORD_BYTES } from "../../lower/cpu/frame.ts";
import { dismissal, HELPER, MAX_THREADS, POOL_WORDS, poolFunctions } from "../../lower/cpu/pool.ts";
import type { Target } from "../../ssa/ssa.ts";
import type { Code, Host } from "../cpu/host.ts";
import { Words } from "../cpu/words.ts";
import { backgroundThread } from "./background-thread.ts";
import { mapCode } from "./executable-pages.ts";
import { guardedMemory, nativeMemory } from "./memory.ts";
import { prefaulter } from "./prefault.ts";
import { detectInstructionSets, INSTRUCTION_SETS } from "./processor.ts";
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

export function optionsFromEnvironment(): NativeOptions {
  const { TENSORKILN_ISA: isa, TENSORKILN_GUARD_PAGES: guard } = process.env;
  const names = INSTRUCTION_SETS.map(({ name }) => name);
  if (isa && !names.includes(isa))
    throw new TensorkilnError("argument", `TENSORKILN_ISA must be one of ${names.join(", ")}, not "${isa}"`);
  return { isa, guardPages: guard === "1" };
}

export function nativeHost({ isa, guardPages }: NativeOptions): Host {
  const plain = openSystem();
  const sets = detectInstructionSets(plain);
  const { title, target } = sets.find(({ name }) => name === isa) ?? sets[sets.length - 1];
  const system = isMainThread ? plain : withExitCleanup(plain);
  const background = backgroundThread(system);
  const pool = system.map(POOL_WORDS * WORD_BYTES);
  const recruit = recruiter(system, target, pool);
  return {
    name: "native",
    description: `x86-64 ${title}, ${target.lanes} floats in a vector`,
    target,
    pool,
    sliceFuel: background ? BACKGROUND_FUEL : FOREGROUND_FUEL,
    hurry: background?.hurry,
    ...(guardPages ? guardedMemory : nativeMemory)(system, prefaulter(system, target)),
    // All code is in one address space, so helpers never need to change modules.
    nextModuleId: () => 0,
    load(module): Code {
      const { bytes, entries } = compileX64(module, target);
      const pages = mapCode(system, bytes);
      const entry = pages.address + entries[0];
      const enterElsewhere: Code["enterElsewhere"] = background && ((frame) => background.run(entry, frame));
      return { enter: system.callable(entry), enterElsewhere, recruit, free: pages.free };
    },
    list: (module) => listX64(module, target),
  };
}

/** Helpers run from pages of their own that outlast them, so no way of ending JavaScript can pull those away. */
function recruiter(system: System, target: Target, pool: number): Code["recruit"] {
  let serve: number | undefined;
  let team = 1;
  return (threads) => {
    if (serve === undefined) {
      const { drain, serve: entry } = poolFunctions(target);
      const dismiss = dismissal(target);
      const { bytes, entries } = compileX64({ functions: [drain, entry, dismiss], exports: [entry, dismiss] }, target);
      const { address } = mapCode(system, bytes);
      serve = address + entries[0];
      system.atEnd(address + entries[1], pool);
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
