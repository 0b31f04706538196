/** Wherever a user may have a file: at a path, at a URL, or in memory. */

import { locate, withFile } from "#host/formats/files";
import { TensorkilnError } from "../error.ts";
import { type ByteSource, inMemory } from "./bytes.ts";

/** A path, a `file:`, `http:` or `https:` URL, or the file's bytes. */
export type Resource = string | URL | Uint8Array | ArrayBufferLike | Blob;

/** The URL of a resource that is fetched, or the path of one on disk. */
export const locationOf = (resource: Resource): URL | string | undefined =>
  typeof resource === "string" || resource instanceof URL ? locate(resource) : undefined;

/**
 * Opens a resource for as long as `use` runs, and puts its name in front of any error. Bytes are copied before this
 * returns, so that nothing the caller later does to them reaches what was read.
 */
export async function withResource<T>(resource: Resource, use: (source: ByteSource) => Promise<T>): Promise<T> {
  const location = locationOf(resource);
  if (location === undefined) return use(inMemory(await copyOf(resource)));
  if (typeof location === "string") return naming(location, () => withFile(location, use));
  // A query or a password may be a secret.
  return naming(`${location.origin}${location.pathname}`, async () => use(inMemory(await fetchBytes(location))));
}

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

async function fetchBytes(url: URL): Promise<Uint8Array> {
  try {
    const response = await fetch(url);
    if (response.ok) return new Uint8Array(await response.arrayBuffer());
    await response.body?.cancel();
    throw new Error(`the server answered ${response.status} ${response.statusText}`);
  } catch (cause) {
    const { message, cause: reason } = cause as Error;
    throw new TensorkilnError("io", `cannot fetch it: ${reason instanceof Error ? reason.message : message}`, {
      cause,
    });
  }
}
