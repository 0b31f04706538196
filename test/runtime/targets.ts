/**
 * What tests run on: the devices, the variants of `native` that only tests ask for, and the hosts behind the CPU devices,
 * for tests that run SSA of their own or watch a device's memory.
 */

import { NATIVE_SUPPORT } from "../../src/compile/support/native-node.ts";
import { TRIAL_MODULES } from "../../src/compile/support/wasm.ts";
import { openDevice, requestDevice } from "../../src/devices/devices.ts";
import { cpuDevice } from "../../src/runtime/cpu/device.ts";
import type { Host } from "../../src/runtime/cpu/host.ts";
import type { Device } from "../../src/runtime/device.ts";
import { gpuDevice } from "../../src/runtime/gpu/device.ts";
import { nativeHost } from "../../src/runtime/native/host-node.ts";
import { detectInstructionSets } from "../../src/runtime/native/processor.ts";
import { openSystem } from "../../src/runtime/native/system-node.ts";
import { wasmHost } from "../../src/runtime/wasm/host.ts";
import { CPU_DEVICES, DEVICES, isGpu } from "../devices.ts";
import { openWebGpu } from "./webgpu/blocking.ts";

export const HOSTED_DEVICES: string[] = CPU_DEVICES.filter((name) => name !== "reference");

/** One for each instruction set that this machine can run. `native` stands for its richest. */
export const EVERY_HOST: string[] = HOSTED_DEVICES.flatMap((device) => {
  const lesser =
    device === "native" ? detectInstructionSets(openSystem(), NATIVE_SUPPORT[openSystem().abi]).slice(0, -1) : [];
  return [device, ...lesser];
});

/** For the long suites. AVX-512 without VNNI differs only in sums of narrow integers, so the richer one stands for it. */
export const HOSTS: string[] = EVERY_HOST.filter((name) => name !== "avx512");

/** Guard pages turn any access past a buffer's end into a crash. */
const GUARDED = "-guarded";

const hosts = new Map<string, Host>();

export function openHost(name: string): Host {
  const options = { isa: name.replace(GUARDED, ""), guardPages: name.endsWith(GUARDED) };
  const host = hosts.get(name) ?? (name === "wasm" ? wasmHost(TRIAL_MODULES) : nativeHost(NATIVE_SUPPORT, options));
  hosts.set(name, host);
  return host;
}

const opened = new Map<string, Device>();

export function openTarget(name: string): Device {
  const device = opened.get(name) ?? (name.endsWith(GUARDED) ? cpuDevice(openHost(name)) : openDevice(name));
  opened.set(name, device);
  return device;
}

export const defineTarget = (name: string, device: Device): void => void opened.set(name, device);

/** Opens a GPU for `openTarget`, in a form that can be waited for. */
export async function requestTarget(name: string): Promise<void> {
  if (name === "webgpu") opened.set(name, gpuDevice(await openWebGpu()));
  else if (isGpu(name)) await requestDevice(name);
}

/** One for each kind of code that the suites' devices run. */
export const INSTRUCTION_SETS: string[] = DEVICES.some(isGpu)
  ? DEVICES
  : HOSTS.map((name) => (name === "wasm" ? name : name + GUARDED));

/** Guard pages do without the arena, so `native` itself is a target too. */
export const COMPILED_TARGETS: string[] = [...DEVICES.filter((name) => name === "native"), ...INSTRUCTION_SETS];
