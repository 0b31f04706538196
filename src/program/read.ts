/** Reads a model or a saved program into a source graph. The contents decide the format, and never the name. */

import type { DownloadOptions } from "../formats/download.ts";
import { type Resource, readAll, withResource } from "../formats/resource.ts";
import { isBinaryProgram, isJsonText, OPENING_BYTES } from "../formats/saved/signature.ts";
import type { SourceGraph } from "../graph/source.ts";
import type { Device } from "../runtime/device.ts";
import { inSlices } from "../runtime/pacing/pacer.ts";
import { type Model, modelOf } from "./model.ts";
import { readNamed, readOnnx } from "./read-onnx.ts";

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
      return readOnnx(bytes, resource, new Map(await given), options);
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
