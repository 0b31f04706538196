/** The devices that reach the machine itself, through koffi. */

import { cpuDevice } from "./cpu/device.ts";
import type { Device } from "./device.ts";
import { nativeHost, optionsFromEnvironment } from "./native/host-node.ts";

export const openNative = (): Device => cpuDevice(nativeHost(optionsFromEnvironment()));
