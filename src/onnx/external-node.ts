/** Reads a model's external data from disk. */

import { open, realpath } from "node:fs/promises";
import { dirname, join, sep } from "node:path";
import { TensorkilnError } from "../error.ts";
import type { ExternalRange } from "./tensor.ts";

/** One read of Node's takes a 32-bit length. */
const MAX_READ_BYTES = 2 ** 30;

/**
 * Each tensor gets a buffer of its own, so a file may be larger than any one buffer. The parser has refused locations
 * that leave the folder by name, and this refuses those that leave it by a symbolic link.
 */
export async function readBeside(model: string, range: ExternalRange): Promise<Uint8Array> {
  const path = join(dirname(model), range.location);
  try {
    const target = await realpath(path);
    const folders = await allowedFolders(model);
    if (folders.some((folder) => target.startsWith(join(folder, sep)))) return await readRange(target, range);
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const problem = code === "ENOENT" ? "is missing: put it beside the model" : `cannot be read: ${message}`;
    throw new TensorkilnError("io", `the model's external data file ${path} ${problem}`, { cause });
  }
  throw new TensorkilnError("model", `the model's external data file ${path} links to a file outside its folder`);
}

/** The model's folder, that of the file it links to, and in a hub's cache the `blobs` that its snapshots link to. */
async function allowedFolders(model: string): Promise<string[]> {
  const folder = await realpath(dirname(model));
  const repository = /^(.*)[/\\]snapshots[/\\]/.exec(folder)?.[1];
  return [folder, dirname(await realpath(model)), ...(repository === undefined ? [] : [join(repository, "blobs")])];
}

async function readRange(path: string, { offset, length }: ExternalRange): Promise<Uint8Array> {
  const file = await open(path, "r");
  try {
    const bytes = new Uint8Array(Math.max(0, Math.min(length, (await file.stat()).size - offset)));
    for (let done = 0; done < bytes.length; ) {
      const { bytesRead } = await file.read(bytes.subarray(done, done + MAX_READ_BYTES), { position: offset + done });
      if (bytesRead === 0) return bytes.subarray(0, done);
      done += bytesRead;
    }
    return bytes;
  } finally {
    await file.close();
  }
}
