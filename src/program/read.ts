/** Reads a model or a saved program. The contents decide the format, and never the name. */

import { sizeOnDisk } from "#host/formats/files";
import { expectJob } from "#host/program/compiling/maker";
import { parseCacheFor } from "#host/program/parse-cache";
import type { ByteSource } from "../formats/bytes.ts";
import type { DownloadOptions } from "../formats/download.ts";
import { type Resource, readAll, withResource } from "../formats/resource.ts";
import { isBinaryProgram, isJsonText, OPENING_BYTES } from "../formats/saved/signature.ts";
import type { SourceGraph } from "../graph/source.ts";
import type { Device } from "../runtime/device.ts";
import { inSlices } from "../runtime/pacing/pacer.ts";
import { assembleModel, type Model, requireSupported } from "./model.ts";

/** An ONNX model's external data files, by the names that the model gives them. */
export type ExternalData = Readonly<Record<string, Resource>>;

/** What a file has turned out to hold. */
interface Contents {
  readonly graph: SourceGraph;
  /** The bytes of an ONNX file that has no external data. */
  readonly onnx?: Uint8Array;
}

/** What `loadModel` does on the way. */
interface Shortcut<Result> {
  /** Told the size of the file before it is read. */
  opened(fileBytes: number): void;
  /** May give a result for an ONNX file, which is then not parsed. */
  instead(onnx: Uint8Array): Result | undefined;
}

export const readSource = async (
  model: Resource,
  externalData?: ExternalData,
  options?: DownloadOptions,
): Promise<SourceGraph> => (await read<never>(model, externalData, options)).graph;

/** Reads a model to run it. One that needs anything unsupported is refused. */
export const loadModel = (...args: Parameters<typeof loadWithLacks>): Promise<Model> =>
  loadWithLacks(...args).then(requireSupported);

/** The same for a caller that may never ask for the outputs which need that. */
export async function loadWithLacks(
  model: Resource,
  externalData?: ExternalData,
  options?: DownloadOptions,
): Promise<Model> {
  let cache: ReturnType<typeof parseCacheFor>;
  const opened = (fileBytes: number): void => {
    cache ??= parseCacheFor(fileBytes);
    // The compiler's thread starts while the file is read.
    if (cache?.isKnown === false) expectJob();
  };
  // Sooner still for a file on disk, since the caller may well keep this thread busy from the first `await` on.
  opened(sizeOnDisk(model));
  const found = await read(model, externalData, options, { opened, instead: (onnx) => cache?.recall(onnx) });
  if (!("graph" in found)) return inSlices(assembleModel(...found, true));
  const { describe } = await import("./describe.ts");
  const [description, tensors] = await inSlices(describe(found.graph));
  cache?.keep(found.onnx, description, tensors);
  return inSlices(assembleModel(description, tensors, true));
}

/** Each format's reader is loaded on demand, so that a process starts sooner. */
async function read<Result>(
  model: Resource,
  externalData: ExternalData = {},
  options: DownloadOptions = {},
  shortcut?: Shortcut<Result>,
): Promise<Contents | Result> {
  const resource = typeof model === "string" && isJsonText(model) ? new TextEncoder().encode(model) : model;
  // Every resource is opened before the first `await`, so bytes are copied before the caller can change them.
  const given = Promise.all(
    Object.entries(externalData).map(
      async ([name, file]) => [name, await withResource(file, readAll, options)] as const,
    ),
  );
  const decode = async (file: ByteSource): Promise<Contents | Result> => {
    shortcut?.opened(file.size);
    const opening = await file.read(0, Math.min(file.size, OPENING_BYTES));
    if (isBinaryProgram(opening))
      return { graph: await (await import("../formats/saved/binary.ts")).decodeProgram(file) };
    const bytes = await readAll(file);
    if (isJsonText(new TextDecoder().decode(opening))) {
      return { graph: (await import("../formats/saved/json.ts")).programFromJson(bytes) };
    }
    const known = shortcut?.instead(bytes);
    if (known) return known;
    const { graph, isSelfContained } = await (await import("./read-onnx.ts")).readOnnx(
      bytes,
      resource,
      await given,
      options,
    );
    return { graph, onnx: isSelfContained ? bytes : undefined };
  };
  return (await Promise.all([withResource(resource, decode, options), given]))[0];
}

/**
 * Gives the device and what `reading` gives. The caller starts that first, so that bytes are copied before they can
 * change.
 */
export async function withDevice<T>(request: Promise<Device>, reading: Promise<T>): Promise<[Device, T]> {
  // If the device cannot be had, that is the error to give.
  reading.catch(() => {});
  return [await request, await reading];
}
