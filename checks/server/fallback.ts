/** Where `native` cannot be had, `cpu` is `wasm`, and one warning and `devices` say why. */

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import * as tk from "tensorkiln";
import { ask, NETWORK } from "./programs.ts";

async function requireFallback(reason: RegExp): Promise<string> {
  const warnings: string[] = [];
  console.warn = (message: string) => warnings.push(message);
  const y = tk.tensor([1, 2, 3]).mul(2).sum();
  assert.deepEqual([y.device, y.item()], ["wasm", 12]);
  // It is large enough for helpers.
  await ask(await tk.load(NETWORK, { threads: 2 }), 100);
  assert.equal(warnings.length, 1, warnings.join("\n"));
  assert.match(warnings[0], reason);
  const [native, wasm] = await tk.devices("native", "wasm");
  assert.deepEqual([native.available, wasm.available], [false, true]);
  assert.match(native.detail, reason);
  await assert.rejects(tk.useDevice("native"), { code: "device", message: reason });
  return warnings[0];
}

/** The launcher runs this on an emulated processor. */
export const withoutAvx2 = (): Promise<string> => requireFallback(/needs a processor with AVX2/);

export async function onAnotherPlatform(): Promise<string> {
  Object.defineProperty(process, "platform", { value: "freebsd" });
  return requireFallback(/needs Linux, macOS or Windows .*, and this is freebsd/);
}

/** Electron lets no `ArrayBuffer` lie outside V8's own memory. */
export async function withoutExternalBuffers(): Promise<string> {
  createRequire(import.meta.url)("koffi").view = () => {
    throw new Error("External buffers are not allowed");
  };
  const program = await tk.load(NETWORK, { threads: 2 });
  assert.equal(program.device, "native");
  for (const rows of [3, 1000]) await ask(program, rows);
  const x = tk.tensor([3, -1, 2]);
  assert.deepEqual(x.take(x.greater(0).nonzero().flatten(), 0).sort().toArray(), [2, 3]);
  return "native works where arrays may lie only in the engine's memory";
}

/** The launcher allows neither addons nor workers. */
export const withoutPermissions = (): Promise<string> => requireFallback(/"koffi", which could not be loaded/);

/** The launcher caps the address space at less than 4 GB. */
export async function withFewAddresses(device: string): Promise<string> {
  await ask(await tk.load(NETWORK, { device, threads: 2 }), 1000);
  return "works in 3 GB of addresses";
}

/** The same, but V8 would put guard regions around any memory. */
export async function withNoAddressesForWasm(device: string): Promise<string> {
  await assert.rejects(tk.useDevice(device), { code: "device", message: /--disable-wasm-trap-handler/ });
  await ask(await tk.load(NETWORK, { threads: 2 }), 1000);
  return "where the engine can reserve no memory, the error says what to do, and cpu still works";
}

/**
 * This process gives up the right to make pages read-only and executable, by a seccomp filter. Refusing all executable
 * memory would stop V8 too, and WebAssembly with it.
 */
export function withoutExecutableMemory(): Promise<string> {
  const [LOAD, JUMP_IF_EQUAL, RETURN] = [0x20, 0x15, 0x06];
  const [NUMBER, THIRD_ARGUMENT, MPROTECT, READ_EXECUTE, EPERM, ALLOW] = [0, 32, 10, 5, 0x50001, 0x7fff0000];
  const skipUnless = (value: number, skipped: number): number[] => [JUMP_IF_EQUAL | (skipped << 24), value];
  const filter = Uint32Array.from(
    [
      [LOAD, NUMBER],
      skipUnless(MPROTECT, 3),
      [LOAD, THIRD_ARGUMENT],
      skipUnless(READ_EXECUTE, 1),
      [RETURN, EPERM],
      [RETURN, ALLOW],
    ].flat(),
  );
  const koffi = createRequire(import.meta.url)("koffi");
  const prctl = koffi.load(null).func("int prctl(int, long, void *, long, long)");
  const [SET_NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER_MODE] = [38, 22, 2];
  const program = BigUint64Array.of(BigInt(filter.length / 2), koffi.address(new Uint8Array(filter.buffer)));
  assert.equal(prctl(SET_NO_NEW_PRIVILEGES, 1, null, 0, 0), 0);
  assert.equal(prctl(SET_SECCOMP, FILTER_MODE, program, 0, 0), 0, "the system takes no seccomp filter");
  return requireFallback(/refuses executable memory/);
}
