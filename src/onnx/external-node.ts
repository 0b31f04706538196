/** Reads a model's external data from disk. */

import { closeSync, fstatSync, openSync, readSync, realpathSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { TensorkilnError } from "../error.ts";
import type { ExternalReader } from "./tensor.ts";

/** One read of Node's takes a 32-bit length. */
const MAX_READ_BYTES = 2 ** 30;

/**
 * Each tensor gets a buffer of its own, so a file may be larger than any one buffer. The parser has refused locations
 * that leave the folder by name, and this refuses those that leave it by a symbolic link.
 */
export const externalDataBeside =
  (model: string): ExternalReader =>
  (location, offset, length) => {
    const path = join(dirname(model), location);
    try {
      const target = realpathSync(path);
      if (allowedFolders(model).some((folder) => target.startsWith(join(folder, sep)))) {
        return readRange(target, offset, length);
      }
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      const problem = code === "ENOENT" ? "is missing: put it beside the model" : `cannot be read: ${message}`;
      throw new TensorkilnError("io", `the model's external data file ${path} ${problem}`, { cause });
    }
    throw new TensorkilnError("model", `the model's external data file ${path} links to a file outside its folder`);
  };

/** The model's folder, that of the file it links to, and in a hub's cache the `blobs` that its snapshots link to. */
function allowedFolders(model: string): string[] {
  const folder = realpathSync(dirname(model));
  const repository = /^(.*)[/\\]snapshots[/\\]/.exec(folder)?.[1];
  return [folder, dirname(realpathSync(model)), ...(repository === undefined ? [] : [join(repository, "blobs")])];
}

function readRange(path: string, offset: number, length: number): Uint8Array {
  const file = openSync(path, "r");
  try {
    const bytes = new Uint8Array(Math.max(0, Math.min(length, fstatSync(file).size - offset)));
    for (let done = 0; done < bytes.length; ) {
      const count = readSync(file, bytes, done, Math.min(bytes.length - done, MAX_READ_BYTES), offset + done);
      if (count === 0) return bytes.subarray(0, done);
      done += count;
    }
    return bytes;
  } finally {
    closeSync(file);
  }
}
