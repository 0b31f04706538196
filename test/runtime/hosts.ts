/** The hosts behind the CPU devices, for tests that run SSA of their own or watch a device's memory. */

import type { Host } from "../../src/runtime/cpu/host.ts";
import { openDevice } from "../../src/runtime/devices.ts";
import { nativeHost } from "../../src/runtime/native/host-node.ts";
import { wasmHost } from "../../src/runtime/wasm/host.ts";
import { CPU_DEVICES } from "../devices.ts";

const OPENERS: Record<string, () => Host> = {
  native: () => nativeHost({ avx2: false, guardPages: false }),
  avx2: () => nativeHost({ avx2: true, guardPages: false }),
  wasm: wasmHost,
};

export const HOSTED_DEVICES = CPU_DEVICES.filter((name) => name in OPENERS);

/** One for each instruction set that this machine can run. */
export const HOSTS = HOSTED_DEVICES.flatMap((name) =>
  openDevice(name).description.includes("AVX-512") ? [name, "avx2"] : name,
);

const opened = new Map<string, Host>();

export function openHost(name: string): Host {
  const host = opened.get(name) ?? OPENERS[name]();
  opened.set(name, host);
  return host;
}
