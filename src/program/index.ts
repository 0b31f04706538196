/** The public part of programs, devices and files. */

export type { Explanation, KernelReport } from "../compile/explanation.ts";
export { type DeviceStatus, requestDevices as devices } from "../devices/devices.ts";
export type { DownloadOptions, Progress } from "../formats/download.ts";
export type { Resource } from "../formats/resource.ts";
export type { TensorSpec } from "../tensor/trace.ts";
export { loadCheckpoint, saveCheckpoint } from "./checkpoints.ts";
export { type LoadOptions, load, type ProgramOptions, trace } from "./create.ts";
export type { SpeedOptions } from "./model.ts";
export type { ModelValue } from "./model-values.ts";
export {
  type CallOptions,
  type NamedTensors,
  type NamedValues,
  Program,
  type RunOptions,
  type RunSyncOptions,
  type ValueInfo,
} from "./program.ts";
export {
  type DeviceOptions,
  encodeNpy,
  encodeSafetensors,
  loadNpy,
  loadSafetensors,
  type SafetensorsOptions,
  saveNpy,
  saveSafetensors,
} from "./tensor-files.ts";
