/** The devices that the suites run on. A CPU device that cannot be had is skipped loudly, and fails in CI. */

import { listDevices, requestDevice } from "../src/devices/devices.ts";
import { DTYPES, type DType } from "../src/graph/dtype.ts";
import { tensor } from "../src/index.ts";
import type { Device } from "../src/runtime/device.ts";

export const isGpu = (device: string): boolean => device === "vulkan" || device === "webgpu";

export const CPU_DEVICES: string[] = listDevices().flatMap(({ name, available, detail }) => {
  if (isGpu(name)) return [];
  if (available) return name;
  if (process.env.CI === "true") throw new Error(`the ${name} device is not available: ${detail}`);
  console.warn(`SKIPPING the ${name} device: ${detail}`);
  return [];
});

/** `npm run test:gpu` runs the shared suites once for each GPU, in the place of the CPU devices. */
export const GPU: Device | undefined = process.env.TEST_GPU ? await requestDevice(process.env.TEST_GPU) : undefined;

export const DEVICES: string[] = GPU ? [GPU.name] : CPU_DEVICES;

/** It is the one dtype that a GPU may refuse. */
export const HAS_FLOAT64: boolean =
  !GPU ||
  (await tensor([1], { dtype: "float64", device: GPU.name })
    .exp()
    .data()
    .then(
      () => true,
      (error) => (error.code === "unsupported" ? false : Promise.reject(error)),
    ));

export const SUPPORTED_DTYPES: readonly DType[] = DTYPES.filter((dtype) => HAS_FLOAT64 || dtype !== "float64");
