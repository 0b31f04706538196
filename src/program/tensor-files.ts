/** Tensors to and from safetensors and .npy files. */

import { writeAtomically } from "#host/formats/files";
import { requestDevice } from "../devices/devices.ts";
import { TensorkilnError } from "../error.ts";
import { concatenate, isRecord } from "../formats/bytes.ts";
import type { DownloadOptions } from "../formats/download.ts";
import { requireNameFor } from "../formats/extensions.ts";
import * as npy from "../formats/npy.ts";
import { type Resource, readAll, withTensorFile } from "../formats/resource.ts";
import * as safetensors from "../formats/safetensors.ts";
import type { Device } from "../runtime/device.ts";
import { optionsOf } from "../tensor/arguments.ts";
import { defaultDevice } from "../tensor/defaults.ts";
import { read } from "../tensor/evaluate.ts";
import { dataOf, expressionOf, fromData, isTensor, type Tensor } from "../tensor/tensor.ts";
import type { NamedTensors } from "./program.ts";
import { withDevice } from "./read.ts";

export interface DeviceOptions {
  /** By default, the device that `useDevice` set. */
  readonly device?: string;
}

export interface SafetensorsOptions {
  /** Kept in the file's header. */
  readonly metadata?: Readonly<Record<string, string>>;
}

/** @internal */
export const READ_OPTIONS = { device: "any", onProgress: "any", signal: "any" } as const;

const metadataOf = (operation: string, options: SafetensorsOptions): SafetensorsOptions["metadata"] =>
  optionsOf(operation, options, { metadata: "any" }).metadata;

/** @internal */
export const deviceFor = async ({ device }: DeviceOptions): Promise<Device> =>
  device === undefined ? defaultDevice() : requestDevice(device);

export async function loadSafetensors(
  file: Resource,
  options: DeviceOptions & DownloadOptions = {},
): Promise<Record<string, Tensor>> {
  const reading = withTensorFile(
    file,
    safetensors.decodeSafetensors,
    optionsOf("loadSafetensors", options, READ_OPTIONS),
  );
  const [device, tensors] = await withDevice(deviceFor(options), reading);
  return Object.fromEntries([...tensors].map(([name, data]) => [name, fromData(data, device)]));
}

export function encodeSafetensors(tensors: NamedTensors, options: SafetensorsOptions = {}): Uint8Array {
  const entries = entriesOf("encodeSafetensors", tensors);
  const data = new Map(entries.map(([name, tensor]) => [name, dataOf(tensor, "encodeSafetensors")]));
  return concatenate(safetensors.encodeSafetensors(data, metadataOf("encodeSafetensors", options)));
}

export async function saveSafetensors(
  path: string | URL,
  tensors: NamedTensors,
  options: SafetensorsOptions = {},
): Promise<void> {
  requireNameFor("saveSafetensors", path, ".safetensors");
  const entries = entriesOf("saveSafetensors", tensors);
  const expressions = entries.map(([, tensor]) => expressionOf(tensor, "saveSafetensors"));
  const values = await Promise.all(expressions.map(read));
  const data = new Map(entries.map(([name], i) => [name, values[i]]));
  await writeAtomically(path, safetensors.encodeSafetensors(data, metadataOf("saveSafetensors", options)));
}

export async function loadNpy(file: Resource, options: DeviceOptions & DownloadOptions = {}): Promise<Tensor> {
  const reading = withTensorFile(
    file,
    async (source) => npy.decodeNpy(await readAll(source)),
    optionsOf("loadNpy", options, READ_OPTIONS),
  );
  const [device, data] = await withDevice(deviceFor(options), reading);
  return fromData(data, device);
}

export function encodeNpy(tensor: Tensor): Uint8Array {
  return concatenate(npy.encodeNpy(dataOf(checked("encodeNpy: the argument", tensor), "encodeNpy")));
}

export async function saveNpy(path: string | URL, tensor: Tensor): Promise<void> {
  requireNameFor("saveNpy", path, ".npy");
  const expression = expressionOf(checked("saveNpy: the second argument", tensor), "saveNpy");
  await writeAtomically(path, npy.encodeNpy(await read(expression)));
}

function checked(what: string, tensor: Tensor): Tensor {
  if (isTensor(tensor)) return tensor;
  throw new TensorkilnError("argument", `${what} is no Tensor`);
}

/** @internal */
export function entriesOf(operation: string, tensors: NamedTensors): [string, Tensor][] {
  if (!isRecord(tensors) || isTensor(tensors) || tensors instanceof Map) {
    throw new TensorkilnError("argument", `${operation}: expected a plain object of tensors by name`);
  }
  return Object.entries(tensors).map(([name, tensor]) => [name, checked(`${operation}: "${name}"`, tensor)]);
}
