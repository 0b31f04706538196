/** Tensors to and from safetensors and .npy files. */

import { writeAtomically } from "#host/formats/files";
import { TensorkilnError } from "../error.ts";
import { concatenate, isRecord } from "../formats/bytes.ts";
import type { DownloadOptions } from "../formats/download.ts";
import * as npy from "../formats/npy.ts";
import { type Resource, readAll, withResource } from "../formats/resource.ts";
import * as safetensors from "../formats/safetensors.ts";
import type { TensorData } from "../graph/data.ts";
import type { Device } from "../runtime/device.ts";
import { openDevice } from "../runtime/devices.ts";
import { defaultDevice } from "../tensor/defaults.ts";
import { dataOf, expressionOf, fromData, isTensor, type Tensor } from "../tensor/tensor.ts";
import type { NamedTensors } from "./program.ts";

export interface DeviceOptions {
  /** By default, the device that `useDevice` set. */
  readonly device?: string;
}

export interface SafetensorsOptions {
  /** Kept in the file's header. */
  readonly metadata?: Readonly<Record<string, string>>;
}

/** @internal */
export const deviceFor = ({ device }: DeviceOptions): Device =>
  device === undefined ? defaultDevice() : openDevice(device);

export async function loadSafetensors(
  file: Resource,
  options: DeviceOptions & DownloadOptions = {},
): Promise<Record<string, Tensor>> {
  const device = deviceFor(options);
  const tensors = await withResource(file, safetensors.decodeSafetensors, options);
  return Object.fromEntries([...tensors].map(([name, data]) => [name, fromData(data, device)]));
}

export function encodeSafetensors(tensors: NamedTensors, options: SafetensorsOptions = {}): Uint8Array {
  return concatenate(safetensors.encodeSafetensors(dataByName("encodeSafetensors", tensors), options.metadata));
}

export async function saveSafetensors(
  path: string | URL,
  tensors: NamedTensors,
  options: SafetensorsOptions = {},
): Promise<void> {
  await writeAtomically(path, safetensors.encodeSafetensors(dataByName("saveSafetensors", tensors), options.metadata));
}

export async function loadNpy(file: Resource, options: DeviceOptions & DownloadOptions = {}): Promise<Tensor> {
  const device = deviceFor(options);
  return fromData(await withResource(file, async (source) => npy.decodeNpy(await readAll(source)), options), device);
}

export function encodeNpy(tensor: Tensor): Uint8Array {
  return concatenate(npy.encodeNpy(dataToWrite("encodeNpy: the argument", tensor)));
}

export async function saveNpy(path: string | URL, tensor: Tensor): Promise<void> {
  await writeAtomically(path, npy.encodeNpy(dataToWrite("saveNpy: the second argument", tensor)));
}

function dataToWrite(what: string, tensor: Tensor): TensorData {
  if (!isTensor(tensor)) throw new TensorkilnError("argument", `${what} is no Tensor`);
  // A training step may donate the tensor while the file is still being written.
  expressionOf(tensor).shared = true;
  return dataOf(tensor);
}

function dataByName(operation: string, tensors: NamedTensors): Map<string, TensorData> {
  if (!isRecord(tensors) || isTensor(tensors) || tensors instanceof Map) {
    throw new TensorkilnError("argument", `${operation}: expected a plain object of tensors by name`);
  }
  return new Map(
    Object.entries(tensors).map(([name, tensor]) => [name, dataToWrite(`${operation}: "${name}"`, tensor)]),
  );
}
