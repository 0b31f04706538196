/** The Wasm device's host: one memory for all modules, and if it can be shared, workers that join the pool from inside them. */

import { callLater, helperRefusal } from "#host/runtime/threads";
import { TensorkilnError } from "../../error.ts";
import { WORD_BYTES } from "../../image/frame.ts";
import type { TrialModules } from "../../image/support.ts";
import type { WasmFeatures } from "../../image/target.ts";
import { wasmTarget } from "../../image/target.ts";
import { POOL_WORDS } from "../../image/thread-pool.ts";
import type { Block, Code, Compactor, Host } from "../cpu/host.ts";
import { copyBytes } from "../out-of-memory.ts";
import { warnOfSlowdown } from "../slowdown.ts";
import { WasmMemory } from "./memory.ts";
import { BALLAST_BYTES, WorkerPool } from "./worker-pool.ts";

/** For about a millisecond. */
const SLICE_FUEL = 2e6;

const NOT_SHARED = "the engine cannot reserve a shared memory";

const RETRY_MILLISECONDS = 1000;

type Entry = (frame: number) => number;

/** `whyAlone` is the reason, if any is known, that there can be no helpers. */
export function wasmHost(trials: TrialModules, whyAlone: string | undefined = helperRefusal()): Host {
  requireWasm(trials);
  const memory = new WasmMemory(whyAlone === undefined);
  const features: WasmFeatures = {
    sharedMemory: memory.isShared,
    relaxedSimd: WebAssembly.validate(trials.relaxedSimd),
  };
  const allocate = (length: number): Block => memory.allocate(length);
  // As the first block, it has the same address in every memory.
  const pool = allocate(POOL_WORDS * WORD_BYTES);
  const workers = new WorkerPool(memory.current, pool.address, allocate);
  /** An instance belongs to one memory, so a module gets one when it is first entered there. */
  let entries = new WeakMap<WebAssembly.Module, Entry>();
  let [moduleCount, moves] = [0, 0];

  const compactor: Compactor = {
    get spareBytes(): number {
      return memory.spareBytes;
    },
    get isFragmented(): boolean {
      return memory.isFragmented;
    },
    get moves(): number {
      return moves;
    },
    compact(): void {
      if (!memory.move()) return;
      moves++;
      workers.moveTo(memory.current);
      pool.bytes().fill(0);
      entries = new WeakMap();
      promptCollection();
      // A collection that was under way has already counted the old memory as alive.
      callLater(RETRY_MILLISECONDS, promptCollection);
    },
  };

  return {
    name: "wasm",
    description: describe(features, memory, whyAlone),
    target: wasmTarget(features, isOnArm()),
    pool: pool.address,
    sliceFuel: SLICE_FUEL,
    guardsBuffers: false,
    capacity: memory.capacity,
    compactor,
    view: (address, length) => memory.view(address, length),
    allocate,
    allocateResult: allocate,
    borrow(bytes): Block {
      const block = allocate(bytes.length);
      block.bytes().set(bytes);
      return block;
    },
    keep: (block, length) => copyBytes(memory.view(block.address, length)),
    load({ code }): Code {
      const [id, module] = [++moduleCount, new WebAssembly.Module(code)];
      const instantiate = (): Entry => {
        const entry = new WebAssembly.Instance(module, { env: { memory: memory.current } }).exports.run as Entry;
        entries.set(module, entry);
        return entry;
      };
      return {
        module: id,
        enter: (frame) => (entries.get(module) ?? instantiate())(frame),
        recruit(threads): number {
          if (memory.isShared) return workers.recruit(threads, id, module);
          if (!whyAlone) warnOfSlowdown(`running on one thread, because ${NOT_SHARED}`);
          return 1;
        },
        free(): void {
          entries.delete(module);
          workers.forget(id);
        },
      };
    },
  };
}

/** The engine does not count a dropped memory as garbage worth collecting, but it does count a new buffer. */
function promptCollection(): void {
  try {
    new ArrayBuffer(BALLAST_BYTES);
  } catch {
    // The engine has collected all that it can before it refuses.
  }
}

function describe({ relaxedSimd }: WasmFeatures, memory: WasmMemory, whyAlone: string | undefined): string {
  const facts = [`WebAssembly SIMD128${relaxedSimd ? " with relaxed FMA" : ""}, 4 floats in a vector`];
  if (memory.capacity < 2 ** 32) facts.push(`${memory.capacity / 2 ** 20} MB, since the engine cannot reserve more`);
  if (!memory.isShared) facts.push(`one thread, since ${whyAlone ?? NOT_SHARED}`);
  return facts.join("; ");
}

/** A content security policy lets a module be validated, and refuses to compile it. */
function requireWasm(trials: TrialModules): void {
  if (typeof WebAssembly === "undefined") throw new TensorkilnError("device", "WebAssembly is turned off here");
  const trial = trials.simd;
  if (!WebAssembly.validate(trial)) throw new TensorkilnError("device", "this engine's WebAssembly has no SIMD");
  try {
    new WebAssembly.Module(trial);
  } catch (cause) {
    const remedy = "add 'wasm-unsafe-eval' to script-src in the content security policy";
    throw new TensorkilnError("device", `compiling WebAssembly is forbidden here; ${remedy}`, { cause });
  }
}

/** No browser says what it runs on. But an invalid operation gives a NaN whose sign is set on x86, and clear on Arm. */
function isOnArm(): boolean {
  const cell = Float32Array.of(Infinity);
  cell[0] -= cell[0];
  return new Int32Array(cell.buffer)[0] > 0;
}
