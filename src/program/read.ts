/** Reads a model or a saved program into a source graph. The contents decide the format, and never the name. */

import { externalDataBeside } from "#host/onnx/external";
import { TensorkilnError } from "../error.ts";
import type { DownloadOptions } from "../formats/download.ts";
import { locationOf, type Resource, readAll, withResource } from "../formats/resource.ts";
import { isBinaryProgram, isJsonText, OPENING_BYTES } from "../formats/saved/signature.ts";
import type { SourceGraph } from "../graph/source.ts";
import { externalFiles, parseOnnx } from "../onnx/model.ts";
import type { ExternalReader } from "../onnx/tensor.ts";
import type { Device } from "../runtime/device.ts";
import { inSlices } from "../runtime/pacing/pacer.ts";
import { type Model, modelOf } from "./model.ts";

/** An ONNX model's external data files, by the names that the model gives them. */
export type ExternalData = Readonly<Record<string, Resource>>;

/** `onOpen` is told the size of the file before it is read. */
export async function readSource(
  model: Resource,
  externalData: ExternalData = {},
  options: DownloadOptions = {},
  onOpen?: (fileBytes: number) => void,
): Promise<SourceGraph> {
  const resource = typeof model === "string" && isJsonText(model) ? new TextEncoder().encode(model) : model;
  // Every resource is opened before the first `await`, so bytes are copied before the caller can change them.
  const given = Promise.all(Object.entries(externalData).map(([name, file]) => readNamed(name, file, options)));
  const source = withResource(
    resource,
    async (file) => {
      onOpen?.(file.size);
      const opening = await file.read(0, Math.min(file.size, OPENING_BYTES));
      // Loaded on demand, so that a process that runs only ONNX models starts sooner.
      if (isBinaryProgram(opening)) return (await import("../formats/saved/binary.ts")).decodeProgram(file);
      const bytes = await readAll(file);
      if (isJsonText(new TextDecoder().decode(opening))) {
        return (await import("../formats/saved/json.ts")).programFromJson(bytes);
      }
      const files = new Map(await given);
      return parseOnnx(bytes, await externalReader(resource, bytes, files, options));
    },
    options,
  );
  return (await Promise.all([source, given]))[0];
}

/** Checks a graph that `readSource` has given, and takes its weights over. */
export const openModel = (graph: SourceGraph): Promise<Model> => inSlices(modelOf(graph, true));

/**
 * Gives the device and what `reading` gives. The caller starts that first, so that bytes are copied before they can
 * change.
 */
export async function withDevice<T>(request: Promise<Device>, reading: Promise<T>): Promise<[Device, T]> {
  // If the device cannot be had, that is the error to give.
  reading.catch(() => {});
  return [await request, await reading];
}

const readNamed = async (name: string, file: Resource, options: DownloadOptions): Promise<[string, Uint8Array]> => [
  normalize(name),
  await withResource(file, readAll, options),
];

const normalize = (location: string): string => location.replace(/^(\.\/)+/, "");

/** Looks among the files that the caller gave, and then beside the model. */
async function externalReader(
  model: Resource,
  bytes: Uint8Array,
  files: Map<string, Uint8Array>,
  options: DownloadOptions,
): Promise<ExternalReader> {
  const origin = locationOf(model);
  // Nothing is beside a `blob:` or `data:` URL.
  for (const location of origin instanceof URL && URL.canParse("./", origin) ? externalFiles(bytes) : []) {
    if (files.has(normalize(location))) continue;
    // Escaped, so that a location can only be a path below the model's and never another address.
    const path = location.split("/").map(encodeURIComponent).join("/");
    files.set(...(await readNamed(location, new URL(`./${path}`, origin), options).catch(missing(location))));
  }
  return (location, offset, length) => {
    const file = files.get(normalize(location));
    if (file) return file.subarray(offset, offset + length);
    if (typeof origin === "string") return externalDataBeside(origin)(location, offset, length);
    return missing(location)(
      new TensorkilnError("io", "load the model by its path or URL, or pass the file in the externalData option"),
    );
  };
}

const missing =
  (location: string) =>
  (cause: unknown): never => {
    if (!(cause instanceof TensorkilnError)) throw cause;
    throw new TensorkilnError("io", `the model's external data file ${location} is missing: ${cause.message}`);
  };
