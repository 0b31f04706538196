/** This process as the native device sees it, through koffi: its operating system, its memory and calls into machine code. */

import { promisify } from "node:util";
import { isMainThread } from "node:worker_threads";
import type { KoffiFunc } from "koffi";
import { TensorkilnError } from "../../error.ts";
import { WORD_BYTES } from "../../image/frame.ts";
import type { Abi } from "../../image/support.ts";
import type { Architecture } from "../../image/target.ts";
import { type Koffi, loadKoffi } from "../optional-node.ts";
import { OutOfMemory } from "../out-of-memory.ts";
import type { Os } from "./os.ts";
import { posix } from "./posix-node.ts";
import { windows } from "./windows-node.ts";

/**
 * Whether a call on another thread keeps its arrays when JavaScript's thread ends. Node waits for it. Deno frees them,
 * even after an uncaught error on the main thread. Bun leaves the main thread's, and makes no promise for a worker's.
 */
const CALLS_KEEP_MEMORY = !("deno" in process.versions) && (isMainThread || !("bun" in process.versions));

export type NativeFunction = (first: number, second: number) => number;
export type BackgroundFunction = (first: number, second: number) => Promise<number>;

export interface System {
  readonly os: Os;
  readonly abi: Abi;
  /** Absent where arrays may lie only in the engine's own memory, as in Electron. */
  readonly view?: (address: number, length: number) => Uint8Array;
  /** Each end is an address or an array. */
  copy(to: number | ArrayBufferView, from: number | ArrayBufferView, length: number): void;
  /** An array that the garbage collector owns, with any contents. Clearing it would cost as much as a small kernel. */
  uninitialized(length: number): Uint8Array;
  /** It stays put for as long as the array is alive and attached. */
  addressOf(bytes: ArrayBufferView): number;
  callable(address: number): NativeFunction;
  /** The same, for calls on another thread. Absent where such a call could outlive its memory. */
  readonly callableElsewhere?: (address: number) => BackgroundFunction;
  /** Has a C function called when JavaScript's thread ends, before the threads that it spawns later are waited for. */
  atEnd(entry: number, argument: number): void;
}

const SYSTEMS: Readonly<Record<string, (koffi: Koffi) => Os>> = { linux: posix, darwin: posix, win32: windows };

export function requireNativePlatform(): Architecture {
  const { platform, arch } = process;
  if (Object.hasOwn(SYSTEMS, platform) && (arch === "x64" || arch === "arm64")) return arch;
  throw new TensorkilnError(
    "device",
    `native code needs Linux, macOS or Windows on x86-64 or AArch64, and this is ${platform} on ${arch}`,
  );
}

export function openSystem(): System {
  const [{ platform }, arch] = [process, requireNativePlatform()];
  const koffi = loadKoffi("native code");
  const prototype = koffi.proto("int", ["intptr_t", "intptr_t"]);
  const callable = (address: number): KoffiFunc<NativeFunction> => koffi.decode(BigInt(address), prototype);
  const addressOf = (bytes: ArrayBufferView): number => Number(koffi.address(bytes));
  const view = (address: number, length: number): Uint8Array =>
    new Uint8Array(length === 0 ? new ArrayBuffer(0) : koffi.view(BigInt(address), length));
  const memcpy = koffi
    .load(platform === "win32" ? "ntdll.dll" : null)
    .func("void memcpy(void *, const void *, size_t)");
  const pointer = (place: number | ArrayBufferView): bigint | ArrayBufferView =>
    typeof place === "number" ? BigInt(place) : place;
  return {
    os: SYSTEMS[platform](koffi),
    abi: arch === "x64" && platform === "win32" ? "x64-windows" : arch,
    view: works(() => view(addressOf(new Uint8Array(1)), 1)) ? view : undefined,
    copy: (to, from, length) => memcpy(pointer(to), pointer(from), length),
    uninitialized: (length) => new Uint8Array(Buffer.allocUnsafeSlow(length).buffer, 0, length),
    addressOf,
    callable,
    callableElsewhere: CALLS_KEEP_MEMORY ? (address) => promisify(callable(address).async) : undefined,
    atEnd: (entry, argument) => process.once("exit", () => callable(entry)(argument, 0)),
  };
}

function works(attempt: () => unknown): boolean {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}

/** New zeroed, writable pages. */
export function mapPages({ os }: System, length: number): number {
  const address = Number.isSafeInteger(length) ? os.map(length) : undefined;
  if (address === undefined) throw new OutOfMemory(`the system refused ${length} bytes`);
  return address;
}

export const writeWords = (system: System, address: number, words: readonly (number | bigint)[]): void =>
  system.copy(address, BigInt64Array.from(words, BigInt), words.length * WORD_BYTES);
