/** The devices by name, and the default one. */

import { hasNative, openNative, requestVulkan } from "#host/devices/machine-devices";
import { coreCount } from "#host/runtime/resources";
import { TRIAL_MODULES } from "../compile/support/wasm.ts";
import { TensorkilnError } from "../error.ts";
import { cpuDevice } from "../runtime/cpu/device.ts";
import type { Device } from "../runtime/device.ts";
import type { Gpu } from "../runtime/gpu/gpu.ts";
import { referenceDevice } from "../runtime/reference/device.ts";
import { reasonOf, warnOfSlowdown } from "../runtime/slowdown.ts";
import { wasmHost } from "../runtime/wasm/host.ts";

/** Each opener gives its device, or throws to say why it cannot be had. */
const OPENERS: Readonly<Record<string, () => Device>> = {
  native: openNative,
  wasm: () => cpuDevice(wasmHost(TRIAL_MODULES)),
  reference: () => referenceDevice,
};

/** Likewise, but a GPU takes a wait to open, and its code is loaded only then. */
const GPU_OPENERS: Readonly<Record<string, () => Promise<Device>>> = {
  vulkan: () => deviceOn(requestVulkan()),
  webgpu: () => deviceOn(import("./webgpu.ts").then(({ openWebGpu }) => openWebGpu())),
};

async function deviceOn(opening: Promise<Gpu>): Promise<Device> {
  const gpu = await opening;
  return (await import("./gpu-probe.ts")).openGpuDevice(gpu);
}

const requested = new Map<string, Promise<Device>>();
const opened = new Map<string, Device>();
let cpu: Device | undefined;

export interface DeviceStatus {
  readonly name: string;
  readonly available: boolean;
  /** What the device is, or why it cannot be had. */
  readonly detail: string;
}

/** `cpu` is the fastest CPU device that works here. Any other name gives that device or an error. */
export function openDevice(name: string): Device {
  if (name === "cpu") {
    cpu ??= openCpu();
    return cpu;
  }
  if (Object.hasOwn(GPU_OPENERS, name) && !opened.has(name)) {
    throw new TensorkilnError(
      "device",
      `${name} is not open yet: await tk.useDevice("${name}") or t.to("${name}") first`,
    );
  }
  if (!Object.hasOwn(OPENERS, name) && !opened.has(name)) {
    const known = ["cpu", ...Object.keys(OPENERS), ...Object.keys(GPU_OPENERS)].join(", ");
    throw new TensorkilnError("device", `there is no device "${name}"; the devices are ${known}`);
  }
  try {
    const device = opened.get(name) ?? OPENERS[name]();
    opened.set(name, device);
    return device;
  } catch (error) {
    throw asRefusal(name, error);
  }
}

/** Whatever stops a device from opening is a `device` error, unless the user's own settings are wrong. */
function asRefusal(name: string, cause: unknown): TensorkilnError {
  if (cause instanceof TensorkilnError && (cause.code === "device" || cause.code === "argument")) return cause;
  return new TensorkilnError("device", `${name} could not start: ${reasonOf(cause)}`, { cause });
}

/** `openDevice`, which also opens a GPU. From then on `openDevice` finds that too. */
export async function requestDevice(name: string): Promise<Device> {
  if (!Object.hasOwn(GPU_OPENERS, name)) return openDevice(name);
  if (opened.get(name)?.closed) for (const known of [opened, requested]) known.delete(name);
  const request = requested.get(name) ?? GPU_OPENERS[name]();
  requested.set(name, request);
  try {
    opened.set(name, await request);
  } catch (error) {
    // A driver that is being reset may refuse now and agree later.
    requested.delete(name);
    throw asRefusal(name, error);
  }
  return request;
}

function openCpu(): Device {
  if (!hasNative) return openDevice("wasm");
  const native = attempt("native");
  if (typeof native !== "string") return native;
  const wasm = attempt("wasm");
  if (typeof wasm === "string") throw new TensorkilnError("device", `no CPU device works: ${native}; and ${wasm}`);
  warnOfSlowdown(`using "wasm" (${wasm.description}), which is slower than "native", because ${native}`);
  return wasm;
}

/** The device, or why it cannot be had. */
function attempt(name: string): Device | string {
  try {
    return openDevice(name);
  } catch (error) {
    if (error instanceof TensorkilnError && error.code === "device") return error.message;
    throw error;
  }
}

/** The CPU devices, and the GPUs that are open already. */
export const listDevices = (): DeviceStatus[] =>
  [...new Set([...Object.keys(OPENERS), ...opened.keys()])].map(statusOf);

/** The named devices, or else all. It opens each, since nothing less tells whether a GPU works. */
export function requestDevices(...names: string[]): Promise<DeviceStatus[]> {
  const statuses = (names.length > 0 ? names : Object.keys({ ...OPENERS, ...GPU_OPENERS })).map((name) =>
    requestDevice(name).then(
      () => statusOf(name),
      (error: unknown) => refused(name, error),
    ),
  );
  return Promise.all(statuses);
}

function statusOf(name: string): DeviceStatus {
  try {
    return { name, available: true, detail: openDevice(name).description };
  } catch (error) {
    return refused(name, error);
  }
}

function refused(name: string, error: unknown): DeviceStatus {
  if (!(error instanceof TensorkilnError)) throw error;
  return { name, available: false, detail: error.message };
}

/** Checks a thread count from a user. With none, a run may use every core that the process may. */
export function resolveThreads(threads: number | undefined): number {
  if (threads === undefined) return coreCount();
  if (Number.isInteger(threads) && threads >= 1) return threads;
  throw new TensorkilnError("argument", `threads must be a whole number of at least 1, not ${threads}`);
}
