/** Reads a model's external data from disk. */

import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { TensorkilnError } from "../error.ts";
import type { ExternalReader } from "./tensor.ts";

/** One read of Node's takes a 32-bit length. */
const MAX_READ_BYTES = 2 ** 30;

/**
 * Each tensor gets a buffer of its own, so a file may be larger than any one buffer. The parser has refused locations
 * that leave the folder. Symbolic links are followed, because a hub's cache is made of them.
 */
export const externalDataIn =
  (folder: string): ExternalReader =>
  (location, offset, length) => {
    const path = join(folder, location);
    try {
      return readRange(path, offset, length);
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      const problem = code === "ENOENT" ? "is missing: put it beside the model" : `cannot be read: ${message}`;
      throw new TensorkilnError("io", `the model's external data file ${path} ${problem}`, { cause });
    }
  };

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
