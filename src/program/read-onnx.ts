/** Reads an ONNX model and its external data, with the event loop left free. */

import { readBeside } from "#host/onnx/external";
import { TensorkilnError } from "../error.ts";
import type { DownloadOptions } from "../formats/download.ts";
import { locationOf, type Resource, readAll, withResource } from "../formats/resource.ts";
import type { SourceGraph } from "../graph/source.ts";
import { parseOnnx } from "../onnx/model.ts";
import type { ExternalRange } from "../onnx/tensor.ts";
import { inSlices } from "../runtime/pacing/pacer.ts";

/** Whole files of external data, by their normalised names. */
type ExternalFiles = Map<string, Uint8Array>;

/** A first parse finds which external data the model needs. If it needs any, a second is given that, in the same order. */
export async function readOnnx(
  bytes: Uint8Array,
  model: Resource,
  given: readonly (readonly [name: string, file: Uint8Array])[],
  options: DownloadOptions,
): Promise<{ readonly graph: SourceGraph; readonly isSelfContained: boolean }> {
  const ranges: ExternalRange[] = [];
  const graph = await inSlices(parseOnnx(bytes, (range) => void ranges.push(range)));
  if (ranges.length === 0) return { graph, isSelfContained: true };
  const files: ExternalFiles = new Map(given.map(([name, file]) => [normalize(name), file]));
  const pieces: Uint8Array[] = [];
  for (const range of ranges) pieces.push(await readRange(range, locationOf(model), files, options));
  const remaining = pieces.values();
  return { graph: await inSlices(parseOnnx(bytes, () => remaining.next().value)), isSelfContained: false };
}

const normalize = (location: string): string => location.replace(/^(\.\/)+/, "");

/** Looks among the files that the caller gave, and then beside the model. */
async function readRange(
  range: ExternalRange,
  origin: URL | string | undefined,
  files: ExternalFiles,
  options: DownloadOptions,
): Promise<Uint8Array> {
  const { location, offset, length } = range;
  // Nothing is beside a `blob:` or `data:` URL.
  if (!files.has(normalize(location)) && origin instanceof URL && URL.canParse("./", origin)) {
    // Escaped, so that a location can only be a path below the model's and never another address.
    const path = location.split("/").map(encodeURIComponent).join("/");
    files.set(
      normalize(location),
      await withResource(new URL(`./${path}`, origin), readAll, options).catch(missing(location)),
    );
  }
  const file = files.get(normalize(location));
  if (file) return file.subarray(offset, offset + length);
  if (typeof origin === "string") return readBeside(origin, range);
  return missing(location)(
    new TensorkilnError("io", "load the model by its path or URL, or pass the file in the externalData option"),
  );
}

const missing =
  (location: string) =>
  (cause: unknown): never => {
    if (!(cause instanceof TensorkilnError)) throw cause;
    throw new TensorkilnError("io", `the model's external data file ${location} is missing: ${cause.message}`);
  };
