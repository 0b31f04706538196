/** The CPU devices that every suite runs on. One that cannot be had is skipped loudly, and fails in CI. */

import { listDevices } from "../src/runtime/devices.ts";

export const CPU_DEVICES: string[] = listDevices().flatMap(({ name, available, detail }) => {
  if (available) return name;
  if (process.env.CI === "true") throw new Error(`the ${name} device is not available: ${detail}`);
  console.warn(`SKIPPING the ${name} device: ${detail}`);
  return [];
});
