/** The devices that reach the machine itself, through koffi. */

import { cpuDevice } from "./cpu/device.ts";
import type { Device } from "./device.ts";
import type { Gpu } from "./gpu/gpu.ts";
import { nativeHost, optionsFromEnvironment } from "./native/host-node.ts";

/** Whether this build has the device at all. Only then is it news that `cpu` has fallen back. */
export const hasNative: boolean = true;

export const openNative = (): Device => cpuDevice(nativeHost(optionsFromEnvironment()));

export const requestVulkan = async (): Promise<Gpu> => (await import("./vulkan/open-node.ts")).openVulkan();
