/** The devices, and the variants of `native` that only tests ask for. */

import { cpuDevice } from "../../src/runtime/cpu/device.ts";
import type { Device } from "../../src/runtime/device.ts";
import { openDevice, requestDevice } from "../../src/runtime/devices.ts";
import { gpuDevice } from "../../src/runtime/gpu/device.ts";
import { type NativeOptions, nativeHost } from "../../src/runtime/native/host-node.ts";
import { DEVICES, isGpu } from "../devices.ts";
import { openWebGpu } from "./webgpu/blocking.ts";

/** Guard pages turn any access past a buffer's end into a crash. */
const VARIANTS: Record<string, NativeOptions> = {
  "native-guarded": { avx2: false, guardPages: true },
  "avx2-guarded": { avx2: true, guardPages: true },
};

const opened = new Map<string, Device>();

export function openTarget(name: string): Device {
  const device = opened.get(name) ?? (name in VARIANTS ? cpuDevice(nativeHost(VARIANTS[name])) : openDevice(name));
  opened.set(name, device);
  return device;
}

export const defineTarget = (name: string, device: Device): void => void opened.set(name, device);

/** Opens a GPU for `openTarget`, in a form that can be waited for. */
export async function requestTarget(name: string): Promise<void> {
  if (name === "webgpu") opened.set(name, gpuDevice(await openWebGpu()));
  else if (isGpu(name)) await requestDevice(name);
}

/** One for each kind of code that this machine can run. */
export const INSTRUCTION_SETS: string[] = DEVICES.flatMap((name) => {
  if (name !== "native") return name === "reference" ? [] : name;
  return openDevice(name).description.includes("AVX2") ? "avx2-guarded" : Object.keys(VARIANTS);
});

/** Guard pages do without the arena, so `native` itself is a target too. */
export const COMPILED_TARGETS: string[] = [...DEVICES.filter((name) => name === "native"), ...INSTRUCTION_SETS];
