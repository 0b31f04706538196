/** The devices by name, and the default one. */

import { openNative } from "#host/runtime/machine-devices";
import { coreCount } from "#host/runtime/threads";
import { TensorkilnError } from "../error.ts";
import { cpuDevice } from "./cpu/device.ts";
import type { Device } from "./device.ts";
import { referenceDevice } from "./reference/device.ts";
import { wasmHost } from "./wasm/host.ts";

/** Each opener gives its device, or throws a `device` error that says why it cannot be had. */
const OPENERS: Readonly<Record<string, () => Device>> = {
  native: openNative,
  wasm: () => cpuDevice(wasmHost()),
  reference: () => referenceDevice,
};

const opened = new Map<string, Device>();
let cpu: Device | undefined;

export interface DeviceStatus {
  readonly name: string;
  readonly available: boolean;
  /** What the device is, or why it cannot be had. */
  readonly detail: string;
  /** Whether `cpu` means this one. */
  readonly isCpu: boolean;
}

/** `cpu` is the fastest CPU device that works here. Any other name gives that device or an error. */
export function openDevice(name: string): Device {
  if (name === "cpu") return openCpu();
  if (!Object.hasOwn(OPENERS, name)) {
    const known = ["cpu", ...Object.keys(OPENERS)].join(", ");
    throw new TensorkilnError("device", `there is no device "${name}"; the devices are ${known}`);
  }
  const device = opened.get(name) ?? OPENERS[name]();
  opened.set(name, device);
  return device;
}

function openCpu(): Device {
  try {
    cpu ??= openDevice("native");
  } catch (error) {
    if (!(error instanceof TensorkilnError && error.code === "device")) throw error;
    cpu = openDevice("wasm");
  }
  return cpu;
}

export function listDevices(): DeviceStatus[] {
  return Object.keys(OPENERS).map((name) => {
    try {
      const device = openDevice(name);
      return { name, available: true, detail: device.description, isCpu: device === openDevice("cpu") };
    } catch (error) {
      if (!(error instanceof TensorkilnError)) throw error;
      return { name, available: false, detail: error.message, isCpu: false };
    }
  });
}

/** Checks a thread count from a user. With none, a run may use every core. */
export function resolveThreads(threads: number | undefined): number {
  if (threads === undefined) return coreCount();
  if (Number.isInteger(threads) && threads >= 1) return threads;
  throw new TensorkilnError("argument", `threads must be a whole number of at least 1, not ${threads}`);
}
