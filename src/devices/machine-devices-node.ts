/** The devices that reach the machine itself, through koffi. */

import { NATIVE_SUPPORT } from "../compile/support/native-node.ts";
import { cpuDevice } from "../runtime/cpu/device.ts";
import type { Device } from "../runtime/device.ts";
import type { Gpu } from "../runtime/gpu/gpu.ts";
import { nativeHost, optionsFromEnvironment } from "../runtime/native/host-node.ts";
import { requireNativePlatform } from "../runtime/native/system-node.ts";
import { requireTrust } from "./trust-node.ts";

/** Whether this build has the device at all. Only then is it news that `cpu` has fallen back. */
export const hasNative: boolean = true;

export function openNative(): Device {
  const options = optionsFromEnvironment();
  requireNativePlatform();
  requireTrust();
  return cpuDevice(nativeHost(NATIVE_SUPPORT, options));
}

export const requestVulkan = async (): Promise<Gpu> => (await import("./vulkan-node.ts")).openVulkan();
