/** Wherever a user may have a file: at a path, at a URL, or in memory. */

import { locate, withFile } from "#host/formats/files";
import { TensorkilnError } from "../error.ts";
import { HEAD_BYTES, identifyFailedDownload } from "../onnx/wrong-files.ts";
import { type ByteSource, inMemory } from "./bytes.ts";
import { type DownloadOptions, download } from "./download.ts";

/** A path, a URL, or the file's bytes. In a browser every string is a URL, and may be relative. */
export type Resource = string | URL | Uint8Array | ArrayBufferLike | Blob;

/** The URL of a resource that is fetched, or the path of one on disk. */
export const locationOf = (resource: Resource): URL | string | undefined =>
  typeof resource === "string" || resource instanceof URL ? locate(resource) : undefined;

/**
 * Opens a resource for as long as `use` runs, and puts its name in front of any error. Bytes are copied before this
 * returns, so that nothing the caller later does to them reaches what was read.
 */
export async function withResource<T>(
  resource: Resource,
  use: (source: ByteSource) => Promise<T>,
  options: DownloadOptions = {},
): Promise<T> {
  const location = locationOf(resource);
  if (location === undefined) return use(inMemory(await copyOf(resource)));
  if (typeof location === "string") return naming(location, () => withFile(location, use));
  return naming(nameOf(location), async () => use(inMemory(await download(location, options))));
}

/** `withResource`, for a file of tensors. If what stands in its place is known, such as a web page, the error names that. */
export function withTensorFile<T>(
  resource: Resource,
  decode: (source: ByteSource) => Promise<T>,
  options?: DownloadOptions,
): Promise<T> {
  const use = (source: ByteSource): Promise<T> =>
    decode(source).catch(async (error: unknown) => {
      if (!(error instanceof TensorkilnError)) throw error;
      const cause = identifyFailedDownload(await source.read(0, Math.min(source.size, HEAD_BYTES)));
      throw cause === undefined ? error : new TensorkilnError("io", `the file holds no tensors: ${cause}`);
    });
  return withResource(resource, use, options);
}

/** A query or a password may be a secret, and a `data:` URL is the whole file. */
const nameOf = ({ protocol, host, pathname }: URL): string =>
  pathname.startsWith("/") ? `${protocol}//${host}${pathname}` : `a ${protocol} URL`;

export const readAll = (source: ByteSource): Promise<Uint8Array> => source.read(0, source.size);

async function naming<T>(name: string, act: () => Promise<T>): Promise<T> {
  try {
    return await act();
  } catch (error) {
    if (!(error instanceof TensorkilnError)) throw error;
    throw new TensorkilnError(error.code, `${name}: ${error.message}`, { cause: error.cause });
  }
}

async function copyOf(resource: unknown): Promise<Uint8Array> {
  if (ArrayBuffer.isView(resource)) {
    return new Uint8Array(resource.buffer, resource.byteOffset, resource.byteLength).slice();
  }
  // By tag, since a test runner's sandbox has its own ArrayBuffer class.
  const tag = Object.prototype.toString.call(resource);
  if (tag.endsWith("ArrayBuffer]")) return new Uint8Array(resource as ArrayBufferLike).slice();
  if (resource instanceof Blob) return new Uint8Array(await resource.arrayBuffer());
  throw new TensorkilnError("argument", `expected a path, a URL or bytes, not ${tag.slice("[object ".length, -1)}`);
}
