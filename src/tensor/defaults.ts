/** Where new tensors go, and how many threads their kernels may use. */

import type { Device } from "../runtime/device.ts";
import { openDevice, resolveThreads } from "../runtime/devices.ts";

let chosen: { readonly device: Device; readonly threads: number } | undefined;

function defaults(): { readonly device: Device; readonly threads: number } {
  chosen ??= { device: openDevice("cpu"), threads: resolveThreads(undefined) };
  return chosen;
}

export const defaultDevice = (): Device => defaults().device;
export const defaultThreads = (): number => defaults().threads;

/** Sets the device of tensors and programs made from now on. Rejects, and changes nothing, if it cannot be had. */
export async function useDevice(name: string, options: { readonly threads?: number } = {}): Promise<void> {
  chosen = { device: openDevice(name), threads: resolveThreads(options.threads) };
}
