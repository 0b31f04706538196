/** Where new tensors go, and how many threads their kernels may use. */

import { openDevice, requestDevice, resolveThreads } from "../devices/devices.ts";
import type { Device } from "../runtime/device.ts";
import { optionsOf } from "./arguments.ts";

const EVERY_CORE = resolveThreads(undefined);

let chosen: { readonly device: Device; readonly threads: number } | undefined;

export const defaultDevice = (): Device => chosen?.device ?? openDevice("cpu");

/** Asking must not open the default device: a page whose policy forbids Wasm can still run a program on its GPU. */
export const defaultThreads = (): number => chosen?.threads ?? EVERY_CORE;

/** Sets the device of tensors and programs made from now on. Rejects, and changes nothing, if it cannot be had. */
export async function useDevice(name: string, options: { readonly threads?: number } = {}): Promise<void> {
  const threads = resolveThreads(optionsOf("useDevice", options, { threads: "any" }).threads);
  chosen = { device: await requestDevice(name), threads };
}
